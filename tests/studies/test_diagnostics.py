"""The diagnostics study, on synthetic tables with planted answers."""

import numpy as np
import pandas as pd
import pytest

import studies
from studies.report import exports

TASKS = np.arange(8)
DIFFICULTY = 0.02 * TASKS  # The tasks get easier, which hides a loss from plain accuracy.
CURVES = {
    "full_reset": (0.6 + DIFFICULTY, 0 * TASKS),
    "online": (0.6 + DIFFICULTY - 0.01 * TASKS, 0.05 * TASKS),
    "keeper": (0.62 + DIFFICULTY, 0 * TASKS),
}


def table(seeds=6):
    generator = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame(
            {
                "method": method,
                "config": config,
                "seed": seed,
                "task": TASKS,
                "test_accuracy": accuracy - handicap + generator.normal(0, 0.002, 8),
                "dormant_share": dormant + 2 * handicap + generator.normal(0, 0.002, 8),
                "my_own": 1.0,
            }
        )
        for method, (accuracy, dormant) in CURVES.items()
        for config, handicap in (("good", 0), ("bad", 0.2))
        for seed in range(seeds)
    )


def test_a_loss_is_found_against_full_reset_where_accuracy_rises():
    report = studies.diagnostics.run(table())
    changes = report.tables["changes"].set_index("method")
    assert changes.loc[["online", "keeper"], "verdict"].tolist() == ["falls", "cannot tell"]
    assert changes.loc["online", "fall"] == pytest.approx(0.06, abs=0.004)
    assert "dormant units grows by 0.30 under online. It grows most under online." in report.answer
    assert report.short == (
        "Test accuracy relative to Full reset falls for Online. More units become dormant under "
        "Online."
    )
    curves = report.tables["curves"].query("method == 'online'")
    np.testing.assert_allclose(curves["dormant_share"], 0.05 * TASKS, atol=0.004)
    assert list(report.figures) == ["accuracy", "units", "own_1"]
    assert all(figure.axes[0].lines for figure in report.figures.values())


def test_a_measure_that_the_last_task_lacks_is_compared_over_the_others():
    results = table()
    results["my_own"] = results["task"].where(results["task"] < 7)
    changes = studies.diagnostics.run(results).tables["changes"].set_index("method")
    assert (changes["my_own_fall"] == -6).all()
    unchanged = changes.loc[["full_reset"], ["change"]]
    assert (exports.displayed(unchanged), exports.csv(unchanged)) == ([["0.0000"]], "change\n0.0\n")


def test_without_the_control_it_says_what_to_add():
    report = studies.diagnostics.run(table().query("method != 'full_reset'"))
    assert "rises by 0.060 for online" in report.answer
    assert "Add the method full_reset" in report.answer


def test_trials_without_diagnostics_say_how_to_record_them():
    with pytest.raises(studies.InputError, match=r"measures=\[diagnostics\]"):
        studies.diagnostics.run(table().drop(columns=["dormant_share", "my_own"]))
