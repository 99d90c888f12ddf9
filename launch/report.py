"""Which studies a launch asks for, and their report."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

import studies
from core.errors import InputError, unknown
from launch import folder
from launch.keys import Keys
from launch.progress import console


@dataclasses.dataclass(frozen=True)
class Request:
    """The `study` key: some studies by name, or everything that the data can answer."""

    names: tuple[str, ...]
    everything: bool

    @classmethod
    def of(cls, given: Sequence[object] | None, default: str) -> "Request":
        """The request that a list of names makes."""
        valid = (*studies.NAMES, "all", "none")
        names = [str(name) for name in given or [default]]
        for name in names:
            if name not in valid:
                raise unknown("study", name, valid)
        if len(names) > 1 and {"all", "none"} & set(names):
            raise InputError("study=all and study=none stand alone. List only studies by name.")
        return cls(tuple(name for name in names if name in studies.NAMES), "all" in names)

    def answer(
        self, results: pd.DataFrame, out: epath.Path, manifest: dict[str, Any] | None
    ) -> None:
        """Prints the studies' answers and writes their report."""
        if not self.names and not self.everything:
            return
        names = "all" if self.everything else list(self.names)
        reports = studies.run(names, results, manifest=manifest)
        console().print(reports, soft_wrap=False)
        try:
            index = reports.write(out / "report")
        except OSError as error:
            raise InputError(
                f"Cannot write the report to {out}: {error.strerror or error}. "
                "Choose another folder with out=."
            ) from error
        console().print(f"Report: {index}")


def analyse(keys: Keys, request: Request) -> pd.DataFrame:
    """Reports on `results=`, a table or a sweep folder, and trains nothing."""
    source = folder.locate(str(keys.results))
    results = studies.load(source, columns=keys.columns)
    sweep = source.is_dir()
    default = source if sweep else folder.locate(f"runs/{source.name.split('.')[0]}")
    out = folder.locate(keys.out) if keys.out else default
    request.answer(results, out, studies.folder.read_manifest(source) if sweep else None)
    return results
