"""What one study returns."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console, Group

from studies.report import terminal
from studies.table.grid import ALL

if TYPE_CHECKING:
    from studies.figures.canvas import Canvas


@dataclass(frozen=True)
class Plot:
    """A figure's caption and the function that draws it, which is called on first use.

    Attributes:
        caption: What the figure shows, in words that can stand under it in a paper.
        draw: Draws the figure and returns it.
        after: The figure of "Experimental Design for Nonstationary Optimization" that this one
            reproduces, such as "Figure 7", or "" if there is none.
    """

    caption: str
    draw: "Callable[[], Canvas]"
    after: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A study's answer, with the tables and figures behind it.

    Printing a report shows its question, finding, summary table and advice. A notebook also shows
    its figures.
    """

    name: str
    """The study's name, such as `seeds`."""
    question: str
    """The question that the study answers."""
    findings: Mapping[str, str]
    """The long answer for each setting."""
    summary: pd.DataFrame
    """The printed table, with display names, and with its numbers rounded and as text."""
    tables: Mapping[str, pd.DataFrame]
    """The study's full tables by name, unrounded. The study's `run` lists them."""
    plots: Mapping[str, Plot]
    """Each figure's caption and drawing function by name. `figures` has the figures themselves."""
    notes: tuple[str, ...]
    """Warnings about the results table, and about what this study had to leave out."""
    latex: Mapping[str, str] = field(default_factory=dict)
    """LaTeX tables by name, if the study has any."""
    overall: str = ""
    """The long answer over all settings together, or "" if the study has none."""
    short: str = ""
    """The printed finding, over all settings."""
    legend: str = ""
    """The line above the summary that says what its numbers are."""
    advice: str = ""
    """What to do next, which is printed below the summary."""

    @property
    def answer(self) -> str:
        """The long answer as text, with a line for each entry of `paragraphs`."""
        return "\n".join(f"{settings}: {finding}" for settings, finding in self.paragraphs)

    @property
    def paragraphs(self) -> list[tuple[str, str]]:
        """Pairs of settings and their long answer. Settings with the same answer share a pair."""
        settings: dict[str, list[str]] = {}
        for setting, finding in self.findings.items():
            settings.setdefault(finding, []).append(setting)
        found = [(", ".join(names), finding) for finding, names in settings.items()]
        return [*found, ("All settings", self.overall)] if self.overall else found

    @cached_property
    def figures(self) -> "Mapping[str, Canvas]":
        """Matplotlib figures by name. Each is drawn when it is first looked up."""
        return _Figures(self.plots)

    def __repr__(self) -> str:
        console = Console(file=io.StringIO(), width=100, force_jupyter=False, color_system=None)
        with console.capture() as captured:
            console.print(self, crop=False)
        return "\n".join(map(str.rstrip, captured.get().splitlines())).strip()

    def __rich__(self) -> Group:
        study = terminal.study(self.question, self.short, self.legend, self.summary, self.advice)
        return Group(*terminal.warnings(self.notes), study)

    def _repr_html_(self) -> str:
        from studies.report import page  # it draws, and matplotlib is slow to import

        return page.fragment(
            {self.name: images(self)}, reports=[self], notes=self.notes, skipped={}
        )


class _Figures(Mapping[str, "Canvas"]):
    def __init__(self, plots: Mapping[str, Plot]) -> None:
        self._plots = plots
        self._drawn: dict[str, Canvas] = {}

    def __getitem__(self, name: str) -> "Canvas":
        from studies.figures.canvas import styled

        if name not in self._plots:
            raise KeyError(f"This report has no figure {name!r}. It has: {', '.join(self)}.")
        if name not in self._drawn:
            with styled():
                self._drawn[name] = self._plots[name].draw()
        return self._drawn[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._plots)

    def __len__(self) -> int:
        return len(self._plots)

    def __repr__(self) -> str:
        return f"Figures({', '.join(self)})"


def images(report: Report) -> dict[str, bytes]:
    """Returns a report's figures as PNG files."""
    return {name: figure.encoded("png") for name, figure in report.figures.items()}


def stacked(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One table from many, sorted by setting and method, with the mean over methods first."""
    table = pd.concat(frames, ignore_index=True)
    keys = [name for name in ("setting", "method") if name in table]
    return table.sort_values(
        keys, key=lambda names: names.mask(names == ALL, ""), kind="stable", ignore_index=True
    )
