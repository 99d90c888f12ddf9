"""The scores on earlier tasks that `measures=[retention]` records, and the means that sum them up.

R[i, j] is the test score on task j after training on task i, and T is the last task. Each row of
the table has numbered groups of columns, called slots, with the scores on one task each. A task
enters a slot only when training on it ends, so the tasks in the last row's slots have their whole
column of R.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from studies import schema
from studies.resampling.intervals import UNLIMITED, Limits
from studies.table.criterion import Criterion
from studies.table.grid import Grid


class Measure(NamedTuple):
    """One number for each trial, with its definition in symbols."""

    name: str
    formula: str
    goal: str
    limits: Limits
    scores: Float[np.ndarray, "config seed"]


@dataclass(frozen=True, eq=False)
class Matrices:
    """Every trial's R. The metric of `grid` is the mean over the slots."""

    grid: Grid
    slots: tuple[int, ...]

    @classmethod
    def of(cls, grid: Grid) -> Self | None:
        """Returns a setting's matrices, or None if a trial that has not diverged lacks its own.

        They hold accuracies, or losses if the setting has no accuracy or its metric is a loss.
        """
        whole, found = grid.with_unscored_tasks(), map(schema.SLOT.fullmatch, grid.table.columns)
        slots = sorted(int(match[2]) for match in found if match and match[1] == "task")
        options = list(zip(schema.RETAINED, ("max", "min"), strict=True))
        for column, goal in options[:: -1 if grid.metric.endswith("_loss") else 1]:
            if slots and {column, *(f"{column}_{slot}" for slot in slots)} <= set(grid.table):
                matrices = cls(whole.judged_by(Criterion(column, goal, column)), tuple(slots))
                sound = ~matrices._diverged[..., -1]
                lacking = np.isnan(matrices._by_slot(column)[sound, -1]).all(axis=-1)
                if sound.any() and not lacking.any():
                    return matrices
        return None

    @property
    def kind(self) -> str:
        """`accuracy` or `loss`."""
        return self.grid.metric.removeprefix("retained_")

    @property
    def sample(self) -> int:
        """How many tasks the last row holds."""
        return int(np.isfinite(self._tasks[..., -1, :]).sum(axis=-1).max())

    @property
    def averages(self) -> Float[np.ndarray, "config seed task"]:
        """The mean over the tasks so far, after each task."""
        return self.grid.sign * self.grid.oriented(self.grid.metric)

    @cached_property
    def measures(self) -> tuple[Measure, Measure, Measure, Measure]:
        """The final average, the learning score, backward transfer and forgetting.

        The last three are NaN for a trial that has diverged.
        """
        grid, sign = self.grid, self.grid.sign
        kept = self._tasks == self._tasks[..., -1:, :]
        merit = np.where(kept & np.isfinite(self._scores), sign * self._scores, np.nan)
        learned = np.take_along_axis(merit, kept.argmax(axis=2)[:, :, None], axis=2)[:, :, 0]
        best, final = merit.max(axis=2, where=kept, initial=-np.inf), merit[:, :, -1]
        earlier = self._tasks[:, :, -1] < grid.values("task")[..., -1:]
        goal, limits = grid.criterion.goal, Limits.of(grid.metric)
        # Means over settings go by a measure's name, and must not mix accuracies with losses.
        unit = "" if sign > 0 else "_in_loss"
        lost = "max_i R[i, j] - R[T, j]" if sign > 0 else "R[T, j] - min_i R[i, j]"
        return (
            Measure(
                f"final_average{unit}",
                "mean_j R[T, j]",
                goal,
                limits,
                grid.values()[..., -1],
            ),
            Measure(
                f"learning_{self.kind}",
                "mean_j R[j, j]",
                goal,
                limits,
                sign * _mean(learned, kept[:, :, -1]),
            ),
            Measure(
                f"backward_transfer{unit}",
                "mean_{j < T} (R[T, j] - R[j, j])",
                goal,
                limits.of_difference,
                sign * _mean(final - learned, earlier),
            ),
            Measure(
                f"forgetting{unit}",
                f"mean_{{j < T}} ({lost})",
                "min",
                Limits(0, 1 if sign > 0 else UNLIMITED.most),
                _mean(best - final, earlier),
            ),
        )

    def table(self, weights: Float[np.ndarray, "config seed"]) -> pd.DataFrame:
        """Returns each method's R as a weighted mean over its trials, with a row for each cell."""
        known = np.isfinite(self._tasks) & np.isfinite(self._scores)
        config, seed, task, _ = index = np.nonzero(known & (weights > 0)[..., None, None])
        methods = np.repeat(list(self.grid.methods), list(self.grid.budgets.values()))
        cells = pd.DataFrame(
            {
                "method": methods[config],
                "trained_on": self.grid.values("task")[config, seed, task].astype(int),
                "scored_on": self._tasks[index].astype(int),
                "total": weights[config, seed] * self._scores[index],
                "weight": weights[config, seed],
                "seed": seed,
            }
        ).groupby(["method", "trained_on", "scored_on"])
        means = cells["total"].sum() / cells["weight"].sum()
        table = pd.DataFrame({"score": means, "seeds": cells["seed"].nunique()}).reset_index()
        table.insert(0, "setting", self.grid.setting)
        return table.assign(metric=f"test_{self.kind}")

    @cached_property
    def _tasks(self) -> Float[np.ndarray, "config seed task slot"]:
        """The task in each slot. A trial holds none once it has diverged."""
        return np.where(self._diverged[..., None], np.nan, self._by_slot("retained_task"))

    @cached_property
    def _scores(self) -> Float[np.ndarray, "config seed task slot"]:
        return self._by_slot(self.grid.metric)

    @property
    def _diverged(self) -> Bool[np.ndarray, "config seed task"]:
        return self.grid.values("diverged") > 0

    def _by_slot(self, prefix: str) -> Float[np.ndarray, "config seed task slot"]:
        return np.stack([self.grid.values(f"{prefix}_{slot}") for slot in self.slots], axis=-1)


def _mean(
    values: Float[np.ndarray, "config seed slot"], used: Bool[np.ndarray, "config seed slot"]
) -> Float[np.ndarray, "config seed"]:
    """The mean over the used slots, which is NaN if there is none."""
    return values.sum(axis=-1, where=used) / np.where(used.any(axis=-1), used.sum(axis=-1), np.nan)
