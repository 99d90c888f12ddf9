"""A report's three intervals: spread over resamples, Monte Carlo error and confidence interval."""

import math
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Shaped
from scipy import special

from studies import schema

LEVEL = 0.95

Columns = dict[str, Float[np.ndarray, "*batch"]]


class Limits(NamedTuple):
    """The values that a quantity can take. Cutting an interval to them loses no coverage."""

    least: float = -math.inf
    most: float = math.inf

    @classmethod
    def of(cls, measure: str) -> Self:
        """Returns the limits of a column of the results table."""
        return cls(0, 1) if measure.partition("@")[0] in _SHARES else cls()

    @property
    def of_difference(self) -> Self:
        """The limits of one such value minus another."""
        return type(self)(self.least - self.most, self.most - self.least)

    def interval(
        self, mean: Float[np.ndarray, "*batch"], radius: Float[np.ndarray, "*batch"]
    ) -> Columns:
        """Returns `low` and `high`, which hold the mean even if that lies outside the limits."""
        return {
            "low": np.maximum(mean - radius, np.minimum(self.least, mean)),
            "high": np.minimum(mean + radius, np.maximum(self.most, mean)),
        }


UNLIMITED = Limits()
_SHARES = (*schema.ANY_ACCURACY, "plasticity", "dormant_share", "dead_share")


def spread(name: str, values: Shaped[np.ndarray, "draw *batch"], *, main: bool = False) -> Columns:
    """Returns the mean and the middle 95% of the resamples. This is no confidence interval.

    A table's `main` value has `low` and `high`; any other has `NAME_low` and `NAME_high`.
    """
    low, high = np.quantile(values.astype(float), [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    prefix = "" if main else f"{name}_"
    return {name: values.mean(axis=0), f"{prefix}low": low, f"{prefix}high": high}


def probability(name: str, hits: Shaped[np.ndarray, "draw *batch"]) -> Columns:
    """Returns the share of resamples that hit, with Wilson's interval for its Monte Carlo error."""
    draws, share = len(hits), hits.mean(axis=0)
    z = special.ndtri((1 + LEVEL) / 2)
    centre = (share + z**2 / (2 * draws)) / (1 + z**2 / draws)
    radius = z * np.sqrt(share * (1 - share) / draws + z**2 / (4 * draws**2)) / (1 + z**2 / draws)
    low, high = np.clip(centre - radius, 0, share), np.clip(centre + radius, share, 1)
    return {name: share, f"{name}_low": low, f"{name}_high": high}


def over_seeds(
    name: str, values: Float[np.ndarray, "seed *batch"], within: Limits = UNLIMITED
) -> Columns:
    """The mean over seeds with Student's confidence interval."""
    mean = values.mean(axis=0)
    radius = special.stdtrit(len(values) - 1, (1 + LEVEL) / 2) * standard_error(values)
    return {name: mean, **within.interval(mean, radius)}


def standard_error(values: Float[np.ndarray, "seed *batch"]) -> Float[np.ndarray, "*batch"]:
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))
