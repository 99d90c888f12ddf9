"""A launch's training: pack after pack, and what to do when one is interrupted."""

import logging
import time
from collections.abc import Callable, Sequence

from core.engine.checkpoint import DamagedCheckpoint
from launch.planning.plan import PackSpec
from launch.runtime import hosts, signals
from launch.runtime.backend import Hardware
from launch.runtime.errors import LeaseExpired
from launch.runtime.progress import Display, console
from launch.settings.keys import Keys
from launch.store.store import Store
from launch.training.schedule import Assignment, Schedule
from launch.training.trainer import Trainer

_log = logging.getLogger("launch")


def train(
    specs: Sequence[PackSpec],
    store: Store,
    hardware: Hardware,
    keys: Keys,
    wait_for_others: bool = True,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Trains the trials of these packs that the folder lacks.

    Trials that another launch is at come last. With `wait_for_others`, this one waits for them,
    and takes over if that launch dies. Without, it leaves as soon as that one shows a sign of life.

    Raises:
        Stopped: On a signal, after saving.
    """
    pod, schedule = hosts.current(), Schedule(specs, store)
    with pod.together():
        if not pod.lead(lambda: _survey(specs, schedule, store)):
            return
    display = Display(sum(len(spec.trials) for spec in specs), clock, quiet=not pod.leads)
    trainer = Trainer(pod, hardware, keys, store, display, clock)
    dispatcher = _Dispatcher(specs, hardware, schedule, store, display, wait_for_others)
    with signals.deferred(), display, pod.together():
        while True:
            if any(pod.gather(signals.requested())):
                raise signals.Stopped
            try:
                assignment, waiting = pod.lead(dispatcher.next)
                if assignment:
                    _attempt(trainer, schedule, Assignment(*assignment), specs)
                elif not waiting:
                    break
            finally:
                store.release()
        pod.lead(store.tidy)


def _survey(specs: Sequence[PackSpec], schedule: Schedule, store: Store) -> bool:
    """Says what the folder holds already, and whether there is anything to train."""
    store.refresh()
    store.tidy()
    trials = {trial for spec in specs for trial in spec.trials}
    left, say = trials - schedule.settled, console().print
    if not left:
        say(f"All {len(trials):,} trials are stored already: nothing to train.")
    if paused := left & store.checkpoints.paused().keys():
        say(f"Resuming {len(paused):,} trials from their checkpoints.")
    if again := left & store.results.trials:
        say(f"{len(again):,} stored trials kept no model, and are trained again for it.")
    return bool(left)


def _attempt(
    trainer: Trainer, schedule: Schedule, assignment: Assignment, specs: Sequence[PackSpec]
) -> None:
    """Trains a pack, or leaves the schedule ready to hand its trials out again."""
    pod, store, spec = trainer.hosts, trainer.store, assignment.pack(specs)
    try:
        with pod.together():
            trainer.run(spec, assignment)
    except DamagedCheckpoint as error:
        if pod.leads:
            store.checkpoints.mark_corrupt(error)
    except MemoryError:
        if pod.leads:
            schedule.halve(assignment.spec, spec)
            _log.warning(
                "A pack of %d trials ran out of memory. It goes on in halves.", len(spec.trials)
            )
    except LeaseExpired:
        _log.warning("This launch stood still for too long. It goes on from what is stored.")
    else:
        if pod.leads:
            schedule.complete(spec)


class _Dispatcher:
    """The first host's choice between training a pack, waiting and leaving."""

    def __init__(
        self,
        specs: Sequence[PackSpec],
        hardware: Hardware,
        schedule: Schedule,
        store: Store,
        display: Display,
        wait_for_others: bool,
    ) -> None:
        self._schedule, self._store, self._display = schedule, store, display
        self._waits = wait_for_others
        self._costs = [(spec, spec.step_seconds(hardware) / len(spec.trials)) for spec in specs]
        self._idle_since: float | None = None

    def next(self) -> tuple[Assignment | None, bool]:
        """The pack to train, or else whether to ask again."""
        schedule = self._schedule
        assignment = schedule.next()
        self._count()
        if assignment or not schedule.other_claims:
            self._idle_since = None
            return assignment, False
        if self._idle_since is None:
            self._idle_since = time.time()
            others = ", ".join(sorted({f"{c.pid} on {c.host}" for c in schedule.other_claims}))
            plan = "Waiting for them." if self._waits else "Leaving them to it, if it is alive."
            console().print(f"Another launch (process {others}) has the remaining trials. {plan}")
        if not self._waits and all(c.renewed > self._idle_since for c in schedule.other_claims):
            return None, False
        schedule.pause()
        return None, True

    def _count(self) -> None:
        finished, checkpoints = self._schedule.settled, self._store.checkpoints
        left = [
            (spec.stop - checkpoints.step(trial)) * cost
            for spec, cost in self._costs
            for trial in spec.trials
            if trial not in finished
        ]
        self._display.expect(len(left), sum(left))
