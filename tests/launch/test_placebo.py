"""A method that does nothing equals Online, and a folder keeps its way of drawing configs."""

import json

import numpy as np
import pytest

import core
import launch
import studies

KEYS = {"streams": "permuted", "configs": 6, "seeds": 3, "tasks": 2, "steps": 20, "widths": [8]}
KEYS |= {"measures": "none", "evaluation": 200, "hp": {"optimizer": "sgd"}}


class Placebo(core.Method):
    def penalty(self, learner):
        return 0.0


class PlaceboWithKnob(Placebo):
    knob: float = core.searched(0.1, 1.0, 10.0)


@pytest.mark.slow
def test_two_placebos_equal_online(tmp_path):
    results = launch.run(**KEYS, methods=["online", Placebo, PlaceboWithKnob], out=tmp_path)
    report = studies.comparison.run(results)
    differences = report.tables["differences"]
    np.testing.assert_allclose(differences[["difference", "low", "high"]], 0, atol=1e-9)
    assert set(differences["draws"]) == {"paired"}
    assert "as online on every seed: placebo and placebo_with_knob." in report.answer
    assert results.groupby("config")["test_accuracy"].mean().std() > 0.01


@pytest.mark.slow
def test_a_folder_keeps_its_draws_and_a_grid_has_no_luck(tmp_path):
    keys = KEYS | {"methods": "online", "out": tmp_path}
    unpaired = launch.run(**keys, paired=False)
    assert launch.run(**keys)["config"].equals(unpaired["config"])
    with pytest.raises(launch.InputError, match="paired=false"):
        launch.run(**keys, paired=True)
    assert json.loads((tmp_path / "manifest.json").read_text())["paired"] is False

    def interval_over_seeds_alone(results):
        tables = (studies.comparison.run(results, search=it).tables for it in (None, "grid"))
        return next(tables)["scores"].equals(next(tables)["scores"])

    grid = launch.run(**keys | {"configs": None}, search="grid")
    assert grid["config"].nunique() == 3 * 3
    assert interval_over_seeds_alone(grid)
    assert not interval_over_seeds_alone(unpaired)
