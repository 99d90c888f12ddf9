"""A launch's training: pack after pack, and what to do when one is interrupted."""

import logging
import time
from collections.abc import Callable, Sequence

from etils import epath

from core.checkpoint import DamagedCheckpoint
from launch import hosts, signals
from launch.backend import Hardware
from launch.keys import Keys
from launch.plan import Job
from launch.progress import Display, console
from launch.schedule import Order, Schedule
from launch.store.claims import Lapsed
from launch.trainer import Trainer

_log = logging.getLogger("launch")


def train(
    jobs: Sequence[Job],
    out: epath.Path,
    hardware: Hardware,
    keys: Keys,
    patient: bool = True,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Trains the trials of these jobs that the folder lacks.

    Trials that another launch is at come last. A `patient` launch waits for them, and takes over
    if that launch dies. Any other leaves them as soon as that launch shows a sign of life.

    Raises:
        Stopped: On a signal, after saving.
    """
    pod, schedule = hosts.current(), Schedule(jobs, out, keys.keep_models)
    with pod.together():
        if not pod.lead(lambda: _survey(jobs, schedule)):
            return
    display = Display(sum(len(job.trials) for job in jobs), clock, quiet=not pod.leads)
    trainer = Trainer(pod, hardware, keys, schedule, display, clock)
    dispatcher = _Dispatcher(jobs, hardware, schedule, display, patient)
    with signals.deferred(), display, pod.together():
        while True:
            if any(pod.gather(signals.requested())):
                raise signals.Stopped
            try:
                order, waiting = pod.lead(dispatcher.next)
                if order:
                    _attempt(trainer, Order(*order), jobs)
                elif not waiting:
                    break
            finally:
                schedule.release()
        pod.lead(schedule.tidy)


def _survey(jobs: Sequence[Job], schedule: Schedule) -> bool:
    """Says what the folder holds already, and whether there is anything to train."""
    schedule.refresh()
    schedule.tidy()
    trials = {trial for job in jobs for trial in job.trials}
    left, say = trials - schedule.settled, console().print
    if not left:
        say(f"All {len(trials):,} trials are stored already: nothing to train.")
    if paused := left & schedule.checkpoints.paused().keys():
        say(f"Resuming {len(paused):,} trials from their checkpoints.")
    if again := left & schedule.results.trials:
        say(f"{len(again):,} stored trials kept no model, and are trained again for it.")
    return bool(left)


def _attempt(trainer: Trainer, order: Order, jobs: Sequence[Job]) -> None:
    """Trains a pack, or leaves the schedule ready to hand its trials out again."""
    pod, schedule, job = trainer.hosts, trainer.schedule, order.pack(jobs)
    try:
        with pod.together():
            trainer.run(job, order)
    except DamagedCheckpoint as error:
        if pod.leads:
            schedule.checkpoints.distrust(error)
    except MemoryError:
        if pod.leads:
            schedule.halve(order.job, job)
            _log.warning(
                "A pack of %d trials ran out of memory. It goes on in halves.", len(job.trials)
            )
    except Lapsed:
        _log.warning("This launch stood still for too long. It goes on from what is stored.")
    else:
        if pod.leads:
            schedule.complete(job)


class _Dispatcher:
    """The first host's choice between training a pack, waiting and leaving."""

    def __init__(
        self,
        jobs: Sequence[Job],
        hardware: Hardware,
        schedule: Schedule,
        display: Display,
        patient: bool,
    ) -> None:
        self._schedule, self._display, self._patient = schedule, display, patient
        self._costs = [(job, job.step_seconds(hardware) / len(job.trials)) for job in jobs]
        self._idle_since: float | None = None

    def next(self) -> tuple[Order | None, bool]:
        """The pack to train, or else whether to ask again."""
        schedule = self._schedule
        order = schedule.next()
        self._count()
        if order or not schedule.rivals:
            self._idle_since = None
            return order, False
        if self._idle_since is None:
            self._idle_since = time.time()
            others = ", ".join(sorted({f"{c.pid} on {c.host}" for c in schedule.rivals}))
            plan = "Waiting for them." if self._patient else "Leaving them to it, if it is alive."
            console().print(f"Another launch (process {others}) has the remaining trials. {plan}")
        if not self._patient and all(c.renewed > self._idle_since for c in schedule.rivals):
            return None, False
        schedule.pause()
        return None, True

    def _count(self) -> None:
        finished, checkpoints = self._schedule.settled, self._schedule.checkpoints
        left = [
            (job.stop - checkpoints.step(trial)) * cost
            for job, cost in self._costs
            for trial in job.trials
            if trial not in finished
        ]
        self._display.expect(len(left), sum(left))
