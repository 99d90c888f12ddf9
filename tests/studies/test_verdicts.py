"""Verdicts allow for the luck of a search, agree with the scores, and say what stays open."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import studies
from studies.checks import tables as built
from studies.checks.claims import CLAIMS, real_grids
from studies.checks.scores import Real
from studies.store.manifest import Manifest
from studies.table.sweep import Sweep
from tests.studies.tables import graded, noise, rows, table

SMALL = Path(__file__).parents[2] / "docs/results/small.parquet"


@pytest.fixture(scope="module")
def small():
    return Sweep.of(SMALL)


def test_on_one_table_each_the_claims_are_seldom_false_and_mostly_found(small):
    """The next two tests repeat this for each claim apart."""
    grids = real_grids(small)
    false, missed = (
        [claim.name for claim in CLAIMS if claim.rate(grids, true, repeats=1, seed=1)]
        for true in (False, True)
    )
    assert len(false) <= 0.1 * len(CLAIMS), false
    assert len(missed) <= 0.3 * len(CLAIMS), missed


@pytest.mark.slow
def test_halves_of_a_real_search_seldom_differ_and_a_gain_is_found(small):
    assert CLAIMS[0].rate(real_grids(small), true=False, repeats=50) <= 0.08
    assert CLAIMS[0].rate(real_grids(small), true=True, repeats=20) <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize("claim", CLAIMS[1:], ids=lambda claim: f"{claim.study}: {claim.name}")
def test_a_claim_is_seldom_false_and_is_made_where_true(small, claim):
    assert claim.rate(real_grids(small), true=False, repeats=4) <= 1 / 4
    assert claim.rate(real_grids(small), true=True, repeats=3) < 1


@pytest.mark.parametrize(
    ("study", "build", "finding"),
    [
        ("tasks", built.stopping_early_loses, "1 task is too few for new"),
        ("budget", built.stopping_early_loses, "It chooses a worse config for new"),
        ("generalization", built.link_breaks_at_the_top, "the link is weaker than expected"),
        ("sensitivity", built.grid_value_costs, "depends on knob"),
        ("forgetting", built.fall_after_a_peak, "ends worse than at its best"),
        ("diagnostics", built.dormancy_grows, "More units become dormant"),
        ("utility", built.one_estimate_leads, "The best estimate is first order"),
    ],
)
def test_a_finding_is_printed_where_it_was_planted_and_not_elsewhere(small, study, build, finding):
    for planted in (True, False):
        results = build(Real(small.grids[1], "online", np.random.default_rng(0)), planted)
        report = getattr(studies, study).run(results, draws=50)
        assert (finding in report.short) == planted, report.short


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


def test_an_open_question_gets_a_bound_and_the_command_that_would_settle_it():
    report = studies.comparison.run(table(noise(0, (1, 4), ("online", "cbp"), size=0.02)))
    row = report.tables["differences"].iloc[0]
    bound = f"{np.ceil(row['high'] * 1e4) / 1e4:.4f}"
    assert f"any gain in test accuracy is below {bound} for cbp" in report.answer
    assert report.short.endswith(f"Any gain is below {bound} in test accuracy.")
    assert "studies.settle(differences, margin=0.005)" in report.advice
    assert row["seeds_needed"] > 4

    def advice(keys, gain=0.0, **analysis):
        scores = noise(0, (20, 4), ("online", "cbp"), size=0.02)
        scores["cbp"] += gain
        manifest = Manifest(command=f"python -m launch.tpu {keys}")
        return studies.run("comparison", table(scores), manifest=manifest, **analysis)[
            "comparison"
        ].advice

    command = advice("study=all 'data=my search=1' search=grid").splitlines()[-1]
    assert shlex.split(command)[3:] == ["data=my search=1", "configs=20", "search=settle"]
    assert advice("baseline=online", baseline="cbp").endswith("tpu baseline=cbp search=settle")
    assert "settle" not in advice("seeds=4", gain=0.3)


def two_searches(online, new, gain=0.2):
    random = np.random.default_rng(0)
    sizes = {"online": online, "crelu_matched": new}
    results = table({m: random.normal(0.5, 0.01, (n, 6)) for m, n in sizes.items()})
    results["test_accuracy"] += gain * (results["method"] != "online")
    return results.assign(**{"hp.lr": np.repeat(random.random(online + new), 6), "hp.l2": 0})


@pytest.mark.parametrize(
    ("results", "search", "about"),
    [
        (two_searches(20, 20), None, "search"),
        (two_searches(4, 6), "grid", "search"),
        (two_searches(19, 19), None, "config"),
        (two_searches(1, 30), None, "config"),
        (two_searches(1, 1), "grid", "config"),
        (two_searches(20, 41), None, "config"),
        (two_searches(20, 20), "adaptive", "config"),
        (two_searches(20, 20).query("seed == 0 or config == 'c07'"), None, "config"),
    ],
)
def test_only_a_verdict_about_a_search_says_beats(results, search, about):
    both = pd.concat(results.assign(setting=name) for name in "ab")
    reports = studies.run(["comparison", "crelu"], both, search=search, draws=20)
    report = reports["comparison"]
    for name in ("differences", "pairs", "overall"):
        assert set(report.tables[name]["about"] + report.tables[name]["verdict"]) == {
            f"{about}better"
        }
    for text in (report.answer, report.short):
        assert bool(re.search(r"\bbeat", text)) == (about == "search")
    worded = report.findings["a"], report.overall, report.short, report.latex["scores"]
    for text in (*worded, reports["crelu"].answer, reports["crelu"].short):
        assert ("the configs tried" in text) == (about == "config")


def test_the_correction_is_over_all_settings_and_their_mean():
    lead = np.array([[3, 1, 4, 0, 2, 2]]) / 100
    one = table({"online": np.full((1, 6), 0.5), "cbp": 0.5 + lead})
    plain = 2 * stats.t.sf(lead.mean() / stats.sem(lead[0]), 5)
    for settings, tests in (("a", 1), ("abcdef", 7)):
        found = studies.comparison.run(pd.concat(one.assign(setting=it) for it in settings))
        np.testing.assert_allclose(found.tables["differences"]["p_holm"], plain * tests)


def test_a_method_that_was_left_out_is_not_among_those_beaten():
    lone = table(noise(0, (1, 1), ["cbp"]))
    report = studies.comparison.run(pd.concat([two_searches(20, 20), lone]), draws=20)
    assert "beats every other method that could be compared" in report.answer
    assert "cbp could not be compared" in report.answer


def test_an_adaptive_search_is_not_taken_for_a_random_draw():
    results = table(graded(0, (12, 4), ["online"], size=0.001)).assign(steps=1)
    results["test_accuracy"] = results["test_accuracy"].clip(upper=0.55)
    random, adaptive = (
        studies.run(["configs", "budget"], results, search=it, draws=20)
        for it in ("random", "adaptive")
    )
    assert "is enough" in random["configs"].answer
    assert "is enough" not in adaptive["configs"].answer + adaptive["configs"].short
    assert "The best config is c" in adaptive["configs"].answer
    assert "configs=50%" in set(random["budget"].tables["regret"]["search"])
    assert "configs=50%" not in set(adaptive["budget"].tables["regret"]["search"])


def test_noise_does_not_pass_for_a_plateau():
    random = np.random.default_rng(0)
    quality = random.normal(0.5, 0.05, (40, 80, 1))
    pools = {f"m{n}": own + random.normal(0, 0.03, (80, 4)) for n, own in enumerate(quality)}
    pools["flat"] = np.minimum(quality[0], 0.5) + random.normal(0, 0.005, (80, 4))
    answer = studies.configs.run(table(pools), draws=2).answer
    assert "is enough for flat:" in answer
    assert "too few seeds to tell for m" in answer


def test_no_interval_of_an_accuracy_leaves_0_to_1():
    random, methods = np.random.default_rng(0), ("online", "crelu", "crelu_matched", "full_reset")
    names = ["online_accuracy", "online_accuracy@1/2", "online_accuracy@2/2", "train_accuracy"]
    test, *others = ({m: random.random((4, 2, 8)) for m in methods} for _ in range(7))
    results = table(
        test,
        "demo",
        "mean",
        **dict(zip([*names, "plasticity", "dormant_share"], others, strict=True)),
    )
    reports = studies.run("all", results.assign(steps=1), draws=5)
    assert set(reports.skipped) == {"utility", "retention", "probe"}
    for study, report in reports.items():
        for name, found in report.tables.items():
            ends = found.filter(regex="(low|high)$").astype(float)
            most = 2 if (study, name) == ("diagnostics", "changes") else 1  # A gap's change.
            assert not (ends.abs() > most + 1e-9).any(axis=None), (study, name)
            if name in ("scores", "curves") and study != "diagnostics":
                assert not (ends.filter(regex="^(ci_)?low") < 0).any(axis=None), (study, name)
    assert reports["diagnostics"].tables["curves"][["low", "dormant_share_low"]].min(axis=None) == 0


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
        manifest = Manifest(spaces={"results": {"cbp": spaces}})
        return studies.run("importance", results, manifest=manifest)["importance"].answer

    assert "the highest lr tried with adam for cbp" in answer()
    assert "0.2700 for lr" in answer(0.2)
    assert "Widen" not in answer(0.2)
