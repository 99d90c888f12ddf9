"""`search=settle` from end to end, on a planted gain and on a method that changes nothing."""

import shutil

import pandas as pd
import pytest

import launch
import studies
from launch import tpu
from launch.commands.sweep_status import SweepStatus
from launch.planning import estimate
from launch.store import folder
from launch.training import settling, training
from studies.store import fresh
from tests.launch.test_race import counting

KEYS = {"streams": "permuted", "methods": ["online", "fast=online", "same=online"], "configs": 3}
KEYS |= {"seeds": 2, "tasks": 2, "steps": 40, "widths": [8], "pool": 4, "measures": "none"}
KEYS |= {"hp": {"optimizer": "sgd", "l2": 0, "lr": "log:1e-4:1e-3", "fast.lr": "log:0.1:0.3"}}
KEYS |= {"evaluation": 200}
SETTLE = KEYS | {"search": "settle", "max_repeats": 8}


def verdicts(results):
    return studies.comparison.run(results).tables["settled"]


@pytest.fixture(scope="module")
def settled(tmp_path_factory):
    out = tmp_path_factory.mktemp("settle")
    with pytest.MonkeyPatch.context() as patch:
        blocks = counting(patch)
        return launch.run(**SETTLE, study="comparison", out=out), out, sum(blocks)


@pytest.fixture
def copy(settled, tmp_path):
    return shutil.copytree(settled[1], tmp_path / "copy")


def test_a_report_on_the_folder_gives_the_verdicts_by_default(copy, capsys):
    shutil.rmtree(copy / "report")
    tpu.command([f"results={copy}"])
    assert "fast beats Online" in capsys.readouterr().out
    assert (copy / "report/comparison/settled.tex").exists()


def test_a_gain_is_confirmed_and_only_what_is_open_trains_on(settled):
    table, out, spent = settled
    found = pd.read_csv(out / "report/comparison/settled.csv")
    assert found[["method", "about", "repeats", "verdict"]].to_numpy().tolist() == [
        ["fast", "config", 6, "better"],
        ["fast", "search", 6, "better"],
        ["same", "config", 8, "open"],
    ]
    held_out = table[table["race"] == "held_out"].groupby(["method", "seed"])["test_accuracy"]
    scores = held_out.mean().unstack("method")
    assert scores.count().to_dict() == {"fast": 6, "online": 8, "same": 8}
    gains = (scores["fast"] - scores["online"]).dropna()
    low, high, _ = studies.settle(gains, margin=0.005, comparisons=2)
    assert found.loc[0, ["low", "high"]].tolist() == pytest.approx([low, high])
    assert spent == table["steps"].sum()
    steps = table.groupby("method")["steps"].sum()
    shares = found.groupby("method")["cost_share"].sum()
    assert shares.tolist() == pytest.approx(steps[shares.index] / (3 * 2 * 80))
    assert (out / "report/comparison/settled.png").exists()


def test_no_reported_seed_selects_and_every_search_has_new_draws_and_seeds(settled):
    table = settled[0]
    seeds = table.groupby("race")["seed"].agg(set)
    assert len(set().union(*seeds)) == sum(map(len, seeds)) == 1 + 8 + 6 * 4
    first = table[(table["method"] == "online") & table["race"].str.endswith("selection")]
    draws = first[first["seed"] % 4 == 0].groupby("seed")["config"].agg(frozenset)
    assert len(set(draws)) == 1 + 6
    repeats = studies.comparison.run(table).tables["repeats"].query("about == 'search'")
    for index, config in zip(repeats["repeat"], repeats["baseline_config"], strict=True):
        own = first[first["seed"].isin(fresh.search_seeds(index))]
        scores = own.groupby("config")["test_accuracy"].mean()
        assert scores[config] == pytest.approx(scores.max())


def test_stops_and_a_larger_budget_end_in_the_same_verdicts(settled, tmp_path, monkeypatch):
    spent = []
    for after in (12, 60):  # Among the fresh seeds, and among the repeated searches.
        with monkeypatch.context() as patch:
            blocks = counting(patch, stop_after=after)
            with pytest.raises(launch.Stopped):
                launch.run(**SETTLE | {"max_repeats": 6}, out=tmp_path)
        spent += blocks
    assert "1 of 3 comparisons are settled. Nothing is running" in outlook(tmp_path)
    blocks = counting(monkeypatch)
    table = launch.run(**SETTLE, out=tmp_path)
    pd.testing.assert_frame_equal(verdicts(table), verdicts(settled[0]), check_exact=True)
    assert sum(spent + blocks) == settled[2]


def outlook(out):
    return SweepStatus.read(folder.locate(str(out))).__rich__().renderables[-1].plain


def test_the_folder_gives_the_same_answer_and_trains_nothing_twice(settled, copy, monkeypatch):
    monkeypatch.setattr(training, "train", None)
    for results in (launch.run(**SETTLE, out=copy), launch.run(results=copy)):
        pd.testing.assert_frame_equal(verdicts(results), verdicts(settled[0]))
    assert "2 of 3 comparisons are settled. search=settle has finished" in outlook(copy)
    (grid,) = (sweep := studies.run("comparison", copy).sweep).grids
    assert (grid.seeds, set(grid.budgets.values()), sweep.notes) == (6, {1}, ())


def test_leaving_out_a_method_narrows_no_interval_and_a_new_margin_is_disclosed(settled, copy):
    keys = SETTLE | {"methods": KEYS["methods"][:2], "out": copy}
    pd.testing.assert_frame_equal(verdicts(launch.run(**keys)), verdicts(settled[0])[:2])
    report = studies.comparison.run(launch.run(**keys, margin=0.9, confirm=["fast"]))
    assert report.tables["settled"]["verdict"].tolist() == ["equivalent"] * 2
    assert "The margin was 0.005" in report.notes[-1]
    assert verdicts(copy)["method"].tolist() == ["fast", "fast", "same"]


def test_a_full_grid_in_the_same_folder_serves_the_other_studies(settled, copy):
    full = launch.run(**KEYS, out=copy)
    assert "settled" not in studies.comparison.run(full, draws=20).tables
    sweep = studies.run("comparison", copy).sweep
    assert (sweep.grids[0].rows.shape, sweep.notes) == ((9, 2, 2), ())
    pd.testing.assert_frame_equal(verdicts(sweep), verdicts(settled[0]))


def test_wider_packs_change_no_verdict(settled, copy, monkeypatch):
    monkeypatch.setattr(settling, "_seeds_at_once", lambda *_: 8)
    table = launch.run(**SETTLE, out=copy)
    assert table.query("method == 'fast' and race == 'held_out'")["seed"].nunique() == 8
    found, expected = (verdicts(it).drop(columns="cost_share") for it in (table, settled[0]))
    pd.testing.assert_frame_equal(found, expected)


def test_a_dry_run_gives_the_least_and_the_most(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(estimate, "_measure", lambda *_: estimate.Timing(0, 1, 0))
    costs = launch.run(**SETTLE, dry_run=True, out=tmp_path / "out")
    # Each of 3 methods races 3 trials. A repeated search has 3 configs on 2 seeds, and 2 more.
    least, most = 3 * (3 + 6), 3 * (3 + 8 + 8 * 8)
    assert f"at least {least} to train, and at most {most}" in capsys.readouterr().out
    assert costs["seconds"].sum() == 3 * 80 * (1 + 4 + 8 * 3)  # A pack's step takes a second.
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["fast=online"]}, "compares methods with the baseline online"),
        ({"baseline": "cbp"}, "baseline cbp"),
        ({"confirm": "fats"}, "Did you mean 'fast'"),
        ({"confirm": ["online"]}, "value of confirm"),
        ({"margin": -0.1}, "at least 0"),
        ({"search": "race"}, "max_repeats would have no effect without search=settle"),
        ({"search": "adaptive"}, "describes a table"),
        ({"shard": "0/2"}, "search=settle cannot be cut into shards"),
        ({"study": "seeds"}, "full grid"),
    ],
)
def test_what_cannot_be_settled_is_refused_before_training(keys, message, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        launch.run(**SETTLE | keys, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
