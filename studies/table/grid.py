"""One setting's results as dense arrays, which is what every statistic works on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies import schema
from studies.table.block import complete_block
from studies.wording import count, listing

ALL = "all"
"""The method under which tables give the mean over methods."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Every config of a setting on the same seeds and tasks.

    Methods, configs and seeds are ordered by their scores, never by name or row order, so that a
    seeded draw gives the same result however they are called.
    """

    setting: str
    metric: str
    score_rule: str
    methods: dict[str, slice]
    """Each method's stretch of the config axis."""
    rows: Int[np.ndarray, "config seed task"]
    table: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, rows: pd.DataFrame, notes: list[str]) -> Self | None:
        """The grid of the setting that `rows` of `table` belong to, unless it has no scores."""
        metric = next((name for name in schema.METRICS if rows[name].notna().any()), None)
        if metric is None:
            notes.append("no test or online accuracy, so the studies of selection leave it out.")
            return None
        if metric != schema.METRICS[0]:
            notes.append("no test accuracy was measured, so online accuracy is the metric.")
        index, configs = complete_block(rows[rows[metric].notna()], notes)
        if lost := sorted(set(rows["method"].unique()) - set(configs["method"])):
            notes.append(f"left out {listing(lost)} altogether, for want of complete trials.")
        if not len(configs):
            return None
        names = configs["method"]
        if (names == ALL).any():
            notes.append(f"the method {ALL!r} is shown as 'all (method)', as {ALL!r} is the mean.")
            names = names.replace(ALL, "all (method)")
        first = rows.iloc[0]
        grid = cls(first["setting"], metric, first["score_rule"], {}, index, table)._sorted(names)
        notes += grid._remarks()
        return grid

    @property
    def seeds(self) -> int:
        return self.rows.shape[1]

    @property
    def tasks(self) -> int:
        return self.rows.shape[2]

    @property
    def budgets(self) -> dict[str, int]:
        """How many configs each method has."""
        return {method: span.stop - span.start for method, span in self.methods.items()}

    @property
    def tuned(self) -> dict[str, slice]:
        """The methods that have configs to choose from."""
        return {name: span for name, span in self.methods.items() if self.budgets[name] > 1}

    def has(self, measure: str) -> bool:
        return bool(np.isfinite(self.scores(measure)).all())

    def values(self, measure: str | None = None) -> Float[np.ndarray, "config seed task"]:
        """Any numeric column of the table; by default, the metric."""
        return self.table[measure or self.metric].to_numpy(float)[self.rows]

    def scores(
        self, measure: str | None = None, tasks: slice = slice(None)
    ) -> Float[np.ndarray, "config seed"]:
        """Each trial's score over a window of tasks, by the setting's rule."""
        window = self.values(measure)[..., tasks]
        with np.errstate(invalid="ignore", over="ignore"):  # the losses of diverged trials
            return window[..., -1] if self.score_rule == "final" else window.mean(axis=-1)

    @cached_property
    def configs(self) -> pd.DataFrame:
        """One row per config: its label, parameter count and hyperparameters."""
        columns = ["config", "parameters", *schema.hyperparameters(self.table.columns)]
        return self.table[columns].iloc[self.rows[:, 0, 0]].reset_index(drop=True)

    def _sorted(self, method: pd.Series) -> Self:
        scores = self.scores().round(12)
        ranked = np.sort(scores, axis=0)
        seed_order = np.lexsort([*ranked, ranked.sum(axis=0).round(9)])
        scores = scores[:, seed_order]
        # The other accuracies only order configs whose metric ties on every seed.
        others = [self.scores(name)[:, seed_order].mean(axis=1) for name in schema.ACCURACIES]
        order = np.lexsort([*others, *scores.T, scores.mean(axis=1).round(12)])
        members = {name: order[method.to_numpy()[order] == name] for name in method.unique()}
        names = sorted(members, key=lambda name: scores[members[name]].tolist())
        ends = np.cumsum([len(members[name]) for name in names]).tolist()
        spans = {n: slice(end - len(members[n]), end) for n, end in zip(names, ends, strict=True)}
        rows = self.rows[np.concatenate([members[name] for name in names])][:, seed_order]
        return replace(self, methods=spans, rows=rows)

    def _remarks(self) -> list[str]:
        remarks = []
        if len(set(self.budgets.values())) > 1:
            budgets = (f"{name} {count(n, 'config')}" for name, n in sorted(self.budgets.items()))
            remarks.append(
                f"unequal tuning budgets ({listing(budgets, most=20)}) favour the methods with "
                "more configs. The `configs` study compares them at an equal budget."
            )
        for name in schema.ACCURACIES:
            missing = np.isnan(self.scores(name))
            if missing.any() and not missing.all():
                trials = count(int(missing.sum()), "trial")
                remarks.append(f"{name} is missing in {trials}, so no study uses it.")
        return remarks
