"""Choosing a config on some seeds and scoring it on others, written once for all studies."""

import numbers

import numpy as np
from jaxtyping import Float, Int

from studies.errors import InputError

SHUFFLES = 200
"""The number of shuffles behind a null control's line, which needs no interval of its own."""

Weights = Float[np.ndarray, "*table draw seed"]
"""How often each seed counts in each resample."""


class Draws:
    """Makes `count` random resamples at a time, from the generator of one study in one setting."""

    def __init__(self, count: int, seed: int) -> None:
        for name, value, least in (("draws", count, 1), ("seed", seed, 0)):
            if not isinstance(value, numbers.Integral) or value < least:
                raise InputError(f"{name} is {value!r}. Give a whole number of at least {least}.")
        self.count = count
        self.random = np.random.default_rng(seed)

    def places(self, seeds: int) -> Int[np.ndarray, "draw seed"]:
        """Returns each seed's position in a random order. A range of positions is a subset."""
        return self.random.permuted(np.tile(np.arange(seeds), (self.count, 1)), axis=1)

    def halves(self, seeds: int) -> tuple[Weights, Weights]:
        """The seeds that select, which get the larger half, and those that are held out."""
        selecting = self.places(seeds) < larger_half(seeds)
        return selecting.astype(float), (~selecting).astype(float)

    def with_replacement(self, seeds: int, *, leave_some_out: bool = False) -> Weights:
        """Returns bootstrap counts. With `leave_some_out`, each sample omits at least one seed."""
        counts, again = np.zeros((self.count, seeds)), np.ones(self.count, bool)
        while again.any():
            counts[again] = self.random.multinomial(seeds, [1 / seeds] * seeds, again.sum())
            again = (counts > 0).all(axis=1) & leave_some_out
        return counts

    def shuffled(
        self, scores: Float[np.ndarray, "config seed *task"], tables: int
    ) -> Float[np.ndarray, "table config seed *task"]:
        """Returns tables in which no config is better, by shuffling the configs of each seed."""
        configs, seeds = scores.shape[:2]
        rows = np.broadcast_to(np.arange(configs)[:, None], (tables, configs, seeds))
        return scores[self.random.permuted(rows, axis=1), np.arange(seeds)]

    def best(self, scores: Float[np.ndarray, "*batch config"]) -> Int[np.ndarray, "*batch"]:
        """Returns the index of the highest score. Ties are broken at random."""
        leading = scores == scores.max(axis=-1, keepdims=True)
        if np.count_nonzero(leading) == leading[..., 0].size:
            return leading.argmax(axis=-1)
        return np.where(leading, self.random.random(scores.shape, np.float32), -1).argmax(axis=-1)

    def order(self, scores: Float[np.ndarray, "*batch item"]) -> Int[np.ndarray, "*batch item"]:
        """Returns the indices from the highest score to the lowest. Ties are broken at random."""
        order = np.argsort(-scores, axis=-1)
        tied = (np.diff(np.take_along_axis(scores, order, -1)) == 0).any(axis=-1)
        order[tied] = np.lexsort([self.random.random(scores[tied].shape), -scores[tied]])
        return order

    def select(
        self,
        methods: dict[str, slice],
        on: Float[np.ndarray, "*batch config"],
    ) -> Int[np.ndarray, "*batch method"]:
        """Each method's best config by the scores `on`, as an index into all configs."""
        return np.stack([span.start + self.best(on[..., span]) for span in methods.values()], -1)


def larger_half(count: int) -> int:
    return (count + 1) // 2


def mean_over(
    scores: Float[np.ndarray, "*table config seed"], weights: Weights
) -> Float[np.ndarray, "*table draw config"]:
    """Returns each config's mean score on the seeds of each resample."""
    return settled(weights / weights.sum(axis=-1, keepdims=True) @ scores.swapaxes(-1, -2))


def settled(means: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Rounds to 12 decimals, so that equal means tie whatever their order of summation."""
    return means.round(12)


def at(
    scores: Float[np.ndarray, "*batch config"], index: Int[np.ndarray, "*batch"]
) -> Float[np.ndarray, "*batch"]:
    return np.take_along_axis(scores, index[..., None], axis=-1)[..., 0]
