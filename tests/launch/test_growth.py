import numpy as np
import pytest

import launch
import studies
from launch import tpu
from tests.launch import tiny

STEPS = tiny.BLOCKS * tiny.BLOCK


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fewer", "new"),
    [({"seeds": 1}, 6), ({"configs": 2}, 4), (tiny.only("cbp"), 6)],
    ids=["seeds", "configs", "methods"],
)
def test_asking_for_more_trains_only_the_new_trials(tmp_path, fewer, new):
    tiny.run(tmp_path, **fewer)
    before = tiny.contents(tmp_path / "results")
    with tiny.watch() as seen:
        tiny.close(tiny.run(tmp_path), tiny.unbroken())
    assert tiny.trial_steps(seen) == new * STEPS
    assert before.items() <= tiny.contents(tmp_path / "results").items()
    assert tiny.stored_rows(tmp_path) == len(tiny.unbroken())


def test_paused_trials_go_on_when_the_sweep_has_grown_around_them(tmp_path):
    tiny.stop(tmp_path, 3, seeds=1)
    with tiny.watch() as seen:
        tiny.close(tiny.run(tmp_path), tiny.unbroken())
    assert tiny.trial_steps(seen) == 12 * STEPS - 3 * 3 * tiny.BLOCK


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 12}, "steps=8, not steps=12"),
        ({"widths": [5], "validation": 0.2}, r"widths=\[4\], not widths=\[5\].*validation=0.1"),
    ],
)
def test_changed_settings_are_refused_with_the_difference(tmp_path, change, named):
    tiny.stop(tmp_path, 1)
    before = tiny.contents(tmp_path)
    with pytest.raises(launch.InputError, match=named):
        tiny.run(tmp_path, **change)
    assert tiny.contents(tmp_path) == before


def test_changed_data_is_refused(tmp_path, monkeypatch):
    def run(seed):
        images = np.random.default_rng(seed).integers(256, size=(40, 28, 28), dtype=np.uint8)
        labels = np.arange(40) % 2
        np.savez(tmp_path / "own.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
        tiny.run(tmp_path / "sweep", dataset=tmp_path / "own.npz")

    def interrupt(*_, **__):
        raise launch.Stopped

    monkeypatch.setattr("launch.training.training.train", interrupt)
    with pytest.raises(launch.Stopped):
        run(0)
    with pytest.raises(launch.InputError, match=r"dataset_hash.*the data has changed"):
        run(1)


def test_the_report_of_an_unfinished_sweep_says_what_is_missing(tmp_path):
    tiny.stop(tmp_path, tiny.BLOCKS + 1)
    notes = studies.run("seeds", tmp_path, draws=2).notes
    assert any("hare_tortoise has 0 of 6" in note for note in notes)


def test_a_study_that_the_sweep_could_never_answer_is_refused_before_training(tmp_path):
    with pytest.raises(launch.InputError, match=r"at least 2 seeds.*Nothing was trained"):
        tiny.run(tmp_path / "sweep", study="seeds", seeds=1)
    assert not (tmp_path / "sweep").exists()


def test_without_a_study_such_a_sweep_trains_and_says_why_there_is_no_report(tmp_path, capsys):
    with tiny.short_blocks():
        tpu.command([key for key in tiny.arguments(tmp_path, seeds=1) if key != "study=none"])
    assert "There is no report. The seeds study" in capsys.readouterr().out
    assert tiny.stored_rows(tmp_path) == len(tiny.unbroken()) / 2
