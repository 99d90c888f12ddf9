"""Does a learner keep its features when only the labels change? After Elsayed and Mahmood (2024).

Forgetting between windows of two tasks is F = A_k - A_(k+1), in online accuracy. Its sum is the
first window minus the last, and is negative for a learner that builds on what it has learned. It
misses a learner that first gains and then loses, which the fall from its peak shows. No earlier
task is scored again: `studies.retention` does that.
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
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import capital

# A setting's name starts with its shift. Any other shift is assumed to change only the labels.
_OTHER_SHIFTS = ("permuted-", "noisy-", "stationary-")
_BANDS = f"{online.HELD_OUT} Intervals: 95% over seeds."

NEEDS = Needs(shifts=("shuffled",), preset="upgd-quick")


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Tests whether each tuned method's online score rises or falls while the labels change.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has the score over tasks, `windows` the score lost from each window
            of two tasks to the next, and `forgetting` the sum of those, with a verdict. The figures
            are `curves` and `windows`.

    Raises:
        InputError: An argument is wrong, or no setting has an online score, 4 tasks and, to choose
            among configs, 2 seeds. The shifts `permuted`, `noisy` and `stationary` do not count.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("forgetting", partial(_lacks, sweep))
    brief, totals, changes, windows, curves = Brief(sweep), [], [], [], []
    metrics, findings = {}, {}
    for grid in grids:
        chosen = online.chosen(sweep, grid, draws, seed)
        metric = chosen.grid.metric
        metrics[metric] = chosen.grid.measure
        totals.append(_totals(chosen, len(grids)))
        windows.append(_windows(chosen))
        curves.append(chosen.over_tasks(metric))
        changes.append(trends.as_changes(totals[-1], "forgetting", chosen.grid.sign))
        findings[grid.setting] = _finding(chosen.grid, changes[-1])
    tables = {"forgetting": stacked(totals), "windows": stacked(windows), "curves": stacked(curves)}
    plot, measure = partial(lines.by_method, sweep), " or ".join(metrics.values())
    panels = {metric: capital(name) for metric, name in metrics.items()}
    return Report(
        name="forgetting",
        question="Which methods build on earlier tasks, and which forget?",
        findings=findings,
        short=trends.short(brief, tables["forgetting"], measure),
        **brief.estimates(
            stacked(changes), "change", f"change in {measure}, first to last two tasks"
        ),
        tables=tables,
        plots={
            "curves": Plot(
                f"The score over tasks. It improves where features are kept. {_BANDS}",
                partial(plot, tables["curves"], "task", panels),
            ),
            "windows": Plot(
                "The score lost from one window of two tasks to the next, at the later window's "
                f"first task. Below zero, the learner gains. {_BANDS}",
                partial(
                    plot, tables["windows"], "task", {"forgetting": f"Forgetting in {measure}"}
                ),
            ),
        },
        notes=notes,
        advice="Next: study=retention scores the earlier tasks themselves.",
    )


def _lacks(sweep: Sweep, grid: Grid) -> str | None:
    if grid.setting.startswith(_OTHER_SHIFTS):
        return "streams=[shuffled], where the labels change and what was learned stays useful"
    return shortfall(grid, tasks=2 * WINDOW) or online.shortfall(sweep, grid)


def _windows(run: ChosenConfigs) -> pd.DataFrame:
    forgetting = -run.grid.sign * np.diff(run.windows(run.grid.metric), axis=-1)
    tasks = WINDOW * np.arange(1, forgetting.shape[-1] + 1)
    return run.curves(tasks, _limits(run), forgetting=forgetting)


def _limits(run: ChosenConfigs) -> dict[str, Limits]:
    return {"forgetting": Limits.of(run.grid.metric).of_difference}


def _totals(run: ChosenConfigs, settings: int) -> pd.DataFrame:
    metric, sign = run.grid.metric, run.grid.sign
    windows = sign * run.windows(metric)
    values = {"forgetting": windows[..., 0] - windows[..., -1], metric: run.values(metric).mean(-1)}
    falls = run.falls(settings, sign, _limits(run), **values)
    return falls.join(run.peaks(metric, sign, settings))


def _finding(grid: Grid, changes: pd.DataFrame) -> str:
    subject = f"From the first two tasks to the last two, {grid.judged}"
    return " ".join(
        [trends.in_words(grid, changes, subject), *trends.declines(grid, changes, grid.measure)]
    )
