"""`python -m launch.tpu`, as a user meets it."""

import dataclasses
import pydoc
import sys

import numpy as np
import pytest

import launch
import studies
from core.engine.pack import Pack
from launch import tpu
from launch.runtime import cli
from launch.settings.keys import FIELDS, Keys

TINY = "methods=[online] streams=[shuffled,noisy] configs=4 seeds=4 tasks=2 steps=40"
TINY += " hp.optimizer=sgd"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["launch.tpu", *line.split()])
        status = cli.main(tpu.command, tpu.usage)
        return status, *capsys.readouterr()

    return run


def forbid_training(monkeypatch):
    monkeypatch.setattr(Pack, "train", lambda *_: pytest.fail("It trained."))


@pytest.mark.smoke
def test_trains_answers_and_then_has_nothing_left_to_train(command, monkeypatch, tmp_path):
    status, said, _ = command(f"study=seeds {TINY}")
    assert status == 0
    assert all(text in said for text in ("preset=paper", "32 of 32 trials done", "How many seeds"))
    folder = tmp_path / "runs/quick"
    assert (folder / "report/seeds/selection.csv").exists()
    assert not list(folder.glob("checkpoints/*"))
    table = studies.load(folder)
    assert list(table.columns[: len(studies.schema.COLUMNS)]) == list(studies.schema.COLUMNS)
    assert len(table) == 64
    assert table[list(studies.schema.COLUMNS)].notna().all(axis=None)
    rules = dict(zip(table["setting"], table["score_rule"], strict=True))
    assert rules == {"shuffled-sample-mlp": "mean", "noisy-sample-mlp": "final"}
    assert table["test_accuracy"].max() > 0.5

    forbid_training(monkeypatch)
    status, said, _ = command(f"study=none {TINY}")
    assert (status, "nothing to train" in said) == (0, True)


def test_a_diverged_trial_is_flagged_and_scored_at_chance(tmp_path):
    hp = {"optimizer": "sgd", "lr": [0.1, 1e20], "l2": [0, 1e-4]}
    table = launch.run(
        methods="online", streams="shuffled", configs=4, tasks=2, steps=40, hp=hp, out=tmp_path
    )
    assert table["diverged"].tolist() == (table["hp.lr"] > 1).tolist()
    failed, sound = table[table["diverged"]], table[~table["diverged"]]
    assert (failed.filter(like="_accuracy") == 0.1).all(axis=None)
    assert failed.filter(like="_loss").isna().all(axis=None)
    assert np.isfinite(sound.filter(like="_loss")).all(axis=None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stduy=seeds", "Did you mean 'study'"),
        ("study=seed", "Did you mean 'seeds'"),
        ("methods=[online,cpb]", "Did you mean 'cbp'"),
        ("streams=[permutd]", "Did you mean 'permuted'"),
        ("model=resnet", "Did you mean 'resnet18'"),
        ("preset=papr", "Did you mean 'paper'"),
        ("dataset=cifar-10", "Did you mean 'cifar10'"),
        ("steps=-1", "at least 1"),
        ("hp.lr=fast", "a finite number"),
        ("streams=[noisy] tasks=9999", "fewer tasks"),
        ("dataset=sums streams=[permuted] model=resnet18", "needs images"),
        ("dataset=cifar10 data=empty", "cifar-10"),
        ("dataset=damaged.npz", "damaged.npz"),
        ("out=damaged.npz/sweep", "out="),
    ],
)
def test_wrong_input_gets_one_message_and_status_2(line, message, command, monkeypatch, tmp_path):
    (tmp_path / "damaged.npz").write_bytes(b"PK\x03\x04 cut short")
    forbid_training(monkeypatch)
    status, _, error = command(line)
    assert status == 2
    assert error.startswith("Error: ")
    assert message in error
    assert not (tmp_path / "runs").exists()


def test_help_lists_every_key(command):
    status, said, _ = command("--help")
    assert status == 0
    assert all(f"  {field.name}=" in said for field in dataclasses.fields(Keys))


def test_help_in_python_lists_every_key_with_its_meaning():
    shown = pydoc.plain(pydoc.render_doc(launch.run))
    lines = [line.split(maxsplit=1) for line in shown.splitlines()]
    assert ["Example:"] in lines
    assert all([name, field.metadata["meaning"]] in lines for name, field in FIELDS.items())
