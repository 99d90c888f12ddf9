"""Estimates with intervals, one to a row."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from studies.figures.canvas import Canvas, bounds, describe, label, margin, name_rows, panels
from studies.figures.palette import Look, method_looks, setting_looks
from studies.table.sweep import Sweep
from studies.wording import spoken

_ROW = 0.19
_REFERENCE = {"color": "#555555", "marker": "|", "markersize": 9, "linestyle": ""}
_PROTOCOLS = {1: "1: validation data", 2: "2: other seeds", 3: "3: early tasks"}


def scores(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each metric and setting, with a row for each method."""
    table = table.assign(axis=table["metric"].map(spoken).str.capitalize(), filled=True)
    table = table.assign(low=table["ci_low"], high=table["ci_high"])
    return _by_method(sweep, table, "score")[0]


def differences(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    axis = table["metric"].map(spoken).str.capitalize() + " minus " + table["against"].map(label)
    table = table.assign(axis=axis, filled=table["verdict"] != "cannot tell")
    canvas, axes = _by_method(sweep, table, "difference")
    for panel in axes:
        panel.axvline(0, color="black", linewidth=0.8)
    return canvas


def protocols(sweep: Sweep, table: pd.DataFrame, column: str, name: str) -> Canvas:
    table = table.assign(
        row=table["protocol"].map(_PROTOCOLS), reference=table[f"{column}_shuffled"]
    )
    return _by_setting(sweep, table, column, name, "shuffled scores")


def correlations(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    rows = table["subset"].map({"all": "all configs", "top": "top 20%"})
    table = table.assign(row=rows, reference=table["r_cut_alone"])
    return _by_setting(sweep, table, "r", "Correlation of train and test score", "the cut alone")


def _by_method(sweep: Sweep, table: pd.DataFrame, column: str) -> tuple[Canvas, list[Axes]]:
    looks = method_looks(sweep.methods)
    groups = table.groupby(["axis", "setting"])
    size = (2.1, max(0.7, _ROW * groups.size().max()))
    across = 2 if table["setting"].nunique() in (1, 2, 4) else 3
    canvas, axes = panels(
        len(groups), columns=across, size=size, left=margin(list(table["method"]))
    )
    for panel, ((axis, setting), rows) in zip(axes, groups, strict=True):
        _dots(
            panel, rows, column, [looks[method] for method in rows["method"]], list(rows["filled"])
        )
        name_rows(panel, list(rows["method"]))
        describe(panel, str(setting), str(axis))
    return canvas, axes


def _by_setting(
    sweep: Sweep, table: pd.DataFrame, column: str, name: str, reference: str
) -> Canvas:
    looks = setting_looks(grid.setting for grid in sweep.grids)
    groups = table.groupby("setting")
    canvas, axes = panels(
        len(groups),
        size=(2.1, 0.9),
        left=margin(list(table["row"])),
        legend={reference: Line2D([], [], **_REFERENCE)},
    )
    for panel, (setting, rows) in zip(axes, groups, strict=True):
        _dots(panel, rows, column, [looks[str(setting)]] * len(rows), [True] * len(rows))
        panel.plot(rows["reference"].to_numpy(), range(len(rows)), **_REFERENCE)
        name_rows(panel, list(rows["row"]))
        panel.set_xlim(-0.03 if column.startswith("p_") else -1.05, 1.05)
        describe(panel, str(setting), name)
    return canvas


def _dots(
    axes: Axes, rows: pd.DataFrame, column: str, looks: Sequence[Look], filled: Sequence[bool]
) -> None:
    low, high = bounds(rows, column)
    for place, (value, look) in enumerate(zip(rows[column], looks, strict=True)):
        axes.plot([low[place], high[place]], [place, place], color=look.colour, linewidth=1.6)
        face = look.colour if filled[place] else "white"
        axes.plot(
            value,
            place,
            marker=look.marker,
            color=look.colour,
            markerfacecolor=face,
            markersize=5.5,
        )
