"""Reports for rich. Everything goes through `Text`, so that no name is read as markup."""

from collections.abc import Iterable, Mapping
from typing import Protocol

import pandas as pd
from pandas.api.types import is_numeric_dtype
from rich import box
from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from studies.report.exports import displayed
from studies.wording import printable, spoken

_MOST_ROWS = 30


class Printable(Protocol):
    """What a terminal shows of a `Report`."""

    @property
    def name(self) -> str: ...
    @property
    def question(self) -> str: ...
    @property
    def paragraphs(self) -> list[tuple[str, str]]: ...
    @property
    def summary(self) -> pd.DataFrame: ...


def study(report: Printable) -> Group:
    title = Text.assemble("\n", (report.question, "bold"), (f"  study={report.name}", "dim"))
    findings = (
        Padding(
            Text.assemble((f"{printable(settings)}: ", "cyan"), printable(finding)), (0, 0, 0, 2)
        )
        for settings, finding in report.paragraphs
    )
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True)
    for name in report.summary:
        side = "right" if is_numeric_dtype(report.summary[name]) else "left"
        table.add_column(Text(printable(spoken(str(name)))), justify=side, overflow="fold")
    for row in displayed(report.summary.head(_MOST_ROWS)):
        table.add_row(*map(Text, row))
    if len(report.summary) > _MOST_ROWS:
        table.caption = f"and {len(report.summary) - _MOST_ROWS} more rows, in the report"
    return Group(title, *findings, table)


def warnings(notes: Iterable[str]) -> list[Text]:
    return [Text.assemble(("Warning: ", "yellow"), printable(note)) for note in notes]


def skips(skipped: Mapping[str, str]) -> list[Text]:
    return [
        Text.assemble((f"Skipped {name}. ", "yellow"), printable(reason))
        for name, reason in skipped.items()
    ]
