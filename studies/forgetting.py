"""Does a learner keep its features when only the labels change? After Elsayed and Mahmood (2024).

Forgetting between windows of two tasks is F = A_k - A_(k+1), in online accuracy. Its sum is the
first window minus the last, and is negative for a learner that builds on what it has learned.
"""

from functools import partial

import numpy as np
import pandas as pd

from studies.figures import lines
from studies.report.report import Plot, Report, stacked
from studies.resampling import online
from studies.resampling.online import ACCURACY, WINDOW, Online
from studies.resampling.selection import Draws
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall

__all__ = ["run"]

# A setting's name starts with its shift. One of any other name is taken on trust.
_OTHER_SHIFTS = ("permuted-", "noisy-", "stationary-")
_BANDS = (
    "Each seed has the config that the other seeds choose. Bands: 95% confidence intervals over "
    "seeds."
)


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """Tables: `curves` over tasks, `windows` with each F, and `forgetting` with their sum."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("forgetting", _lacks)
    runs = [Online.of(grid, Draws(draws, seed)) for grid in grids]
    totals = [_totals(each, len(runs)) for each in runs]
    tables = {
        "forgetting": stacked(totals),
        "windows": stacked(map(_windows, runs)),
        "curves": stacked(map(_curves, runs)),
    }
    subject = "From the first window to the last, online accuracy"
    plot = partial(lines.by_method, sweep)
    return Report(
        name="forgetting",
        question="Which methods build on earlier tasks, and which forget?",
        findings={
            grid.setting: online.verdicts(total, "forgetting", subject, grid.seeds)
            for grid, total in zip(grids, totals, strict=True)
        },
        summary=tables["forgetting"][["setting", "method", ACCURACY, "forgetting", "low", "high"]],
        tables=tables,
        plots={
            "curves": Plot(
                f"Accuracy before each update. It rises where features are kept. {_BANDS}",
                partial(plot, tables["curves"], "task", {ACCURACY: "Online accuracy"}),
            ),
            "windows": Plot(
                "The accuracy lost from one window of two tasks to the next, at the later window's "
                f"first task. Below zero, the learner gains. {_BANDS}",
                partial(plot, tables["windows"], "task", {"forgetting": "Forgetting"}),
            ),
        },
        notes=notes,
    )


def _lacks(grid: Grid) -> str | None:
    if grid.setting.startswith(_OTHER_SHIFTS):
        return "streams=[shuffled], where the labels change and what was learned stays useful"
    return shortfall(grid, tasks=2 * WINDOW) or online.shortfall(grid)


def _curves(run: Online) -> pd.DataFrame:
    return run.curves(np.arange(run.grid.tasks), **{ACCURACY: run.values(ACCURACY)})


def _windows(run: Online) -> pd.DataFrame:
    forgetting = -np.diff(run.windows(ACCURACY), axis=-1)
    return run.curves(WINDOW * np.arange(1, forgetting.shape[-1] + 1), forgetting=forgetting)


def _totals(run: Online, settings: int) -> pd.DataFrame:
    windows = run.windows(ACCURACY)
    mean = {ACCURACY: run.values(ACCURACY).mean(axis=-1)}
    return run.falls(settings, forgetting=windows[..., 0] - windows[..., -1], **mean)
