"""The columns of the results table, which has one row per trial and task."""

import re
from collections.abc import Iterable

TRIAL = ("setting", "method", "config", "seed")
"""The columns that identify a trial."""
ACCURACIES = ("train_accuracy", "validation_accuracy", "test_accuracy", "online_accuracy")
"""The accuracy columns, which hold fractions."""
LOSSES = ("train_loss", "validation_loss", "test_loss", "online_loss")
"""The loss columns."""

COLUMNS = (*TRIAL, "task", *ACCURACIES, *LOSSES, "diverged", "score_rule", "steps", "parameters")
"""The fixed columns, in order. One `hp.NAME` per hyperparameter follows them, then diagnostics."""

HP = "hp."
"""The prefix of a hyperparameter's column."""
RACE = "race"
"""The column of a race's table that says whether a row was for `selection` or `held_out`.

The trials of the searches that `search=settle` repeats have `repeat_selection` or
`repeat_held_out`.
"""
SCORED = "task_scored"
"""A column that is false in the tasks that a benchmark leaves out of a trial's score."""
SCORE_RULES = ("mean", "final")
"""The values of `score_rule`: a trial's score is its mean over tasks, or its last task's value."""
UNDECIDED = "cannot tell"
"""The verdict, in any study's table, where the data does not decide."""
CONTROL = "full_reset"
"""The method that shows what a new network reaches on each task. Answers take it as a reference."""

METRICS = ("test_accuracy", "online_accuracy")
"""Configs are selected on the first of these that a setting has measured."""

SCORES = (*METRICS, "test_loss", "online_loss", "online_return")
"""Without `metric=`, a table needs one of these. A setting's score is the first that it has."""

POINT = re.compile(r"(.+)@(\d+)/(\d+)")
"""Matches the columns of `points=`: `online_loss@2/10` is the mean over a task's second tenth."""

RETAINED = ("retained_accuracy", "retained_loss")
"""The means over the tasks so far that `measures=[retention]` records, on test examples."""
RETAINED_VALIDATION = ("retained_validation_accuracy", "retained_validation_loss")
"""The same means as `RETAINED`, on validation examples."""
SLOT = re.compile(r"retained_(task|accuracy|loss)_(\d+)")
"""Matches the numbered columns of `measures=[retention]`: an earlier task, and the scores on it."""
PROBE = ("probe_loss", "probe_fresh_loss")
"""The columns of `measures=[probe]`."""

ANY_ACCURACY = (*ACCURACIES, RETAINED[0], RETAINED_VALIDATION[0])
"""The fixed accuracies, and those that only a measure records."""

MAX_ROWS = 20_000_000
"""The most rows that `studies.load` reads."""


def is_retained(metric: str | None) -> bool:
    """Tests whether a metric covers all tasks so far, so that its last value is a trial's score.

    Args:
        metric: A column's name, or None.

    Returns:
        Whether the metric is in `RETAINED` or `RETAINED_VALIDATION`.
    """
    return metric in (*RETAINED, *RETAINED_VALIDATION)


def score_rule(metric: str | None, declared: str) -> str:
    """Chooses the rule that turns a metric's values over tasks into a trial's score.

    Args:
        metric: A column's name, or None.
        declared: The rule that the shift declares.

    Returns:
        `final` for a retention metric, and otherwise `declared`.
    """
    return "final" if is_retained(metric) else declared


def measures_for(metric: str | None) -> tuple[str, ...]:
    """Lists the entries of `measures=` that training needs in order to record a metric.

    Args:
        metric: A column's name, or None.

    Returns:
        `("retention",)` for a retention metric, and otherwise an empty tuple.
    """
    return ("retention",) if is_retained(metric) else ()


def hyperparameters(columns: Iterable[str]) -> list[str]:
    """Finds the hyperparameters among a table's columns.

    Args:
        columns: The names of the columns.

    Returns:
        The `hp.NAME` columns, sorted.
    """
    return sorted(name for name in columns if name.startswith(HP))


def ordered(columns: Iterable[str]) -> list[str]:
    """Puts a table's columns in the standard order.

    Args:
        columns: The names of the columns.

    Returns:
        All of `COLUMNS`, then the hyperparameters among `columns`, then the others.
    """
    others = [name for name in columns if name not in COLUMNS]
    diagnostics = [name for name in others if not name.startswith(HP)]
    return [*COLUMNS, *hyperparameters(others), *diagnostics]
