"""The layout that every figure shares: a grid of panels with a legend above.

A figure of one panel is as wide as a paper's column, and any other as wide as its page, so that
neither needs scaling. Margins are set in inches. A layout engine would draw each figure several
times over, which is most of a short report's time.
"""

import functools
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import TextToPath

from studies.text import formulas
from studies.text.wording import printable

COLUMN, PAGE = 3.3, 6.8
"""Widths in inches."""

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # a fixed place saves measuring the ticks
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),  # so that no tick label outgrows its margin
    "grid.color": "#ececec",
    "axes.labelpad": 2,
    "xtick.labelsize": "small",
    "ytick.labelsize": "small",
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.frameon": False,
    "hatch.linewidth": 0.6,
    "pdf.fonttype": 42,  # many venues refuse Type 3 fonts
}
# TeX would read a user's names as commands, and a layout engine would undo the margins.
_REQUIRED: dict[Any, Any] = {
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
_LINE, _GAP, _NARROWEST = 0.14, 0.14, 0.85


@contextmanager
def styled() -> Iterator[None]:
    """Applies our style to those `rcParams` that the user has left at their defaults."""
    now, default = matplotlib.rcParams, matplotlib.rcParamsDefault
    ours = {key: value for key, value in _STYLE.items() if now[key] == default[key]}
    with matplotlib.rc_context(ours | _REQUIRED), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class Canvas(Figure):
    """A matplotlib figure that displays itself in a notebook without pyplot."""

    def encoded(self, kind: str) -> bytes:
        """The figure as a "png" or "pdf" file."""
        file = io.BytesIO()
        with styled():
            if kind == "png":
                self.savefig(file, format=kind, dpi=170, pil_kwargs={"compress_level": 3})
            else:
                self._drop_ligatures()
                self.savefig(file, format=kind, metadata={"CreationDate": None})
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")

    def _drop_ligatures(self) -> None:
        """From matplotlib 3.11, one "fi" makes a PDF embed its font twice, which is slow."""
        if hasattr(Text, "set_fontfeatures"):
            for text in self.findobj(Text):
                text.set_fontfeatures(["-liga"])


def label(text: str, most: int = 36) -> str:
    """A user's name as matplotlib must get it to draw it literally, shortened in the middle."""
    return _literal(_shortened(text, most))


def panels(
    titles: Sequence[str | Sequence[str]],
    *,
    columns: int = 3,
    height: float = 1.3,
    left: float = 0.6,
    below: float = 0.48,
    rows: Sequence[str] | None = None,
    legend: Mapping[str, Artist] | None = None,
    width: float | None = None,
) -> tuple[Canvas, list[Axes]]:
    """Returns a figure with a panel for each title. A title may be several lines.

    Args:
        columns: The most panels side by side.
        height: A panel's height, in inches at a font size of 8 points.
        left: The room for labels to a panel's left, in the same unit.
        below: The room for labels below a panel, in the same unit.
        rows: The names of the rows that every panel has. They stand once, at the left.
        legend: The handles by label.
        width: The figure's width, if neither a column's nor a page's will do.
    """
    scale = matplotlib.rcParams["font.size"] / 8
    height, left, below, gap, line = (scale * it for it in (height, left, below, _GAP, _LINE))
    outer, left = (margin(rows) - gap, gap) if rows else (0, left)
    columns = min(columns, len(titles))
    while columns > 1 and (PAGE - outer) / columns - left - gap < _NARROWEST * scale:
        columns -= 1
    width = max(width or (COLUMN if columns == 1 else PAGE), outer + left + gap + 1.5 * scale)
    cell = (width - outer) / columns
    wrapped = [
        "\n".join(_wrapped(part, cell - left + gap / 2) for part in _lines(title))
        for title in titles
    ]
    above = line * (1 + max(title.count("\n") + bool(title) for title in wrapped))
    legend = legend or {}
    across, legend_rows = _legend_shape(list(legend), width)
    step, count = above + height + below, math.ceil(len(titles) / columns)
    total = count * step + 1.25 * line * legend_rows
    canvas, axes = Canvas(figsize=(width, total)), []
    for index, title in enumerate(wrapped):
        row, column = divmod(index, columns)
        x, y = outer + column * cell + left, (count - row - 1) * step + below
        panel = canvas.add_axes((x / width, y / total, (cell - left - gap) / width, height / total))
        panel.set_title(title)
        if rows:
            name_rows(panel, rows)
            panel.tick_params(labelleft=column == 0)
        axes.append(panel)
    if legend:
        box = canvas.legend(
            legend.values(), ["-"] * len(legend), loc="upper center", ncols=across, borderaxespad=0
        )
        # Set afterwards, since a legend hides a label that starts with an underscore.
        for text, name in zip(box.get_texts(), legend, strict=True):
            text.set_text(label(name))
    return canvas, axes


def describe(axes: Axes, x: str, y: str = "") -> None:
    """Labels both axes, in as many lines as the panel's size calls for."""
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.set_xlabel(_wrapped(x, width + 0.1))
    axes.set_ylabel(_wrapped(y, height + 0.3))


def margin(names: Sequence[str]) -> float:
    """The room in inches that `names` need as tick labels."""
    return 0.12 + max((_width(label(name)) for name in {*names}), default=0)


def _legend_shape(names: Sequence[str], width: float) -> tuple[int, int]:
    """The columns and rows of the flattest legend that fits."""
    handle = 3.7 * matplotlib.rcParams["font.size"] / 72
    widths = [handle + _width(label(name)) for name in names]
    for rows in range(1, len(names) + 1):
        columns = np.array_split(widths, math.ceil(len(names) / rows))
        if sum(map(max, columns)) <= width or rows == len(names):
            return len(columns), rows
    return 1, 0


def _lines(title: str | Sequence[str]) -> Sequence[str]:
    return [title] if isinstance(title, str) else title


def _wrapped(text: str, inches: float) -> str:
    """`text` on one line if it fits, and else on two, shortened if it must be."""
    text = printable(text)
    if (needed := _width(_literal(text))) <= inches:
        return _literal(text)
    most = max(6, int(len(text) * inches / needed))
    whole = formulas.EDGE in text  # A formula cannot be split.
    lines = textwrap.wrap(text, most, break_on_hyphens=False, break_long_words=not whole)
    return "\n".join(map(_literal, [lines[0], _shortened(" ".join(lines[1:]), most)])).rstrip()


def _shortened(text: str, most: int) -> str:
    text = printable(text)
    if len(text) <= most or formulas.EDGE in text:
        return text
    return f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"


def _literal(text: str) -> str:
    return formulas.written(text, lambda plain: plain.replace("$", r"\$"))


def _width(text: str) -> float:
    return _measured(text, FontProperties()) if text else 0


@functools.lru_cache(maxsize=1024)
def _measured(text: str, font: FontProperties) -> float:
    return TextToPath().get_text_width_height_descent(text, font, is_math_text(text))[0] / 72


def bounds(rows: pd.DataFrame, column: str) -> Float[np.ndarray, "2 row"]:
    """The ends of the intervals that a table gives for `column`."""
    prefix = f"{column}_" if f"{column}_low" in rows else ""
    return rows[[f"{prefix}low", f"{prefix}high"]].to_numpy(float).T


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Labels a panel that has one row per name, from the top down."""
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelsize="medium")
    axes.grid(visible=False, axis="y")
    axes.locator_params(axis="x", nbins=3)
