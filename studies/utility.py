"""Which cheap estimate ranks weights by their true utility? After Elsayed and Mahmood (2024).

Training records Spearman's correlation of each estimate with the rise in loss when a weight is
zeroed. This study averages those columns over seeds, and over configs, of which it chooses none.
"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from studies.errors import CannotAnswerError
from studies.figures.canvas import Canvas, bounds, describe, panels
from studies.figures.palette import setting_looks
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.intervals import LEVEL, Limits
from studies.resampling.online import intervals, p_values
from studies.table.criterion import Analysis
from studies.table.labels import Labels
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep
from studies.text.wording import capital, count, listing, number

_ESTIMATES = {
    "second_order": "second order",
    "first_order": "first order",
    "squared_gradient": "squared gradient",
    "magnitude": "weight magnitude",
    "random": "random",
}
_COLUMNS = [f"utility_{estimate}" for estimate in _ESTIMATES]
_LEARNER = ["setting", "method"]

NEEDS = Needs(preset="upgd-quick")


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Ranks the estimates of a weight's utility by their correlation with its true utility.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: Has no effect, since nothing is resampled.
        seed: Has no effect either.
        **analysis: The keywords of `Analysis`. No config is chosen, so they change no correlation.

    Returns:
        A report. Table `curves` has each estimate's correlation over tasks, and `correlations` its
            mean and its first and last value. The figure is `curves`.

    Raises:
        InputError: The results or a keyword are wrong, or no trial has the measure `utility` in all
            its tasks.
    """
    sweep = Sweep.of(results, **analysis)
    rows, notes = _measured(sweep.table)
    pairs = [_tables(learner) for _, learner in rows.groupby(_LEARNER)]
    means, curves = map(stacked, zip(*pairs, strict=True))
    return Report(
        name="utility",
        question="Which estimate ranks weights by their true utility?",
        findings={str(setting): _finding(part) for setting, part in means.groupby("setting")},
        **_printed(Brief(sweep), means),
        tables={"correlations": means, "curves": curves},
        plots={
            "curves": Plot(
                "Spearman's correlation of each estimate with the true utility, before each "
                "update. Bands: 95% confidence intervals over seeds.",
                partial(_figure, Labels.of(sweep, typeset=True), curves),
            )
        },
        notes=(*sweep.notes, *notes),
    )


def _measured(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows of the trials that have every correlation in every task, and a note on the rest."""
    trial = [table[name] for name in (*_LEARNER, "config", "seed")]
    recorded = table.reindex(columns=_COLUMNS).notna().all(axis=1)
    complete = recorded.groupby(trial).transform("all")
    if not complete.any():
        raise CannotAnswerError(
            "The utility study needs the measure `utility`, which no trial here has in all its "
            "tasks. It is recorded in training: run study=utility with no other key but out=."
        )
    lacking = table[~complete & table["setting"].isin(table.loc[recorded, "setting"])]
    if lacking.empty:
        return table[complete], []
    trials = count(len(lacking.drop_duplicates([*_LEARNER, "config", "seed"])), "trial")
    return table[complete], [f"The utility study leaves out {trials}, diverged or not measured."]


def _tables(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One learner's means over the run, and its curves."""
    by_seed = rows.pivot_table(_COLUMNS, index="seed", columns="task").dropna(axis=1)[_COLUMNS]
    tasks = by_seed[_COLUMNS[0]].columns.to_numpy()
    values = by_seed.to_numpy().reshape(len(by_seed), len(_COLUMNS), len(tasks))
    keys = {name: rows[name].iloc[0] for name in _LEARNER}
    ends = {"correlation": values.mean(axis=-1), "first": values[..., 0], "last": values[..., -1]}
    limits = dict.fromkeys(ends, Limits(-1, 1))
    means = pd.DataFrame({**keys, "estimate": list(_ESTIMATES), **intervals(ends, limits)})
    best = ends["correlation"].mean(axis=0).argmax()
    # Any estimate might have come first, so the test of its lead allows for their number.
    behind = p_values(ends["correlation"][:, [best]] - ends["correlation"])
    means["p_behind_first"] = np.minimum(behind * len(_ESTIMATES) / 2, 1)
    points = {
        "estimate": np.repeat(list(_ESTIMATES), len(tasks)),
        "task": np.tile(tasks, len(means)),
    }
    over_tasks = intervals({"correlation": by_seed.to_numpy()}, limits)
    curves = pd.DataFrame({**keys, **points, **over_tasks})
    curves.insert(4, "step", (curves["task"] + 1) * rows["steps"].astype(float).max())
    return means.sort_values("correlation", ascending=False, kind="stable"), curves


def _printed(brief: Brief, means: pd.DataFrame) -> dict[str, Any]:
    """Names an estimate that leads beyond noise under every method."""
    means = brief.subjects(means)
    ahead = [
        _ESTIMATES[it]
        for it in means.loc[means["p_behind_first"] >= 1 - LEVEL, "estimate"].unique()
    ]
    short = f"The data cannot tell which is best of {listing(sorted(ahead))}."
    columns = {"Estimate": [capital(name) for name in _ESTIMATES.values()]}
    for learner, rows in means.groupby(_LEARNER):
        values = rows.set_index("estimate")["correlation"][list(_ESTIMATES)]
        heading = brief.labels.method(learner[1])
        heading += f" on {brief.setting(str(learner[0]))}" * (means["setting"].nunique() > 1)
        columns[heading] = [number(value, 2) for value in values]
    return {
        "short": f"The best estimate is {ahead[0]}." if len(ahead) == 1 else short,
        "summary": pd.DataFrame(columns),
        "legend": "Mean rank correlation with the true utility, under each method:",
        "advice": "Next: methods=[upgd,upgd_second_order] compares two of them in training.",
    }


def _finding(means: pd.DataFrame) -> str:
    sentences = []
    for method, rows in means.groupby("method"):
        ranked = (
            f"{_ESTIMATES[estimate]} ({first:z.2f} in the first task, {last:z.2f} in the last)"
            for estimate, first, last in rows[["estimate", "first", "last"]].to_numpy()
        )
        sentences.append(
            f"Under {method}, the estimates in order of their correlation with the true utility "
            f"are {listing(ranked)}."
        )
        first, *close = map(
            _ESTIMATES.get, rows.loc[rows["p_behind_first"] >= 1 - LEVEL, "estimate"]
        )
        sentences.append(
            f"The data cannot tell {first} from {listing(close)}."
            if close
            else f"The lead of {first} is beyond noise."
        )
    return " ".join(sentences)


def _figure(labels: Labels, curves: pd.DataFrame) -> Canvas:
    looks = setting_looks(_ESTIMATES)
    legend = {name: looks[estimate].handle() for estimate, name in _ESTIMATES.items()}
    learners = curves.groupby(_LEARNER)
    titles = [labels.panel(*names) for names, _ in learners]
    canvas, axes = panels(titles, columns=2, height=1.8, legend=legend)
    x = "step" if curves["step"].notna().all() else "task"
    for panel, (_, rows) in zip(axes, learners, strict=True):
        for estimate, curve in rows.groupby("estimate"):
            look, xs = looks[str(estimate)], curve[x].to_numpy()
            style = {"color": look.colour, "marker": look.marker, "markevery": len(xs) // 10 or 1}
            panel.plot(xs, curve["correlation"].to_numpy(), **style)
            low, high = bounds(curve, "correlation").clip(-1, 1)
            panel.fill_between(xs, low, high, color=look.colour, alpha=0.13, linewidth=0)
        describe(panel, x.capitalize(), "Correlation with true utility")
    return canvas
