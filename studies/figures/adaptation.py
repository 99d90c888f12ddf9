"""The learning curve within a task, for early tasks and for late ones."""

import pandas as pd
from matplotlib.lines import Line2D

from studies.figures import lines
from studies.figures.canvas import Canvas, bounds, describe, panels
from studies.figures.palette import ink, method_looks
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital

_EARLY = "#888888"


def by_method(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each setting and method. A setting's panels share their scale."""
    looks, labels = method_looks(sweep), Labels.of(sweep, typeset=True)
    groups = table.groupby(["setting", "method"])
    canvas, axes = panels(
        [labels.panel(*names) for names, _ in groups],
        columns=4 if table["method"].nunique() > 3 else max(2, table["method"].nunique()),
        height=1.05,
        left=0.56,
        below=0.4,
        legend={
            "early tasks": Line2D([], [], color=_EARLY, linestyle="--"),
            "late tasks": Line2D([], [], color=ink()),
        },
    )
    first = {}
    for panel, ((setting, method), rows) in zip(axes, groups, strict=True):
        metric, colour = rows["metric"].iloc[0], looks[str(method)].colour
        for when, curve in rows.groupby("tasks"):
            shade, style = (_EARLY, "--") if when == "early" else (colour, "-")
            xs, ends = curve["progress"].to_numpy(), bounds(curve, "score")
            panel.plot(xs, curve["score"].to_numpy(), style, color=shade, marker=".")
            low, high = ends.clip(*lines.limits(sweep, metric))
            panel.fill_between(xs, low, high, color=shade, alpha=0.15, linewidth=0)
        if first.setdefault(setting, panel) is not panel:
            panel.sharey(first[setting])
        panel.set(xlim=(0, 1.03), xticks=[0, 0.5, 1])
        panel.locator_params(axis="y", nbins=4)
        describe(panel, "Share of the task", capital(sweep.quantity(metric, setting)))
    for panel in first.values():
        panel.autoscale(axis="y")
    return canvas
