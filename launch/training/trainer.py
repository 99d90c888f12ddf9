"""The training loop: it feeds blocks to a pack, and between blocks reports, saves and may stop."""

import dataclasses
from collections.abc import Callable, Iterator

from core.engine.checkpoint import Snapshot
from core.engine.pack import Pack
from core.errors import InputError
from launch.planning import shards
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.runtime import signals
from launch.runtime.backend import Hardware
from launch.runtime.errors import out_of_memory
from launch.runtime.hosts import Hosts
from launch.runtime.progress import Display
from launch.settings.keys import Keys
from launch.store import rows
from launch.store.store import Store
from launch.training.running import RunningPack
from launch.training.schedule import Assignment
from streams.loader import Block, blocks


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains one pack at a time, in step with the other hosts."""

    hosts: Hosts
    hardware: Hardware
    keys: Keys
    store: Store
    display: Display
    clock: Callable[[], float]

    def run(self, spec: PackSpec, order: Assignment) -> None:
        """Trains a pack from where it stands to its pause or its end, and stores it.

        Raises:
            Stopped: On a signal, after saving.
            MemoryError: The pack is too large for a device or the host.
        """
        try:
            running = self._load(spec, order)
            self._advance(spec, running, order.step)
            if spec.stop < spec.total_steps:
                self._save(spec, running, spec.stop)
            elif running:
                self._store(running, order)
        except Exception as error:
            if not out_of_memory(error):
                raise
            raise MemoryError from error

    def _load(self, spec: PackSpec, order: Assignment) -> RunningPack | None:
        if (own := shards.host_part(spec, self.hosts.index, self.hosts.count)) is None:
            return None
        state, history = None, {}
        if order.step:
            snapshot = self.store.checkpoints.load(own.trials, order.sources)
            try:
                state, history = snapshot.restore(own.outline), snapshot.history
            except ValueError as error:
                raise InputError(
                    f"The checkpoint {order.sources[0]} does not fit {spec.method.name} as it is "
                    f"now: {error}. Undo the change to the method or model, or choose another "
                    "folder with out=."
                ) from error
        devices = [d for d in self.hardware.devices if d.process_index == self.hosts.index]
        pack = Pack(own.problem, own.rules, own.seeds, own.experiment.examples, devices, state)
        return RunningPack(own, pack, history)

    def _advance(self, spec: PackSpec, running: RunningPack | None, start: int) -> None:
        """Trains up to the pack's stop. One that runs to the end may stop once all has diverged."""
        work, trials = spec.step_seconds(self.hardware), len(spec.trials)
        saved, first = self.clock(), None
        for block in self._blocks(spec, running, start):
            if running:
                running.train(block)
            now, steps = self.clock(), block.stop - block.start
            first = first or (now, block.stop)  # The first block's time goes to compiling.
            self.display.advance(work * steps, trials * steps)
            speed = trials * (block.stop - first[1]) / max(now - first[0], 1e-9)
            self.store.note(block.stop, speed)
            due = now - saved >= self.keys.checkpoint_every
            votes = self.hosts.gather([signals.requested(), due, not running or running.diverged])
            stopping, due, diverged = zip(*votes, strict=True)
            if block.stop == spec.stop or (all(diverged) and spec.stop == spec.total_steps):
                return
            if any(stopping) or any(due):
                self._save(spec, running, block.stop)
                saved = self.clock()
            if any(stopping):
                raise signals.Stopped

    def _blocks(self, spec: PackSpec, running: RunningPack | None, start: int) -> Iterator[Block]:
        # A host without trials still counts the blocks, so that it votes as often as the others.
        seeds = running.spec.seeds if running else spec.seeds[:1]
        return iter(blocks(spec.experiment.stream, seeds, spec.block_length(self.hardware), start))

    def _save(self, spec: PackSpec, running: RunningPack | None, step: int) -> None:
        checkpoints = self.store.checkpoints
        own = running and (running.spec, Snapshot.of(running.pack.state(), running.history))
        saved = checkpoints.save(spec, step, self.hosts, own)
        self.hosts.lead(lambda: checkpoints.commit(saved, self.store.finished))

    def _store(self, running: RunningPack, order: Assignment) -> None:
        if self.keys.keep_models:
            self.store.models.store(running.spec, running.pack.models())
        history = rows.padded(running.history, running.spec.experiment.stream.tasks)
        stored = {Trial(*trial) for trial in order.stored}
        self.store.results.store(rows.table(running.spec, history), stored)
