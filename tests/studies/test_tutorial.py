import os
import re

import nbclient
import nbformat
import pytest


@pytest.mark.slow
def test_the_tutorial_runs(request, tmp_path, monkeypatch):
    root = request.config.rootpath
    monkeypatch.setenv("PYTHONPATH", str(root), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(root / "docs" / "tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert any("Which method is better?" in data.get("text/html", "") for data in shown)
    assert sum("image/png" in data for data in shown) == 3
    printed = "".join(output.get("text", "") for output in outputs)
    assert any("Ours beats Online." in data.get("text/plain", "") for data in shown)
    folder = tmp_path / "runs" / "tutorial"
    settled = (folder / "report/comparison/settled.tex").read_text()
    assert re.search(r"(?m)^Ours & \$\+\$0\.\d+\$\^\\uparrow\$ ", settled)
    ablation = (folder / "ablation/comparison/differences.tex").read_text()
    assert "\nOurs, $T = 1000$ & $-$0." in ablation
    assert settled in printed
    assert ablation in printed
