"""Train against test score, a point per config."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from studies.figures.canvas import Canvas, describe, panels
from studies.figures.lines import method_legend
from studies.figures.palette import Look, method_looks
from studies.table.labels import Labels
from studies.table.sweep import Sweep


def pooled(sweep: Sweep, points: pd.DataFrame, fits: pd.DataFrame, metric: str) -> Canvas:
    """For each setting, a panel of all configs and one of the top fifth."""
    looks = method_looks(sweep)
    points = points[points["metric"] == metric]
    fits = fits[fits["metric"] == metric].set_index(["setting", "subset"])
    settings = points["setting"].nunique()
    labels = Labels.of(sweep, typeset=True)
    cells = [(subset, *group) for subset in ("all", "top") for group in points.groupby("setting")]
    canvas, axes = panels(
        [
            [labels.setting(setting), _fit(fits["r"][setting, subset], subset)]
            for subset, setting, _ in cells
        ],
        columns=3 if settings % 3 == 0 else 2,
        legend=method_legend(sweep, points),
    )
    for panel, (subset, setting, rows) in zip(axes, cells, strict=True):
        shown = rows[rows["top"]] if subset == "top" else rows
        for method, own in shown.groupby("method"):
            _points(panel, own, looks[str(method)], filled=True)
        slope = fits["slope"][setting, subset]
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
        measure = sweep.quantity(metric, setting)
        describe(panel, f"Train {measure}", f"Test {measure}")
    return canvas


def _fit(r: float, subset: str) -> str:
    which = "top 20%" if subset == "top" else "all configs"
    return f"{which}, r = {r:.2f}" if np.isfinite(r) else which


def by_method(sweep: Sweep, points: pd.DataFrame) -> Canvas:
    """A panel for each setting and method."""
    looks = method_looks(sweep)
    groups = points.groupby(["setting", "method"])
    labels = Labels.of(sweep, typeset=True)
    titles = [labels.panel(*names) for names, _ in groups]
    canvas, axes = panels(titles, columns=4, height=0.95, left=0.56, below=0.36)
    for panel, ((_, method), rows) in zip(axes, groups, strict=True):
        for top, own in rows.groupby("top_of_method"):
            _points(panel, own, looks[str(method)], filled=bool(top))
        panel.locator_params(nbins=3)
        describe(panel, "Train accuracy", "Test accuracy")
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
