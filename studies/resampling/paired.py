"""Intervals and tests for held-out scores and their differences."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float
from scipy import special

from studies.resampling import search
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import LEVEL, UNLIMITED, Columns, Limits

POWER = 0.8
_GROWTH = 2 ** (np.arange(22) / 3)
"""The factors by which `seeds_needed` tries to raise the seeds."""


@dataclass(frozen=True)
class Estimate:
    """Some means, each with the two parts of its standard error.

    Attributes:
        seed_error: The standard error from sampling seeds.
        draw_error: The standard error from sampling configs.
        seeds: The number of seeds behind the mean.
        draw_freedom: The degrees of freedom of `draw_error`.
    """

    mean: Float[np.ndarray, "*item"]
    seed_error: Float[np.ndarray, "*item"]
    draw_error: Float[np.ndarray, "*item"]
    seeds: int | Float[np.ndarray, "*item"]
    draw_freedom: float | Float[np.ndarray, "*item"] = search.FREEDOM["independent"]

    @classmethod
    def of(cls, held_out: HeldOut, luck: Float[np.ndarray, "*item"] | float = 0) -> Self:
        """Returns the estimate from held-out scores. `luck` is the error from sampling configs."""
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
        return 1 / ((1 - drawn) ** 2 / (self.seeds - 1) + drawn**2 / self.draw_freedom)

    def interval(
        self, name: str, sign: int = 1, within: Limits = UNLIMITED, level: float = LEVEL
    ) -> Columns:
        """Returns the mean times `sign` as `name`, with the `low` and `high` of its interval."""
        radius = special.stdtrit(self.freedom, (1 + level) / 2) * self.error
        mean = sign * self.mean + 0.0
        return {name: mean, **within.interval(mean, radius)}

    @property
    def p_value(self) -> Float[np.ndarray, "*item"]:
        """The two-sided p-value against a mean of zero."""
        size, varies = np.abs(self.mean), self.error > 1e-12
        student = 2 * special.stdtr(self.freedom, -size / np.where(varies, self.error, np.inf))
        # Accuracies are discrete, so a few seeds can differ by exactly the same amount. That is no
        # certainty: all it shows is that their signs agree.
        return np.where(~varies & (size > 1e-12), 2.0 ** (1 - self.seeds), student)

    def seeds_needed(
        self, effect: Float[np.ndarray, " item"], level: Float[np.ndarray, " item"]
    ) -> Float[np.ndarray, " item"]:
        """Returns the number of seeds with which these configs detect an effect with 80% power.

        This takes the estimated errors for exact, so it is a rough guide.
        It is NaN if 128 times as many would not do, as where `draw_error` alone hides the effect.
        """
        seeds = np.ceil(self.seeds * _GROWTH[1:, None])
        then = replace(self, seed_error=self.seed_error * np.sqrt(self.seeds / seeds), seeds=seeds)
        quantiles = (special.stdtrit(then.freedom, share) for share in (1 - level / 2, POWER))
        enough = sum(quantiles) * then.error <= effect
        return np.where(enough.any(axis=0), seeds[enough.argmax(axis=0), 0], np.nan)


def holm(
    p_values: Float[np.ndarray, " test"], weights: Float[np.ndarray, " test"] | None = None
) -> Float[np.ndarray, " test"]:
    """Returns p-values that allow for the number of tests, by Holm's rule.

    With `weights`, the tests share the level in that proportion.
    """
    weights = np.ones_like(p_values) if weights is None else weights
    order = np.argsort(p_values / weights)
    remaining = np.cumsum(weights[order][::-1])[::-1]
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate((p_values / weights)[order] * remaining)
    return np.minimum(adjusted, 1)
