"""A sweep folder as one launch sees it: what is finished, paused and claimed."""

import functools
from collections.abc import Collection, Iterable

import pandas as pd
from etils import epath

from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.store import claims, files, rows
from launch.store.checkpoints import Checkpoints
from launch.store.claims import Claim, Lease
from launch.store.models import KeptSteps, Models
from launch.store.results import Results
from studies.store.corrections import Names
from studies.store.folder import read_names, read_paused, read_results


class Store:
    """The indexes of a sweep folder, and this launch's claim in it. `refresh` fills them.

    Attributes:
        finished: The trials that lack nothing: their rows, and their weights at the `kept` steps.
    """

    def __init__(
        self, folder: epath.Path, kept: KeptSteps | None = None, names: Names | None = None
    ) -> None:
        self.folder, self._kept = folder, kept or {}
        names = names or read_names(folder)
        self.results, self.models = Results(folder, names), Models(folder, names)
        self.checkpoints = Checkpoints(folder, names)
        self.finished: set[Trial] = set()
        self._lease: Lease | None = None

    def refresh(self) -> None:
        """Takes in what other launches have done."""
        self.checkpoints.refresh()
        self.results.refresh()
        if self._kept:
            self.models.refresh()
        self.finished.update(
            trial
            for trial in self.results.trials - self.finished
            if all((trial, it) in self.models.archives for it in self._kept.get(trial.setting, ()))
        )

    def recorded(self) -> dict[Trial, Collection[str]]:
        """Returns the columns that each trial has for its first task, if it has finished that."""
        found: dict[Trial, Collection[str]] = {}
        if paused := self.checkpoints.paused():
            table = read_paused(self.folder)
            first = table.loc[(table["task"] == 0) & ~table["diverged"].astype(bool)]
            for trial, filled in zip(rows.trials(first), first.notna().to_numpy(), strict=True):
                if trial in paused:
                    found[trial] = set(first.columns[filled])
        return found | self.results.columns

    def kept_steps(self, spec: PackSpec, first: int, last: int) -> list[int]:
        """Returns the steps from `first` to `last` at which a pack's models are to be kept."""
        return sorted(it for it in self._kept.get(spec.experiment.name, ()) if first <= it <= last)

    def step(self, spec: PackSpec, trial: Trial) -> int | None:
        """Returns a trial's current step, or None if it is finished or has reached `spec.stop`."""
        step = self.checkpoints.step(trial)
        paused = spec.stop < spec.total_steps and step >= spec.stop
        return None if paused or trial in self.finished else step

    def lacking(self, specs: Iterable[PackSpec]) -> set[Trial]:
        """Returns the trials that are unfinished and have not reached their pack's `stop`."""
        return {it for spec in specs for it in spec.trials if self.step(spec, it) is not None}

    def unfinished(self, specs: Iterable[PackSpec]) -> list[tuple[int, PackSpec]]:
        """Returns the `lacking` trials as packs, each with its current step."""
        return [part for spec in specs for part in spec.split(functools.partial(self.step, spec))]

    def claims(self) -> list[Claim]:
        """Returns the claims of the launches that are alive."""
        return claims.read(self.folder)

    def claim(self, trials: Iterable[Trial]) -> bool:
        """Claims all of these trials, unless another launch has any, and returns whether it did."""
        self._lease = claims.take(self.folder, trials)
        return self._lease is not None

    def note(self, step: int, speed: float) -> None:
        """Passes a pack's progress on to its claim, if this host holds that."""
        if self._lease:
            self._lease.note(step, speed)

    def release(self) -> None:
        """Gives up the claim, if there is one."""
        if self._lease:
            self._lease.release()
        self._lease = None

    def finish(self, trials: Iterable[Trial]) -> None:
        """Counts trials as finished, and deletes their checkpoints."""
        self.finished.update(trials)
        self.checkpoints.prune(self.finished)

    def tidy(self) -> None:
        """Clears away what killed launches left behind."""
        self.checkpoints.prune(self.finished)
        self.checkpoints.tidy(alone=lambda: not self.claims())
        for part in ("", "results", "races", "running"):
            files.remove_partial(self.folder / part)

    def rows(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Returns the rows of finished trials, and those that paused trials have so far."""
        # In the order in which a trial passes through them, so that none slips between the two.
        paused, finished = read_paused(self.folder), read_results(self.folder)
        done = set(rows.trials(finished[finished["task"] == 0]))
        return finished, paused.loc[[trial not in done for trial in rows.trials(paused)]]
