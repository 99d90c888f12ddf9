"""Planted effects are found, pure noise yields none, and names and row order only label."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import studies
from tests.studies.tables import SELECTING, complete, graded, noise, rows, table


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", [(8, 4, 5), (24, 12, 2)])
def test_on_pure_noise_every_study_says_that_it_cannot_tell(seed, shape):
    reports = studies.run("all", complete(noise, seed, shape=shape), draws=200)
    assert list(reports) == SELECTING
    for report in reports.values():
        assert report.answer.startswith("demo: The data cannot tell"), report.name
        assert re.search("cannot tell|No method is shown", report.short), report.name
    assert (reports["comparison"].tables["pairs"]["verdict"] == "cannot tell").all()


def test_when_everything_ties_the_credit_is_shared():
    reports = studies.run("all", complete(noise, size=0))
    assert all("cannot tell" in report.answer for report in reports.values())
    assert list(reports["comparison"].tables["scores"]["p_first"]) == pytest.approx([1 / 3] * 6)
    np.testing.assert_allclose(reports["seeds"].tables["held_out"]["p_best"], 1 / 8, atol=0.04)


def test_the_papers_truth_flatters_noise_and_held_out_seeds_do_not():
    tables = studies.seeds.run(table(noise(0, (8, 4), methods=list("abcdefghijkl")))).tables
    paper, ours = (rows(tables[name], method="all") for name in ("selection", "held_out"))
    np.testing.assert_allclose(paper["p_chosen_in_top3_shuffled"], [0.68, 0.81, 0.93, 1], atol=0.04)
    np.testing.assert_allclose(ours["p_chosen_in_top3_shuffled"], 3 / 8, atol=0.04)


def test_a_planted_order_of_methods_and_configs_is_found():
    reports = studies.run("all", complete(shape=(12, 8, 5), size=0.002))
    answers = {name: report.answer for name, report in reports.items()}
    assert "crelu_matched has the best held-out test accuracy" in answers["comparison"]
    assert "It does better than every other method among the configs tried" in answers["comparison"]
    assert (
        "Better than online in test accuracy among the configs tried: crelu_matched by 0.0"
        in answers["comparison"]
    )
    assert set(reports["comparison"].tables["best_configs"]["config"]) == {"c11"}
    assert "crelu is worse than crelu_matched among the configs tried." in answers["crelu"]
    assert "The difference in test accuracy is -0.0" in answers["crelu"]
    assert "1.00 under Protocol 2" in answers["protocols"]
    assert "1 seed chooses a top-3 config 100% of the time" in answers["seeds"]
    assert "after 1 task of 5" in answers["tasks"]
    assert "correlate at r = 1.00" in answers["generalization"]
    for name, finding in {
        "comparison": "CReLU and CReLU (matched) score better than Online among the configs tried.",
        "crelu": "CReLU scores worse than CReLU (matched) among the configs tried.",
        "protocols": "The ranking agrees with that on new seeds at a Kendall's tau of 1.00.",
        "generalization": "Configs with a better training score have a better test score.",
        "seeds": "1 seed is enough for every method: more would gain under 0.005 in test accuracy.",
        "tasks": "1 task is enough for every method",
        "budget": "It chooses configs that are about as good.",
    }.items():
        assert finding in reports[name].short


def test_a_planted_hyperparameter_is_found_with_its_edge():
    scores = noise(0, (40, 3))
    for values in scores.values():
        values[::4] += 0.1
    report = studies.importance.run(table(scores))
    answer = report.answer
    assert report.short == "The score depends on lr."
    assert report.advice.startswith("Next: widen the range of lr.")
    assert "The score depends on lr." in answer
    assert "the highest lr tried for cbp, online and redo" in answer
    assert "l2" not in answer


def test_a_config_that_starts_well_and_fades_fools_few_tasks_and_protocol_3():
    scores = graded(0, (4, 8, 10), size=0.001)
    scores["redo"][0] = 0.3
    scores["redo"][0, :, :2] = 0.95
    assert "after 5 tasks of 10" in studies.tasks.run(table(scores)).answer
    report = studies.protocols.run(table(scores, validation_accuracy=scores))
    assert "Protocol 2 does better than Protocol 3" in report.answer
    assert "Protocol 2 does better than 3." in report.short
    early = studies.run(["tasks", "budget"], table(scores), draws=50, focus="redo")
    assert early["tasks"].short.startswith("5 tasks are enough for ReDo")
    assert float(early["tasks"].summary["Regret with 1 task"].item()) > 0.1


def test_a_rare_good_config_asks_for_more_and_a_common_one_does_not():
    rare, common = (noise(0, (10, 4), methods=["cbp"], size=0.001) for _ in range(2))
    rare["cbp"][0] += 0.2
    common["cbp"][:8] += 0.2
    assert "search more configs" in studies.configs.run(table(rare)).answer
    # Two configs are both bad once in 45 searches, which costs 0.2 / 45 < 0.005.
    report = studies.configs.run(table(common))
    assert "A search of 2 configs" in report.answer
    assert report.short.startswith("2 configs are enough for CBP: 95% of such searches end within")


def test_a_lead_that_comes_from_a_larger_budget_is_shown():
    scores = noise(0, (12, 4), methods=["ours"], size=0.001) | noise(1, (2, 4), ["online"], 0.001)
    scores["ours"] -= 0.05
    scores["ours"][0] += 0.1
    assert (
        "At an equal budget of 2 configs, online and ours change"
        in studies.configs.run(table(scores)).answer
    )


def test_the_luck_of_a_seed_is_paired_away():
    luck = np.array([0.2, -0.1, 0.0, 0.1, -0.2, 0.05])
    scores = {m: values + luck for m, values in graded(0, (1, 6), size=0.002).items()}
    assert set(studies.comparison.run(table(scores)).tables["pairs"]["verdict"]) == {"better"}


@pytest.mark.parametrize("seed", range(3))
def test_row_order_changes_nothing_and_names_only_label(seed):
    results = complete(seed=seed)
    results["test_accuracy"] = results["test_accuracy"].round(2)  # many ties
    configs = {f"c{index:02}": f"z{99 - index}" for index in range(8)}
    relabelled = results.sample(frac=1, random_state=seed).assign(
        setting="other",
        seed=lambda frame: frame["seed"].map({0: "x", 1: "17", 2: "b", 3: "a"}),
        config=lambda frame: frame["config"].map(configs),
        method=lambda frame: frame["method"].replace({"crelu": "zebra"}),
    )
    back = {"other": "demo", "zebra": "crelu", **{new: old for old, new in configs.items()}}
    names = [name for name in SELECTING if name != "crelu"]  # which asks for that very name
    first, second = (studies.run(names, each, draws=100) for each in (results, relabelled))

    def canonical(frame):
        frame = frame.map(lambda cell: back.get(cell, cell) if isinstance(cell, str) else cell)
        return (
            frame.sort_values("method", kind="stable", ignore_index=True)
            if "method" in frame
            else frame
        )

    for name in names:
        for key, expected in first[name].tables.items():
            pd.testing.assert_frame_equal(
                canonical(second[name].tables[key]), canonical(expected), rtol=1e-9, obj=key
            )


def test_the_same_seed_gives_the_same_draws_and_another_does_not():
    tables = [
        studies.seeds.run(complete(), draws=50, seed=seed).tables["selection"] for seed in (1, 1, 2)
    ]
    assert tables[0].equals(tables[1])
    assert not tables[0].equals(tables[2])


def test_a_streaming_table_is_selected_on_online_accuracy_and_says_so():
    results = table(graded(0))
    streaming = studies.run(
        "all", results.rename(columns={"test_accuracy": "online_accuracy"}), draws=50
    )
    expected = studies.seeds.run(results, draws=50).tables["selection"]
    pd.testing.assert_frame_equal(streaming["seeds"].tables["selection"], expected)
    assert streaming.notes == (
        "demo: no test accuracy was measured, so online accuracy is the metric.",
    )
    assert "held-out online accuracy" in streaming["seeds"].answer


@pytest.mark.parametrize(
    ("study", "shape", "lacking"),
    [
        ("tasks", (8, 4, 1), "a `task` column"),
        ("seeds", (8, 1, 3), "at least 2 seeds"),
        ("comparison", (8, 1, 3), "at least 2 seeds"),
        ("configs", (1, 4, 3), "at least 2 configs"),
        ("importance", (1, 4, 3), "`hp.NAME` columns"),
        ("generalization", (8, 4, 3), "a `train_accuracy` column"),
        ("protocols", (8, 2, 1), "Protocol 1, a `validation_accuracy` column"),
        ("crelu", (8, 4, 3), "the method crelu_matched"),
    ],
)
def test_a_study_says_what_the_table_lacks_and_the_others_still_run(study, shape, lacking):
    results = table(graded(0, shape))
    with pytest.raises(studies.InputError, match=lacking):
        studies.run([study], results)
    reports = studies.run("all", results, draws=20)
    assert lacking in reports.skipped[study]
    assert len(reports) > 0
    assert {*reports, *reports.skipped} == set(studies.NAMES)


def test_final_scores_alone_allow_protocol_2():
    report = studies.protocols.run(table(graded(0, (8, 4))))
    assert list(report.tables["agreement"]["protocol"]) == [2]
    assert "Protocol 1 needs a `validation_accuracy` column" in report.answer
    assert "Protocol 3 needs a `task` column" in report.answer


def test_a_setting_that_falls_short_leaves_the_others_answered():
    report = studies.seeds.run(
        pd.concat([table(graded(0), "full"), table(graded(0, (8, 1)), "thin")])
    )
    assert list(report.findings) == ["full"]
    assert "cannot use thin" in report.notes[0]


def test_bad_arguments_are_named():
    with pytest.raises(studies.InputError, match="Did you mean 'seeds'"):
        studies.run(["seed"], complete())
    for name in SELECTING:
        with pytest.raises(studies.InputError, match="draws is 0"):
            studies.run(name, complete(), draws=0)


def test_importing_is_light():
    code = (
        "import sys, studies; assert 'matplotlib' not in sys.modules;"
        "[getattr(studies, name) for name in studies.NAMES]; assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
