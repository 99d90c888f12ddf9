"""The plasticity, forgetting and utility studies, on synthetic tables with planted answers."""

import re

import numpy as np
import pandas as pd
import pytest

from studies import forgetting, plasticity, utility
from studies.errors import CannotAnswerError

ESTIMATES = ("second_order", "first_order", "squared_gradient", "magnitude", "random")


def table(curves, seeds=6, noise=0.002, setting="shuffled-made-up"):
    """`curves` maps (method, config) to the values of both online accuracy and plasticity."""
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"method": method, "config": config, "seed": seed, "task": task, "online_accuracy": value}
        for (method, config), curve in curves.items()
        for seed in range(seeds)
        for task, value in enumerate(curve + noise * generator.normal(size=len(curve)))
    )
    return rows.assign(setting=setting, plasticity=rows["online_accuracy"])


TRENDS = {
    ("fading", "a"): np.linspace(0.8, 0.3, 11),
    ("steady", "a"): np.full(11, 0.5),
    ("growing", "a"): np.linspace(0.2, 0.4, 11),
}


def test_loss_of_plasticity_is_the_middle_window_minus_the_last():
    curve = np.array([0.9, 0.9, 0.8, 0.8, 0.7, 0.5, 0.3, 0.1])
    loss = plasticity.run(table({("m", "a"): curve}, noise=0)).tables["loss"]
    assert loss["loss_of_plasticity"].item() == pytest.approx(0.6 - 0.2)


def test_forgetting_sums_to_the_first_whole_window_minus_the_last():
    report = forgetting.run(
        table({("m", "a"): np.array([0.1, 0.3, 0.5, 0.5, 0.5, 0.3, 0.9])}, noise=0)
    )
    assert list(report.tables["windows"]["task"]) == [2, 4]
    np.testing.assert_allclose(report.tables["windows"]["forgetting"], [-0.3, 0.1])
    assert report.tables["forgetting"]["forgetting"].item() == pytest.approx(-0.2)


@pytest.mark.parametrize(("study", "main"), [(plasticity, "loss"), (forgetting, "forgetting")])
def test_planted_trends_are_found_and_noise_is_not(study, main):
    report = study.run(table(TRENDS))
    verdicts = report.tables[main].set_index("method")["verdict"].to_dict()
    assert verdicts == {"fading": "falls", "growing": "rises", "steady": "cannot tell"}
    assert re.search(r"falls by 0\.\d+ for fading. It rises by 0\.\d+ for growing", report.answer)
    assert re.fullmatch(r"(.+) falls for fading\. \1 rises for growing\.", report.short)
    changes = report.summary.set_index("Method")["Change"].astype(float)
    assert changes["fading"] < 0 < changes["growing"]
    assert all(figure.axes[0].lines for figure in report.figures.values())


def test_no_seed_is_reported_with_a_config_that_it_chose():
    rows = table({("m", "a"): np.full(4, 0.2), ("m", "b"): np.full(4, 0.2)}, seeds=2, noise=0)
    rows.loc[(rows["config"] == "a") == (rows["seed"] == 0), "online_accuracy"] = 0.9
    np.testing.assert_allclose(forgetting.run(rows).tables["curves"]["online_accuracy"], 0.2)
    with pytest.raises(CannotAnswerError, match="at least 2 seeds"):
        forgetting.run(rows[rows["seed"] == 0])


def test_one_seed_gives_curves_but_no_claim():
    report = plasticity.run(table(TRENDS, seeds=1))
    assert report.tables["curves"]["low"].isna().all()
    assert "One seed cannot tell" in report.answer
    assert report.figures["curves"].axes


def test_a_short_run_gives_curves_but_no_loss():
    report = plasticity.run(table({("m", "a"): np.full(5, 0.5)}))
    assert report.tables["loss"]["loss_of_plasticity"].isna().all()
    assert "needs 6 tasks" in report.answer


def test_a_diverged_trial_has_lost_its_plasticity():
    rows = table({("m", "a"): np.full(8, 0.5)}, noise=0)
    rows["diverged"] = rows["task"] >= 6
    rows["plasticity"] = rows["plasticity"].mask(rows["diverged"])
    assert plasticity.run(rows).tables["loss"]["loss_of_plasticity"].item() == pytest.approx(0.5)


def test_what_a_table_lacks_is_named():
    rows = table(TRENDS)
    with pytest.raises(CannotAnswerError, match=r"its trials lack.*measures=\[plasticity\]"):
        plasticity.run(rows.drop(columns="plasticity"))
    with pytest.raises(CannotAnswerError, match="some trials lack"):
        plasticity.run(rows.assign(plasticity=rows["plasticity"].mask(rows["seed"] == 0)))
    with pytest.raises(CannotAnswerError, match="the measure `utility`"):
        utility.run(rows)
    with pytest.raises(CannotAnswerError, match=r"streams=\[shuffled\]"):
        forgetting.run(rows.assign(setting="permuted-made-up"))


def test_utility_orders_the_estimates_and_leaves_out_incomplete_trials():
    rows = table({("sgdw", "a"): np.full(3, 0.5)}).assign(steps=100)
    for level, name in zip((0.1, 0.8, 0.3, 0.5, 0.0), ESTIMATES, strict=True):
        rows[f"utility_{name}"] = level + 0.05 * rows["task"] - (rows["seed"] == 0)
    rows.loc[(rows["seed"] == 0) & (rows["task"] == 2), "utility_random"] = np.nan
    report = utility.run(rows)
    means = report.tables["correlations"]
    assert list(means["estimate"][:2]) == ["first_order", "magnitude"]
    np.testing.assert_allclose(means[["first", "correlation", "last"]].iloc[0], [0.8, 0.85, 0.9])
    curve = report.tables["curves"].query("estimate == 'magnitude'")
    np.testing.assert_allclose(
        curve[["step", "correlation"]].T, [[100, 200, 300], [0.5, 0.55, 0.6]]
    )
    assert "first order (0.80 in the first task, 0.90 in the last), weight magn" in report.answer
    assert any("leaves out 1 trial" in note for note in report.notes)
    assert len(report.figures["curves"].axes[0].lines) == 5
