"""Several studies of one table, and the folder that they are written to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from etils import epath
from rich.console import Group

from studies.errors import InputError
from studies.report import exports, terminal
from studies.report.report import Report
from studies.table.sweep import Sweep


@dataclass(frozen=True, eq=False, repr=False)
class Reports(Mapping[str, Report]):
    """Each study's report by name. Prints with rich, and displays itself in a notebook."""

    _reports: Mapping[str, Report]
    skipped: Mapping[str, str]
    """For each study that the table cannot answer, what it lacks."""
    sweep: Sweep
    draws: int
    seed: int

    @property
    def notes(self) -> tuple[str, ...]:
        own = (note for report in self.values() for note in report.notes)
        return tuple(dict.fromkeys([*self.sweep.notes, *own]))

    def write(self, folder: epath.PathLike) -> epath.Path:
        """Writes `index.html`, and each study's tables and figures. Returns the page's path."""
        from studies.report import page  # it draws, and matplotlib is slow to import

        root = epath.Path(folder)
        try:
            root.mkdir(parents=True, exist_ok=True)
            images = {name: _write_study(report, root / name) for name, report in self.items()}
            (root / "index.html").write_bytes(page.document(self, images).encode())
        except OSError as error:
            raise InputError(
                f"Cannot write the report to {folder} ({error}). Give a folder that can be "
                "written to."
            ) from error
        return root / "index.html"

    def __getitem__(self, name: str) -> Report:
        return self._reports[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __repr__(self) -> str:
        return f"Reports({', '.join(self)})"

    def __rich__(self) -> Group:
        studies = map(terminal.study, self.values())
        return Group(*terminal.warnings(self.notes), *studies, *terminal.skips(self.skipped))

    def _repr_html_(self) -> str:
        from studies.report import page

        return page.fragment(list(self.values()), self.notes, self.skipped)


def _write_study(report: Report, folder: epath.Path) -> dict[str, bytes]:
    """Returns the PNG files, which the page embeds. No file is named after a user's text."""
    images = {name: figure.encoded("png") for name, figure in report.figures.items()}
    files = {
        **{f"{name}.csv": exports.csv(table).encode() for name, table in report.tables.items()},
        **{f"{name}.tex": text.encode() for name, text in report.latex.items()},
        **{f"{name}.png": image for name, image in images.items()},
        **{f"{name}.pdf": figure.encoded("pdf") for name, figure in report.figures.items()},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return images
