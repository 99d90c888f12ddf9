"""Curves with intervals, over seeds, tasks or configs."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from studies import schema
from studies.figures.canvas import Canvas, bounds, describe, panels
from studies.figures.palette import Look, method_looks, setting_looks
from studies.table.grid import ALL
from studies.table.labels import Labels
from studies.table.sweep import Sweep

NULL = "null control"
"""The label of a statistic that is computed from scores shuffled among the configs."""

_X_LABELS = {
    "seeds": "Seeds used to select",
    "tasks": "Tasks used to select",
    "configs": "Configs tried",
    "task": "Task",
    "progress": "Share of the task done",
}
_MOST_BANDS = 3
_MARKS = 4


def by_setting(sweep: Sweep, table: pd.DataFrame, x: str, columns: Mapping[str, str]) -> Canvas:
    """A panel for each of `columns`, which maps to axis labels, with a curve per setting."""
    looks, labels = (
        setting_looks(grid.setting for grid in sweep.grids),
        Labels.of(sweep, typeset=True),
    )
    rows = table[table["method"] == ALL] if "method" in table else table
    legend = {labels.setting(n): looks[n].handle() for n in looks if n in {*rows["setting"]}}
    canvas, axes = panels(
        [""] * len(columns),
        columns=2 if len(columns) == 4 else 3,
        legend=legend | _null_legend(rows, columns),
    )
    for panel, (column, name) in zip(axes, columns.items(), strict=True):
        curves(panel, rows, "setting", x, column, looks, limits(sweep, column))
        for setting, curve in rows.groupby("setting"):
            _null(panel, curve, x, column, looks[str(setting)].colour)
        finish(panel, x, column, name)
    return canvas


def by_method(sweep: Sweep, table: pd.DataFrame, x: str, columns: Mapping[str, str]) -> Canvas:
    """A panel for each setting and each of `columns`, with a curve per method."""
    looks, labels = method_looks(sweep), Labels.of(sweep, typeset=True)
    cells = [
        (setting, rows, column, name)
        for setting, rows in table.groupby("setting")
        for column, name in columns.items()
        if rows[column].notna().any() or table[column].isna().all()
    ]
    across = max(Counter(cell[0] for cell in cells).values())
    canvas, axes = panels(
        [labels.setting(cell[0]) for cell in cells],
        columns=across if across > 1 else 2 if len(cells) == 4 else 3,
        height=1.6,
        legend=method_legend(sweep, table) | _null_legend(table, columns),
    )
    for panel, (_, rows, column, name) in zip(axes, cells, strict=True):
        mean = rows["method"] == ALL
        curves(panel, rows[~mean], "method", x, column, looks, limits(sweep, column))
        _null(panel, rows[mean], x, column, "grey")
        finish(panel, x, column, name)
    return canvas


def method_legend(sweep: Sweep, table: pd.DataFrame) -> dict[str, Artist]:
    looks, labels, shown = method_looks(sweep), Labels.of(sweep, typeset=True), {*table["method"]}
    return {labels.method(name): looks[name].handle() for name in sweep.methods if name in shown}


def limits(sweep: Sweep, column: str) -> tuple[float, float]:
    """The values that a column cannot pass, so that its intervals are not drawn beyond them."""
    if column in ("accuracy", "score", "expected_best"):  # These hold whatever the metric is.
        accuracy = all(grid.metric in schema.ANY_ACCURACY for grid in sweep.grids)
        return (0, 1) if accuracy else (-np.inf, np.inf)
    if re.search(r"^p_|(accuracy|share|^plasticity)$", column):
        return 0, 1
    return (0 if re.search(r"(_loss|_norm|_rank|units_reset|_init)$", column) else -np.inf), np.inf


def curves(
    axes: Axes,
    table: pd.DataFrame,
    key: str,
    x: str,
    column: str,
    looks: Mapping[str, Look],
    within: tuple[float, float],
) -> None:
    """Draws a curve for each value of `key`.

    A few curves get bands. Many bands would merge, so more curves get bars at a few points each.
    """
    groups = table.groupby(key)
    for index, (name, rows) in enumerate(groups):
        look, xs, ys = looks[str(name)], rows[x].to_numpy(), rows[column].to_numpy()
        every = max(1, len(rows) // _MARKS)
        marked = slice(index * every // len(groups), None, every)
        axes.plot(xs, ys, color=look.colour, marker=look.marker, markevery=marked, ls=look.line)
        if column == "gain":  # a difference of exact expectations, which has no interval
            continue
        low, high = bounds(rows, column).clip(*within)
        if len(groups) <= _MOST_BANDS and len(rows) > 1:
            axes.fill_between(xs, low, high, color=look.colour, alpha=0.15, linewidth=0)
        else:
            ends = xs[marked], low[marked], high[marked]
            axes.vlines(*ends, color=look.colour, linewidth=0.6, alpha=0.7, zorder=1.5)


def finish(axes: Axes, x: str, column: str, name: str) -> None:
    describe(axes, _X_LABELS[x], name)
    whole = x != "progress"
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if column.startswith("p_"):
        axes.set(ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])


def _null_legend(table: pd.DataFrame, columns: Mapping[str, str]) -> dict[str, Artist]:
    drawn = any(f"{column}_shuffled" in table for column in columns)
    return {NULL: Line2D([], [], color="grey", linestyle=":")} if drawn else {}


def _null(axes: Axes, rows: pd.DataFrame, x: str, column: str, colour: str) -> None:
    if (name := f"{column}_shuffled") in rows:
        marker = "_" if rows[name].count() == 1 else ""
        axes.plot(rows[x].to_numpy(), rows[name].to_numpy(), ":", color=colour, marker=marker)
