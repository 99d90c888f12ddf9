"""The training loop: it feeds blocks to a pack, and between blocks reports, saves and may stop."""

import dataclasses
from collections.abc import Callable, Iterator

from core.engine.checkpoint import Arrays, Snapshot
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
from launch.training.schedule import Assignment
from streams.loader import Block, blocks


@dataclasses.dataclass
class _Share:
    """This host's trials of a pack, on its devices, with the measures of their finished tasks."""

    spec: PackSpec
    pack: Pack
    history: Arrays

    def train(self, block: Block) -> None:
        self.pack.train(block.batches, block.start, block.starts_task)
        if block.ends_task:
            measures = self.pack.measure(self.spec.experiment.stream.steps, block.eval_sets)
            self.history = rows.extend(self.history, measures, self.pack.diverged())

    @property
    def diverged(self) -> bool:
        return bool(self.history) and bool(self.history["diverged"][:, -1].all())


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
            share = self._seat(spec, order)
            self._advance(spec, share, order.step)
            if spec.stop < spec.steps:
                self._save(spec, share, spec.stop)
            elif share:
                self._store(share, order)
        except Exception as error:
            if not out_of_memory(error):
                raise
            raise MemoryError from error

    def _seat(self, spec: PackSpec, order: Assignment) -> _Share | None:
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
        return _Share(own, pack, history)

    def _advance(self, spec: PackSpec, share: _Share | None, start: int) -> None:
        """Trains up to the pack's stop. One that runs to the end may stop once all has diverged."""
        work, trials = spec.step_seconds(self.hardware), len(spec.trials)
        saved, first = self.clock(), None
        for block in self._blocks(spec, share, start):
            if share:
                share.train(block)
            now, steps = self.clock(), block.stop - block.start
            first = first or (now, block.stop)  # The first block's time goes to compiling.
            self.display.advance(work * steps, trials * steps)
            speed = trials * (block.stop - first[1]) / max(now - first[0], 1e-9)
            self.store.note(block.stop, speed)
            due = now - saved >= self.keys.checkpoint_every
            votes = self.hosts.gather([signals.requested(), due, not share or share.diverged])
            stopping, due, diverged = zip(*votes, strict=True)
            if block.stop == spec.stop or (all(diverged) and spec.stop == spec.steps):
                return
            if any(stopping) or any(due):
                self._save(spec, share, block.stop)
                saved = self.clock()
            if any(stopping):
                raise signals.Stopped

    def _blocks(self, spec: PackSpec, share: _Share | None, start: int) -> Iterator[Block]:
        # A host without trials still counts the blocks, so that it votes as often as the others.
        seeds = share.spec.seeds if share else spec.seeds[:1]
        return iter(blocks(spec.experiment.stream, seeds, spec.block_length(self.hardware), start))

    def _save(self, spec: PackSpec, share: _Share | None, step: int) -> None:
        checkpoints = self.store.checkpoints
        own = (share.spec, Snapshot.of(share.pack.state(), share.history)) if share else None
        saved = checkpoints.save(spec, step, self.hosts, own)
        self.hosts.lead(lambda: checkpoints.commit(saved, self.store.finished))

    def _store(self, share: _Share, order: Assignment) -> None:
        if self.keys.keep_models:
            self.store.models.store(share.spec, share.pack.models())
        history = rows.padded(share.history, share.spec.experiment.stream.tasks)
        stored = {Trial(*trial) for trial in order.stored}
        self.store.results.store(rows.table(share.spec, history), stored)
