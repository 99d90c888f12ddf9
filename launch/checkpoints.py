"""The checkpoints of a sweep folder: which trial is paused where."""

import dataclasses
import logging
from collections.abc import Collection, Iterable

from etils import epath

from core import checkpoint
from core.checkpoint import DamagedCheckpoint, Snapshot
from launch.experiment import Trial
from launch.plan import Job

KEPT = 2
"""Checkpoints kept per trial, so that there is one to fall back on."""

_log = logging.getLogger("launch")


@dataclasses.dataclass(frozen=True)
class Entry:
    """A checkpoint on disk, with the row of each of its trials."""

    path: epath.Path
    step: int
    rows: dict[Trial, int]


class Checkpoints:
    """An index of `checkpoints/`. Any pack can take its trials from any checkpoints."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder / "checkpoints"
        self._entries: dict[str, Entry] = {}
        for path in sorted(self._folder.iterdir()) if self._folder.exists() else []:
            if "." not in path.name:  # Orbax writes under a name with a suffix, then renames.
                self._index(path)

    def step(self, trial: Trial) -> int:
        """How far a trial has come."""
        return max((entry.step for entry in self._holding(trial)), default=0)

    def load(self, job: Job, step: int) -> Snapshot | None:
        """A job's trials at a step. None if that found damage, after which `step` is lower."""
        snapshots, rows = {}, []
        for trial in job.trials:
            entry = next(entry for entry in self._holding(trial) if entry.step == step)
            if entry.path.name not in snapshots:
                try:
                    snapshots[entry.path.name] = checkpoint.load(entry.path)
                except DamagedCheckpoint as error:
                    _warn(entry.path, error)
                    del self._entries[entry.path.name]
                    return None
            rows.append((snapshots[entry.path.name], entry.rows[trial]))
        return Snapshot.gather(rows)

    def save(self, job: Job, step: int, snapshot: Snapshot) -> None:
        """Writes a job's trials at a step."""
        path = self._folder / f"{job.name}-{step}"
        checkpoint.save(path, snapshot, {"step": step, "trials": job.trials})
        self._index(path)

    def prune(self, job: Job, finished: Collection[Trial]) -> None:
        """Deletes the checkpoints of a job's trials that no trial needs any more."""
        touched = {entry.path.name: entry for t in job.trials for entry in self._holding(t)}
        for name, entry in touched.items():
            if all(t in finished or self._later(t, entry.step) >= KEPT for t in entry.rows):
                del self._entries[name]
                entry.path.rmtree(missing_ok=True)
        if all(trial in finished for trial in job.trials):
            for leftover in self._folder.glob(f"{job.name}-*"):  # Damaged, or never completed.
                leftover.rmtree(missing_ok=True)

    def _holding(self, trial: Trial) -> Iterable[Entry]:
        return (entry for entry in self._entries.values() if trial in entry.rows)

    def _later(self, trial: Trial, step: int) -> int:
        return sum(entry.step > step for entry in self._holding(trial))

    def _index(self, path: epath.Path) -> None:
        try:
            description = checkpoint.describe(path)
        except DamagedCheckpoint as error:
            _warn(path, error)
            return
        rows = {Trial(*trial): row for row, trial in enumerate(description["trials"])}
        self._entries[path.name] = Entry(path, description["step"], rows)


def _warn(path: epath.Path, error: DamagedCheckpoint) -> None:
    _log.warning(
        "The checkpoint %s is damaged: %s. Its trials go on from the one before, or start again.",
        path,
        error,
    )
