"""Curves with bands, over seeds, tasks or configs."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from studies.figures.canvas import Canvas, bounds, describe, panels
from studies.figures.palette import Look, method_looks, setting_looks
from studies.table.grid import ALL
from studies.table.sweep import Sweep

_X_LABELS = {
    "seeds": "Seeds used to select",
    "tasks": "Tasks used to select",
    "configs": "Configs tried",
    "task": "Task",
}


def by_setting(sweep: Sweep, table: pd.DataFrame, x: str, columns: Mapping[str, str]) -> Canvas:
    """A panel for each of `columns`, which maps to axis labels, with a curve per setting."""
    looks = setting_looks(grid.setting for grid in sweep.grids)
    rows = table[table["method"] == ALL] if "method" in table else table
    legend = _legend(looks, rows, "setting", columns)
    canvas, axes = panels(len(columns), columns=2 if len(columns) == 4 else 3, legend=legend)
    for panel, (column, name) in zip(axes, columns.items(), strict=True):
        for setting, curve in rows.groupby("setting"):
            _curve(
                panel, curve, x, column, looks[str(setting)], shuffled=looks[str(setting)].colour
            )
        _finish(panel, "", x, column, name)
    return canvas


def by_method(sweep: Sweep, table: pd.DataFrame, x: str, columns: Mapping[str, str]) -> Canvas:
    """A panel for each setting and each of `columns`, with a curve per method."""
    looks = method_looks(sweep.methods)
    cells = [
        (*setting, *column) for setting in table.groupby("setting") for column in columns.items()
    ]
    legend = _legend(looks, table, "method", columns)
    across = len(columns) if len(columns) > 1 else 3
    canvas, axes = panels(len(cells), columns=across, legend=legend)
    for panel, (setting, rows, column, name) in zip(axes, cells, strict=True):
        for method, curve in rows.groupby("method"):
            if method == ALL:
                _shuffled(panel, curve, x, column, "grey")
            else:
                _curve(panel, curve, x, column, looks[str(method)])
        _finish(panel, str(setting), x, column, name)
    return canvas


def _legend(
    looks: Mapping[str, Look], table: pd.DataFrame, key: str, columns: Mapping[str, str]
) -> dict[str, Artist]:
    shown = set(table[key])
    legend: dict[str, Artist] = {name: looks[name].handle() for name in looks if name in shown}
    if any(f"{column}_shuffled" in table for column in columns):
        legend["(shuffled scores)"] = Line2D([], [], color="grey", linestyle=":")
    return legend


def _curve(
    axes: Axes, rows: pd.DataFrame, x: str, column: str, look: Look, shuffled: str | None = None
) -> None:
    every = max(1, len(rows) // 10)
    xs, ys = rows[x].to_numpy(), rows[column].to_numpy()
    axes.plot(xs, ys, color=look.colour, marker=look.marker, markevery=every)
    if column != "gain":  # a difference of exact expectations, which has no interval
        low, high = bounds(rows, column)
        if len(rows) == 1:
            axes.vlines(xs, low, high, color=look.colour, alpha=0.5)
        axes.fill_between(xs, low, high, color=look.colour, alpha=0.13, linewidth=0)
    if shuffled:
        _shuffled(axes, rows, x, column, shuffled)


def _shuffled(axes: Axes, rows: pd.DataFrame, x: str, column: str, colour: str) -> None:
    if (name := f"{column}_shuffled") in rows:
        marker = "_" if rows[name].count() == 1 else ""
        axes.plot(rows[x].to_numpy(), rows[name].to_numpy(), ":", color=colour, marker=marker)


def _finish(axes: Axes, title: str, x: str, column: str, name: str) -> None:
    describe(axes, title, _X_LABELS[x], name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if column.startswith("p_"):
        axes.set(ylim=(-0.03, 1.03), yticks=[0, 0.25, 0.5, 0.75, 1])
