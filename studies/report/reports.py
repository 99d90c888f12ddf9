"""Several studies of one table, and the folder that they are written to."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from etils import epath
from rich.console import Group

from studies.errors import InputError
from studies.report import exports, ownership, terminal
from studies.report.report import Report, images
from studies.table.sweep import Sweep

FOLDER = "report"
"""The name of a report's folder, unless the keyword `report` gives another."""


@dataclass(frozen=True, eq=False, repr=False)
class Reports(Mapping[str, Report]):
    """The reports of several studies, as a mapping from each study's name to its `Report`.

    `studies.run` returns it. `rich.print` shows every study's answer, and a notebook also shows the
    figures.
    """

    _reports: Mapping[str, Report]
    skipped: Mapping[str, str]
    """For each study that the table cannot answer, what it lacks."""
    sweep: Sweep
    """The checked results table, with its manifest and the keywords that it was analysed with."""
    draws: int
    """The number of resamples that the studies were given."""
    seed: int
    """The seed of the resampling."""

    @property
    def notes(self) -> tuple[str, ...]:
        """The warnings about the results table and those of all the studies, each once."""
        own = (note for report in self.values() for note in report.notes)
        return tuple(dict.fromkeys([*self.sweep.notes, *own]))

    def write(self, folder: epath.PathLike | None = None) -> epath.Path:
        """Writes `index.html`, and a subfolder of tables and figures for each study.

        It replaces only what an earlier report wrote there, and leaves other files alone.

        Args:
            folder: Where to write. By default the folder that the keyword `report` names, or else
                `report` in the working directory.

        Returns:
            The path of `index.html`.

        Raises:
            InputError: The folder cannot be written to, or the report would replace a file that you
                wrote or edited.
        """
        from studies.report import page  # it draws, and matplotlib is slow to import

        folder = self.sweep.analysis.get("report", FOLDER) if folder is None else folder
        root, files, drawn = epath.Path(os.path.expanduser(folder or ".")), {}, {}
        try:
            ownership.check(root)  # before the drawing, which is slow
            for name, report in self.items():
                drawn[name] = images(report)
                files |= {f"{name}/{key}": it for key, it in _files(report, drawn[name]).items()}
            text = page.document(self.sweep, drawn, **self._content())
            ownership.write(root, files | {ownership.PAGE: text.encode()})
        except OSError as error:
            raise InputError(
                f"Cannot write the report to {folder} ({error}). Give a folder that can be "
                "written to."
            ) from error
        return root / ownership.PAGE

    def __getitem__(self, name: str) -> Report:
        return self._reports[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __repr__(self) -> str:
        return f"Reports({', '.join(self)})"

    def __rich__(self) -> Group:
        studies = (replace(it, notes=()) for it in self.values())  # Each note stands once, above.
        return Group(*terminal.warnings(self.notes), *studies, *terminal.skips(self.skipped))

    def _repr_html_(self) -> str:
        from studies.report import page

        return page.fragment({name: images(it) for name, it in self.items()}, **self._content())

    def _content(self) -> dict[str, object]:
        return {
            "reports": list(self.values()),
            "notes": self.notes,
            "skipped": self.skipped,
            "draws": self.draws,
            "seed": self.seed,
        }


def _files(report: Report, drawn: Mapping[str, bytes]) -> dict[str, bytes]:
    """A study's files by name. None is named after a user's text."""
    return {
        **{f"{name}.csv": exports.csv(table).encode() for name, table in report.tables.items()},
        **{f"{name}.tex": text.encode() for name, text in report.latex.items()},
        **{f"{name}.png": image for name, image in drawn.items()},
        **{f"{name}.pdf": figure.encoded("pdf") for name, figure in report.figures.items()},
    }
