"""Sensitivity and adaptation find what was planted, and claim nothing of a null."""

import itertools

import numpy as np
import pandas as pd
import pytest

import studies
from studies.sensitivity import _p_ordered
from tests.studies.tables import noise, rows, table

RATES, PULLS = [0.001, 0.01, 0.1], [0.0, 0.3, 1.0]


def sweep(configs, quality, seed=0, seeds=6):
    random = np.random.default_rng(seed)
    scores = np.reshape(quality, (-1, 1)) + random.normal(0, 0.001, (len(configs), seeds))
    results = table({"mine": scores}).drop(columns=["hp.lr", "hp.l2"])
    return results.join(
        configs.add_prefix("hp.").loc[results.index // seeds].reset_index(drop=True)
    )


GRID = pd.DataFrame(itertools.product(RATES, PULLS), columns=["lr", "pull"])


def verdicts(report):
    return dict(report.tables["effects"][["hyperparameter", "verdict"]].to_numpy())


def test_a_value_that_the_other_hyperparameters_make_up_for_costs_nothing():
    # Each pull has a rate that suits it, except that the highest rate costs 0.1 throughout.
    suits = GRID["lr"] == GRID["pull"].map({0.0: 0.001, 0.3: 0.01, 1.0: 0.01})
    results = sweep(GRID, 0.6 + 0.2 * suits + 0.1 * (GRID["lr"] == 0.1), seeds=12)
    report = studies.sensitivity.run(results, search="grid")
    curves = report.tables["curves"].set_index(["hyperparameter", "value"])["score"]
    assert curves["pull"].to_dict() == pytest.approx({"0": 0.8, "0.3": 0.8, "1": 0.8}, abs=0.002)
    assert list(curves["lr"]) == pytest.approx([0.8, 0.8, 0.7], abs=0.002)
    assert verdicts(report) == {"lr": "sensitive", "pull": "flat"}
    assert report.short == "The score of mine depends on lr."
    level = studies.sensitivity.run(results[results["hp.lr"] == 0.1], search="grid")
    assert level.short.startswith("The data cannot tell")
    alike = studies.sensitivity.run(
        sweep(
            GRID,
            0.6 + 0.2 * (GRID["lr"] == GRID["pull"].map(dict(zip(PULLS, RATES, strict=True)))),
            seeds=12,
        ),
        search="grid",
    )
    assert alike.short == "The score of mine is about the same at every value that was tried."


def test_the_others_are_tuned_on_other_seeds():
    """Of many equal configs, the best on the reported seeds would be 0.01 above the truth."""
    scores = noise(0, (80, 4), ["mine"], size=0.01)
    curves = studies.sensitivity.run(table(scores)).tables["curves"]
    assert abs(rows(curves, hyperparameter="lr")["score"].mean() - 0.5) < 0.005


def test_a_loss_is_best_where_it_is_lowest():
    results = sweep(GRID, 0.5 + GRID["pull"] / 4).rename(columns={"test_accuracy": "test_loss"})
    effect = rows(studies.sensitivity.run(results).tables["effects"], hyperparameter="pull").iloc[0]
    assert (effect["best"], effect["worst"]) == ("0", "1")
    assert effect["loss"] == pytest.approx(0.25, abs=0.005)


def random_search(seed):
    """A few configs collapse, whatever their `idle`. `rate` is drawn from a range."""
    random = np.random.default_rng(seed)
    configs = pd.DataFrame({"rate": random.random(24), "idle": random.integers(6, size=24)})
    quality = np.where(random.random(24) < 0.1, 0.1, 0.8 - 0.3 * configs["rate"])
    return verdicts(studies.sensitivity.run(sweep(configs, quality, seed), search="random"))


@pytest.mark.slow
def test_in_a_random_search_a_value_is_not_blamed_for_what_was_drawn_beside_it():
    found = pd.DataFrame(map(random_search, range(200))) == "sensitive"
    assert found["idle"].mean() <= 0.1  # The level is 0.05.
    assert found["rate"].mean() >= 0.7


def test_the_test_of_a_random_search_keeps_its_level():
    random, branch = np.random.default_rng(0), np.arange(24) % 2
    p_values = [
        _p_ordered(random.random(24) + branch, random.integers(6, size=24), branch)
        for _ in range(300)
    ]
    assert 0.02 < np.mean(np.less(p_values, 0.05)) < 0.08


def learning(late_speed, seed=0, measure="online_accuracy"):
    """Eight tasks with four points each. `slow` learns the last ones at `late_speed`."""
    results = table(noise(seed, (2, 5, 8), ["online", "slow"]))
    speed = np.where((results["method"] == "slow") & (results["task"] >= 6), late_speed, 1)
    random = np.random.default_rng(seed)
    for point in range(1, 5):
        value = 0.2 * point * speed + random.normal(0, 0.005, len(results))
        results[f"{measure}@{point}/4"] = value if "accuracy" in measure else 2 - value
    return results


@pytest.mark.parametrize(("measure", "change"), [("online_accuracy", -0.25), ("online_loss", 0.25)])
def test_a_learner_that_slows_down_is_named(measure, change):
    report = studies.adaptation.run(learning(0.5, measure=measure))
    changes = report.tables["changes"].set_index("method")
    assert changes["verdict"].to_dict() == {"online": "cannot tell", "slow": "worse"}
    assert changes["change"]["slow"] == pytest.approx(change, abs=0.005)
    assert report.short == "slow learns late tasks worse than early ones."
    late = rows(report.tables["curves"], method="slow", tasks="late")
    assert list(late["progress"]) == [0.125, 0.375, 0.625, 0.875]
    assert np.abs(np.diff(late["score"])) == pytest.approx(0.1, abs=0.01)


def test_equal_tasks_seldom_get_a_verdict():
    answers = [studies.adaptation.run(learning(1, seed)).answer for seed in range(20)]
    assert sum("Late tasks are learned" in answer for answer in answers) <= 2


def test_a_diverged_trial_scores_the_worst_and_missing_points_are_asked_for():
    results = learning(1)
    lost = (results["method"] == "slow") & (results["task"] == 7)
    results.loc[lost, results.columns.str.contains("@")] = np.nan
    with pytest.raises(studies.InputError, match="points=10"):
        studies.adaptation.run(results)
    changes = studies.adaptation.run(results.assign(diverged=lost)).tables["changes"]
    assert list(changes["verdict"]) == ["cannot tell", "worse"]
