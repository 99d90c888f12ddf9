"""What a launch trains next, given what the folder holds and what other launches are at."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from core.errors import InputError
from launch.planning import plan
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.store import claims
from launch.store.claims import Claim
from launch.store.store import Store


class Assignment(NamedTuple):
    """Trials of one pack that stand at one step, in a form that can be sent to other hosts.

    Attributes:
        spec: Its number among the launch's packs.
        sources: The checkpoints that hold the trials.
        stored: Those whose rows are stored already, and that are trained for their models.
    """

    spec: int
    configs: list[str]
    seeds: list[int]
    step: int
    sources: list[str]
    stored: list[Trial]

    def pack(self, specs: Sequence[PackSpec]) -> PackSpec:
        """The trials as a pack of their own."""
        spec = specs[self.spec]
        if len(self.configs) * len(self.seeds) == len(spec.trials):
            return spec  # It has already traced its shapes.
        return spec.part((c for c in spec.configs if c.label in self.configs), self.seeds)


class Schedule:
    """Hands out packs, each under a claim. Of several hosts, only the first uses it.

    Attributes:
        settled: The finished trials, and those that have come as far as their pack asks.
        other_claims: The claims that kept the last call of `next` from the trials that are left.
    """

    def __init__(self, specs: Sequence[PackSpec], store: Store) -> None:
        self._store = store
        self._queue = list(enumerate(specs))
        self.other_claims: list[Claim] = []
        self._pauses = {
            t: spec.stop for spec in specs if spec.stop < spec.steps for t in spec.trials
        }

    @property
    def settled(self) -> set[Trial]:
        paused = [t for t, stop in self._pauses.items() if self._store.checkpoints.step(t) >= stop]
        return self._store.finished.union(paused) if paused else self._store.finished

    def next(self) -> Assignment | None:
        """Claims the first pack that is free. None if all are finished or in other hands."""
        while True:
            settled = self.settled
            self._queue = [
                entry for entry in self._queue if not settled.issuperset(entry[1].trials)
            ]
            others = self._store.claims()
            if not (free := self._free({name for claim in others for name in claim.names})):
                left = {trial for _, spec in self._queue for trial in spec.trials} - settled
                self.other_claims = [claim for claim in others if not left.isdisjoint(claim.names)]
                return None
            number, step, spec = free
            granted = self._store.claim(spec.trials)
            self._store.refresh()  # Only under the claim is it certain where the trials stand.
            if granted and all(self._step(trial) == step for trial in spec.trials):
                labels = [config.label for config in spec.configs]
                stored = [trial for trial in spec.trials if trial in self._store.results.trials]
                sources = self._store.checkpoints.sources(spec.trials)
                return Assignment(number, labels, list(spec.seeds), step, sources, stored)
            self._store.release()

    def complete(self, spec: PackSpec) -> None:
        """Counts a pack as finished, and deletes its checkpoints, unless it only had to pause."""
        if spec.stop == spec.steps:
            self._store.finish(spec.trials)

    def halve(self, number: int, spec: PackSpec) -> None:
        """Puts packs of half the size in the place of one that ran out of memory."""
        if len(spec.trials) == 1:
            raise InputError(
                f"Even a single trial of {spec.method.name} on {spec.experiment.name} does not fit "
                "in the device's memory. Free the device of other programs, use a larger one, or "
                "lower batch_size or widths in a new folder. What was trained is saved."
            )
        halves = plan.divide(spec, (len(spec.trials) + 1) // 2)
        self._queue[:0] = [(number, half) for half in halves]

    def pause(self) -> None:
        """Gives other launches a moment to get on."""
        time.sleep(1)
        self._store.refresh()

    def _step(self, trial: Trial) -> int | None:
        step = self._store.checkpoints.step(trial)
        return (
            None
            if trial in self._store.finished or step >= self._pauses.get(trial, math.inf)
            else step
        )

    def _free(self, busy: set[claims.Name]) -> tuple[int, int, PackSpec] | None:
        for number, spec in self._queue:
            for step, part in spec.split(
                lambda trial: None if trial in busy else self._step(trial)
            ):
                return number, step, part
        return None
