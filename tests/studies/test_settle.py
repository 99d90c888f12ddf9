"""The stopping rule, and what a report makes of the trials of `search=settle`."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import studies
from studies.checks import sequential
from studies.resampling import stopping
from studies.resampling.selection import Draws
from studies.store import fresh
from studies.store.manifest import Manifest

ARLBENCH = Path(__file__).parents[3] / "shared/data/arlbench.parquet"
PLAN = fresh.Plan(
    *("online", "test_loss", "min", "test_loss"),
    margin=0.05,
    first_margin=0.05,
    comparisons=1,
    max_repeats=12,
    worst=3.0,
    configs=[20, 20],
    chosen=["a", "b"],
    costs=[0.2, 0.01, 0.1],
)
NOISE = 0.01 * np.resize([1.0, -1.0], 12)


@pytest.mark.parametrize(
    ("count", "errors"), [(6, 5.45), (8, 4.25), (12, 3.68), (24, 3.38), (48, 3.32)]
)
def test_the_interval_has_the_published_width(count, errors):
    values = 1e6 + np.random.default_rng(0).normal(size=count)
    low, high, _ = studies.settle(values, margin=0)
    assert (low + high) / 2 == pytest.approx(values.mean(), abs=1e-8)
    assert (high - low) / 2 / values.std(ddof=1) * count**0.5 == pytest.approx(errors, abs=0.006)
    assert studies.settle(values, margin=0, comparisons=7).high > high


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        (NOISE + 0.2, "better"),
        (NOISE - 0.2, "worse"),
        (NOISE + 0.02, "equivalent"),
        (20 * NOISE, "open"),
        ([], "open"),
        ([5.0, 5.1, 5.2, 5.3], "open"),
        ([0.0] * 12, "open"),
        ([0.3 - 0.2, 0.2 - 0.1] * 6, "open"),
    ],
)
def test_verdicts(values, verdict):
    assert studies.settle(values, margin=0.05).verdict == verdict


def test_looking_often_seldom_errs_and_finds_a_gain():
    def ends(runs):
        rule = {"margin": 0, "comparisons": 1, "max_repeats": 200}
        return pd.Series([stopping.follow(it, **rule).popitem()[1].verdict for it in runs])

    noise = np.random.default_rng(0).normal(size=(1000, 200))
    assert (ends(noise) != "open").mean() <= 0.05
    assert (ends(noise + 0.4) == "better").mean() > 0.95


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        ([1, np.nan], {}, "Difference 1 is nan"),
        ([[1, 2]], {}, "shape"),
        (["a"], {}, "Cannot read"),
        ([1], {"margin": -1}, "margin is -1"),
        ([1], {"margin": np.nan}, "margin is nan"),
        ([1], {"comparisons": 0}, "comparisons is 0"),
    ],
)
def test_bad_input_is_refused(values, keywords, message):
    with pytest.raises(studies.InputError, match=message):
        studies.settle(values, **{"margin": 0.1} | keywords)


def settled(seeds, searches=None, **changes):
    """A table in which `new` has that much more loss than `online`, in each repeat."""
    plan = dataclasses.replace(PLAN, **changes)
    repeats = [(fresh.FIRST_SEED + index, gap) for index, gap in enumerate(seeds)]
    if searches is not None:
        plan = dataclasses.replace(plan, winners=[["a", "b"]] * len(searches))
        # What the seeds that select say must not count.
        repeats += [
            (seed, gap if place >= 2 else -0.9)
            for index, gap in enumerate(searches)
            for place, seed in enumerate(fresh.search_seeds(index))
        ]
    rows = [("online", "b", seed, 1.0) for seed, _ in repeats]
    rows += [("new", "a", seed, 1 + gap) for seed, gap in repeats]
    table = pd.DataFrame(rows, columns=pd.Index(["method", "config", "seed", "test_loss"]))
    table = table.assign(setting="s", diverged=table["test_loss"].isna())
    table.attrs = {"manifest": Manifest(settled={"s": {"new": plan}}).entries()}
    return table


def test_a_better_config_is_never_said_to_beat():
    report = studies.comparison.run(settled(NOISE - 0.2))
    (row,) = report.tables["settled"].to_dict("records")
    assert (row["about"], row["verdict"], row["repeats"]) == ("config", "better", 6)
    assert row["low"] < row["difference"] == pytest.approx(-0.2)
    assert row["high"] < 0
    assert "The chosen config of new is better" in report.answer
    assert report.short == "new scores better than Online among the configs tried."
    assert r"$-$0.200" in report.latex["settled"]
    for text in (repr(report), report.answer):
        assert "not tested for a new search" in text
        assert "beat" not in text


@pytest.mark.parametrize(
    ("searches", "words"),
    [
        (NOISE - 0.2, "beats one of online"),
        (NOISE + 0.2, "is worse than one of online"),
        (NOISE, "is within 0.05 of one of online"),
        (20 * NOISE, "cannot be told from one of online after 12 repeated searches"),
        (0 * NOISE, "scored exactly as one of online"),
    ],
)
def test_only_repeated_searches_speak_of_the_method(searches, words):
    report = studies.comparison.run(settled(NOISE - 0.2, searches))
    assert report.answer.startswith(f"s: A search of 20 configs of new {words}")
    assert ("beat" in repr(report) + report.short) == ("beats" in words)
    assert ("scores within 0.05 of Online" in report.short) == ("within" in words)
    assert ("scores worse than Online" in report.short) == ("worse" in words)
    assert ("max_repeats=24" in report.advice) == ("cannot" in words)


@pytest.mark.parametrize(("mean", "verdict"), [(0.07, "worse"), (0.001, "equivalent")])
def test_the_repeats_that_an_open_comparison_needs_settle_the_same_differences(mean, verdict):
    gaps = mean + 12 * NOISE
    needed = int(
        re.search(r"takes about (\d+) rep", studies.comparison.run(settled(gaps)).advice)[1]
    )
    signs = np.resize([1.0, -1.0], needed)
    for count, expected in ((needed, verdict), (needed - 2, "open")):
        more = mean + signs[:count] * gaps.std(ddof=1) / signs[:count].std(ddof=1)
        assert studies.settle(-more, margin=PLAN.margin).verdict == expected


def test_no_number_of_repeats_is_promised_without_a_basis():
    assert "over 10,000 repeats" in studies.comparison.run(settled(NOISE, margin=0.0)).advice
    assert "takes" not in studies.comparison.run(settled(NOISE[:2], max_repeats=2)).advice


def test_the_table_for_a_paper_has_the_baselines_score_the_repeats_and_the_margin():
    report = studies.comparison.run(settled(NOISE - 0.2, NOISE))
    assert "Online & (1.000" in report.latex["settled"]
    assert "a mean over 6 repeated searches" in report.latex["settled"]
    assert "within a margin of 0.05" in report.latex["settled"]
    assert "at a margin of 0.05" in report.legend
    undecided = studies.comparison.run(settled(20 * NOISE)).latex["settled"]
    assert "over 12 seeds of the chosen configs" in undecided
    assert "No mark: undecided" in undecided
    with pytest.raises(KeyError, match=r"no figure 'differences'. It has: settled"):
        report.figures["differences"]


def test_a_baseline_that_has_a_verdict_of_its_own_keeps_it_in_the_table():
    table = settled(NOISE - 0.2)
    third = table.query("method == 'new'").assign(method="third", test_loss=0.5 + 2 * NOISE)
    table = pd.concat([table, third], ignore_index=True)
    plans = {"new": PLAN, "third": dataclasses.replace(PLAN, baseline="new", chosen=["a", "a"])}
    table.attrs = {"manifest": Manifest(settled={"s": plans}).entries()}
    typeset = studies.comparison.run(table).latex["settled"]
    for start in ("Online & (1.000", "new & $-$0.200", "third & $-$0.300"):
        assert f"\n{start}" in typeset


def test_long_names_of_settings_wrap_in_the_tables_heading():
    names = ["short", "a setting with a name of more than a few words"]
    table = pd.concat([settled(NOISE).assign(setting=name) for name in names], ignore_index=True)
    table.attrs = {"manifest": Manifest(settled={it: {"new": PLAN} for it in names}).entries()}
    assert rf"\centering {names[1]}}} & short \\" in studies.comparison.run(table).latex["settled"]


def test_settings_with_different_margins_are_not_given_one_of_them():
    table = pd.concat([settled(NOISE).assign(setting=name) for name in "st"], ignore_index=True)
    wide = dataclasses.replace(PLAN, margin=10.0, first_margin=10.0)
    table.attrs = {"manifest": Manifest(settled={"s": {"new": PLAN}, "t": {"new": wide}}).entries()}
    assert "within the setting's margin of Online" in studies.comparison.run(table).short


def test_a_diverged_trial_stays_in_and_an_unfinished_one_ends_the_sequence():
    gaps = NOISE - 0.2
    gaps[1] = np.nan
    table = settled(gaps)
    report = studies.comparison.run(table)
    assert report.tables["repeats"]["score"][1] == PLAN.worst + PLAN.margin
    assert "with a poor score: 1 of s/new" in report.notes[-1]
    assert report.tables["settled"][["repeats", "verdict"]].to_numpy().tolist() == [[12, "open"]]
    report = studies.comparison.run(table.drop(index=9))
    assert report.tables["settled"]["repeats"].item() == 8
    assert "repeats left" in report.advice


def test_a_method_that_always_diverges_is_worse_however_steady_the_baseline():
    table = settled(np.full(12, np.nan), worst=1.001)
    table["test_loss"] += np.resize(NOISE / 10, len(table))
    assert studies.comparison.run(table).tables["settled"]["verdict"].item() == "worse"


def test_a_difference_of_accuracies_stays_within_one():
    table = settled(30 * NOISE - 0.5)
    table["test_accuracy"] = 1 - table.pop("test_loss")
    judged = {"metric": "test_accuracy", "goal": "max", "selector": "test_accuracy"}
    table.attrs["manifest"] = Manifest(
        settled={"s": {"new": dataclasses.replace(PLAN, **judged)}}
    ).entries()
    assert studies.comparison.run(table).tables["looks"]["high"].max() == 1


def test_another_judgement_than_the_planned_one_gets_no_sequential_verdict():
    table = settled(NOISE - 0.2)
    assert "settled" in studies.comparison.run(table, metric="test_loss").tables
    for keywords in ({"goal": "max"}, {"baseline": "new"}, {"search": "random"}):
        assert "settled" not in studies.comparison.run(table, **keywords).tables


@pytest.mark.skipif(not ARLBENCH.exists(), reason="needs ARLBench's scores")
def test_on_real_scores_it_seldom_errs_and_finds_a_gain():
    pools = list(sequential.arlbench_pools(pd.read_parquet(ARLBENCH), Draws(1, 0)))
    for question, wrong, found in (("configs", 0.04, 0.85), ("searches", 0.03, 0.92)):
        replays = [getattr(it, question)(100) for it in pools]
        null, gain = (
            pd.concat(it.around(mean).outcomes(0.1) for it in replays)["verdict"]
            for mean in (0, 0.25)
        )
        assert null.isin(["better", "worse"]).mean() <= wrong
        assert (gain == "better").mean() >= found
