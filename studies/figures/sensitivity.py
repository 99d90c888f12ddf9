"""The tuned score against the value of a hyperparameter."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from studies.figures import lines
from studies.figures.canvas import Canvas, bounds, describe, label, panels
from studies.figures.palette import Look, method_looks
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital, spoken

_MOST_TICKS = 7
_APART, _SPREAD = 3, 11
"""The largest offset in points between two methods at one value, and over all methods together."""


def by_hyperparameter(sweep: Sweep, table: pd.DataFrame, names: Sequence[str]) -> Canvas:
    """A panel for each setting and each of `names`, with a curve per method that has it.

    A random search gets points and no curve, since other values change along with the one shown.
    """
    looks, labels = method_looks(sweep), Labels.of(sweep, typeset=True)
    table = table[table["hyperparameter"].isin(names)]
    order = table["hyperparameter"].map(list(names).index)
    groups = [rows for _, rows in table.groupby([table["setting"], order])]
    canvas, axes = panels(
        [labels.setting(rows["setting"].iloc[0]) for rows in groups],
        columns=len(names) if len(names) > 1 else 3,
        height=1.5,
        legend=lines.method_legend(sweep, table),
    )
    for panel, rows in zip(axes, groups, strict=True):
        rows = rows.assign(x=_positions(panel, rows["value"])).sort_values("x")
        within, drawn = lines.limits(sweep, "score"), rows["drawn"]
        lines.curves(panel, rows[~drawn], "method", "x", "score", looks, within)
        searches = rows[drawn].groupby("method")
        for index, (method, own) in enumerate(searches):
            shift = (index - (len(searches) - 1) / 2) * min(_APART, _SPREAD / len(searches))
            _points(panel, own, looks[str(method)], within, shift)
        panel.locator_params(axis="y", nbins=5)
        name, metric, setting = rows.iloc[0][["hyperparameter", "metric", "setting"]]
        describe(panel, spoken(name), capital(sweep.quantity(metric, setting)))
    return canvas


def _points(
    axes: Axes, rows: pd.DataFrame, look: Look, within: tuple[float, float], shift: float
) -> None:
    """Draws a random search's values without a line, moved sideways by `shift` points."""
    before = {*axes.get_children()}
    axes.vlines(rows["x"], *bounds(rows, "score").clip(*within), color=look.colour, linewidth=0.6)
    for untuned, own in rows.groupby("untuned"):
        face = axes.get_facecolor() if untuned else look.colour
        style = {"marker": look.marker, "color": look.colour, "markerfacecolor": face}
        axes.plot(own["x"].to_numpy(), own["score"].to_numpy(), ls="", ms=3.5, mew=0.7, **style)
    moved = axes.transData + ScaledTranslation(shift / 72, 0, axes.figure.dpi_scale_trans)
    for artist in {*axes.get_children()} - before:
        artist.set_transform(moved)


def _positions(axes: Axes, values: pd.Series) -> pd.Series:
    """Sets up the axis: listed values are evenly spaced, and those of a range lie on a scale."""
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.hasnans or values.nunique() <= _MOST_TICKS:
        listed = list(dict.fromkeys(values.iloc[np.lexsort([values.to_numpy(str), numbers])]))
        ticks = [label(_short(value), max(5, 30 // len(listed))) for value in listed]
        axes.set_xticks(range(len(listed)), ticks)
        axes.set_xlim(-0.3, len(listed) - 0.7)
        return values.map(listed.index)
    if 0 < 20 * numbers.min() < numbers.max():
        axes.set_xscale("log")
    return numbers


def _short(value: str) -> str:
    """`0.0001` is `1e-4`."""
    number = pd.to_numeric(value, errors="coerce")
    if pd.isna(number) or number == 0 or 0.01 <= abs(number) < 1e5:
        return value
    return np.format_float_scientific(number, precision=1, trim="-", exp_digits=1)
