"""The manual's examples: its Python runs, shortened, and its commands pass a launch's checks."""

import re
import shlex
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import launch
from launch import sweep, tpu
from launch.commands import submission
from launch.compiling import stand_ins
from launch.planning.request import DEFAULT_STUDY, Request
from launch.prepared import Launch
from launch.settings import keys
from studies import Reports
from tests.launch import tiny_gpt2

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = {"configs": 2, "seeds": 3, "tasks": 2, "steps": 4, "evaluation": 50, "widths": [8]}
SHORT |= {"hp": {"optimizer": "sgd"}}


def blocks(page, language):
    # test_shapes.py runs the recipes of that last section, each on a file of its shape.
    text = page.read_text().partition("## Other shapes")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    """Yields the entry point and the arguments of each launch."""
    for block in blocks(page, "sh"):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.search(r"python -m launch\.(tpu|slurm|compile) (.*)", line):
                yield found[1], shlex.split(found[2], comments=True)


def short_run(**given):
    streams = {} if "streams" in given or "preset" in given else {"streams": ["permuted"]}
    return sweep.run(**given | SHORT | streams)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A working folder with the files that the manual speaks of."""
    home, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    (home / "docs").symlink_to(ROOT / "docs")
    (home / "mine.py").write_text(blocks(ROOT / "README.md", "python")[0])
    methods = ["online", "cbp", "fast=cbp:replacement_rate=0.01"]
    short_run(methods=methods, measures="none", out=home / "runs/quick")
    first = {"streams": ["stationary"], "methods": ["online"], "configs": 1}
    sweep.run(**SHORT | first, keep_models=True, measures="none", out=home / "runs/first")
    for name in ("a", "b"):
        (home / "photos" / name).mkdir(parents=True)
        for index in range(60):
            Image.new("L", (8, 8), index).save(home / "photos" / name / f"{index}.png")
        (home / "texts").mkdir(exist_ok=True)
        (home / "texts" / f"{name}.txt").write_text(f"{name} few words. " * 500)
    runs = pd.MultiIndex.from_product(
        [["online", "ours"], [0.1, 0.01], range(3)], names=["method", "hp.lr", "seed"]
    ).to_frame(index=False)
    runs["test_accuracy"] = random.random(len(runs))
    runs.to_csv(home / "my-results.csv", index=False)
    names = {"method": "algo", "hp.lr": "lr", "test_accuracy": "test/acc"}
    runs.rename(columns=names).assign(gpu=0).to_csv(home / "export.csv", index=False)
    for method, lr, seed, score in runs.to_numpy():
        (log := home / f"logs/{method}/lr={lr}/seed_{seed}/log.csv").parent.mkdir(parents=True)
        log.write_text(f"test_accuracy\n{score}\n")
    return home


@pytest.fixture
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)
    # Other tests write the report, whose figures take most of a study's time.
    monkeypatch.setattr(Reports, "write", lambda self, folder: folder)
    with matplotlib.rc_context(), jax.numpy_dtype_promotion("standard"):
        yield


@pytest.mark.parametrize(
    "page", [it for it in PAGES if blocks(it, "python")], ids=lambda it: it.name
)
def test_a_pages_python_runs(page, at_home, monkeypatch, tmp_path):
    def run(**given):
        return short_run(**{"out": tmp_path} | given)

    if "flax" in page.read_text():
        pytest.importorskip("flax")
    monkeypatch.setattr(launch, "run", run, raising=False)
    source = "\n".join(blocks(page, "python"))
    exec(compile(source, page.name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize("page", [it for it in PAGES if any(commands(it))], ids=lambda it: it.name)
def test_a_pages_commands_are_accepted(page, at_home, tmp_path):
    """A report on stored results runs. A launch reads its data and plans its trials."""
    for entry, arguments in commands(page):
        given = keys.parse([it for it in arguments if not it.startswith("target=")])
        if "results" in given:
            tpu.command([*arguments, f"out={tmp_path / 'reported'}"])
            continue
        asked = submission.parse(arguments)[0] if entry == "slurm" else keys.check(given)
        if "cartpole" in str(asked.preset) or asked.preset == "leaderboard":
            pytest.importorskip("gymnax")
        if asked.preset == "leaderboard":  # Its text would be downloaded.
            asked.streams = ("random_labels", "shuffled", "offset")
        if asked.start == "distilbert/distilgpt2":
            tiny_gpt2.write(tmp_path / "gpt2")
            asked.start, asked.context = str(tmp_path / "gpt2"), 8
        if str(asked.start).startswith("runs/first"):
            asked.widths = (8,)
        asked.out = str(tmp_path / "planned")
        request = Request.of(asked.study, DEFAULT_STUDY)
        assert Launch.of(asked, request, load=stand_ins.load).trial_count, arguments
