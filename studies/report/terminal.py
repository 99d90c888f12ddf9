"""Reports for rich. Everything goes through `Text`, so that no name is read as markup."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from studies.report import exports
from studies.text.wording import count, listing, printable

_MOST_ROWS = 30
_NARROWEST_NAME = 16


def study(question: str, finding: str, legend: str, summary: pd.DataFrame, advice: str) -> Group:
    """What a terminal shows of a `Report`: one finding, one table, and what to do next."""
    steps = [
        # A command that is broken over lines cannot be pasted.
        Text(f"  {line}", no_wrap=True, overflow="ignore") if is_command(line) else Text(line)
        for line in map(printable, advice.splitlines())
    ]
    title = Text.assemble("\n", (question, "bold"))
    table = Summary(summary, legend)
    return Group(title, Text(printable(finding)), table, *[""] * bool(steps), *steps)


def is_command(line: str) -> bool:
    return line.startswith("python ")


@dataclass(frozen=True)
class Summary:
    """A table that never splits a number.

    To save room, a column `setting` gives headings. So does `Setting`, if the table is too wide.
    """

    frame: pd.DataFrame
    legend: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        shown = self.frame.head(_MOST_ROWS)
        varied = "setting" in shown and shown["setting"].nunique() > 1
        if "Setting" in shown and len(_widths(shown, options)) < len(shown.columns):
            names = shown["Setting"].mask(shown["Setting"] == "").ffill()  # Repeats are blank.
            shown, varied = shown.drop(columns="Setting").assign(setting=names), True
        headings = list(shown["setting"]) if varied else [""] * len(shown)
        shown = shown.drop(columns="setting", errors="ignore")
        heads, widths = [printable(str(name)) for name in shown], _widths(shown, options)
        if self.legend:
            legend = Text(_encodable(printable(self.legend), options))
            yield from ("", Padding(legend, (0, 0, 0, 2), expand=False))
        pairs = zip(headings, _cells(shown, options), strict=True)
        for heading, rows in itertools.groupby(pairs, key=lambda pair: pair[0]):
            table = Table(box=None, padding=(0, 0, 0, 2))
            for head, width, right in zip(heads, widths, exports.numeric(shown), strict=False):
                side = "right" if right else "left"
                table.add_column(Text(head), justify=side, width=width, overflow="fold")
            for _, row in rows:
                table.add_row(*map(Text, row[: len(widths)]))
            if heading or not self.legend:
                yield Text(f"\n  {printable(heading)}" if heading else "", "cyan")
            yield table
        lacking = [
            count(rest, f"more {noun}")
            for noun, rest in (
                ("row", len(self.frame) - len(shown)),
                ("column", len(heads) - len(widths)),
            )
            if rest
        ]
        if lacking:
            yield Text(f"  and {listing(lacking)}, in the report", "dim")


def _widths(table: pd.DataFrame, options: ConsoleOptions) -> list[int]:
    """Returns the widths of as many of the first columns as fit the terminal."""
    heads, cells = [printable(str(name)) for name in table], _cells(table, options)
    numeric = exports.numeric(table)
    widths = [
        max(map(cell_len, [*head.split(), *(row[index] for row in cells)]))
        for index, head in enumerate(heads)
    ]
    # Long names wrap first. If that is not enough, the last columns are left to the report.
    while sum(widths) + 2 * len(widths) > options.max_width and len(widths) > 1:
        text = [0 if numeric[index] else width for index, width in enumerate(widths)]
        if max(text) > _NARROWEST_NAME:
            widths[text.index(max(text))] -= 1
        else:
            widths.pop()
    for index, head in enumerate(heads[: len(widths)]):  # A heading wraps only if it must.
        spare = options.max_width - sum(widths) - 2 * len(widths)
        widths[index] += max(0, min(cell_len(head) - widths[index], spare))
    return widths


def _cells(table: pd.DataFrame, options: ConsoleOptions) -> list[list[str]]:
    return [[_encodable(cell, options) for cell in row] for row in exports.displayed(table)]


def _encodable(text: str, options: ConsoleOptions) -> str:
    return text.replace("±", "+/-") if options.ascii_only else text


def warnings(notes: Iterable[str]) -> list[Text]:
    return [Text.assemble(("Warning: ", "yellow"), printable(note)) for note in notes]


def skips(skipped: Mapping[str, str]) -> list[Text]:
    return [
        Text.assemble((f"Skipped {name}. ", "yellow"), printable(reason))
        for name, reason in skipped.items()
    ]
