"""The sheet that every figure is drawn on: a grid of panels with a legend above.

Margins are set in inches. A layout engine would draw each figure several times over, which is most
of a short report's time.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import TextToPath

from studies.wording import printable

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # a fixed place saves measuring the ticks
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),  # so that no tick label outgrows its margin
    "grid.color": "#ececec",
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "hatch.linewidth": 0.6,
    "pdf.fonttype": 42,  # many venues refuse Type 3 fonts
}
_LEGEND_ROW = 0.19


@contextmanager
def styled() -> Iterator[None]:
    """Our style in place of the user's own, which is restored afterwards."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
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


def label(text: str, most: int = 44) -> str:
    """A user's name as matplotlib must get it to draw it literally, shortened in the middle."""
    text = printable(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"
    return text.replace("$", r"\$")


def panels(
    count: int,
    *,
    columns: int = 3,
    size: tuple[float, float] = (2.3, 1.7),
    left: float = 0.8,
    below: float = 0.5,
    title_lines: int = 1,
    legend: Mapping[str, Artist] | None = None,
) -> tuple[Canvas, list[Axes]]:
    """`count` panels of `size` inches, each with `left` and `below` inches for its labels."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    legend = legend or {}
    entry = 0.55 + _widest(list(legend))
    cell_width, cell_height = size[0] + left, size[1] + below + 0.15 * (title_lines + 1)
    width = max(columns * cell_width + 0.35, entry)
    legend_rows = math.ceil(len(legend) / int(width / entry))
    height = rows * cell_height + _LEGEND_ROW * legend_rows + 0.05
    canvas = Canvas(figsize=(width, height))
    axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = column * cell_width + left, (rows - row - 1) * cell_height + below
        axes.append(canvas.add_axes((x / width, y / height, size[0] / width, size[1] / height)))
    if legend:
        across = math.ceil(len(legend) / legend_rows)
        box = canvas.legend(legend.values(), ["-"] * len(legend), loc="upper center", ncols=across)
        # Set afterwards, since a legend hides a label that starts with an underscore.
        for text, name in zip(box.get_texts(), legend, strict=True):
            text.set_text(label(name))
    return canvas, axes


def describe(axes: Axes, title: str | Sequence[str], x: str, y: str = "") -> None:
    lines = [title] if isinstance(title, str) else title
    axes.set_title("\n".join(label(line, 34) for line in lines))
    axes.set_xlabel(x)
    axes.set_ylabel("\n".join(textwrap.wrap(y, 30)))
    width, height = np.divide(axes.bbox.size, axes.figure.dpi)
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    axes.yaxis.set_label_coords(-0.53 / width, 0.5)


def margin(names: Sequence[str]) -> float:
    """The room that `names` need as tick labels."""
    return 0.3 + _widest(names)


def _widest(names: Sequence[str]) -> float:
    """The width in inches of the widest of these labels."""
    measure = TextToPath().get_text_width_height_descent
    return (
        max((measure(label(name), FontProperties(), False)[0] for name in {*names}), default=0) / 72
    )


def bounds(rows: pd.DataFrame, column: str) -> Float[np.ndarray, "2 row"]:
    """The ends of the intervals that a table gives for `column`."""
    prefix = f"{column}_" if f"{column}_low" in rows else ""
    return rows[[f"{prefix}low", f"{prefix}high"]].to_numpy(float).T


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Labels a panel that has one row per name, from the top down."""
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(visible=False, axis="y")
    axes.locator_params(axis="x", nbins=4)
