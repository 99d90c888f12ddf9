"""Intervals and tests for held-out scores and their differences."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import special

from studies.resampling import search
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import LEVEL, Columns

POWER = 0.8
_GROWTH = 2 ** (np.arange(22) / 3)
"""The factors by which `needed` tries to raise the seeds and the configs."""


@dataclass(frozen=True)
class Estimate:
    """Some means, each with the two parts of its standard error.

    Attributes:
        seed_error: What new seeds would change.
        draw_error: What a new draw of the configs would change.
        seeds: How many seeds the mean rests on.
    """

    mean: Float[np.ndarray, "*item"]
    seed_error: Float[np.ndarray, "*item"]
    draw_error: Float[np.ndarray, "*item"]
    seeds: int | Float[np.ndarray, "*item"]

    @classmethod
    def of(cls, held_out: HeldOut, luck: Float[np.ndarray, "*item"] | float = 0) -> Self:
        """Returns the estimate from held-out scores and the luck of their searches."""
        mean = held_out.mean
        return cls(mean, held_out.error, np.zeros_like(mean) + luck, len(held_out.values))

    @property
    def error(self) -> Float[np.ndarray, "*item"]:
        """The whole standard error."""
        return np.hypot(self.seed_error, self.draw_error)

    @property
    def freedom(self) -> Float[np.ndarray, "*item"]:
        """Welch and Satterthwaite's degrees of freedom."""
        drawn = np.square(self.draw_error / np.maximum(self.error, 1e-300))
        return 1 / ((1 - drawn) ** 2 / (self.seeds - 1) + drawn**2 / search.FREEDOM)

    def interval(self, name: str, sign: int = 1) -> Columns:
        """Returns the mean times `sign` as `name`, with the `low` and `high` of its interval."""
        radius = special.stdtrit(self.freedom, (1 + LEVEL) / 2) * self.error
        mean = sign * self.mean + 0.0
        return {name: mean, "low": mean - radius, "high": mean + radius}

    @property
    def p_value(self) -> Float[np.ndarray, "*item"]:
        """The two-sided p-value against a mean of zero."""
        size, varies = np.abs(self.mean), self.error > 1e-12
        student = 2 * special.stdtr(self.freedom, -size / np.where(varies, self.error, np.inf))
        # Accuracies are discrete, so a few seeds can differ by exactly the same amount. That is no
        # certainty: all it shows is that their signs agree.
        return np.where(~varies & (size > 1e-12), 2.0 ** (1 - self.seeds), student)


def needed(
    seed_error: float, draw_error: float, seeds: int, configs: int, effect: float, level: float
) -> tuple[float, float]:
    """Returns the cheapest seeds and configs that would find an effect four times in five.

    Each variance is taken to fall in proportion to its count. Both are NaN if 128 times as many
    would not do.
    """
    more_seeds, more_configs = np.meshgrid(np.ceil(seeds * _GROWTH), np.ceil(configs * _GROWTH))
    errors = seed_error * np.sqrt(seeds / more_seeds), draw_error * np.sqrt(configs / more_configs)
    then = Estimate(np.zeros_like(more_seeds), *errors, more_seeds)
    quantiles = special.stdtrit(then.freedom, 1 - level / 2) + special.stdtrit(then.freedom, POWER)
    cost = more_seeds * more_configs
    enough = (quantiles * then.error <= effect) & (then.error < np.hypot(seed_error, draw_error))
    if not enough.any():
        return np.nan, np.nan
    cheapest = np.argmin(np.where(enough, cost, np.inf))
    return more_seeds.flat[cheapest], more_configs.flat[cheapest]


def holm(p_values: Float[np.ndarray, " test"]) -> Float[np.ndarray, " test"]:
    """Returns p-values that allow for the number of tests, by Holm's rule."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
