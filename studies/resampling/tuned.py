"""The methods of one setting, tuned under the paper's Protocol 2, and how far they differ."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float

from studies.resampling import held_out, search
from studies.resampling.held_out import HeldOut, Splits
from studies.resampling.paired import Estimate
from studies.resampling.selection import Draws, larger_half
from studies.store.fresh import CONFIG, SEARCH
from studies.table.grid import Grid

Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class TunedMethods:
    """Each method tuned on half of the seeds and scored on the rest, over all such splits.

    Attributes:
        baseline: The method that differences are taken from, if the setting has it.
        draws: The number of resamples.
        seed: The seed of the resampling.
    """

    grid: Grid
    baseline: str | None
    draws: int
    seed: int

    @property
    def methods(self) -> list[str]:
        return list(self.grid.methods)

    @property
    def pairs(self) -> list[Pair]:
        """Every two methods, once."""
        return list(itertools.combinations(self.methods, 2))

    @cached_property
    def splits(self) -> Splits:
        return held_out.splits(self.grid.seeds, larger_half(self.grid.seeds), self.new_draws())

    @cached_property
    def merits(self) -> HeldOut:
        """The methods' held-out scores, with higher better. Every verdict is based on them."""
        selection, merit = self.grid.selection(), self.grid.merit()
        spans = self.grid.methods.values()
        return HeldOut.stack([held_out.chosen(selection[s], merit[s], self.splits) for s in spans])

    @cached_property
    def weights(self) -> Float[np.ndarray, "config seed"]:
        """For each seed, the share of the splits holding it out that choose each config."""
        if not self.grid.tuned:  # Then one seed will do, which cannot be split.
            return np.ones(self.grid.rows.shape[:2])
        selection, held = self.grid.selection(), self.splits / self.splits.sum(axis=0)
        spans = self.grid.methods.values()
        return np.vstack([held_out.choices(selection[s], self.splits).T @ held for s in spans])

    def curves(
        self, values: Float[np.ndarray, "config seed *point"]
    ) -> Float[np.ndarray, "seed method *point"]:
        """Returns each seed's values, as a mean over the configs that are chosen without it.

        Every curve of every study comes from here. A missing value is left out of the mean.
        """
        curves = []
        for span in self.grid.methods.values():
            known = np.isfinite(values[span])
            total, share = (
                np.einsum("cs,cs...->s...", self.weights[span], it)
                for it in (np.where(known, values[span], 0), known)
            )
            curves.append(total / np.where(share > 0, share, np.nan))
        return np.stack(curves, axis=1)

    @cached_property
    def pools(self) -> dict[str, search.Pool]:
        """The configs that each method tried."""
        return search.pools(self.grid)

    @cached_property
    def luck(self) -> dict[frozenset[str], tuple[float, str]]:
        """For every pair, the error from sampling configs, and how the two searches are paired."""
        return {
            frozenset((one, other)): search.luck_between(
                self.pools[one], self.pools[other], self.new_draws()
            )
            for one, other in self.pairs
        }

    def new_draws(self) -> Draws:
        """Returns a new generator with the same seed, so that every call resamples alike."""
        return Draws(self.draws, self.seed)

    def difference(self, pairs: Sequence[Pair]) -> HeldOut:
        """Returns each pair's first merit minus its second."""
        first, second = ([self.methods.index(pair[side]) for pair in pairs] for side in (0, 1))
        return self.merits[first] - self.merits[second]

    def estimate(self, pairs: Sequence[Pair]) -> Estimate:
        """Returns those differences with their errors from the seeds and the configs."""
        luck = [self.luck[frozenset(pair)] for pair in pairs]
        estimate = Estimate.of(self.difference(pairs), np.array([error for error, _ in luck]))
        return replace(estimate, draw_freedom=np.array([search.FREEDOM[kind] for _, kind in luck]))

    def limitation(self, pair: Pair) -> str:
        """Returns why a pair's verdict is only about the configs tried, or else ""."""
        return search.limitation(self.pools[pair[0]], self.pools[pair[1]], self.grid.searches)

    def about(self, pair: Pair) -> str:
        """Returns `search` if a pair's verdict holds for new searches, and otherwise `config`."""
        return CONFIG if self.limitation(pair) else SEARCH
