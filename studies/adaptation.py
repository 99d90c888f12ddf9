"""How fast is a task learned, early in training and late?

`points=` records the online score at some points within each task. Its mean over a task rewards
learning that is both fast and good, so that is what the first and last quarter of tasks are
compared on.
"""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies import schema
from studies.figures import lines
from studies.figures.adaptation import by_method
from studies.figures.canvas import Canvas
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import online
from studies.resampling.intervals import Limits
from studies.resampling.online import ChosenConfigs
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import capital, count, listing, quantity

NEEDS = Needs(points=10)

_MOST_PANELS = 8
"""With more methods and settings than this, the page leads with the figure `late`."""

_CLAIMS = {it: f"{{who}} learn{{s}} late tasks {it} than early ones" for it in ("worse", "better")}
_SIGNS = {"online_accuracy": 1, "online_return": 1, "online_loss": -1}


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Compares the learning curve within early tasks with that within late ones.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has the online score within the first and the last quarter of the
            tasks, and `changes` the difference of their means. The figures are `curves` and `late`.

    Raises:
        InputError: An argument is wrong, or no setting has the columns of `points=`, 2 tasks and,
            to choose among configs, 2 seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("adaptation", _lacks)
    brief, curves, changes, findings = Brief(sweep), [], [], {}
    for grid in grids:
        chosen = ChosenConfigs.of(grid, draws, seed)
        measure, columns = _recorded(grid) or ("", [])
        values, span = _values(chosen, measure, columns), max(1, grid.tasks // 4)
        early, late = values[:, :, :span].mean(axis=2), values[:, :, -span:].mean(axis=2)
        curves += [_curve(grid, measure, *each) for each in (("early", early), ("late", late))]
        means = {"early": early.mean(axis=-1), "late": late.mean(axis=-1)}
        # `falls` tests its first column: here, how much better the late tasks go.
        limits = dict.fromkeys(means, Limits.of(measure))
        limits["change"] = Limits.of(measure).of_difference
        change = chosen.falls(
            len(grids), -_SIGNS[measure], limits, change=means["late"] - means["early"], **means
        )
        change["verdict"] = change["verdict"].replace({"falls": "worse", "rises": "better"})
        changes.append(change.assign(metric=measure))
        findings[grid.setting] = _finding(grid, change, measure, span)
    tables = {"changes": stacked(changes), "curves": stacked(curves)}
    measures = " or ".join(sorted(map(sweep.quantity, {*tables["curves"]["metric"]})))
    how = f"{online.HELD_OUT} Intervals: 95% over seeds."
    plots = {
        "curves": Plot(
            f"{measures.capitalize()} within a task, averaged over the first and over the last "
            f"quarter of the tasks. {how}",
            partial(by_method, sweep, tables["curves"]),
        ),
        "late": Plot(
            f"All methods' {measures} within a task of the last quarter. {how}",
            partial(_late, sweep, tables["curves"]),
        ),
    }
    return Report(
        name="adaptation",
        question="Are late tasks learned as fast as early ones?",
        findings=findings,
        short=brief.finding(tables["changes"], _CLAIMS, "{who} learns late tasks better or worse"),
        **brief.estimates(
            tables["changes"], "change", f"mean {measures} in late tasks minus early ones"
        ),
        advice="Next: study=diagnostics tells this from a change in the tasks themselves.",
        tables=tables,
        plots={
            name: plots[name]
            for name in sorted(plots, reverse=len(tables["changes"]) > _MOST_PANELS)
        },
        notes=notes,
    )


def _late(sweep: Sweep, curves: pd.DataFrame) -> Canvas:
    measures = sorted({*curves["metric"]})
    name = measures[0] if len(measures) == 1 else "online_score"
    table = curves[curves["tasks"] == "late"].rename(columns={"score": name})
    return lines.by_method(sweep, table, "progress", {name: capital(sweep.quantity(name))})


def _recorded(grid: Grid) -> tuple[str, list[str]] | None:
    """Returns the online measure and its finest complete columns, preferring the metric's kind."""
    found = [match for name in grid.table.columns if (match := schema.POINT.fullmatch(name))]
    kind = grid.metric.rpartition("_")[2]
    for measure in sorted(_SIGNS, key=lambda name: not name.endswith(kind)):
        for points in sorted({int(it[3]) for it in found if it[1] == measure}, reverse=True):
            columns = [f"{measure}@{point}/{points}" for point in range(1, points + 1)]
            if all(name in grid.table and _complete(grid, name) for name in columns):
                return measure, columns
    return None


def _complete(grid: Grid, column: str) -> bool:
    known = np.isfinite(grid.values(column))
    return bool(known.any() and (known | (grid.values("diverged") > 0)).all())


def _lacks(grid: Grid) -> str | None:
    if _recorded(grid) is None:
        return (
            "the online score at some points within each task, for every trial. It is recorded in "
            "training, so run the sweep with points=10 and another out="
        )
    return shortfall(grid, tasks=2, seeds=2 if grid.tuned else 1)


def _values(
    chosen: ChosenConfigs, measure: str, columns: list[str]
) -> Float[np.ndarray, "seed method task point"]:
    """The chosen configs' curves. A diverged trial gets the worst value of any."""
    values = _SIGNS[measure] * np.stack([chosen.grid.values(name) for name in columns], axis=-1)
    values = np.where(np.isfinite(values), values, values[np.isfinite(values)].min())
    return _SIGNS[measure] * chosen.tuned.curves(values)


def _curve(
    grid: Grid, measure: str, when: str, values: Float[np.ndarray, "seed method point"]
) -> pd.DataFrame:
    seeds, methods, points = values.shape
    keys = {"setting": grid.setting, "method": np.repeat(list(grid.methods), points)}
    # A point is the mean over a stretch of steps, and stands at its middle.
    place = {"tasks": when, "progress": np.tile((np.arange(points) + 0.5) / points, methods)}
    scores = online.intervals({"score": values.reshape(seeds, -1)}, {"score": Limits.of(measure)})
    return pd.DataFrame({**keys, "metric": measure, **place, **scores})


def _finding(grid: Grid, changes: pd.DataFrame, measure: str, span: int) -> str:
    changes = changes[changes["method"].isin(grid.contenders)].sort_values(["change", "method"])
    compared = (
        f"mean {quantity(measure, grid.text)} in the last {count(span, 'task')} against the first"
    )
    claims = [
        f"Late tasks are learned {verdict} than early ones: "
        + listing(
            (f"by {abs(it):.3f} for {m}" for m, it in rows[["method", "change"]].to_numpy()), 12
        )
        for verdict in ("worse", "better")
        if len(rows := changes[changes["verdict"] == verdict])
    ]
    if not claims:
        return f"The data cannot tell for any method, by the {compared}."
    rest = " For the other methods the data cannot tell." * (UNDECIDED in {*changes["verdict"]})
    return (
        f"{'. '.join(claims)}. That is the {compared}, which also moves if the tasks get harder "
        f"or easier.{rest}"
    )
