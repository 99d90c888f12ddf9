"""Regret against cost, with a curve for each way to make a search cheaper."""

import pandas as pd
from matplotlib.ticker import PercentFormatter

from studies.figures.canvas import Canvas, describe, panels
from studies.figures.palette import Look
from studies.table.labels import Labels
from studies.table.sweep import Sweep

_WAYS = {
    "seeds": ("fewer seeds", Look("#0072B2", "o")),
    "tasks": ("fewer tasks", Look("#009E73", "s")),
    "configs": ("fewer configs", Look("#E69F00", "^")),
    "race": ("race", Look("#D55E00", "D")),
    "full": ("full search", Look("#777777", "X")),
}


def by_setting(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each setting."""
    table = table.assign(way=table["search"].str.partition("=")[0])
    legend = {name: look.handle() for way, (name, look) in _WAYS.items() if way in {*table["way"]}}
    groups = table.groupby("setting")
    canvas, axes = panels(
        [Labels.of(sweep, typeset=True).setting(name) for name, _ in groups], legend=legend
    )
    for panel, (_, searches) in zip(axes, groups, strict=True):
        for way, rows in searches.groupby("way"):
            look, cost = _WAYS[str(way)][1], rows["cost_share"].to_numpy()
            panel.vlines(cost, rows["low"], rows["high"], color=look.colour, alpha=0.4)
            panel.plot(cost, rows["regret"].to_numpy(), color=look.colour, marker=look.marker)
        panel.set_xlim(left=0)
        panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        describe(panel, "Share of the table's steps", f"Regret in {sweep.measure}")
    return canvas
