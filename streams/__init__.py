"""Data sets, the shifts that turn them into tasks, and their Grain loader."""

from core.nn import models
from streams.benchmarks import (
    ClassIncremental,
    ClassPairs,
    FivePlusOne,
    Growing,
    RandomLabels,
    SlowRegression,
    Split,
    WarmStart,
)
from streams.offset import Offset
from streams.rl.models import GaussianActorCritic
from streams.shifts import Noisy, Permuted, Shift, Shuffled, Stationary, Task
from streams.text.shifts import Domains, RenamedTokens, TextShift, TextTask

SHIFTS: dict[str, type[Shift]] = {
    "shuffled": Shuffled,
    "permuted": Permuted,
    "noisy": Noisy,
    "stationary": Stationary,
    "random_labels": RandomLabels,
    "five_plus_one": FivePlusOne,
    "class_pairs": ClassPairs,
    "class_incremental": ClassIncremental,
    "split": Split,
    "warm_start": WarmStart,
    "growing": Growing,
    "slow_regression": SlowRegression,
    "offset": Offset,
    "renamed_tokens": RenamedTokens,
    "domains": Domains,
}
"""The built-in shifts, by the names that `streams=` takes."""
MODELS = models.MODELS | {"gaussian_actor_critic": GaussianActorCritic}
"""The built-in models, by the names that `model=` takes."""

__all__ = [
    "MODELS",
    "SHIFTS",
    "ClassIncremental",
    "ClassPairs",
    "Domains",
    "FivePlusOne",
    "Growing",
    "Noisy",
    "Offset",
    "Permuted",
    "RandomLabels",
    "RenamedTokens",
    "Shift",
    "Shuffled",
    "SlowRegression",
    "Split",
    "Stationary",
    "Task",
    "TextShift",
    "TextTask",
    "WarmStart",
]
