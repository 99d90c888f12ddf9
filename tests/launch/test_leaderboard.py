"""`preset=leaderboard`: its equal budgets, the shipped table, and adding a method to it."""

from pathlib import Path

import pandas as pd
import pytest

import launch
import studies
from launch.planning import provenance
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import components, configs, presets
from launch.settings.parsing import check
from launch.settings.presets.design import QUICK
from studies.report import leaderboard
from studies.store.manifest import Manifest
from studies.table.criterion import Criterion

SHIPPED = leaderboard.shipped_rows()
# The faster a variant learns, the lower its loss. The control is the best of all.
TINY = QUICK[1].replace(configs=2, seeds=2, tasks=2, steps=40, widths=(8,), pool=4, evaluation=200)
TINY = TINY.replace(measures=(), default_metric="test_loss", margin=0.02)
TINY = TINY.replace(
    spaces={"optimizer": "sgd", "l2": 0.0, "lr": (1e-4, 1e-3), "full_reset.lr": 0.2}
)
METHODS = ["online", "fast=online:lr=0.03", "slow=online:lr=0.003", "full_reset"]


def test_every_method_has_the_same_budget_and_its_whole_space():
    for setting in presets.PRESETS["leaderboard"]:
        whole = setting.replace(grid=True)
        sizes = {len(configs.draw("", whole, it, {})) for it in components.methods(setting.methods)}
        assert sizes == {setting.configs}


def test_the_shipped_rows_are_those_of_the_manual_and_of_todays_preset(tmp_path):
    manual = pd.read_csv(Path(__file__).parents[2] / "docs/results/leaderboard.csv")
    columns = ["setting", "method", "difference", "low", "high", "verdict"]
    pd.testing.assert_frame_equal(
        manual.query("about == 'config'")[columns].reset_index(drop=True),
        SHIPPED.query("method != 'online'").sort_values(columns, ignore_index=True)[columns],
    )
    assert set(SHIPPED["method"]) == set(presets.PRESETS["leaderboard"][0].methods)
    pytest.importorskip("gymnax")
    keys = {"preset": "leaderboard", "methods": ["online", "same=online"], "out": tmp_path}
    keys["streams"] = ["random_labels", "shuffled", "offset"]  # The text would be downloaded.
    sweep = Launch.of(check(keys), Request.of(None, "none"))
    manifest = Manifest.of(provenance.describe(sweep.structures, Manifest(), set()).entries())
    for entry in sweep.experiments:
        row = SHIPPED.set_index(["setting", "method"]).loc[entry.name, "online"]
        criterion = Criterion(row["metric"], row["goal"], row["metric"])
        pair = entry.name, "online"
        identity = leaderboard.identity(manifest, pair, entry.setting.configs, criterion)
        assert leaderboard.baseline_configs(SHIPPED)[identity] == row["config"]
        assert row["config"] in [it.label for it in entry.searches[0].configs]
        assert entry.setting.margin == row["margin"]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """The reports of a tiny leaderboard, whose table stands in for the shipped one."""
    out = tmp_path_factory.mktemp("leaderboard")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(presets.PRESETS, "leaderboard", (TINY,))
        report = compared(METHODS, out)
        report.tables["leaderboard"].drop(columns=["shipped", "place"]).to_csv(
            out / "rows.csv", index=False
        )
        patch.setattr(leaderboard, "SHIPPED", out / "rows.csv")
        yield report


def compared(methods, out, **keys):
    results = launch.run(preset="leaderboard", methods=methods, max_repeats=8, out=out, **keys)
    return studies.comparison.run(results)


def test_it_settles_by_default_and_repeats_the_searches_of_the_best_method_alone(board):
    assert board.tables["settled"].query("about == 'search'")["method"].tolist() == ["fast"]
    assert set(board.tables["chosen_configs"]["margin"]) == {0.02}
    rows = board.tables["leaderboard"].set_index("method")
    assert rows["difference"].idxmin() == "full_reset"
    assert rows["place"].dropna().to_dict() == {"fast": 1, "slow": 2, "online": 3}
    assert "Place" not in board.summary


def test_it_does_not_advise_to_change_the_baselines_search_space(board):
    assert board.tables["edges"].query("method == 'online'")["lead"].item() > 0
    assert "undertuned" not in board.advice


def test_a_method_trained_beside_online_gets_its_place_among_the_shipped_ones(board, tmp_path):
    report = compared(["online", "mine=online:lr=0.01"], tmp_path, confirm="none")
    assert report.summary["Place"].tolist() == ["2 of 4"]
    (axes,) = report.figures["leaderboard"].axes
    assert [it.get_text() for it in axes.get_yticklabels()] == ["fast", "mine", "slow", "Online"]
    assert axes.xaxis_inverted()


@pytest.mark.parametrize(("keys", "margin"), [({}, 0.02), ({"metric": "train_accuracy"}, 0.005)])
def test_a_settings_margin_is_for_its_default_metric(keys, margin, tmp_path, monkeypatch):
    monkeypatch.setitem(presets.PRESETS, "leaderboard", (TINY.replace(default_metric=None),))
    report = compared(METHODS[:2], tmp_path, confirm="none", **keys)
    assert report.tables["chosen_configs"]["margin"].item() == margin


@pytest.mark.parametrize("change", [{"tasks": 3}, {"hp": {"lr": [1e-4, 2e-3]}}])
def test_shipped_rows_are_not_set_beside_another_experiment(board, change, tmp_path):
    report = compared(["online", "mine=online:lr=0.01"], tmp_path, confirm="none", **change)
    assert set(report.tables["leaderboard"]["method"]) == {"online", "mine"}


@pytest.fixture
def other_winner(board, tmp_path, monkeypatch):
    """Ships the config of Online that loses its race here, as another processor's race might."""
    rows = leaderboard.shipped_rows()
    online = rows["method"] == "online"
    assert "lr=0.001" in rows.loc[online, "config"].item()
    rows.loc[online, "config"] = rows["config"].str.replace("lr=0.001", "lr=0.0001")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(leaderboard, "SHIPPED", tmp_path / "rows.csv")
    return rows.loc[online, "config"].item()


def test_a_new_method_is_compared_with_the_shipped_config_of_online(other_winner, tmp_path):
    out = tmp_path / "sweep"
    launched = compared(["online", "mine=online:lr=0.01"], out, confirm="none")
    for report in (launched, studies.comparison.run(out)):
        assert report.tables["chosen_configs"]["baseline_config"].item() == other_winner
        assert report.summary["Place"].tolist() == ["2 of 4"]


def test_with_more_seeds_online_is_tuned_anew_and_stands_apart_if_it_ends_elsewhere(
    other_winner, tmp_path
):
    report = compared(
        ["online", "mine=online:lr=0.01"], tmp_path / "sweep", confirm="none", seeds=4
    )
    assert report.tables["chosen_configs"]["baseline_config"].item() != other_winner
    assert set(report.tables["leaderboard"]["method"]) == {"online", "mine"}
