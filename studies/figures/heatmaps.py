"""Tables of numbers, coloured by their values."""

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize

from studies.figures.canvas import Canvas, label, margin, panels

_CELL = (0.42, 0.27)
_MOST_NUMBERS = 900


def agreement(table: pd.DataFrame) -> Canvas:
    named = table.assign(
        row=_ranking(table["setting"], table["metric"]),
        column=_ranking(table["other_setting"], table["other_metric"]),
    )
    cells = named.pivot(index="row", columns="column", values="kendall_tau")
    return _heatmap(cells, "RdBu", Normalize(-1, 1), "Kendall's tau between rankings", "{:.2f}")


def ranks(table: pd.DataFrame) -> Canvas:
    named = table.assign(column=_ranking(table["setting"], table["metric"]))
    cells = named.pivot(index="method", columns="column", values="rank")
    return _heatmap(cells, "Blues_r", Normalize(1, len(cells)), "Rank of the method", "{:g}")


def _ranking(setting: pd.Series, metric: pd.Series) -> pd.Series:
    return metric.str.removesuffix("_accuracy") + ": " + setting


def _heatmap(cells: pd.DataFrame, colours: str, scale: Normalize, name: str, form: str) -> Canvas:
    rows, columns = list(cells.index), list(cells.columns)
    size = (max(1.6, _CELL[0] * len(columns)), max(1.0, _CELL[1] * len(rows)))
    slant = 0.1 + 0.71 * margin(columns)
    canvas, (axes,) = panels(1, size=size, left=max(margin(rows), slant), below=slant)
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
    axes.set_title(name)
    if values.size <= _MOST_NUMBERS:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            ink = "white" if np.mean(mesh.to_rgba(value)[:3]) < 0.55 else "black"
            axes.text(
                column + 0.5, row + 0.5, form.format(value), ha="center", va="center", color=ink
            )
    return canvas
