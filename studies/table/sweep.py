"""An audited table with its grids: built once, and shared by all the studies of a report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from studies import schema
from studies.errors import CannotAnswerError
from studies.table import raced
from studies.table.grid import Grid
from studies.table.loading import Source, load
from studies.wording import count, listing

_ABOUT_WINNERS = ("comparison", "crelu", "diagnostics", "plasticity", "forgetting")
_FULL_GRID = (
    "the full grid of configs by seeds, which search=race leaves out and search=random fills"
)


@dataclass(frozen=True, eq=False)
class Sweep:
    table: pd.DataFrame
    grids: tuple[Grid, ...]
    notes: tuple[str, ...]
    """What the audit found, and how it was handled."""
    manifest: dict[str, object]
    raced: frozenset[str] = frozenset()
    """The settings whose grids hold only the winners of a race."""

    @staticmethod
    def of(results: "Results", manifest: Mapping[str, object] | None = None) -> "Sweep":
        if isinstance(results, Sweep):
            return results
        table = load(results)
        notes, manifest = table.attrs["notes"], dict(manifest or table.attrs.get("manifest", {}))
        table.attrs = {}  # pandas would copy them at every operation
        notes = [*notes, *_unfinished(table, manifest)]
        grids, settings = [], {}
        columns = [*schema.TRIAL, "task", *schema.METRICS, "diverged", "score_rule"]
        races = frozenset(setting for setting, _ in raced.pairs(table))
        used = (
            table.loc[table[schema.RACE] != raced.SELECTION, columns] if races else table[columns]
        )
        for setting, rows in used.groupby("setting"):
            found = [raced.NOTE] if setting in races else []
            if grid := Grid.of(table, rows, found):
                grids.append(grid)
            for note in found:
                settings.setdefault(note, []).append(setting)
        notes += [f"{listing(names)}: {note}" for note, names in settings.items()]
        return Sweep(table, tuple(grids), tuple(notes), manifest, races)

    @property
    def methods(self) -> list[str]:
        return sorted({method for grid in self.grids for method in grid.methods})

    def grids_for(
        self, study: str, lacks: Callable[[Grid], str | None]
    ) -> tuple[list[Grid], tuple[str, ...]]:
        """The grids that `study` can use, and the notes for its report.

        `lacks` says what a grid is missing, if anything. If no grid is left, that is the error.
        """
        if not self.grids:
            raise CannotAnswerError(
                f"The {study} study needs complete trials with a test_accuracy or an "
                f"online_accuracy, and this table has none. {' '.join(self.notes)}".strip()
            )
        unfit: dict[str | None, list[Grid]] = {}
        for grid in self.grids:
            cut = grid.setting in self.raced and study not in _ABOUT_WINNERS
            unfit.setdefault(_FULL_GRID if cut else lacks(grid), []).append(grid)
        grids = unfit.pop(None, [])
        reasons = [
            f"The {study} study cannot use {listing(grid.setting for grid in group)}: "
            f"it needs {need}."
            for need, group in unfit.items()
        ]
        if not grids:
            raise CannotAnswerError(" ".join(reasons))
        return grids, (*self.notes, *reasons)


Results = Source | Sweep


def shortfall(
    grid: Grid, *, seeds: int = 1, configs: int = 1, methods: int = 1, tasks: int = 1
) -> str | None:
    """The first of these least counts that `grid` does not reach, in words."""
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


def _unfinished(table: pd.DataFrame, manifest: dict[str, object]) -> list[str]:
    planned = manifest.get("planned")
    if not isinstance(planned, dict):
        return []
    trials = table[list(schema.TRIAL)].drop_duplicates()
    done = trials.groupby(["setting", "method"]).size().to_dict()
    races = raced.pairs(table)
    short = [
        f"{setting}/{method} has {done.get((setting, method), 0):,} of {wanted:,}"
        for setting, methods in planned.items()
        if isinstance(methods, dict)
        for method, wanted in methods.items()
        if isinstance(wanted, int) and done.get((setting, method), 0) < wanted
        if (setting, method) not in races
    ]
    if not short:
        return []
    return [
        f"Planned trials are missing from this table: {listing(short, most=24)}. If the sweep "
        "is unfinished, run its command again to train the rest."
    ]
