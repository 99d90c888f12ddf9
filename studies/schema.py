"""The results table: one row per trial and task."""

import re
from collections.abc import Iterable

TRIAL = ("setting", "method", "config", "seed")
ACCURACIES = ("train_accuracy", "validation_accuracy", "test_accuracy", "online_accuracy")
LOSSES = ("train_loss", "validation_loss", "test_loss", "online_loss")

COLUMNS = (*TRIAL, "task", *ACCURACIES, *LOSSES, "diverged", "score_rule", "steps", "parameters")
"""The fixed columns, in order. One `hp.NAME` per hyperparameter follows them, then diagnostics."""

HP = "hp."
RACE = "race"
"""A raced table's column that says whether a row served `selection` or was `held_out`.

The other trials of `search=settle` have `repeat_selection` or `repeat_held_out`.
"""
SCORED = "task_scored"
"""A column that is false in the tasks that a benchmark leaves out of a trial's score."""
SCORE_RULES = ("mean", "final")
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
SLOT = re.compile(r"retained_(task|accuracy|loss)_(\d+)")
"""Matches its other columns: the number of the task that each slot holds, and the scores on it."""
PROBE = ("probe_loss", "probe_fresh_loss")
"""The columns of `measures=[probe]`."""

ANY_ACCURACY = (*ACCURACIES, RETAINED[0], RETAINED_VALIDATION[0])
"""The fixed accuracies, and those that only a measure records."""

MAX_ROWS = 20_000_000


def is_retained(metric: str | None) -> bool:
    """Whether a metric covers all tasks so far, so that the last task's value is the score."""
    return metric in (*RETAINED, *RETAINED_VALIDATION)


def score_rule(metric: str | None, declared: str) -> str:
    """The rule that turns a metric into a trial's score, given the one that its shift declares."""
    return "final" if is_retained(metric) else declared


def measures_for(metric: str | None) -> tuple[str, ...]:
    """The entries of `measures=` without which training does not record a metric."""
    return ("retention",) if is_retained(metric) else ()


def hyperparameters(columns: Iterable[str]) -> list[str]:
    """The `hp.NAME` columns, sorted."""
    return sorted(name for name in columns if name.startswith(HP))


def ordered(columns: Iterable[str]) -> list[str]:
    """The fixed columns, then the hyperparameters among `columns`, then the others."""
    others = [name for name in columns if name not in COLUMNS]
    diagnostics = [name for name in others if not name.startswith(HP)]
    return [*COLUMNS, *hyperparameters(others), *diagnostics]
