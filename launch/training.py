"""The training loop: it feeds blocks to packs, and between blocks reports, saves and may stop."""

import dataclasses
import threading
import time
from collections.abc import Callable, Sequence

from etils import epath

from core.checkpoint import Arrays, Snapshot
from core.errors import InputError
from core.pack import Pack
from launch import folder, rows, signals
from launch.backend import Hardware
from launch.checkpoints import Checkpoints
from launch.experiment import Trial
from launch.plan import Job
from launch.progress import Display, console
from streams.loader import blocks
from studies.folder import finished_trials


def train(
    jobs: Sequence[Job],
    out: epath.Path,
    hardware: Hardware,
    checkpoint_every: float,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """Trains the trials of these jobs that the folder lacks.

    Raises:
        Stopped: On a signal, after saving.
    """
    finished = {Trial(*trial) for trial in finished_trials(out)}
    checkpoints = Checkpoints(out)
    trials = [trial for job in jobs for trial in job.trials]
    done = sum(trial in finished for trial in trials)
    if done == len(trials):
        console().print(f"All {done:,} trials are stored already: nothing to train.")
    work = sum(
        (job.steps - checkpoints.step(trial)) * job.step_seconds(hardware) / len(job.trials)
        for job in jobs
        for trial in job.trials
        if trial not in finished
    )
    for job in jobs:
        checkpoints.prune(job, finished)
    if done < len(trials):
        with signals.deferred() as stop, Display(done, len(trials), work) as display:
            trainer = _Trainer(
                out, hardware, checkpoints, finished, display, stop, checkpoint_every, clock
            )
            for job in jobs:
                trainer.finish(job)


@dataclasses.dataclass(frozen=True)
class _Trainer:
    out: epath.Path
    hardware: Hardware
    checkpoints: Checkpoints
    finished: set[Trial]
    display: Display
    stop: threading.Event
    checkpoint_every: float
    clock: Callable[[], float]

    def finish(self, job: Job) -> None:
        """Trains what is left of a job. Trials that stand at one step share a pack."""
        work = job.step_seconds(self.hardware) / len(job.trials)
        while parts := job.split(self._step):
            if self.stop.is_set():
                raise signals.Stopped
            step, part = parts[0]
            snapshot = self.checkpoints.load(part, step) if step else None
            if step and snapshot is None:
                continue
            history = self._run(part, step, snapshot, work)
            folder.store(self.out, part, rows.table(part, history))
            self.finished.update(part.trials)
            self.checkpoints.prune(part, self.finished)
            self.display.done += len(part.trials)

    def _step(self, trial: Trial) -> int | None:
        return None if trial in self.finished else self.checkpoints.step(trial)

    def _run(self, job: Job, start: int, snapshot: Snapshot | None, work: float) -> Arrays:
        pack, stream = self._seat(job, snapshot), job.experiment.stream
        history = snapshot.history if snapshot else {}
        saved = self.clock()
        for block in blocks(stream, job.seeds, job.block_length(self.hardware), start):
            pack.train(block.batches, block.start, block.starts_task)
            if block.ends_task:
                measures = pack.measure(stream.steps, block.exams)
                history = rows.extend(history, measures, pack.diverged())
            trial_steps = len(job.trials) * (block.stop - block.start)
            self.display.advance(work * trial_steps, trial_steps)
            stopping = self.stop.is_set()
            due = stopping or self.clock() - saved >= self.checkpoint_every
            if due and block.stop < job.steps:
                self.checkpoints.save(job, block.stop, Snapshot.of(pack.state(), history))
                self.checkpoints.prune(job, self.finished)
                saved = self.clock()
                if stopping:
                    raise signals.Stopped
        return history

    def _seat(self, job: Job, snapshot: Snapshot | None) -> Pack:
        try:
            state = snapshot.restore(job.outline) if snapshot else None
        except ValueError as error:
            raise InputError(
                f"A checkpoint in {self.out} does not fit {job.method.name} as it is now: {error}. "
                "Undo the change to the method or model, or choose another folder with out=."
            ) from error
        examples, devices = job.experiment.examples, self.hardware.devices
        return Pack(job.problem, job.rules, job.seeds, examples, devices, state)
