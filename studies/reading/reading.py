"""What the steps of reading one table share: how to point at a row, and what to tell the user."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import pandas as pd

from studies.errors import InputError
from studies.text.wording import listing

PART = 1 << 32
"""Row `n` of the `k`-th table in a source has the index `k * PART + n`."""


@dataclass
class Reading:
    """The state of one call of `load`, during which a row's index is its place in the source.

    Attributes:
        unit: What a place is counted in: "line", "row" or "record".
        files: If the source is several files, the name of the one that each table came from.
        text: Whether the cells were text, in which an empty cell differs from `NaN`.
    """

    source: str
    unit: str = "row"
    notes: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    text: bool = False

    def place(self, index: Any) -> str:
        part, row = divmod(int(index), PART)
        return f"{self.unit} {row}" + (f" of {self.files[part]}" if self.files else "")

    def places(self, indices: Iterable[Any]) -> str:
        if self.files:
            return listing(map(self.place, indices), most=3)
        return f"{self.unit} {listing(index % PART for index in indices)}"

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.source}: {problem}")

    def refuse_cells(self, cells: pd.Series, bad: pd.Series, problem: str) -> None:
        """Refuses the first of `cells` that is `bad`, if there is one."""
        if bad.any():
            first = int(bad.to_numpy().argmax())
            value = cells.iloc[first : first + 1]
            shown = "empty" if blank(value).item() else repr(str(value.iloc[0])[:60])
            self.refuse(f"{self.place(cells.index[first])}: {cells.name} is {shown}. {problem}")


def text(cells: pd.Series) -> pd.Series:
    """The cells as text without surrounding spaces. A missing value is empty."""
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).where(cells.notna(), "").astype(str)
    cells = cells.fillna("") if cells.hasnans else cells
    stripped = cells.str.strip()
    return cells if stripped.equals(cells) else stripped  # a column of labels is large


def blank(cells: pd.Series) -> pd.Series:
    return cells.isna() if pd.api.types.is_numeric_dtype(cells) else text(cells) == ""
