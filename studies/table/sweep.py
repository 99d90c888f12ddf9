"""An audited table with its grids: built once, and shared by all the studies of a report."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Int

from studies import schema
from studies.errors import CannotAnswerError, InputError, suggestion
from studies.reading import audit
from studies.reading.columns.headers import nearest
from studies.reading.loading import Source, load
from studies.store import raced
from studies.store.manifest import Manifest
from studies.table import criterion
from studies.table.criterion import Analysis, Criterion
from studies.table.grid import Grid
from studies.table.searches import Searches
from studies.text.wording import count, listing, quantity

_BASELINE = "online"
_ABOUT_WINNERS = ("comparison", "crelu", "diagnostics", "adaptation", "plasticity", "forgetting")
_ABOUT_WINNERS += ("retention", "probe")
_FULL_GRID = (
    "the full grid of configs by seeds, which search=random trains, and search=race and "
    "search=settle do not"
)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A results table, ready for the studies.

    Attributes:
        grids: One for each setting. After a race, it has the winners on their held-out seeds.
        notes: What the audit found, and how it was handled.
        analysis: The keywords of `Analysis` that were given.
        search_grids: For each setting whose grid has winners only, the grid of all its configs on
            the seeds that chose them. A race has None, since it cuts trials short.
        read_notes: The notes from reading the table, which hold under any keywords.
    """

    table: pd.DataFrame
    grids: tuple[Grid, ...]
    notes: tuple[str, ...]
    manifest: Manifest
    analysis: Mapping[str, Any] = field(default_factory=dict)
    search_grids: Mapping[str, Grid | None] = field(default_factory=dict)
    read_notes: tuple[str, ...] = ()

    @staticmethod
    def of(
        results: "Results",
        manifest: Manifest | None = None,
        **analysis: Unpack[Analysis],
    ) -> "Sweep":
        """Loads and audits results, unless that has been done under the same keywords."""
        criterion.check(analysis)
        given: dict[str, Any] = {key: value for key, value in analysis.items() if value is not None}
        if isinstance(results, Sweep):
            if given.items() <= results.analysis.items():
                return results
            table = results.table.copy(deep=False)
            table.attrs = {"analysis": dict(results.analysis), "notes": results.read_notes}
            table.attrs["manifest"] = results.manifest.entries()
            results = table
        table = load(results, **{key: value for key, value in given.items() if key != "search"})
        attrs, table.attrs = table.attrs, {}  # pandas would copy them at every operation
        keywords = attrs["analysis"] | {key: given[key] for key in given.keys() & {"search"}}
        criterion.check(keywords)
        sweep = Sweep(table, (), (), manifest or Manifest.of(attrs.get("manifest", {})), keywords)
        notes = [*attrs["notes"], *(audit.unfinished(table, manifest) if manifest else ())]
        sweep = replace(sweep, read_notes=tuple(dict.fromkeys(notes)))
        return sweep._with_grids([*sweep.read_notes, *sweep._check_names()])

    @cached_property
    def order(self) -> list[str]:
        """The table's methods, in the order in which the launch or else the table has them."""
        planned = (name for methods in self.manifest.planned.values() for name in methods)
        present = list(self.table["method"].unique())
        return list(dict.fromkeys([*(it for it in planned if it in present), *present]))

    @property
    def methods(self) -> list[str]:
        """The methods of the grids, in the user's order and with the controls last."""
        used = dict.fromkeys(method for grid in self.grids for method in grid.methods)
        ordered = dict.fromkeys([*(name for name in self.order if name in used), *used])
        return sorted(ordered, key=lambda name: name in self.controls)

    @property
    def controls(self) -> tuple[str, ...]:
        """The methods that are only a reference. As the baseline or the focus, none is."""
        named = self.analysis.get("baseline"), self.analysis.get("focus")
        return () if schema.CONTROL in named else (schema.CONTROL,)

    @property
    def measure(self) -> str:
        """The settings' metrics, as an axis names them."""
        return " or ".join(sorted({grid.measure for grid in self.grids}))

    def quantity(self, column: str, setting: object = None) -> str:
        """A column's name with the unit that it has in a setting, or else in all of them."""
        settings = [grid.setting for grid in self.grids] if setting is None else [str(setting)]
        return quantity(column, all(map(self.manifest.is_text, settings)))

    def named(self, given: object) -> str | None:
        """The method that a name or a class means. If only edits of it are here, the newest."""
        name = given.__name__ if isinstance(given, type) else str(given)
        if name not in self.order:  # It may be a class's name, or its address in a file.
            classes = {label.split(" ")[0]: it for it, label in self.manifest.labels.items()}
            name = classes.get(name.rpartition(":")[2], name)
        found = (re.fullmatch(rf"{re.escape(name)}(?:@(\d+))?", it) for it in self.order)
        versions = {int(match[1] or 1): match[0] for match in found if match}
        return versions.get(1) or versions.get(max(versions, default=0))

    def baseline(self, grid: Grid) -> str | None:
        """The method that a setting's differences are taken from, if the setting has it."""
        if named := self.analysis.get("baseline"):
            return named if named in grid.methods else None
        return min((name for name in grid.methods if name.lower() == _BASELINE), default=None)

    def grids_for(
        self, study: str, lacks: Callable[[Grid], str | None]
    ) -> tuple[list[Grid], tuple[str, ...]]:
        """Returns the grids that `study` can use, and the notes for its report.

        `lacks` says what a grid is missing, if anything. If no grid is left, that is the error.
        """
        if not self.grids:
            wanted = self.analysis.get("metric") or "score, such as test_accuracy or test_loss"
            raise CannotAnswerError(
                f"The {study} study needs complete trials with a {wanted}, and this table has "
                f"none. {' '.join(self.notes)}".strip()
            )
        unfit: dict[str | None, list[Grid]] = {}
        for grid in self.grids:
            used = grid if study in _ABOUT_WINNERS else self.search_grids.get(grid.setting, grid)
            need = lacks(used) if used else _FULL_GRID
            if need and used and used is not grid:
                need += " in the search, before the best configs got more"
            unfit.setdefault(need, []).append(used or grid)
        grids = unfit.pop(None, [])
        reasons = [
            f"The {study} study cannot use {listing(grid.setting for grid in group)}: "
            f"it needs {need}."
            for need, group in unfit.items()
        ]
        if not grids:
            raise CannotAnswerError(" ".join(reasons))
        return grids, (*self.notes, *reasons)

    def _check_names(self) -> list[str]:
        """Refuses an unknown baseline or focus, and returns a note on each unused colour."""
        methods = sorted(self.order)
        baseline, focus = self.analysis.get("baseline"), self.analysis.get("focus")
        for key, name, known in (
            ("baseline", baseline, baseline in methods),
            ("focus", focus, self.named(focus)),
        ):
            if name and not known:
                raise InputError(
                    f"{key}={name} is none of the methods. {suggestion(name, methods)}"
                )
        return [
            f"colors= names {name!r}, which the table lacks. {nearest(str(name), methods)}"
            for name in self.analysis.get("colors", ())
            if not self.named(name)
        ]

    def _with_grids(self, notes: list[str]) -> "Sweep":
        grids, search_grids, remarks = [], {}, {}
        for setting, index in self.table.groupby("setting").indices.items():
            found: list[str] = []
            winners, *search = self._grids(str(setting), np.asarray(index), found)
            if winners:
                grids.append(winners)
                if search:
                    search_grids[winners.setting] = search[0]
                if (named := self.analysis.get("baseline")) and named not in winners.methods:
                    found.append(f"the baseline {named} is missing, so nothing is set against it.")
            for note in dict.fromkeys(found):
                remarks.setdefault(note, []).append(setting)
        notes += [f"{listing(names)}: {note}" for note, names in remarks.items()]
        return replace(self, grids=tuple(grids), notes=tuple(notes), search_grids=search_grids)

    def _grids(
        self, setting: str, index: Int[np.ndarray, " row"], notes: list[str]
    ) -> list[Grid | None]:
        """A setting's grid and, if that has winners only, the grid of its search."""
        numbers = self.table.select_dtypes("number")
        measured = {str(name) for name in numbers if numbers[name].iloc[index].notna().any()}
        default, text = self.manifest.metrics.get(setting), self.manifest.is_text(setting)
        if not (judged := Criterion.of(measured, self.analysis, default)):
            notes.append(f"no {self.analysis.get('metric', 'score')}, so the studies leave it out.")
            return [None]
        if judged.metric not in (schema.SCORES[0], default, self.analysis.get("metric")):
            notes.append(
                f"no test accuracy was measured, so {judged.described(text)} is the metric."
            )
        searches = Searches(self.manifest.spaces.get(setting, {}), self.analysis.get("search"))
        used = {*schema.TRIAL, "task", "diverged", "score_rule", schema.RACE}
        used |= {judged.metric, judged.selector}
        rows = raced.for_grids(self.table[[n for n in self.table if n in used]].iloc[index])
        if schema.is_retained(judged.metric):
            rows = rows.assign(score_rule="final")
        elif (
            schema.SCORED in self.table
            and (out := self.table[schema.SCORED][rows.index] == 0).any()
        ):
            notes.append(
                "some tasks are not scored, so the studies count and show only the others."
            )
            rows = rows[~out.to_numpy()]

        def grid(rows: pd.DataFrame, selection: pd.DataFrame | None = None) -> Grid | None:
            whole = None if selection is None else self.table.loc[selection.index]
            found = replace(searches, selection=whole)
            return Grid.of(self.table, rows, judged, found, notes, self.controls, text)

        if raced.pairs(rows):
            notes += raced.notes(rows)
            selecting = rows[schema.RACE] == raced.SELECTION
            return [grid(rows[~selecting], rows[selecting]), None]
        # In a sweep of ours, the seeds that some configs lack are unfinished.
        if not self.manifest.planned and (later := raced.later_seeds(rows)) is not None:
            notes.append(raced.STAGED_NOTE)
            return [grid(rows[later], rows[~later]), grid(rows[~later])]
        return [grid(rows)]


Results = Source | Sweep


def shortfall(
    grid: Grid, *, seeds: int = 1, configs: int = 1, methods: int = 1, tasks: int = 1
) -> str | None:
    """Describes the first of these minimum counts that `grid` does not reach, or returns None."""
    if grid.tasks < tasks:
        return f"a `task` column with at least {tasks} tasks, and finds {grid.tasks}"
    counts = {
        "seed": (grid.seeds, seeds),
        "config": (max(grid.budgets.values()), configs),
        "method": (len(grid.methods), methods),
    }
    for noun, (found, least) in counts.items():
        if found < least:
            return f"at least {count(least, noun)}, and finds {found}"
    return None
