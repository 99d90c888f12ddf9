"""Paired differences between tuned methods: the only ground for saying that one beats another.

Each seed is scored with the config that the other seeds choose. Those scores are not independent,
since each seed helps to choose for the rest, so a plain t-interval on them is too narrow when
configs are close. A jackknife over the whole procedure sees that, but overshoots. The geometric
mean of the two standard errors covers as it should (`python -m studies.coverage`), and is the plain
one wherever the choice is steady.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import special

from studies.resampling.intervals import over_seeds, standard_error
from studies.resampling.selection import Draws, mean_over


@dataclass(frozen=True)
class Tuned:
    """Each method, tuned anew for each seed without it."""

    methods: list[str]
    choices: Int[np.ndarray, "seed method"]
    scores: Float[np.ndarray, "seed method"]
    jackknife: Float[np.ndarray, "seed method"]
    """The mean of `scores` when everything is done again without one seed."""

    @classmethod
    def of(
        cls, methods: dict[str, slice], scores: Float[np.ndarray, "config seed"], draws: Draws
    ) -> Self:
        def leave_one_out(
            scores: Float[np.ndarray, "config seed"],
        ) -> tuple[Int[np.ndarray, "seed method"], Float[np.ndarray, "seed method"]]:
            choices = draws.select(methods, mean_over(scores, 1 - np.eye(scores.shape[1])))
            return choices, np.take_along_axis(scores.T, choices, axis=1)

        choices, held_out = leave_one_out(scores)
        if len(held_out) == 2:  # without one of two seeds, none is left to choose on
            return cls(list(methods), choices, held_out, held_out[::-1])
        without = (np.delete(scores, seed, axis=1) for seed in range(len(held_out)))
        jackknife = np.stack([leave_one_out(rest)[1].mean(axis=0) for rest in without])
        return cls(list(methods), choices, held_out, jackknife)

    def differences(self, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
        """Each pair's first method minus its second, with Holm's correction over `pairs`."""
        first, second = ([self.methods.index(pair[side]) for pair in pairs] for side in (0, 1))
        per_seed = self.scores[:, first] - self.scores[:, second]
        seeds = len(per_seed)
        plain = standard_error(per_seed)
        varies = plain > 1e-12
        plain = np.where(varies, plain, np.inf)
        jackknife = (self.jackknife[:, first] - self.jackknife[:, second]).std(axis=0)
        widening = np.sqrt(np.maximum(jackknife * np.sqrt(seeds - 1) / plain, 1))
        size = np.abs(per_seed.mean(axis=0))
        p_value = 2 * special.stdtr(seeds - 1, -size / (plain * widening))
        # Accuracies are discrete, so a few seeds can differ by exactly the same amount. That is no
        # certainty: all it shows is that their signs agree.
        p_value = np.where(~varies & (size > 1e-12), 2.0 ** (1 - seeds), p_value)
        return pd.DataFrame(
            {
                "method": [pair[0] for pair in pairs],
                "against": [pair[1] for pair in pairs],
                **over_seeds("difference", per_seed, widening),
                "p_value": p_value,
                "p_holm": holm(p_value),
                "widening": widening,
            }
        )


def holm(p_values: Float[np.ndarray, " test"]) -> Float[np.ndarray, " test"]:
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
