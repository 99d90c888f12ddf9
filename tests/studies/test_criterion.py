"""`metric`, `goal`, `select_on` and `baseline` reach every study and the race."""

import numpy as np
import pandas as pd
import pytest

import studies
from studies.store.manifest import Manifest
from tests.studies.races import replay
from tests.studies.tables import SELECTING, complete, graded, noise, rows, table

SPLITS = ("train", "validation", "test")


def as_losses(results):
    """The same table with each accuracy a as the loss 5 - a, and no accuracy left."""
    losses = {f"{split}_loss": 5 - results[f"{split}_accuracy"] for split in SPLITS}
    return results.assign(**losses).drop(columns=[f"{split}_accuracy" for split in SPLITS])


@pytest.fixture(scope="module")
def mirrored():
    results = complete(shape=(6, 4, 3))
    return [studies.run(SELECTING, each, draws=50) for each in (results, as_losses(results))]


@pytest.mark.parametrize(
    ("study", "name", "same", "scores"),
    [
        ("comparison", "scores", ["rank", "p_first", "optimism"], ["score"]),
        ("comparison", "differences", ["verdict", "p_holm"], []),
        ("comparison", "best_configs", ["config"], ["score_on_all_seeds"]),
        ("comparison", "curves", [], ["accuracy"]),
        ("protocols", "agreement", ["protocol", "kendall_tau"], []),
        ("seeds", "held_out", ["p_best", "regret"], ["score"]),
        ("seeds", "loss", ["loss", "high"], []),
        ("tasks", "held_out", ["p_best_all", "regret"], []),
        ("configs", "expected_best", ["gain"], ["expected_best"]),
        ("configs", "equal_budget", ["rank"], ["expected_best"]),
        ("importance", "importance", ["importance", "p_value", "best_value"], []),
        ("budget", "regret", ["regret"], []),
        ("crelu", "differences", ["verdict"], []),
    ],
)
def test_a_loss_keeps_its_units_and_direction(mirrored, study, name, same, scores):
    accuracy, loss = (reports[study].tables[name] for reports in mirrored)
    pd.testing.assert_frame_equal(loss[same], accuracy[same], atol=1e-8)
    np.testing.assert_allclose(loss[scores], 5 - accuracy[scores])
    if "low" in loss:
        assert (loss["low"] <= loss["high"]).all()


def test_the_sentences_and_the_page_state_the_metric_and_the_goal(mirrored, tmp_path):
    reports = mirrored[1]
    assert (
        "crelu_matched has the best held-out test loss (lower is better), 4.3"
        in reports["comparison"].answer
    )
    assert "Test loss (lower is better) minus that of Online" in reports["comparison"].legend
    assert reports["comparison"].summary["Difference"].str.startswith("-").all()
    assert (
        "Better than online in test loss among the configs tried: crelu_matched by 0.0"
        in reports["comparison"].answer
    )
    assert "train and test loss correlate" in reports["generalization"].answer
    page = studies.run("budget", reports.sweep, draws=5).write(tmp_path).read_text()
    assert "<td>test loss</td><td>min</td>" in page


def test_any_column_can_be_the_metric_and_its_name_or_goal_gives_the_direction():
    results = table(graded(0))
    results = results.assign(**dict.fromkeys(["return", "odd"], 1000 * results["test_accuracy"]))
    assert (
        "redo has the best held-out return (higher is better), 62"
        in studies.comparison.run(results, metric="return").answer
    )
    loaded = studies.load(results, metric="odd", goal="min")
    assert "online has the best" in studies.comparison.run(loaded).answer
    with pytest.raises(studies.InputError, match="Add goal=max or goal=min"):
        studies.comparison.run(results, metric="odd")


def test_a_shifts_metric_is_the_default():
    results = table(graded(0), online_accuracy={m: 1 - v for m, v in graded(0).items()})
    manifest = Manifest(metrics={"demo": "online_accuracy"})
    reports = studies.run("comparison", results, manifest=manifest)
    assert "online has the best held-out online accuracy, 0.5" in reports["comparison"].answer
    assert not reports.notes


def test_a_loss_that_diverges_is_the_worst_and_stays_in():
    results = as_losses(complete())
    failed = (results["config"] == "c07") & (results["seed"] == 0) & (results["task"] > 0)
    results.loc[results["config"] == "c00", "test_loss"] += 2
    report = studies.comparison.run(results.assign(test_loss=results["test_loss"].mask(failed)))
    assert set(report.tables["best_configs"]["config"]) == {"c06"}
    assert "3 trials diverged, and scored the worst test_loss" in " ".join(report.notes)


def test_select_on_validation_chooses_there_and_reports_test():
    test = graded(0, size=0.001)
    results = table(test, validation_accuracy={m: values[::-1] for m, values in test.items()})
    names = ["comparison", "seeds", "tasks", "configs", "budget", "importance"]
    reports = studies.run(names, results, select_on="validation", draws=50)
    assert set(reports["comparison"].tables["best_configs"]["config"]) == {"c00"}
    assert set(replay(results, select_on="validation")["config"]) == {"c00"}

    def online(study, name, column):
        return rows(reports[study].tables[name], method="online")[column].iloc[-1]

    assert online("comparison", "scores", "score") == pytest.approx(test["online"][0].mean())
    assert online("seeds", "held_out", "regret") == pytest.approx(0.07, abs=0.003)
    assert online("tasks", "held_out", "regret") == pytest.approx(0.07, abs=0.003)
    assert online("configs", "held_out", "expected_best") == pytest.approx(0.5, abs=0.003)
    assert online("importance", "importance", "best_value") == 0.1
    assert rows(reports["budget"].tables["regret"], search="configs=10%")["regret"].max() < -0.02


def test_differences_are_taken_from_the_baseline():
    report = studies.comparison.run(table(graded(0, size=0.002)), baseline="cbp")
    assert "Better than cbp in test accuracy among the configs tried: redo by 0.0" in report.answer
    assert "Worse than cbp in test accuracy among the configs tried: online by 0.0" in report.answer


def test_forgetting_follows_the_metric():
    rising = {"cbp": noise(0, (1, 4, 6), size=0.001)["cbp"] + 0.05 * np.arange(6)}
    results = table(rising).rename(columns={"test_accuracy": "online_loss"})
    report = studies.forgetting.run(results)
    assert report.tables["forgetting"]["forgetting"].item() == pytest.approx(0.2, abs=0.003)
    assert "online loss (lower is better) rises by 0.200 for cbp" in report.answer
    assert "worse than at its best by 0.200 for cbp" in report.answer


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"baseline": "onlin"}, "Did you mean 'online'"),
        ({"goal": "low"}, "Choose from: max, min"),
        ({"select_on": "validation"}, "needs the column validation_accuracy"),
        ({"select_on": "train"}, "Choose from: test, validation"),
        ({"metrc": "test_loss"}, "Did you mean 'metric'"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(studies.InputError, match=message):
        studies.seeds.run(table(noise(0)), **keywords)
