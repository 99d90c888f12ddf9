"""What a launch trains next, given what the folder holds and what other launches have claimed."""

import itertools
import time
from collections.abc import Iterator, Sequence

from core.errors import InputError
from launch.planning import plan
from launch.planning.plan import PackSpec
from launch.store import claims
from launch.store.claims import Claim
from launch.store.store import Store


class PackQueue:
    """Hands out packs, each under a claim.

    Attributes:
        other_claims: The claims that kept the last call of `next` from the trials that are left.
    """

    def __init__(self, specs: Sequence[PackSpec], store: Store) -> None:
        self._store = store
        self._queue = list(specs)
        self.other_claims: list[Claim] = []

    def next(self) -> PackSpec | None:
        """Claims and returns a pack of trials at one step, or None if all are done or claimed."""
        while True:
            step_of = self._store.step
            self._queue = [
                spec
                for spec in self._queue
                if any(step_of(spec, trial) is not None for trial in spec.trials)
            ]
            others = self._store.claims()
            if not (free := self._free({name for claim in others for name in claim.names})):
                left = self._store.lacking(self._queue)
                self.other_claims = [claim for claim in others if not left.isdisjoint(claim.names)]
                return None
            step, spec = free
            granted = self._store.claim(spec.trials)
            self._store.refresh()  # Only under the claim is it certain where the trials stand.
            if granted and all(self._store.step(spec, trial) == step for trial in spec.trials):
                return spec
            self._store.release()

    def upcoming(self, current: PackSpec) -> Iterator[PackSpec]:
        """Yields the packs that follow one, unless other launches take them first."""
        after = itertools.dropwhile(lambda spec: current.trials[0] not in spec.trials, self._queue)
        return itertools.islice(after, 1, None)

    def halve(self, spec: PackSpec) -> None:
        """Puts packs of half the size in the place of one that ran out of memory."""
        if len(spec.trials) == 1:
            raise InputError(
                f"Even a single trial of {spec.method.name} on {spec.experiment.name} does not fit "
                "in the device's memory. Free the device of other programs, use a larger one, or "
                "lower batch_size or widths in a new folder. What was trained is saved."
            )
        self._queue[:0] = plan.halve(spec)

    def pause(self) -> None:
        """Gives other launches a moment to get on."""
        time.sleep(1)
        self._store.refresh()

    def _free(self, busy: set[claims.Name]) -> tuple[int, PackSpec] | None:
        for spec in self._queue:
            for step, part in spec.split(
                lambda trial, spec=spec: None if trial in busy else self._store.step(spec, trial)
            ):
                # A whole pack has already traced its shapes.
                return step, spec if len(part.trials) == len(spec.trials) else part
        return None
