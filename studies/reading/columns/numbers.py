"""Reads numbers as people write them. A column has one decimal mark."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from studies.reading.reading import PART, text

MISSING = ["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "–", "—", "#num!"]

_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)"
_EITHER = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a thousand or one
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Numbers:
    """A column's values, with masks of the cells that are no number or are ambiguous, as 1,234."""

    values: pd.Series
    unreadable: pd.Series
    ambiguous: pd.Series


def shown_mark(table: pd.DataFrame) -> str | None:
    """The decimal mark that a table's first cells show: a comma if any does, else a point."""
    columns = [
        table[name].head(10_000) for name in table.columns if not is_numeric_dtype(table[name])
    ]
    shown = {mark for cells in columns for mark in _marks(_plain(text(cells))).unique()}
    return "," if "," in shown else "." if "." in shown else None


def read(cells: pd.Series, mark: str | None) -> Numbers:
    """Reads a column. `1,234` goes by the column's other cells, and failing those by `mark`.

    Such a cell is ambiguous if the others show both marks, or show none and it differs from `mark`.
    """
    none = pd.Series(False, cells.index)
    if is_numeric_dtype(cells):
        return Numbers(cells.astype(float), none, none)
    cells = text(cells)
    if mark != ",":
        try:
            return Numbers(_parse(cells.where(cells != "")), none, none)
        except pa.ArrowInvalid:
            pass
    cells = _plain(cells)
    marks, either = _marks(cells), cells.str.fullmatch(_EITHER)
    ambiguous = none
    if either.any():
        own = cells.str[-4].where(either)
        # Tables that were pasted together may differ, so each table's own cells decide first.
        by_part = marks.groupby(cells.index.to_numpy() // PART)
        shown, kinds = by_part.transform("first"), by_part.transform("nunique")
        if marks.nunique() == 1:
            shown = shown.fillna(marks.dropna().iloc[0])
        bare_point = (own == ".") & (mark is None)
        ambiguous = either & ((kinds > 1) | (shown.isna() & (own != mark) & ~bare_point))
        marks = marks.mask(either, shown.fillna(mark or "."))
    for decimal, group in _OTHER.items():
        plain = cells.str.replace(group, "", regex=False).str.replace(decimal, ".", regex=False)
        cells = cells.mask(marks == decimal, plain)
    readable = cells.str.fullmatch(_NUMBER)
    return Numbers(_parse(cells.where(readable)), ~readable & ~cells.isin(MISSING), ambiguous)


def _plain(cells: pd.Series) -> pd.Series:
    return cells.str.lower().str.replace("−", "-").str.replace("['’ \xa0\u202f%]", "", regex=True)


def _marks(cells: pd.Series) -> pd.Series:
    """The decimal mark that each cell shows by itself, if it shows one."""
    marks = pd.Series(None, cells.index, dtype=object)
    for decimal, group in _OTHER.items():
        grouped = rf"[1-9]\d{{0,2}}(\{group}\d{{3}})+"
        form = rf"[+-]?(\d*\{decimal}\d*(e[+-]?\d+)?|{grouped}(\{decimal}\d*)?)"
        marks[cells.str.fullmatch(form) & (cells != decimal)] = decimal
    return marks.mask(cells.str.fullmatch(_EITHER))


def _parse(cells: pd.Series) -> pd.Series:
    # Arrow rounds correctly, so that a CSV file gives the very numbers that were written to it.
    values = pa.array(cells, pa.large_string(), from_pandas=True).cast(pa.float64())
    return pd.Series(np.asarray(values), cells.index, name=cells.name)
