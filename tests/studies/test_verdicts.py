"""Verdicts allow for the luck of a search, agree with the scores, and say what stays open."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import studies
from studies.calibration.claims import CLAIMS, real_grids
from studies.table.sweep import Sweep
from tests.studies.tables import graded, noise, rows, table

SMALL = Path(__file__).parents[2] / "docs/results/small.parquet"


@pytest.fixture(scope="module")
def small():
    return Sweep.of(SMALL)


@pytest.mark.slow
def test_halves_of_a_real_search_seldom_differ_and_a_gain_is_found(small):
    assert CLAIMS[0].rate(real_grids(small), true=False, repeats=50) <= 0.08
    assert CLAIMS[0].rate(real_grids(small), true=True, repeats=20) <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize("claim", CLAIMS[1:], ids=lambda claim: f"{claim.study}: {claim.name}")
def test_a_claim_is_seldom_false_and_is_made_where_true(small, claim):
    assert claim.rate(real_grids(small), true=False, repeats=4) <= 1 / 4
    assert claim.rate(real_grids(small), true=True, repeats=3) < 1


def test_every_study_has_a_calibrated_claim():
    assert {claim.study for claim in CLAIMS} == set(studies.NAMES)


def test_scores_differences_and_pairs_tell_one_story(small):
    tables = studies.comparison.run(small, draws=50).tables
    key = ["setting", "metric"]
    scores = tables["scores"].set_index([*key, "method"])["score"]
    for name in ("differences", "pairs"):
        first, second = (
            tables[name].set_index([*key, side]).index for side in ("method", "against")
        )
        expected = scores[first].to_numpy() - scores[second].to_numpy()
        np.testing.assert_allclose(tables[name]["difference"], expected, atol=1e-12)

    def decided(name):
        found = tables[name].query("verdict != 'cannot tell'")[[*key, "method", "against"]]
        return {frozenset(row) for row in found.to_numpy().tolist() if "online" in row}

    assert decided("differences") == decided("pairs") != set()
    means = rows(tables["differences"], metric="test_accuracy").groupby("method")["difference"]
    np.testing.assert_allclose(tables["overall"]["difference"], means.mean())


def searched(rates):
    """Two methods whose score depends on the learning rate alone."""
    random = np.random.default_rng(0)
    scores = {m: 0.8 - np.abs(np.log10(lr) + 2)[:, None] / 10 for m, lr in rates.items()}
    results = table({m: s + random.normal(0, 0.001, (len(s), 4)) for m, s in scores.items()})
    return results.assign(**{"hp.lr": np.repeat(np.concatenate([*rates.values()]), 4), "hp.l2": 0})


def test_a_grid_has_no_luck_of_the_draw_and_paired_searches_have_little():
    drawn, others = 10 ** np.random.default_rng(0).uniform(-4, 0, (2, 12))
    listed = np.array([0.1, 0.01, 0.001])

    def luck(online, new, **keywords):
        report = studies.comparison.run(searched({"online": online, "new": new}), **keywords)
        return tuple(report.tables["differences"][["draws", "draw_error"]].iloc[0])

    assert luck(listed, listed) == luck(drawn[:1], others[:1]) == ("none", 0)
    assert luck(drawn, others, search="grid") == ("none", 0)
    assert luck(listed, listed, search="random")[0] == "paired"
    paired, independent = luck(drawn, drawn[::-1]), luck(drawn, others)
    assert (paired[0], independent[0]) == ("paired", "independent")
    assert 0 < 10 * paired[1] < independent[1]


def test_an_open_question_gets_a_bound_and_the_size_that_would_settle_it():
    report = studies.comparison.run(table(noise(0, (1, 4), ("online", "cbp"), size=0.02)))
    row = report.tables["differences"].iloc[0]
    assert f"any gain is below {np.ceil(row['high'] * 1e4) / 1e4:.4f} for cbp" in report.answer
    assert f"About {row['seeds_needed']} seeds would settle" in report.answer
    assert row["seeds_needed"] > 4


def test_the_same_luck_in_every_setting_does_not_add_up():
    scores = noise(0, (1, 6), ("online", "cbp"))
    tables = studies.comparison.run(pd.concat(table(scores, name) for name in "abcd")).tables
    bounds = ["difference", "low", "high"]
    np.testing.assert_allclose(tables["overall"][bounds], tables["differences"][bounds][:1])


def test_a_search_on_one_seed_keeps_its_configs_and_its_winners_get_the_later_seeds():
    scores = graded(0, (8, 5), ("online", "cbp"), size=0.001)
    results = table(scores).query("seed == 0 or config == 'c07'")
    reports = studies.run(["comparison", "configs"], results)
    found = rows(reports["comparison"].tables["scores"], method="cbp")["score"].item()
    assert found == pytest.approx(scores["cbp"][7, 1:].mean())
    one = rows(reports["configs"].tables["expected_best"], method="cbp", configs=1)
    assert one["expected_best"].item() == pytest.approx(scores["cbp"][:, 0].mean())


def test_the_range_is_judged_against_the_declared_space_of_the_best_optimizer():
    random = np.random.default_rng(0)
    rates = {"sgd": [0.3, 0.1, 0.03], "adam": [0.03, 0.01, 0.003]}
    results = pd.DataFrame(
        {"hp.optimizer": name, "hp.lr": lr, "hp.l2": l2, "seed": seed, "method": "cbp"}
        | {"test_accuracy": 0.5 + lr * (name == "adam") * 10 + random.normal(0, 1e-4)}
        for name, listed in rates.items()
        for lr in listed
        for l2 in range(4)
        for seed in range(4)
    )

    def answer(*beyond):
        spaces = [
            {"optimizer": {"values": [name]}, "lr": {"values": [*listed, *beyond]}}
            for name, listed in rates.items()
        ]
        manifest = {"spaces": {"results": {"cbp": spaces}}}
        return studies.run("importance", results, manifest=manifest)["importance"].answer

    assert "the highest lr tried with adam for cbp" in answer()
    assert "lr (0.2" in answer(0.2)
    assert "Widen" not in answer(0.2)
