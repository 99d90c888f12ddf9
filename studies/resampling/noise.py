"""Tests of whether configs or methods differ by more than the noise between seeds."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from studies.resampling.rankings import ranks
from studies.table.grid import Grid

NOISE_LEVEL = 0.01
"""How often a study may find an answer, in any setting, in a table of pure noise."""

CANNOT_TELL = (
    "The data cannot tell: the configs differ no more than noise between seeds would make them. "
    "Add seeds, or search a wider range."
)

Blocks = Sequence[Float[np.ndarray, "item seed"]]


def configs_differ(grid: Grid, settings: int) -> bool:
    """Whether any method has configs that are really better than its others."""
    scores = grid.merit()
    return beyond_noise([scores[span] for span in grid.methods.values()], settings)


def beyond_noise(blocks: Blocks, settings: int) -> bool:
    """Whether the items of some block differ, allowing for the number of settings looked at.

    Ranks miss one outstanding item among many, and variances are swamped by one diverged trial, so
    both are tried, each at half the level.
    """
    return min(friedman(blocks), analysis_of_variance(blocks)) < NOISE_LEVEL / (2 * settings)


def friedman(blocks: Blocks) -> float:
    """The p-value of Friedman's test, with the blocks' statistics added up."""
    statistic, freedom = 0.0, 0
    for scores in blocks:
        centred = ranks(scores.T.round(12)) - (len(scores) + 1) / 2
        if spread := np.square(centred).sum():
            statistic += (len(scores) - 1) * np.square(centred.sum(axis=0)).sum() / spread
            freedom += len(scores) - 1
    return float(special.chdtrc(freedom, statistic)) if freedom else 1.0


def analysis_of_variance(blocks: Blocks) -> float:
    """The p-value of the F-test of items against item-by-seed noise, joined by Fisher's method."""
    p_values = []
    for scores in blocks:
        items, seeds = scores.shape
        centred = scores - scores.mean(axis=0)
        effects = centred.mean(axis=1, keepdims=True)
        between = seeds * np.square(effects.round(12)).sum()
        within = np.square(centred - effects).sum()
        if between and seeds > 1:
            ratio = (seeds - 1) * between / max(within, 1e-24)
            p_values.append(special.fdtrc(items - 1, (items - 1) * (seeds - 1), ratio))
    if not p_values:
        return 1.0
    return float(special.chdtrc(2 * len(p_values), -2 * np.log(np.maximum(p_values, 1e-300)).sum()))
