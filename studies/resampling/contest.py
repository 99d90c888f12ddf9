"""The tuned methods of one setting against each other, under the paper's Protocol 2."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.criterion import Criterion
from studies.resampling import held_out, search
from studies.resampling.held_out import HeldOut, Splits
from studies.resampling.intervals import LEVEL, over_seeds, probability, spread
from studies.resampling.noise import NOISE_LEVEL, beyond_noise
from studies.resampling.paired import Estimate, holm, needed
from studies.resampling.rankings import ranks
from studies.resampling.selection import Draws, larger_half, mean_over, settled
from studies.schema import UNDECIDED
from studies.table.grid import Grid
from studies.table.sweep import Sweep

Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Contest:
    """Each method tuned on half of the seeds and scored on the rest, over all such splits.

    Attributes:
        baseline: The method that differences are taken from, if the setting has it.
        settings: How many settings the report has, which its verdicts allow for.
        draws, seed: The size and the seed of every resampling.
    """

    grid: Grid
    baseline: str | None
    settings: int
    draws: int
    seed: int

    @property
    def methods(self) -> list[str]:
        return list(self.grid.methods)

    @cached_property
    def tuned(self) -> HeldOut:
        """The methods' merits, which every score, difference and sentence comes from."""
        selection, merit = self.grid.selection(), self.grid.merit()
        spans = self.grid.methods.values()
        return HeldOut.stack([held_out.chosen(selection[s], merit[s], self._splits) for s in spans])

    @cached_property
    def pools(self) -> dict[str, search.Pool]:
        """The configs that each method tried."""
        return search.pools(self.grid)

    @cached_property
    def by_split(self) -> tuple[Float[np.ndarray, "draw method"], Float[np.ndarray, "draw method"]]:
        """The merit of each drawn split's choice: on its held-out seeds, and on the others."""
        draws = self._draws()
        selecting, held = draws.halves(self.grid.seeds)
        chosen = draws.select(self.grid.methods, on=mean_over(self.grid.selection(), selecting))
        means = (mean_over(self.grid.merit(), seeds) for seeds in (held, selecting))
        reported, selected = (np.take_along_axis(mean, chosen, 1) for mean in means)
        return reported, selected

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per method. `ci_low` and `ci_high` cover both the seeds and the draw."""
        (reported, selected), sign = self.by_split, self.grid.sign
        first = reported == reported.max(axis=1, keepdims=True)
        luck = np.array([search.luck(pool, self._draws()) for pool in self.pools.values()])
        interval = Estimate.of(self.tuned, luck).interval("score", sign)
        columns = {
            **spread("score", sign * reported, main=True),
            "score": interval["score"],
            "ci_low": interval["low"],
            "ci_high": interval["high"],
            "rank": ranks(settled(self.tuned.mean)),
            **probability("p_first", first / first.sum(axis=1, keepdims=True)),
            **spread("optimism", selected - reported),
            "goal": self.grid.criterion.goal,
        }
        return self._table({"method": self.methods, **columns})

    def curves(self) -> pd.DataFrame:
        """The metric over tasks, each seed with the configs that are chosen without it."""
        grid, held = self.grid, self._splits / self._splits.sum(axis=0)
        selection, values = grid.selection(), grid.sign * grid.oriented(grid.metric)
        curves = [
            np.einsum(
                "cs,cst->st", held_out.choices(selection[s], self._splits).T @ held, values[s]
            )
            for s in grid.methods.values()
        ]
        columns = {
            "method": np.repeat(self.methods, grid.tasks),
            "task": np.tile(np.arange(grid.tasks), len(curves)),
            **over_seeds("accuracy", np.hstack(curves)),
        }
        return self._table(columns)

    @cached_property
    def against_baseline(self) -> pd.DataFrame:
        """Each other method minus the baseline."""
        others = [name for name in self.methods if name != self.baseline]
        return self.judge([(name, self.baseline) for name in others if self.baseline])

    @cached_property
    def all_pairs(self) -> pd.DataFrame:
        """Every pair once, with the better score first."""
        order = np.argsort(-settled(self.tuned.mean), kind="stable")
        return self.judge(list(itertools.combinations([self.methods[i] for i in order], 2)))

    def judge(self, pairs: Sequence[Pair]) -> pd.DataFrame:
        """Returns each pair's first method minus its second, with a verdict."""
        difference, estimate = self._estimate(pairs)
        tests = [self._tests[frozenset(pair)] for pair in pairs]
        p_holm = np.array([adjusted for adjusted, _ in tests])
        columns = {
            "method": [pair[0] for pair in pairs],
            "against": [pair[1] for pair in pairs],
            **estimate.interval("difference", self.grid.sign),
            "p_value": estimate.p_value,
            "p_holm": p_holm,
            "widening": difference.widening,
            "verdict": verdicts(estimate, p_holm, self.signal, self.settings),
            "seed_error": estimate.seed_error,
            "draw_error": estimate.draw_error,
            "draws": [self.luck[frozenset(pair)][1] for pair in pairs],
        }
        needs = [
            self._needs(pair, {name: column[index] for name, column in columns.items()}, size)
            for index, (pair, (_, size)) in enumerate(zip(pairs, tests, strict=True))
        ]
        seeds, configs = (pd.array(it, "Int64") for it in np.reshape(needs, (-1, 2)).T)
        return self._table({**columns, "seeds_needed": seeds, "configs_needed": configs})

    @cached_property
    def luck(self) -> dict[frozenset[str], tuple[float, str]]:
        """For every pair, what new draws of the configs would change, and their kind."""
        return {
            frozenset((one, other)): search.luck_between(
                self.pools[one], self.pools[other], self._draws()
            )
            for one, other in itertools.combinations(self.methods, 2)
        }

    @cached_property
    def signal(self) -> bool:
        """Whether the setting's trials differ by more than noise."""
        return beyond_noise([self.grid.merit()], self.settings)

    @cached_property
    def _splits(self) -> Splits:
        return held_out.splits(self.grid.seeds, larger_half(self.grid.seeds), self._draws())

    def _draws(self) -> Draws:
        return Draws(self.draws, self.seed)

    def _estimate(self, pairs: Sequence[Pair]) -> tuple[HeldOut, Estimate]:
        first, second = ([self.methods.index(pair[side]) for pair in pairs] for side in (0, 1))
        difference = self.tuned[first] - self.tuned[second]
        luck = np.array([self.luck[frozenset(pair)][0] for pair in pairs])
        return difference, Estimate.of(difference, luck)

    @cached_property
    def _tests(self) -> dict[frozenset[str], tuple[float, int]]:
        """Every pair's p-value after Holm's correction, and the size of its family.

        The pairs with the baseline are one family, and the others a second, whichever of them a
        table shows. A pair therefore has one verdict throughout a report.
        """
        tests, pairs = {}, list(itertools.combinations(self.methods, 2))
        for with_baseline in (True, False):
            family = [pair for pair in pairs if (self.baseline in pair) == with_baseline]
            adjusted = holm(self._estimate(family)[1].p_value)
            tests |= {frozenset(pair): (adjusted[i], len(family)) for i, pair in enumerate(family)}
        return tests

    def _needs(self, pair: Pair, row: Mapping[str, Any], tests: int) -> tuple[float, float]:
        """The seeds and configs that would settle an open difference, if it may matter."""
        if row["verdict"] != UNDECIDED or max(-row["low"], row["high"]) <= self.grid.tolerance:
            return np.nan, np.nan
        counts = self.grid.seeds, max(len(self.pools[name].merit) for name in pair)
        effect = max(abs(row["difference"]), self.grid.tolerance)
        return needed(row["seed_error"], row["draw_error"], *counts, effect, (1 - LEVEL) / tests)

    def _table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        keys = {"setting": self.grid.setting, "method": None, "metric": self.grid.metric}
        return pd.DataFrame({**keys, **columns})


def verdicts(
    estimate: Estimate, p_holm: Float[np.ndarray, " pair"], signal: bool, settings: int
) -> list[str]:
    """Returns "better", "worse" or "cannot tell" for each difference in merit."""
    # Holm's rule errs in one family of twenty, and a report holds many families.
    level = 1 - LEVEL if signal else NOISE_LEVEL / settings
    direction = np.where(estimate.mean > 0, "better", "worse")
    return np.where(p_holm < level, direction, UNDECIDED).tolist()


def contests(sweep: Sweep, grids: Sequence[Grid], draws: int, seed: int) -> list[list[Contest]]:
    """Returns each setting's contest in its metric, and then that on training data if it can."""

    def judged(grid: Grid) -> list[Grid]:
        train = "train_" + grid.metric.removeprefix("test_").removeprefix("online_")
        on_train = Criterion(train, grid.criterion.goal, train)
        return [grid, grid.judged_by(on_train)] if grid.has(train) else [grid]

    return [
        [Contest(each, sweep.baseline(grid), len(grids), draws, seed) for each in judged(grid)]
        for grid in grids
    ]
