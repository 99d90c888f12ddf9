"""Which studies there are, and how to run several on one table.

A study is a module of this package with `run(results, *, draws, seed, **analysis) -> Report`, and
a line in `NAMES`. It is imported on first use.
"""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Unpack

from studies.errors import CannotAnswerError, InputError, suggestion
from studies.report.reports import Reports
from studies.store.manifest import Manifest
from studies.table.criterion import Analysis
from studies.table.sweep import Results, Sweep

NAMES = (
    "comparison",
    "protocols",
    "generalization",
    "seeds",
    "tasks",
    "configs",
    "importance",
    "sensitivity",
    "crelu",
    "budget",
    "diagnostics",
    "adaptation",
    "retention",
    "probe",
    "plasticity",
    "forgetting",
    "utility",
)


def module(name: str) -> ModuleType:
    if name not in NAMES:
        raise InputError(f"Unknown study {name!r}. {suggestion(name, [*NAMES, 'all'])}")
    return importlib.import_module(f"studies.{name}")


def run(
    names: str | Sequence[str],
    results: Results,
    *,
    manifest: Manifest | None = None,
    draws: int = 1000,
    seed: int = 0,
    **analysis: Unpack[Analysis],
) -> Reports:
    """Runs the named studies, or "all" that the table can answer.

    A study that was asked for by name and cannot be answered is an error. Under "all" it is listed
    in the result's `skipped`, with what it lacks. The keywords, such as `metric`, `baseline`
    and `focus`, apply to every study: see `studies.table.criterion.Analysis`.
    """
    asked = [names] if isinstance(names, str) else list(names)
    if not asked:
        raise InputError(f"No study was named. {suggestion('', [*NAMES, 'all'])}")
    expanded = (each for name in asked for each in (NAMES if name == "all" else [name]))
    modules = {name: module(name) for name in expanded}
    sweep = Sweep.of(results, manifest, **analysis)
    reports, skipped = {}, {}
    for name, study in modules.items():
        try:
            reports[name] = study.run(sweep, draws=draws, seed=seed)
        except CannotAnswerError as error:
            if name in asked:
                raise
            skipped[name] = str(error)
    return Reports(reports, skipped, sweep, draws, seed)
