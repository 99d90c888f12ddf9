"""Estimates with intervals, one to a row."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from studies.figures.canvas import Canvas, bounds, describe, panels
from studies.figures.lines import NULL
from studies.figures.palette import Look, ink, method_looks, setting_looks
from studies.schema import UNDECIDED
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital

_ROW = 0.16
_REFERENCE = {"color": "#777777", "marker": "|", "markersize": 9, "linestyle": ""}
PROTOCOLS = {1: "1: validation data", 2: "2: other seeds", 3: "3: early tasks"}


def scores(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each metric and setting, with a row for each method."""
    table = table.assign(axis=_measures(sweep, table), filled=True)
    return _by_method(sweep, table.assign(low=table["ci_low"], high=table["ci_high"]), "score")[0]


def differences(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    against = table["against"].map(Labels.of(sweep, typeset=True).method)
    axis = _measures(sweep, table) + " minus " + against
    table = table.assign(axis=axis, filled=table["verdict"] != UNDECIDED)
    canvas, axes = _by_method(sweep, table, "difference")
    for panel in axes:
        panel.axvline(0, color=ink(), linewidth=0.8)
    return canvas


def protocols(sweep: Sweep, table: pd.DataFrame, column: str, name: str) -> Canvas:
    table = table.assign(
        row=table["protocol"].map(PROTOCOLS), reference=table[f"{column}_shuffled"]
    )
    return _by_setting(sweep, table, column, name, NULL)


def correlations(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    rows = table["subset"].map({"all": "all configs", "top": "top 20%"})
    table = table.assign(row=rows, reference=table["r_cut_alone"])
    name = "Correlation of train and test score"
    return _by_setting(sweep, table, "r", name, "expected from keeping only the best")


def _measures(sweep: Sweep, table: pd.DataFrame) -> pd.Series:
    names = map(sweep.quantity, table["metric"], table["setting"])
    return pd.Series([capital(name) for name in names], table.index)


def _by_method(sweep: Sweep, table: pd.DataFrame, column: str) -> tuple[Canvas, list[Axes]]:
    looks, labels = method_looks(sweep), Labels.of(sweep, typeset=True)
    control = table["method"].isin(sweep.controls)
    controls, table = (table[:0], table) if control.all() else (table[control], table[~control])
    # The best stand at the top, by their mean place over the settings.
    signs = table["setting"].map({grid.setting: grid.sign for grid in sweep.grids})
    first = table["metric"] == table.groupby("setting")["metric"].transform("first")
    places = (signs * table[column])[first].groupby(table["setting"]).rank(pct=True)
    methods = list(places.groupby(table["method"]).mean().sort_values(ascending=False).index)
    groups = table.groupby(["axis", "setting"])
    canvas, axes = panels(
        [labels.setting(setting) for (_, setting), _ in groups],
        columns=2 if table["setting"].nunique() in (1, 2, 4) else 3,
        height=max(0.5, _ROW * len(methods)),
        rows=[labels.method(name) for name in methods],
        legend={
            labels.method(it): replace(looks[it], marker="").handle() for it in controls["method"]
        },
    )
    for panel, ((axis, setting), rows) in zip(axes, groups, strict=True):
        own = list(rows["method"])
        _dots(panel, rows, column, list(map(methods.index, own)), [looks[name] for name in own])
        beside = controls[(controls["axis"] == axis) & (controls["setting"] == setting)]
        for name, value in beside[["method", column]].to_numpy():
            panel.axvline(value, color=looks[name].colour, linestyle=looks[name].line)
        describe(panel, str(axis))
    return canvas, axes


def _by_setting(
    sweep: Sweep, table: pd.DataFrame, column: str, name: str, reference: str
) -> Canvas:
    looks, labels = (
        setting_looks(grid.setting for grid in sweep.grids),
        Labels.of(sweep, typeset=True),
    )
    groups, names = table.assign(filled=True).groupby("setting"), sorted({*table["row"]})
    canvas, axes = panels(
        [labels.setting(setting) for setting, _ in groups],
        height=0.7,
        rows=names,
        legend={reference: Line2D([], [], **_REFERENCE)},
    )
    for panel, (setting, rows) in zip(axes, groups, strict=True):
        places = list(map(names.index, rows["row"]))
        _dots(panel, rows, column, places, [looks[str(setting)]] * len(rows))
        panel.plot(rows["reference"].to_numpy(), places, **_REFERENCE)
        panel.set_xlim(-0.03 if column.startswith("p_") else -1.05, 1.05)
        describe(panel, name)
    return canvas


def _dots(
    axes: Axes, rows: pd.DataFrame, column: str, places: Sequence[int], looks: Sequence[Look]
) -> None:
    low, high = bounds(rows, column)
    axes.hlines(places, low, high, [look.colour for look in looks], linewidth=1.4)
    for place, value, filled, look in zip(places, rows[column], rows["filled"], looks, strict=True):
        face = look.colour if filled else axes.get_facecolor()
        style = {"marker": look.marker, "color": look.colour, "markerfacecolor": face}
        axes.plot(value, place, markersize=6, markeredgewidth=0.6, **style)
