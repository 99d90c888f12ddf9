"""Does a learner keep its ability to learn? After Elsayed and Mahmood (2024).

Sample plasticity is the share of an example's loss that the update on it removes. Loss of
plasticity is its mean in the first window of the run's second half minus that in the last window,
where a window is two tasks. That misses a collapse in the first half, so the fall from the peak is
also tested.
"""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from studies.figures import lines
from studies.report import trends
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import online
from studies.resampling.intervals import Limits
from studies.resampling.online import WINDOW, ChosenConfigs
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep
from studies.text.wording import capital, count

_MEASURE = "plasticity"
_LOSS = "loss_of_plasticity"
_MEANING = "second-half change in plasticity, the share of loss that an update removes"
# With fewer, the second half's first window is also its last.
_LEAST_TASKS = 3 * WINDOW

NEEDS = Needs(measures=("plasticity",), preset="upgd-quick", all_if_batch_size=1)


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Tests whether each tuned method's sample plasticity falls over the second half of the run.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has the plasticity and the score over tasks, and `loss` each
            method's loss of plasticity, which takes 6 tasks. The figure is `curves`.

    Raises:
        InputError: An argument is wrong, or no setting has the measure `plasticity`, an online
            score and, to choose among configs, 2 seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("plasticity", partial(_lacks, sweep))
    brief, losses, curves, panels, findings = Brief(sweep), [], [], {}, {}
    for grid in grids:
        chosen = online.chosen(sweep, grid, draws, seed)
        panels[chosen.grid.metric] = capital(chosen.grid.measure)
        losses.append(_losses(chosen, len(grids)))
        curves.append(chosen.over_tasks(_MEASURE, chosen.grid.metric))
        findings[grid.setting] = _finding(grid, losses[-1])
    tables = {"loss": stacked(losses), "curves": stacked(curves)}
    panels[_MEASURE] = "Sample plasticity"
    return Report(
        name="plasticity",
        question="Which methods keep their ability to learn?",
        findings=findings,
        short=trends.short(brief, tables["loss"], "plasticity"),
        **brief.estimates(trends.as_changes(tables["loss"], _LOSS), "change", _MEANING),
        advice="Next: study=forgetting shows whether the score itself falls.",
        tables=tables,
        plots={
            "curves": Plot(
                "The score over tasks, and the share of an example's loss that the update on it "
                f"removes. {online.HELD_OUT} Intervals: 95% over seeds.",
                partial(lines.by_method, sweep, tables["curves"], "task", panels),
            )
        },
        notes=notes,
    )


def _lacks(sweep: Sweep, grid: Grid) -> str | None:
    missing = np.ones(grid.rows.shape[:2], bool)
    if _MEASURE in grid.table:
        missing = (np.isnan(grid.values(_MEASURE)) & (grid.values("diverged") == 0)).any(axis=-1)
    if not missing.any():
        return online.shortfall(sweep, grid)
    return (
        f"the measure `{_MEASURE}`, which {'its' if missing.all() else 'some'} trials lack. It is "
        f"recorded in training, so run the sweep with measures=[{_MEASURE}] and another out="
    )


def _losses(run: ChosenConfigs, settings: int) -> pd.DataFrame:
    means = {measure: run.values(measure).mean(axis=-1) for measure in (_MEASURE, run.grid.metric)}
    loss = np.full_like(means[_MEASURE], np.nan)
    if run.grid.tasks >= _LEAST_TASKS:
        windows = run.windows(_MEASURE)
        loss = windows[..., windows.shape[-1] // 2] - windows[..., -1]
    limits = {_LOSS: Limits.of(_MEASURE).of_difference}
    table = run.falls(settings, 1, limits, **{_LOSS: loss}, **means)
    if run.grid.tasks < 2 * WINDOW:
        return table
    return table.join(run.peaks(_MEASURE, 1, settings))


def _finding(grid: Grid, losses: pd.DataFrame) -> str:
    declines = trends.declines(grid, losses, "plasticity") if online.PEAK in losses else []
    if grid.tasks < _LEAST_TASKS:
        change = (
            f"The data cannot tell: loss of plasticity needs {_LEAST_TASKS} tasks, and this has "
            f"{count(grid.tasks, 'task')}."
        )
        return " ".join([change, *declines])
    low, high = losses[_MEASURE].min(), losses[_MEASURE].max()
    level = f"is {low:.3f}" if low == high else f"runs from {low:.3f} to {high:.3f} over methods"
    change = trends.in_words(
        grid, trends.as_changes(losses, _LOSS), "Over the second half, plasticity"
    )
    return " ".join([change, *declines, f"Mean plasticity {level}."])
