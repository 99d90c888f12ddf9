"""The one estimator behind every verdict: choose on some seeds, and score on the others.

A seed's value is its score under the choices of all splits that hold it out. Those values are not
independent, since each seed helps to choose for the rest, so their plain standard error is too
small when the candidates are close. A jackknife over the whole procedure allows for that, but
overestimates the error. A weighted geometric mean of the two has the right coverage
(`python -m studies.coverage`), and equals the plain error where all splits choose alike.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float

from studies.resampling.intervals import standard_error
from studies.resampling.selection import Draws, mean_over

_SPLITS = 1000

Splits = Bool[np.ndarray, "split seed"]
"""Which seeds each split holds out."""


@dataclass(frozen=True)
class HeldOut:
    """Held-out scores of some items, such as methods. Items can be indexed and subtracted.

    Attributes:
        values: Each seed's score under the choices that were made without it.
        jackknife: The mean of `values` when one seed neither chooses nor is scored.
    """

    values: Float[np.ndarray, "seed *item"]
    jackknife: Float[np.ndarray, "seed *item"]

    @classmethod
    def of(cls, scores: Float[np.ndarray, "split seed"], held: Splits) -> Self:
        """Averages a seed's scores under the choices of the splits that hold it out."""
        weights = held.astype(float)
        together = weights.T @ weights
        totals = weights.T @ (weights * scores)
        values = np.divide(
            totals.diagonal(), together.diagonal(), out=scores.mean(axis=0), where=held.any(axis=0)
        )
        # [i, j] is seed j's score over the splits that also hold out seed i.
        without = np.where(together > 0, totals / np.maximum(together, 1), values)
        return cls(values, (without.sum(axis=1) - values) / (len(values) - 1))

    @classmethod
    def plain(cls, values: Float[np.ndarray, "seed *item"]) -> Self:
        """Wraps scores that no choice went into."""
        return cls(values, (values.sum(axis=0) - values) / max(len(values) - 1, 1))

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        """Joins single items along a new axis."""
        values, jackknife = zip(*((it.values, it.jackknife) for it in items), strict=True)
        return cls(np.stack(values, axis=1), np.stack(jackknife, axis=1))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.values[:, index], self.jackknife[:, index])

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.values - other.values, self.jackknife - other.jackknife)

    @property
    def mean(self) -> Float[np.ndarray, "*item"]:
        """The estimate."""
        return self.values.mean(axis=0)

    @property
    def widening(self) -> Float[np.ndarray, "*item"]:
        """How many times larger `error` is than the plain standard error."""
        plain = standard_error(self.values)
        jackknife = self.jackknife.std(axis=0) * np.sqrt(len(self.values) - 1)
        weight = 1 / 2 if len(self.values) <= 4 else 2 / 3  # Few seeds overshoot most.
        return np.maximum(jackknife / np.where(plain > 1e-12, plain, np.inf), 1) ** weight

    @property
    def error(self) -> Float[np.ndarray, "*item"]:
        """The standard error of `mean` over new seeds."""
        return standard_error(self.values) * self.widening


def splits(seeds: int, selecting: int, draws: Draws) -> Splits:
    """Returns every way to select on that many seeds, or a sample if there are over a thousand."""
    count = max(draws.count, _SPLITS)
    if math.comb(seeds, selecting) > count:
        return draws.random.permuted(np.tile(np.arange(seeds) >= selecting, (count, 1)), axis=1)
    subsets = np.array(list(itertools.combinations(range(seeds), selecting)))
    return ~(subsets[..., None] == np.arange(seeds)).any(axis=1)


def choices(
    selection: Float[np.ndarray, "candidate seed"], held: Splits
) -> Float[np.ndarray, "split candidate"]:
    """Returns 1 for the best candidate on each split's selecting seeds. Ties share the 1."""
    means = mean_over(selection, (~held).astype(float))
    best = means == means.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)


def chosen(
    selection: Float[np.ndarray, "candidate seed"],
    scores: Float[np.ndarray, "candidate seed"],
    held: Splits,
) -> HeldOut:
    """Returns the held-out `scores` of the candidate that `selection` puts first."""
    found, seeds = HeldOut.of(choices(selection, held) @ scores, held), scores.shape[1]
    if seeds == 2 or held[0].sum() > 1:
        return found
    # The jackknife takes a seed away, and no split here has a second one to score on.
    pairs = np.eye(seeds, dtype=bool)[np.array(list(itertools.combinations(range(seeds), 2)))].any(
        axis=1
    )
    return HeldOut(found.values, chosen(selection, scores, np.asarray(pairs)).jackknife)
