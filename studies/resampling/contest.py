"""The tuned methods of one setting against each other: their scores, differences and verdicts."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.resampling import search
from studies.resampling.family import Family
from studies.resampling.intervals import LEVEL, Limits, probability, spread
from studies.resampling.paired import Estimate
from studies.resampling.rankings import ranks
from studies.resampling.selection import mean_over, settled
from studies.resampling.tuned import Pair, TunedMethods
from studies.schema import UNDECIDED
from studies.store.fresh import CONFIG, SEARCH
from studies.table.criterion import Criterion
from studies.table.grid import Grid
from studies.table.sweep import Sweep


@dataclass(frozen=True, eq=False)
class Contest:
    """The comparison of one setting's tuned methods, corrected for all of a report's tests."""

    tuned: TunedMethods
    family: Family

    @property
    def grid(self) -> Grid:
        return self.tuned.grid

    @property
    def baseline(self) -> str | None:
        return self.tuned.baseline

    @property
    def methods(self) -> list[str]:
        return self.tuned.methods

    @property
    def leader(self) -> str:
        """The method with the best score, among those that are no controls."""
        ranked = self.scores.sort_values(["rank", "method"])["method"]
        return next(name for name in ranked if name in self.grid.contenders)

    @cached_property
    def by_split(self) -> tuple[Float[np.ndarray, "draw method"], Float[np.ndarray, "draw method"]]:
        """The chosen configs' merits on each random split: on held-out and on selecting seeds."""
        draws = self.tuned.new_draws()
        selecting, held = draws.halves(self.grid.seeds)
        chosen = draws.select(self.grid.methods, on=mean_over(self.grid.selection(), selecting))
        means = (mean_over(self.grid.merit(), seeds) for seeds in (held, selecting))
        reported, selected = (np.take_along_axis(mean, chosen, 1) for mean in means)
        return reported, selected

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per method. `ci_low` and `ci_high` cover the sampling of seeds and configs."""
        (reported, selected), sign = self.by_split, self.grid.sign
        first = reported == reported.max(axis=1, keepdims=True)
        luck = np.array(
            [search.luck(pool, self.tuned.new_draws()) for pool in self.tuned.pools.values()]
        )
        interval = Estimate.of(self.tuned.merits, luck).interval("score", sign, self._limits)
        columns = {
            **spread("score", sign * reported, main=True),
            "score": interval["score"],
            "ci_low": interval["low"],
            "ci_high": interval["high"],
            "rank": ranks(settled(self.tuned.merits.mean)),
            **probability("p_first", first / first.sum(axis=1, keepdims=True)),
            **spread("optimism", selected - reported),
            "goal": self.grid.criterion.goal,
        }
        return self._table({"method": self.methods, **columns})

    @cached_property
    def against_baseline(self) -> pd.DataFrame:
        """Each other method minus the baseline."""
        others = [name for name in self.methods if name != self.baseline]
        return self.judge([(name, self.baseline) for name in others if self.baseline])

    @cached_property
    def all_pairs(self) -> pd.DataFrame:
        """Every pair once, with the better score first."""
        order = np.argsort(-settled(self.tuned.merits.mean), kind="stable")
        return self.judge(list(itertools.combinations([self.methods[i] for i in order], 2)))

    def against_best(self, method: str, others: Sequence[str]) -> pd.DataFrame:
        """Returns one row: a method minus whichever of `others` is truly the best.

        The highest of many scores may be high by chance, so the method is compared with each.
        The method is `better` only if it is better than each, and `worse` if it is worse than any,
        under the correction over all pairs. The interval runs from the lowest of their lower ends
        to the lowest of their upper ends, which Bonferroni's rule widens for their number.
        """
        pairs, sign = [(method, other) for other in others], self.grid.sign
        rows, estimate = self.judge(pairs), self.tuned.estimate(pairs)
        least = estimate.interval("gain")["low"].min()
        most = estimate.interval("gain", level=1 - (1 - LEVEL) / len(pairs))["high"].min()
        low, high = np.clip(sorted([sign * least, sign * most]), *self._limits.of_difference)
        verdicts = set(rows["verdict"])
        verdict = "worse" if "worse" in verdicts else "better" if verdicts == {"better"} else None
        return rows.iloc[[int(settled(estimate.mean).argmin())], :4].assign(
            difference=sign * estimate.mean.min(),
            low=low,
            high=high,
            verdict=verdict or UNDECIDED,
            about=CONFIG if CONFIG in set(rows["about"]) else SEARCH,
        )

    def judge(self, pairs: Sequence[Pair]) -> pd.DataFrame:
        """Returns each pair's first method minus its second, with a verdict."""
        tuned, tolerance = self.tuned, self.grid.tolerance
        estimate, tests = tuned.estimate(pairs), [self.family.test(tuned, pair) for pair in pairs]
        interval = estimate.interval("difference", self.grid.sign, self._limits.of_difference)
        verdicts = [test.verdict(gain) for test, gain in zip(tests, estimate.mean, strict=True)]
        seeds = estimate.seeds_needed(
            np.maximum(np.abs(estimate.mean), tolerance),
            np.array([test.level * test.share for test in tests]),
        )
        matters = np.maximum(-interval["low"], interval["high"]) > tolerance
        seeds[~matters | (np.array(verdicts, str) != UNDECIDED)] = np.nan
        columns = {
            "method": [pair[0] for pair in pairs],
            "against": [pair[1] for pair in pairs],
            **interval,
            "p_value": estimate.p_value,
            "p_holm": np.array([test.p_holm for test in tests]),
            "widening": tuned.difference(pairs).widening,
            "verdict": verdicts,
            "about": [tuned.about(pair) for pair in pairs],
            "seed_error": estimate.seed_error,
            "draw_error": estimate.draw_error,
            "draws": [tuned.luck[frozenset(pair)][1] for pair in pairs],
            "seeds_needed": pd.array(seeds, "Int64"),
        }
        return self._table(columns)

    @property
    def _limits(self) -> Limits:
        return Limits.of(self.grid.metric)

    def _table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        keys = {"setting": self.grid.setting, "method": None, "metric": self.grid.metric}
        return pd.DataFrame({**keys, **columns})


def contests(sweep: Sweep, grids: Sequence[Grid], draws: int, seed: int) -> list[list[Contest]]:
    """Returns each setting's comparison in its metric and, if measured, on training data.

    Those on training data get a correction of their own, and no finding is based on them.
    """
    found: dict[str, list[Contest]] = {grid.setting: [] for grid in grids}
    for judged in (grids, filter(None, map(_on_training_data, grids))):
        family = Family([TunedMethods(grid, sweep.baseline(grid), draws, seed) for grid in judged])
        for tuned in family.settings:
            found[tuned.grid.setting].append(Contest(tuned, family))
    return list(found.values())


def _on_training_data(grid: Grid) -> Grid | None:
    train = "train_" + grid.metric.removeprefix("test_").removeprefix("online_")
    return grid.judged_by(Criterion(train, grid.criterion.goal, train)) if grid.has(train) else None
