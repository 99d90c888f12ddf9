"""Tables of numbers, coloured by their values."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize

from studies.figures.canvas import COLUMN, Canvas, label, margin, panels
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import spoken

_CELL = (0.34, 0.2)
_MOST_NUMBERS = 900


def agreement(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    named = table.assign(
        row=_ranking(sweep, table["setting"], table["metric"]),
        column=_ranking(sweep, table["other_setting"], table["other_metric"]),
    )
    cells = named.pivot(index="row", columns="column", values="kendall_tau")
    return _heatmap(cells, "RdBu", Normalize(-1, 1), "Kendall's tau between rankings", "{:.2f}")


def ranks(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    named = table.assign(
        row=table["method"].map(Labels.of(sweep, typeset=True).method),
        column=_ranking(sweep, table["setting"], table["metric"]),
    )
    cells = named.pivot(index="row", columns="column", values="rank")
    cells = cells.loc[cells.mean(axis="columns").sort_values().index]
    return _heatmap(cells, "Blues_r", Normalize(1, len(cells)), "Rank of the method", "{:g}")


def _ranking(sweep: Sweep, setting: pd.Series, metric: pd.Series) -> pd.Series:
    names, split = (
        Labels.of(sweep, typeset=True).distinguishing(),
        metric.str.removesuffix("_accuracy").map(spoken),
    )
    return split + ": " + setting.map(names) if len(names) > 1 else split


def _heatmap(cells: pd.DataFrame, colours: str, scale: Normalize, name: str, form: str) -> Canvas:
    rows, columns = list(cells.index), list(cells.columns)
    points = matplotlib.rcParams["font.size"] / 8
    slant = 0.1 + 0.71 * margin(columns) / points
    left = max(margin(rows) / points, slant)
    canvas, (axes,) = panels(
        [name],
        height=max(0.8, _CELL[1] * len(rows)),
        left=left,
        below=slant,
        width=max(COLUMN, points * (left + _CELL[0] * len(columns) + 0.14)),
    )
    values = cells.to_numpy(float)
    mesh = axes.pcolormesh(values, cmap=colours, norm=scale, edgecolors="white", linewidth=0.5)
    axes.set_xticks(
        np.arange(len(columns)) + 0.5,
        map(label, columns),
        rotation=45,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks(np.arange(len(rows)) + 0.5, map(label, rows))
    axes.invert_yaxis()
    axes.grid(visible=False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if values.size <= _MOST_NUMBERS:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            ink = "white" if np.mean(mesh.to_rgba(value)[:3]) < 0.55 else "black"
            axes.text(
                column + 0.5, row + 0.5, form.format(value), ha="center", va="center", color=ink
            )
    return canvas
