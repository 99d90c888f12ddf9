"""Online measures over tasks and over windows of two tasks, for each method's chosen config."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies.resampling import held_out
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import LEVEL, Limits, over_seeds
from studies.resampling.paired import Estimate, holm
from studies.resampling.tuned import TunedMethods
from studies.schema import UNDECIDED
from studies.table.criterion import Criterion
from studies.table.grid import Grid
from studies.table.sweep import Sweep

PEAK = "peak_to_end"
_ONLINE = ("online_accuracy", "online_loss", "online_return")
WINDOW = 2
HELD_OUT = "Each seed is scored with configs that were chosen on other seeds."
"""What a caption says of every curve."""


@dataclass(frozen=True, eq=False)
class ChosenConfigs:
    """One setting's curves, in which each seed is scored with configs chosen on other seeds."""

    tuned: TunedMethods

    @classmethod
    def of(cls, grid: Grid, draws: int, seed: int) -> Self:
        """Chooses by the grid's criterion and its rule for a trial's score."""
        return cls(TunedMethods(grid, None, draws, seed))

    @property
    def grid(self) -> Grid:
        return self.tuned.grid

    def values(self, measure: str) -> Float[np.ndarray, "seed method task"]:
        """Returns a column's curves. A diverged trial gets the worst metric, and 0 in any other."""
        grid = self.grid
        if measure == grid.metric:
            return self.tuned.curves(grid.sign * grid.oriented(measure))
        return self.tuned.curves(np.nan_to_num(grid.values(measure)))

    def of_metric(self) -> pd.DataFrame:
        """The metric over tasks, in the column `accuracy`."""
        metric = self.grid.metric
        limits, tasks = {"accuracy": Limits.of(metric)}, np.arange(self.grid.tasks)
        table = self.curves(tasks, limits, accuracy=self.values(metric))
        table.insert(2, "metric", metric)
        return table

    def windows(self, measure: str) -> Float[np.ndarray, "seed method window"]:
        """The mean of each whole window. An odd last task is left out."""
        values, whole = self.values(measure), self.grid.tasks // WINDOW
        return values[..., : whole * WINDOW].reshape(*values.shape[:2], whole, WINDOW).mean(axis=-1)

    def curves(
        self,
        tasks: Int[np.ndarray, " point"],
        limits: Mapping[str, Limits] | None = None,
        /,
        **curves: Float[np.ndarray, "seed method point"],
    ) -> pd.DataFrame:
        """One row per method and point. The first curve's interval is `low` to `high`."""
        methods = list(self.grid.methods)
        keys = {"method": np.repeat(methods, len(tasks)), "task": np.tile(tasks, len(methods))}
        flat = {name: curve.reshape(len(curve), -1) for name, curve in curves.items()}
        return pd.DataFrame({"setting": self.grid.setting, **keys, **intervals(flat, limits)})

    def over_tasks(self, *measures: str) -> pd.DataFrame:
        """The `curves` of these columns, with a point for each task."""
        return self.curves(np.arange(self.grid.tasks), **{it: self.values(it) for it in measures})

    def falls(
        self,
        settings: int,
        sign: int,
        limits: Mapping[str, Limits],
        /,
        **values: Float[np.ndarray, "seed method"],
    ) -> pd.DataFrame:
        """Returns each method's means, and a verdict on whether a quantity `falls` or `rises`.

        Args:
            settings: The number of settings that share the error rate.
            sign: 1 if the first of `values` is positive for a fall, and -1 if it is for a rise.
            limits: By name, the range that a quantity can take.
            **values: The quantities to average over seeds. The verdict tests the first against 0.
        """
        fall = sign * next(iter(values.values()))
        p_holm = holm(p_values(fall))
        direction = np.where(fall.mean(axis=0) > 0, "falls", "rises")
        verdict = np.where(p_holm < (1 - LEVEL) / settings, direction, UNDECIDED)
        keys = {"setting": self.grid.setting, "method": list(self.grid.methods)}
        columns = intervals(values, limits)
        return pd.DataFrame({**keys, **columns, "p_holm": p_holm, "verdict": verdict})

    def peaks(self, measure: str, sign: int, settings: int) -> pd.DataFrame:
        """One row per method, with how much worse the last window is than the best earlier one.

        The highest point of a noisy curve is high by chance. So it is found on half of the seeds,
        and measured on the others.
        """
        windows, seeds = sign * self.windows(measure), self.grid.seeds
        drops = (windows[..., :-1] - windows[..., -1:]).transpose(1, 2, 0)
        means = drops.mean(axis=-1)
        columns = {PEAK: means.max(axis=1), "low": np.nan, "high": np.nan}
        p_holm = np.ones(len(drops))
        if seeds > 1:
            splits = self.tuned.splits
            found = Estimate.of(HeldOut.stack([held_out.chosen(it, it, splits) for it in drops]))
            columns = found.interval(PEAK, within=Limits.of(measure).of_difference)
            p_holm = holm(np.where(found.mean > 0, found.p_value, 1))
        table = pd.DataFrame(columns).rename(
            columns={end: f"{PEAK}_{end}" for end in ("low", "high")}
        )
        return table.assign(
            peak_task=WINDOW * means.argmax(axis=1),
            peak_p_holm=p_holm,
            peak_verdict=np.where(p_holm < (1 - LEVEL) / settings, "declines", UNDECIDED),
        )


def chosen(sweep: Sweep, grid: Grid, draws: int, seed: int) -> ChosenConfigs:
    """Chooses on the whole run's mean score before each update, unless `metric=` names another."""
    measured = [name for name in (*_ONLINE, grid.criterion.selector) if grid.has(name)]
    online = next((name for name in _ONLINE if name in measured), None)
    if online and "metric" not in sweep.analysis:
        criterion = Criterion.of(measured, {**sweep.analysis, "metric": online})
        grid = grid.judged_by(criterion or grid.criterion)
    return ChosenConfigs.of(replace(grid, score_rule="mean"), draws, seed)


def shortfall(sweep: Sweep, grid: Grid) -> str | None:
    """Says what a grid lacks for any study of its online curves."""
    if "metric" not in sweep.analysis and not any(map(grid.has, _ONLINE)):
        return f"an {_ONLINE[0]} for every trial"
    if grid.tuned and grid.seeds < 2:
        return "at least 2 seeds, so that configs are chosen on other seeds than those reported"
    return None


def intervals(
    named: Mapping[str, Float[np.ndarray, "seed row"]], limits: Mapping[str, Limits] | None = None
) -> dict[str, np.ndarray]:
    """Means over seeds with Student's intervals, which a single seed does not have.

    `limits` are for the names that are no columns of the results table.
    """
    columns = {}
    for name, values in named.items():
        prefix = f"{name}_" if columns else ""
        within = (limits or {}).get(name, Limits.of(name))
        bounds = over_seeds(name, values, within) if len(values) > 1 else {}
        columns[name] = values.mean(axis=0)
        for end in ("low", "high"):
            columns[prefix + end] = bounds.get(end, np.full(values.shape[1], np.nan))
    return columns


def p_values(values: Float[np.ndarray, "seed method"]) -> Float[np.ndarray, " method"]:
    """Tests each method's mean over seeds against zero. One seed or a missing value gives 1."""
    if len(values) == 1:
        return np.ones(values.shape[1])
    return np.nan_to_num(Estimate.of(HeldOut.plain(values)).p_value, nan=1)
