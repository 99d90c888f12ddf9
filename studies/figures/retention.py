"""Scores on earlier tasks: the matrix, and learning against retention."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from studies.figures.canvas import Canvas, describe, panels
from studies.figures.lines import method_legend
from studies.figures.palette import method_looks
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital

_MOST_CELLS = 40
"""The most cells along a side of the matrix. With more tasks, a cell is the mean over several."""


def fronts(sweep: Sweep, configs: pd.DataFrame) -> Canvas:
    """A panel for each setting, with a point per config and each method's Pareto front."""
    looks, labels, groups = (
        method_looks(sweep),
        Labels.of(sweep, typeset=True),
        configs.groupby("setting"),
    )
    canvas, axes = panels(
        [labels.setting(setting) for setting, _ in groups],
        columns=2 if len(groups) == 4 else 3,
        height=2,
        legend=method_legend(sweep, configs),
    )
    for panel, (setting, rows) in zip(axes, groups, strict=True):
        kind = rows["metric"].iloc[0].removeprefix("test_")
        for method, own in rows.sort_values("learning").groupby("method"):
            look, points = looks[str(method)], own[["learning", "final_average"]].to_numpy()
            style = {"color": look.colour, "marker": look.marker, "markeredgewidth": 0.6}
            # Configs that fail to learn would squeeze the fronts into a corner.
            places = own["learning"].rank(pct=True, ascending=kind == "accuracy")
            others = points[~own["on_front"] & (places > 0.5)]
            panel.plot(*others.T, linestyle="", markerfacecolor="none", alpha=0.6, **style)
            panel.plot(*points[own["on_front"]].T, markersize=4.5, zorder=3, **style)
        panel.locator_params(nbins=5)
        measure = sweep.quantity(kind, setting)
        describe(panel, f"Learning {measure}", f"Final average {measure}")
    return canvas


def matrices(sweep: Sweep, cells: pd.DataFrame) -> Canvas:
    """A heat map for each setting and method. A setting's methods share their scale of colours."""
    labels, groups = Labels.of(sweep, typeset=True), cells.groupby(["setting", "method"])
    methods = cells["method"].nunique()
    canvas, axes = panels(
        [labels.panel(*names) for names, _ in groups],
        columns=2 if methods in (2, 4) else 3,
        height=1.4,
        left=0.5,
        below=0.4,
    )
    for panel, ((setting, _), rows) in zip(axes, groups, strict=True):
        everyone, metric = cells[cells["setting"] == setting], rows["metric"].iloc[0]
        tasks = int(everyone["trained_on"].max()) + 1
        width = math.ceil(tasks / _MOST_CELLS)
        edges = np.append(np.arange(0, tasks, width), tasks) - 0.5
        places = rows["trained_on"], rows["scored_on"], [edges, edges]
        total, seeds = (
            np.histogram2d(*places, weights=rows["seeds"] * it)[0] for it in (rows["score"], 1)
        )
        mesh = panel.pcolormesh(
            edges,
            edges,
            total / np.where(seeds > 0, seeds, np.nan),
            cmap="viridis" if metric == "test_accuracy" else "viridis_r",
            norm=Normalize(everyone["score"].min(), everyone["score"].max()),
        )
        panel.invert_yaxis()
        panel.grid(visible=False)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        describe(panel, "Scored on task", "After task")
        # The corner above the diagonal is empty.
        corner = panel.inset_axes((0.5, 0.83, 0.46, 0.05))
        canvas.colorbar(mesh, corner, orientation="horizontal", ticks=MaxNLocator(3))
        name = capital(sweep.quantity(metric, setting)).replace(" (", "\n(")
        corner.set_title(name, fontsize="small", pad=3)
    return canvas
