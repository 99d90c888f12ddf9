"""One setting's results as dense arrays, which is what every statistic works on."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies import schema
from studies.table.block import complete_block
from studies.table.criterion import Criterion
from studies.table.searches import Searches
from studies.text.wording import count, listing, number, quantity

ALL = "all"
"""The method under which tables give the mean over methods."""

_ACCURACY_TOLERANCE = 0.005
_SELECTION = "score that selects"


@dataclass(frozen=True, eq=False)
class Grid:
    """Every config of a setting on the same seeds and tasks.

    Methods, configs and seeds are ordered by their scores, never by name or row order, so that a
    seeded resample gives the same result whatever they are named.

    `values` and `scores` are in the table's units. `merit` and `selection` have the sign that makes
    higher better, so that no statistic needs to know the goal.
    """

    setting: str
    criterion: Criterion
    score_rule: str
    methods: dict[str, slice]
    """Each method's stretch of the config axis."""
    rows: Int[np.ndarray, "config seed task"]
    table: pd.DataFrame
    searches: Searches
    left_out: tuple[str, ...] = ()
    """The setting's methods that have too few complete trials to be in the grid."""
    controls: tuple[str, ...] = ()
    """The methods that are a reference for the others, and no subject of an answer."""
    text: bool = False
    """Whether the setting is a language model's, whose losses are in nats per token."""

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        rows: pd.DataFrame,
        criterion: Criterion,
        searches: Searches,
        notes: list[str],
        controls: tuple[str, ...],
        text: bool,
    ) -> Self | None:
        """Returns the grid of one setting's `rows` of `table`, unless no trial is complete."""
        scored = rows[[criterion.metric, criterion.selector]].notna().all(axis="columns")
        if criterion.metric not in schema.ACCURACIES:  # An accuracy has its chance level by now.
            scored |= rows["diverged"]
        index, configs = complete_block(rows[scored], notes)
        if lost := sorted(set(rows["method"].unique()) - set(configs["method"])):
            notes.append(f"left out {listing(lost)} altogether, for want of complete trials.")
        if not len(configs):
            return None
        names = configs["method"]
        if (names == ALL).any():
            notes.append(f"the method {ALL!r} is shown as 'all (method)', as {ALL!r} is the mean.")
            names = names.replace(ALL, "all (method)")
        first = rows.iloc[0]
        grid = cls(first["setting"], criterion, first["score_rule"], {}, index, table, searches)
        grid = replace(grid._sorted(names), left_out=tuple(lost), text=text)
        if grid.methods.keys() - controls:
            grid = replace(grid, controls=tuple(it for it in controls if it in grid.methods))
        notes += grid._remarks()
        return grid

    @property
    def metric(self) -> str:
        return self.criterion.metric

    @property
    def measure(self) -> str:
        """The metric as a sentence names it, with its unit if that is known."""
        return quantity(self.metric, self.text)

    @property
    def judged(self) -> str:
        """`measure`, with whether more or less is better unless it is an accuracy."""
        return self.criterion.described(self.text)

    @property
    def contenders(self) -> list[str]:
        """The methods that are not controls."""
        return [name for name in self.methods if name not in self.controls]

    @property
    def sign(self) -> int:
        """The factor that turns a merit back into the metric's units."""
        return self.criterion.sign

    @property
    def seeds(self) -> int:
        return self.rows.shape[1]

    @property
    def tasks(self) -> int:
        return self.rows.shape[2]

    @cached_property
    def lengths(self) -> list[int]:
        """Each task's `steps`, where all trials agree on them. Otherwise every task counts as 1."""
        steps = pd.to_numeric(self.table["steps"].iloc[self.rows.ravel()], errors="coerce")
        steps = np.asarray(steps, float).reshape(-1, self.tasks)
        known = (steps == steps[0]).all() and (np.isfinite(steps[0]) & (steps[0] >= 1)).all()
        return steps[0].astype(int).tolist() if known else [1] * self.tasks

    @property
    def budgets(self) -> dict[str, int]:
        """How many configs each method has."""
        return {method: span.stop - span.start for method, span in self.methods.items()}

    @property
    def tuned(self) -> dict[str, slice]:
        """The methods that have configs to choose from."""
        return {name: span for name, span in self.methods.items() if self.budgets[name] > 1}

    def has(self, measure: str) -> bool:
        """Whether every trial that has not diverged has a score in that column."""
        if measure not in self.table:
            return False
        known = np.isfinite(self.scores(measure))
        return bool(known.any() and (known | self.values("diverged").any(axis=-1)).all())

    def values(self, measure: str | None = None) -> Float[np.ndarray, "config seed task"]:
        """Any numeric column of the table; by default, the metric."""
        return self.table[measure or self.metric].to_numpy(float)[self.rows]

    def scores(self, measure: str | None = None) -> Float[np.ndarray, "config seed"]:
        """Each trial's score in a column, by the setting's rule."""
        return self.summed_up(self.values(measure))

    def summed_up(self, values: Float[np.ndarray, "*batch task"]) -> Float[np.ndarray, "*batch"]:
        """The mean over tasks or the last task's value, by the setting's rule."""
        with np.errstate(invalid="ignore", over="ignore"):  # the losses of diverged trials
            return values[..., -1] if self.score_rule == "final" else values.mean(axis=-1)

    def oriented(self, measure: str) -> Float[np.ndarray, "config seed task"]:
        """Returns a column signed so that higher is better. A diverged trial gets the worst."""
        values = self.sign * self.values(measure)
        known = np.isfinite(values)
        return values if known.all() else np.where(known, values, values[known].min(initial=np.inf))

    def merit(self, tasks: slice = slice(None)) -> Float[np.ndarray, "config seed"]:
        """Each trial's score in the metric, with higher better."""
        return self.summed_up(self.oriented(self.metric)[..., tasks])

    def selection(self, tasks: slice = slice(None)) -> Float[np.ndarray, "config seed"]:
        """Each trial's score in the column that configs are chosen on, with higher better."""
        return self.summed_up(self.oriented(self.criterion.selector)[..., tasks])

    def judged_by(self, criterion: Criterion) -> Self:
        """The same trials under another criterion."""
        return replace(self, criterion=criterion)

    def reporting(self, name: str, goal: str, scores: Float[np.ndarray, "config seed"]) -> Self:
        """Returns a grid of one task that reports these scores, and chooses configs as before."""
        criterion = Criterion(name, goal, _SELECTION)
        columns = {name: scores.ravel(), _SELECTION: criterion.sign * self.selection().ravel()}
        trials = self.table[["seed", *self.configs]].iloc[self.rows[..., 0].ravel()]
        rows = np.arange(scores.size).reshape(*scores.shape, 1)
        return replace(self, criterion=criterion, table=trials.assign(**columns), rows=rows)

    def with_unscored_tasks(self) -> Self:
        """Returns the same trials on all their tasks, also those that a benchmark never scores."""
        if schema.SCORED not in self.table:
            return self
        keys = self.table[[*schema.TRIAL, "task"]]
        trials = keys.drop(columns="task").iloc[self.rows[..., 0].ravel()]
        wanted = trials.merge(pd.DataFrame({"task": np.unique(keys["task"])}), how="cross")
        rows = pd.MultiIndex.from_frame(keys).get_indexer(pd.MultiIndex.from_frame(wanted))
        rows = rows.reshape(*self.rows.shape[:2], -1)
        return replace(self, rows=rows[..., (rows >= 0).all(axis=(0, 1))])

    @cached_property
    def tolerance(self) -> float:
        """The difference that is too small to matter: 0.005 of accuracy, or 1% of another score."""
        if self.metric in schema.ANY_ACCURACY:
            return _ACCURACY_TOLERANCE
        good, best = np.quantile(self.merit().mean(axis=1), [0.75, 1])
        return float(f"{max(abs(best), best - good) / 100:.1g}") or _ACCURACY_TOLERANCE

    @property
    def digits(self) -> int:
        """How many decimals a score needs."""
        if self.metric in schema.ANY_ACCURACY:
            return 4
        return max(0, 2 - math.floor(math.log10(self.tolerance)))

    def shown(self, value: float, sign: str = "", up: bool = False) -> str:
        """A score or a difference as text. `sign` may be "+", and `up` rounds a bound upwards."""
        digits = self.digits
        if up:
            value = max(math.ceil(value * 10**digits), 1) / 10**digits
        return number(value, digits, sign)

    @cached_property
    def seed_labels(self) -> list[object]:
        """The first config's seeds, in the order of the seed axis."""
        return self.table["seed"].iloc[self.rows[0, :, 0]].tolist()

    @cached_property
    def configs(self) -> pd.DataFrame:
        """One row per config: its label, parameter count and hyperparameters."""
        columns = ["config", "parameters", *schema.hyperparameters(self.table.columns)]
        return self.table[columns].iloc[self.rows[:, 0, 0]].reset_index(drop=True)

    def _sorted(self, method: pd.Series) -> Self:
        scores = self.merit().round(12)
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
        remarks, sizes = [], {name: self.budgets[name] for name in self.contenders}
        if len(set(sizes.values())) > 1 and self.searches.selection is None:
            budgets = (f"{name} {count(n, 'config')}" for name, n in sorted(sizes.items()))
            remarks.append(
                f"unequal tuning budgets ({listing(budgets, most=20)}) favour the methods with "
                "more configs. The `configs` study compares them at an equal budget."
            )
        broken = ~np.isfinite(self.values())
        if lost := sum(int(broken[self.methods[name]].any(axis=-1).sum()) for name in sizes):
            remarks.append(
                f"{count(lost, 'trial')} diverged, and scored the worst {self.metric} of any "
                "trial from then on."
            )
        for name in schema.ACCURACIES:
            missing = np.isnan(self.scores(name))
            if missing.any() and not missing.all():
                trials = count(int(missing.sum()), "trial")
                remarks.append(f"{name} is missing in {trials}, so no study uses it.")
        return remarks
