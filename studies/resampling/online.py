"""Online measures over tasks and over windows of two tasks, for each method's chosen config."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import special

from studies.resampling.intervals import LEVEL, over_seeds, standard_error
from studies.resampling.paired import holm
from studies.resampling.selection import Draws, mean_over
from studies.table.grid import Grid
from studies.wording import listing

ACCURACY = "online_accuracy"
WINDOW = 2


@dataclass(frozen=True, eq=False)
class Online:
    """One setting, where each seed gets the configs that the other seeds' accuracy chooses."""

    grid: Grid
    choices: Int[np.ndarray, "seed method"]

    @classmethod
    def of(cls, grid: Grid, draws: Draws) -> Self:
        if not grid.tuned:
            return cls(grid, np.tile(np.arange(len(grid.methods)), (grid.seeds, 1)))
        scores = grid.values(ACCURACY).mean(axis=-1)
        return cls(grid, draws.select(grid.methods, mean_over(scores, 1 - np.eye(grid.seeds))))

    def values(self, measure: str) -> Float[np.ndarray, "seed method task"]:
        """A measure, which is 0 where a diverged trial has none: that trial learns nothing."""
        seeds = np.arange(self.grid.seeds)[:, None]
        return np.nan_to_num(self.grid.values(measure)[self.choices, seeds])

    def windows(self, measure: str) -> Float[np.ndarray, "seed method window"]:
        """The mean of each whole window. An odd last task is left out."""
        values, whole = self.values(measure), self.grid.tasks // WINDOW
        return values[..., : whole * WINDOW].reshape(*values.shape[:2], whole, WINDOW).mean(axis=-1)

    def curves(
        self, tasks: Int[np.ndarray, " point"], **curves: Float[np.ndarray, "seed method point"]
    ) -> pd.DataFrame:
        """One row per method and point. The first curve's interval is `low` to `high`."""
        methods = list(self.grid.methods)
        keys = {"method": np.repeat(methods, len(tasks)), "task": np.tile(tasks, len(methods))}
        flat = {name: curve.reshape(len(curve), -1) for name, curve in curves.items()}
        return pd.DataFrame({"setting": self.grid.setting, **keys, **intervals(flat)})

    def falls(self, settings: int, **values: Float[np.ndarray, "seed method"]) -> pd.DataFrame:
        """One row per method. The first of `values` is a fall, which is tested against zero."""
        fall = next(iter(values.values()))
        p_holm = holm(_p_values(fall))
        direction = np.where(fall.mean(axis=0) > 0, "falls", "rises")
        verdict = np.where(p_holm < (1 - LEVEL) / settings, direction, "cannot tell")
        keys = {"setting": self.grid.setting, "method": list(self.grid.methods)}
        return pd.DataFrame({**keys, **intervals(values), "p_holm": p_holm, "verdict": verdict})


def shortfall(grid: Grid) -> str | None:
    """What a grid lacks for any study of its online curves."""
    if not grid.has(ACCURACY):
        return f"an {ACCURACY} for every trial"
    if grid.tuned and grid.seeds < 2:
        return "at least 2 seeds, so that configs are chosen on other seeds than those reported"
    return None


def intervals(named: Mapping[str, Float[np.ndarray, "seed row"]]) -> dict[str, np.ndarray]:
    """Means over seeds with Student's intervals, which a single seed does not have."""
    columns = {}
    for name, values in named.items():
        prefix = f"{name}_" if columns else ""
        bounds = over_seeds(name, values) if len(values) > 1 else {}
        columns[name] = values.mean(axis=0)
        for end in ("low", "high"):
            columns[prefix + end] = bounds.get(end, np.full(values.shape[1], np.nan))
    return columns


def verdicts(falls: pd.DataFrame, column: str, subject: str, seeds: int) -> str:
    """In words, for which methods `subject` falls and for which it rises."""

    def changes(rows: pd.DataFrame) -> str:
        rows = rows.sort_values([column, "method"])
        pairs = zip(rows["method"], rows[column], strict=True)
        return listing((f"{method} ({-fall:+.3f})" for method, fall in pairs), most=12)

    if seeds == 1:
        return f"One seed cannot tell a change from noise. {subject} changes for {changes(falls)}."
    claims = [
        f"{verdict} for {changes(rows)}"
        for verdict in ("rises", "falls")
        if len(rows := falls[falls["verdict"] == verdict])
    ]
    if not claims:
        return f"{subject} may rise or fall: {seeds} seeds cannot tell for any method."
    rest = " For the other methods the data cannot tell."
    return f"{subject} {', and '.join(claims)}.{rest * ('cannot tell' in set(falls['verdict']))}"


def _p_values(values: Float[np.ndarray, "seed method"]) -> Float[np.ndarray, " method"]:
    seeds, size = len(values), np.abs(values.mean(axis=0))
    if seeds == 1:
        return np.ones_like(size)
    error = standard_error(values)
    varies = error > 1e-12
    student = 2 * special.stdtr(seeds - 1, -size / np.where(varies, error, np.inf))
    # Seeds that fall by exactly the same amount show only that their signs agree.
    return np.where(~varies & (size > 1e-12), 2.0 ** (1 - seeds), student)
