"""Train against test score, a point per config."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from studies.figures.canvas import Canvas, describe, panels
from studies.figures.palette import Look, method_looks
from studies.table.sweep import Sweep


def pooled(sweep: Sweep, points: pd.DataFrame, fits: pd.DataFrame, metric: str) -> Canvas:
    """For each setting, a panel of all configs and one of the top fifth."""
    looks = method_looks(sweep.methods)
    points = points[points["metric"] == metric]
    fits = fits[fits["metric"] == metric].set_index(["setting", "subset"])
    settings = points["setting"].nunique()
    legend = {name: looks[name].handle() for name in sorted(set(points["method"]))}
    canvas, axes = panels(2 * settings, columns=3 if settings % 3 == 0 else 2, legend=legend)
    cells = [(subset, *group) for subset in ("all", "top") for group in points.groupby("setting")]
    for panel, (subset, setting, rows) in zip(axes, cells, strict=True):
        shown = rows[rows["top"]] if subset == "top" else rows
        for method, own in shown.groupby("method"):
            _points(panel, own, looks[str(method)], filled=True)
        r, slope = (fits[name][setting, subset] for name in ("r", "slope"))
        train, test = shown["train"].to_numpy(), shown["test"].to_numpy()
        if metric == "loss" and 0 < 30 * min(train.min(), test.min()) < max(
            train.max(), test.max()
        ):
            panel.set(xscale="log", yscale="log")
            for axis in (panel.xaxis, panel.yaxis):
                axis.set_minor_formatter(
                    LogFormatter(labelOnlyBase=False, minor_thresholds=(0.6, 0.2))
                )
        elif np.isfinite(slope):
            ends = np.array([train.min(), train.max()])
            panel.plot(
                ends, test.mean() + slope * (ends - train.mean()), color="grey", linewidth=0.8
            )
        which = "top 20%" if subset == "top" else "all configs"
        fit = f" (r = {r:.2f})" if np.isfinite(r) else ""
        describe(panel, str(setting), f"Train {metric}, {which}{fit}", f"Test {metric}")
    return canvas


def by_method(sweep: Sweep, points: pd.DataFrame) -> Canvas:
    """A panel for each setting and method."""
    looks = method_looks(sweep.methods)
    groups = points.groupby(["setting", "method"])
    canvas, axes = panels(len(groups), columns=4, size=(1.7, 1.2), left=0.7, title_lines=2)
    for panel, ((setting, method), rows) in zip(axes, groups, strict=True):
        for top, own in rows.groupby("top_of_method"):
            _points(panel, own, Look(looks[str(method)].colour, "o"), filled=bool(top))
        panel.locator_params(nbins=3)
        describe(panel, [str(setting), str(method)], "Train accuracy", "Test accuracy")
    return canvas


def _points(axes: Axes, rows: pd.DataFrame, look: Look, *, filled: bool) -> None:
    axes.plot(
        rows["train"].to_numpy(),
        rows["test"].to_numpy(),
        linestyle="",
        marker=look.marker,
        color=look.colour,
        markerfacecolor=look.colour if filled else "none",
        markeredgewidth=0.7,
        alpha=0.8,
    )
