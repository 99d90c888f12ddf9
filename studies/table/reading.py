"""What the steps of reading one table share: how to point at a row, and what to tell the user."""

from dataclasses import dataclass, field
from typing import NoReturn

import pandas as pd

from studies.errors import InputError


@dataclass
class Reading:
    """While a table is read, its index holds each row's place in the source."""

    source: str
    unit: str = "row"
    notes: list[str] = field(default_factory=list)

    def place(self, index: object) -> str:
        return f"{self.unit} {index}"

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self.source}: {problem}")

    def refuse_cells(self, cells: pd.Series, bad: pd.Series, problem: str) -> None:
        """Refuses the first of `cells` that is `bad`, if there is one."""
        if bad.any():
            first = int(bad.to_numpy().argmax())
            value = cells.iloc[first]
            shown = "empty" if pd.isna(value) or value == "" else repr(str(value)[:60])
            self.refuse(f"{self.place(cells.index[first])}: {cells.name} is {shown}. {problem}")
