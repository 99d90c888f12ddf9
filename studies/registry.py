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
"""The names of the studies. Each is also a module, such as `studies.seeds`."""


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
    """Runs several studies on one results table, which is read and checked only once.

    Args:
        names: A name from `NAMES`, a list of them, or `"all"` for every study that the table can
            answer.
        results: A results table, or a path that `studies.load` reads.
        manifest: The sweep's settings and search spaces, in place of those that come with
            `results`.
        draws: The number of resamples. Each study's `run` says what it resamples.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`, for every study.

    Returns:
        Each study's report by name. Under `"all"`, a study that the table cannot answer is listed
            in `skipped`, with what it lacks.

    Raises:
        InputError: An argument is wrong, or the table cannot answer a study that was named.

    Example:
        ```python
        import studies

        reports = studies.run(["comparison", "seeds"], "runs/demo", baseline="online")
        print(reports["comparison"].answer)
        reports.write("runs/demo/report")
        ```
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
