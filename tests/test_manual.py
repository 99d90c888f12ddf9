"""The manual's commands and Python run as they are printed, on presets that are cut short.

All pages share one working folder, as for a reader who tries one after the other.
"""

import dataclasses
import re
import runpy
import shlex
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from core.extras import installed
from launch import tpu
from launch.commands import submission
from launch.compiling import stand_ins
from launch.planning.request import DEFAULT_STUDY, Request
from launch.prepared import Launch
from launch.settings import parsing, presets
from streams.datasets import catalogue, embedded, hub, text
from studies.figures.canvas import Canvas
from studies.resampling import stopping
from studies.table import labels
from tests.launch import tiny_gpt2

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FULL_PRESETS = dict(presets.PRESETS)
TWO_METHODS = ("online", "cbp")
EXTRAS = {
    "flax": "flax",
    "preset=cartpole": "gymnax",
    "preset=leaderboard": "gymnax",
    "start=distilbert": "safetensors",
    "track=tensorboard": "tensorboard",
}


def blocks(page, language):
    # test_shapes.py runs the recipes of that last section, each on a file of its shape.
    text = page.read_text().partition("## Other shapes")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page, entry):
    """Returns the arguments of each `python -m launch.ENTRY`."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ")
    found = re.findall(rf"python -m launch\.{entry} (.*)", lines)
    return [shlex.split(it, comments=True) for it in found]


def with_extras(example):
    return all(installed(extra) for word, extra in EXTRAS.items() if word in example)


def shortened(setting, methods):
    """The setting with one optimiser, and the least of everything else."""
    if "utility" in setting.measures:
        return setting.replace(seeds=3, tasks=3, steps=2, widths=(4,))
    short = setting.replace(
        methods=methods,
        configs=setting.configs and 2,
        seeds=4,
        tasks=4,
        widths=(4, 4) if setting.model == "gpt" else (4,),
        measures=(),
        spaces={"optimizer": "sgd"} | setting.spaces,
    )
    if setting.model == "actor_critic":  # A task must hold Breakout's longest episode.
        return short.replace(tasks=2, steps=1250)
    return short.replace(steps=2, batch_size=1, evaluation=0 if setting.evaluation == 0 else 8)


def shorten_presets(monkeypatch, methods):
    for name, settings in FULL_PRESETS.items():
        first = next((it for it in settings if it.shift == "permuted"), settings[0])
        kept = settings if name == "upgd-quick" else [first]  # Its studies need one setting each.
        monkeypatch.setitem(presets.PRESETS, name, tuple(shortened(it, methods) for it in kept))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A working folder with the files that the manual speaks of."""
    home, random = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    (home / "docs").symlink_to(ROOT / "docs")
    (home / "mine.py").write_text(blocks(ROOT / "README.md", "python")[0])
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
    """Works in that folder, with short presets, and with stand-ins for what would be downloaded."""
    monkeypatch.chdir(home)
    shorten_presets(monkeypatch, TWO_METHODS)
    monkeypatch.setattr(stopping, "MAX_REPEATS", 2)
    monkeypatch.setitem(presets.SEARCH_KEYS["leaderboard"], "max_repeats", 2)
    for name in catalogue._ON_DISK:
        stand_in = dataclasses.replace(embedded.sample(), name=name)
        monkeypatch.setitem(catalogue._ON_DISK, name, lambda roots, it=stand_in: it)
    monkeypatch.setattr(type(text.TINY_SHAKESPEARE), "load", lambda *_: "To be, or not. " * 2000)
    monkeypatch.setattr(hub, "download", pretrained)
    # Other tests render the figures, which take most of a study's time.
    monkeypatch.setattr(Canvas, "encoded", lambda self, kind: b"")
    with matplotlib.rc_context(), jax.numpy_dtype_promotion("standard"):
        yield


def pretrained(name, file, fix):
    tiny_gpt2.write(Path("gpt2"))
    return Path("gpt2", file)


@pytest.mark.parametrize(
    "page", [it for it in PAGES if blocks(it, "python")], ids=lambda it: it.name
)
def test_a_pages_python_runs(page, at_home):
    source = "\n".join(blocks(page, "python"))
    if not with_extras(source):
        pytest.skip("needs an extra")
    if "runs/quick" in source:
        tpu.command(commands(ROOT / "README.md", "tpu")[0])
    exec(compile(source, page.name, "exec"), {"__name__": __name__})


@pytest.mark.parametrize(
    "page", [it for it in PAGES if commands(it, "tpu")], ids=lambda it: it.name
)
def test_a_pages_commands_train_and_report(page, at_home, monkeypatch, capsys, caplog):
    for arguments in commands(page, "tpu"):
        if not with_extras(" ".join(arguments)):
            pytest.skip("needs an extra")
        # Each method is compiled anew for each setting, so most commands get Online alone.
        of_quick = not any(re.match("(preset|streams|dataset|out|hp.*)=", it) for it in arguments)
        shorten_presets(monkeypatch, TWO_METHODS if of_quick else ("online",))
        tpu.command(arguments)
        printed = capsys.readouterr().out
        if not any(it.startswith("results=") for it in arguments):
            assert re.search(r"(\d+) of \1 trials? done|stored already", printed), arguments
        if "study=none" not in arguments:
            report = re.search(r"Report: (\S+)", printed)
            assert report, arguments
            assert list(Path(report[1]).parent.glob("*/*.csv"))
        assert not caplog.records, arguments


@pytest.mark.parametrize("entry", ["slurm", "compile"])
def test_the_commands_for_other_machines_plan_their_trials(entry, tmp_path):
    """These need a scheduler or an accelerator's compiler. They are planned at full size."""
    listed = [it for page in PAGES for it in commands(page, entry)]
    assert listed
    for arguments in listed:
        given = [it for it in arguments if not it.startswith("target=")]
        asked = (
            submission.parse(given)[0] if entry == "slurm" else parsing.check(parsing.parse(given))
        )
        asked.out = str(tmp_path)
        request = Request.of(asked.study, DEFAULT_STUDY)
        assert Launch.of(asked, request, load=stand_ins.load).trial_count, arguments


def test_the_races_table_is_what_its_script_prints(capsys):
    runpy.run_path(str(ROOT / "docs/results/replay_race.py"))
    printed = re.findall(r"(?m)-mlp +(\S+) +(\S+) +(\S+)$", capsys.readouterr().out)
    for shares, regrets, one_seed in np.array(printed, float).reshape(2, 3, 3).transpose(0, 2, 1):
        assert regrets.max() < 0.0001
        row = f"| {min(shares):.0%} to {max(shares):.0%} | under 0.0001 "
        row += f"| {min(one_seed):.4f} to {max(one_seed):.4f} |"
        assert row in (ROOT / "docs/settle.md").read_text()


@pytest.mark.parametrize(
    ("page", "file", "about"),
    [
        ("results.md", "small_settled.csv", "search"),
        ("leaderboard.md", "leaderboard.csv", "config"),
    ],
)
def test_a_table_of_verdicts_is_that_of_its_shipped_file(page, file, about):
    marks = {"better": "↑", "worse": "↓", "equivalent": "=", "open": "?"}
    shipped = pd.read_csv(ROOT / "docs/results" / file).sort_values("setting")
    lines = (ROOT / "docs" / page).read_text().splitlines()
    for method, rows in shipped.set_index("about").loc[about].groupby("method"):
        line = next(it for it in lines if it.startswith(f"| {labels._method(method, {})} |"))
        cells = re.findall(r"([+-]\d+\.?(\d*)) (\S)", line)
        for (number, decimals, mark), row in zip(cells, rows.itertuples(), strict=True):
            assert (number, mark) == (f"{row.difference:+.{len(decimals)}f}", marks[row.verdict])
