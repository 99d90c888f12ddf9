"""The methods of one setting against each other in one measure, under the paper's Protocol 2."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.resampling.intervals import LEVEL, over_seeds, probability, spread
from studies.resampling.noise import NOISE_LEVEL, beyond_noise
from studies.resampling.paired import Tuned
from studies.resampling.rankings import ranks
from studies.resampling.selection import Draws, mean_over, settled
from studies.table.grid import Grid

BASELINE = "online"


@dataclass(frozen=True, eq=False)
class Contest:
    grid: Grid
    metric: str
    reported: Float[np.ndarray, "draw method"]
    """The held-out score of the config that the other half of the seeds chose."""
    selected: Float[np.ndarray, "draw method"]
    """That config's score on the seeds that chose it."""
    tuned: Tuned

    @classmethod
    def of(cls, grid: Grid, metric: str, draws: Draws) -> Self:
        scores = grid.scores(metric)
        selecting, held_out = (mean_over(scores, half) for half in draws.halves(grid.seeds))
        chosen = draws.select(grid.methods, on=selecting)
        reported, selected = (np.take_along_axis(s, chosen, 1) for s in (held_out, selecting))
        return cls(grid, metric, reported, selected, Tuned.of(grid.methods, scores, draws))

    @property
    def baseline(self) -> str | None:
        return min((name for name in self.grid.methods if name.lower() == BASELINE), default=None)

    def scores(self) -> pd.DataFrame:
        first = self.reported == self.reported.max(axis=1, keepdims=True)
        columns = {
            **spread("score", self.reported, main=True),
            "rank": ranks(settled(self.reported.mean(axis=0))),
            **probability("p_first", first / first.sum(axis=1, keepdims=True)),
            **spread("optimism", self.selected - self.reported),
        }
        return self._labelled(pd.DataFrame({"method": list(self.grid.methods), **columns}))

    def curves(self) -> pd.DataFrame:
        """The measure over tasks, each seed with the config that the other seeds chose."""
        seeds = np.arange(self.grid.seeds)[:, None]
        curves = self.grid.values(self.metric)[self.tuned.choices, seeds]
        columns = {
            "method": np.repeat(list(self.grid.methods), self.grid.tasks),
            "task": np.tile(np.arange(self.grid.tasks), len(self.grid.methods)),
            **over_seeds("accuracy", curves.reshape(len(seeds), -1)),
        }
        return self._labelled(pd.DataFrame(columns))

    def against_baseline(self, settings: int) -> pd.DataFrame:
        others = [name for name in self.grid.methods if name != self.baseline]
        return self.judge([(name, self.baseline) for name in others if self.baseline], settings)

    def all_pairs(self, settings: int) -> pd.DataFrame:
        """Every pair once, with the method that scores higher first."""
        order = np.argsort(-settled(self.tuned.scores.mean(axis=0)), kind="stable")
        ranked = [self.tuned.methods[index] for index in order]
        return self.judge(list(itertools.combinations(ranked, 2)), settings)

    def judge(self, pairs: Sequence[tuple[str, str]], settings: int) -> pd.DataFrame:
        """Paired differences, each with the verdict "better", "worse" or "cannot tell"."""
        table = self.tuned.differences(pairs)
        # Holm's rule errs in one family of twenty, and a report holds many families.
        signal = (table["p_holm"] < NOISE_LEVEL / settings).any() or beyond_noise(
            [self.grid.scores(self.metric)], settings
        )
        direction = np.where(table["difference"] > 0, "better", "worse")
        certain = (table["p_holm"] < 1 - LEVEL) & bool(signal)
        return self._labelled(table.assign(verdict=np.where(certain, direction, "cannot tell")))

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(setting=self.grid.setting, metric=self.metric)
        keys = ["setting", "method", "metric"]
        return table[[*keys, *table.columns.drop(keys)]]


def contests(grids: Sequence[Grid], draws: int, seed: int) -> list[Contest]:
    """For each setting, its metric and then train accuracy, each selected on itself."""
    return [
        Contest.of(grid, metric, Draws(draws, seed))
        for grid in grids
        for metric in (grid.metric, "train_accuracy")
        if grid.has(metric)
    ]
