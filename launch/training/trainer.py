"""The training loop: it feeds blocks to a pack, and between blocks reports, saves and may stop."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

from core.engine.checkpoint import Arrays
from core.engine.pack import Pack
from core.errors import InputError
from launch.planning.plan import PackSpec
from launch.runtime import signals
from launch.runtime.backend import Hardware
from launch.runtime.hosts import Hosts
from launch.runtime.progress import Display
from launch.settings.keys import Keys
from launch.store import rows
from launch.store.store import Store
from launch.training.running import RunningPack
from launch.training.saver import Saver


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Trains one pack at a time on this host's devices."""

    hosts: Hosts
    hardware: Hardware
    keys: Keys
    store: Store
    display: Display
    clock: Callable[[], float]
    show: Callable[[PackSpec, Arrays], None]

    def run(self, spec: PackSpec) -> None:
        """Trains a pack from the step where it stands to its pause or its end, and stores it.

        Raises:
            Stopped: On a signal, after saving.
        """
        self.stop_if_asked()  # A stop does not wait for the pack's programs to be compiled.
        step = self.store.checkpoints.step(spec.trials[0])
        running = self._load(spec, step)
        with Saver(self.store) as saver:
            self._advance(running, step, saver)
            if spec.stop < spec.total_steps:
                saver.save(running, spec.stop)
        if spec.stop == spec.total_steps:
            self._store(running)

    def stop_if_asked(self, save: Callable[[], None] = lambda: None) -> None:
        """Saves and raises if a signal has arrived, or another host has stopped or failed."""
        if signals.requested():
            save()
            raise signals.Stopped
        if self.hosts.recalled():
            save()
            self.hosts.leave()

    def _load(self, spec: PackSpec, step: int) -> RunningPack:
        state, history, checkpoints = None, {}, self.store.checkpoints
        if step:
            sources = checkpoints.sources(spec.trials)
            snapshot = checkpoints.load(spec.trials, sources)
            try:
                state, history = snapshot.restore(spec.outline), snapshot.history
            except ValueError as error:
                raise InputError(
                    f"The checkpoint {sources[0]} does not fit {spec.method.name} as it is "
                    f"now: {error}. Undo the change to the method or model, or choose another "
                    "folder with out=."
                ) from error
        layout = spec.layout(self.hardware)
        pack = Pack(
            spec.trial_spec, spec.rules, spec.seeds, spec.experiment.examples, layout, state
        )
        return RunningPack(spec, pack, history)

    def _advance(self, running: RunningPack, start: int, saver: Saver) -> None:
        """Trains up to the pack's stop. One that runs to the end may stop once all has diverged."""
        spec, every, hosts = running.spec, self.keys.checkpoint_every, self.hosts.count
        work, trials = spec.step_seconds(self.hardware), len(spec.trials)
        length, saved, first = spec.block_length(self.hardware), self.clock(), None
        counted = start
        loader = iter(spec.blocks(length, start, ahead=2))
        with contextlib.closing(loader):
            for block in loader:
                running.train(block)
                if block.ends_task:
                    self.show(spec, running.history)
                    saver.keep_models(running, block.stop)
                # The devices are still at this block, unless its task has been scored.
                now, done = self.clock(), block.stop if block.ends_task else block.start
                # The first host reports for all, and takes the others to be as quick.
                steps, counted = hosts * (done - counted), done
                # The time up to the first block goes to compiling and loading.
                self.display.advance(work * steps, trials * steps, timed=first is not None)
                first = first or (now, done)
                speed = trials * (done - first[1]) / max(now - first[0], 1e-9)
                self.store.note(block.stop, speed)
                if block.stop == spec.stop or (running.diverged and spec.stop == spec.total_steps):
                    return
                save = functools.partial(saver.save, running, block.stop)
                self.stop_if_asked(save)
                # A slow disk delays the next save and not the training, unless all are wanted.
                if (not saver.busy() or not every) and now - saved >= every:
                    save()
                    saved = self.clock()

    def _store(self, running: RunningPack) -> None:
        spec = running.spec
        history = rows.padded(running.history, spec.experiment.stream.tasks)
        # Some may have their rows already, and have been trained again for their models.
        self.store.results.store(rows.table(spec, history))
        self.store.finish(spec.trials)
