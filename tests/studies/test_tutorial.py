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
    assert re.search(r"(?m)^Ours & .*\[0\.\d+, 0\.\d+\].* & 1\.00.* & 1\.\d\d", printed)
    report = tmp_path / "runs" / "tutorial" / "report"
    assert "Ours" in (report / "index.html").read_text()
    assert "rarely" in (report / "sensitivity" / "curves.csv").read_text()
    assert (report / "adaptation" / "curves.pdf").exists()
