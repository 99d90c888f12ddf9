"""Which studies a launch asks for, and their report."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

import studies
from core.data import SPLITS
from core.errors import InputError, unknown
from launch.planning.plan import PackSpec
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import folder, rows
from studies.errors import CannotAnswerError
from studies.table.raced import HELD_OUT

DEFAULT_STUDY = "seeds"
"""What a command line without `study=` reports on, if it can."""

_REHEARSED_SEEDS, _REHEARSED_TASKS = 6, 10


@dataclasses.dataclass(frozen=True)
class Request:
    """The `study` key: some studies by name, or everything that the data can answer.

    Attributes:
        explicit: Whether the user named the studies. If not, having no answer is no error.
    """

    names: tuple[str, ...]
    everything: bool
    explicit: bool = True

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
        named = tuple(name for name in names if name in studies.NAMES)
        return cls(named, "all" in names, explicit=bool(given))

    def check_answerable(self, specs: Sequence[PackSpec], raced: bool) -> None:
        """Refuses a named study that these packs could not answer, whatever their results."""
        if self.names and self.explicit:
            table = pd.concat(map(_stand_in, specs), ignore_index=True)
            if raced:
                table[studies.schema.RACE] = HELD_OUT
            try:
                studies.run(list(self.names), table, draws=2)
            except CannotAnswerError as error:
                raise InputError(
                    f"{error} Nothing was trained. Change the keys, or add study=none to train "
                    "without a report."
                ) from error

    def answer(
        self, results: pd.DataFrame, out: epath.Path, manifest: dict[str, Any] | None
    ) -> None:
        """Prints the studies' answers and writes their report."""
        if not self.names and not self.everything:
            return
        names = "all" if self.everything else list(self.names)
        try:
            reports = studies.run(names, results, manifest=manifest)
        except CannotAnswerError as error:
            if self.explicit:
                raise
            console().print(f"There is no report. {error}")
            return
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


def _stand_in(spec: PackSpec) -> pd.DataFrame:
    """Made-up rows with a pack's configs and columns, and enough seeds and tasks for any study."""
    spec = spec.part(spec.configs, spec.seeds[:_REHEARSED_SEEDS])
    shape = len(spec.trials), min(spec.experiment.setting.tasks, _REHEARSED_TASKS)
    names = [f"{split}_{name}" for split in SPLITS for name in spec.problem.objective.names]
    names += [name for measure in spec.problem.task_measures for name in measure.names]
    random = np.random.default_rng(0)
    history = {
        name: random.random(shape) for name in (*names, *spec.problem.tallied, "units_reset")
    }
    return rows.table(spec, history | {"diverged": np.zeros(shape, bool)})
