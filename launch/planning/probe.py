"""Timing a pack on the real training path, without storing anything."""

import dataclasses
import functools
import itertools
import time
import timeit
from collections.abc import Callable, Iterator

import numpy as np

from core import probe
from core.data import Evaluation
from core.engine.pack import Pack
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware
from streams import retention
from streams.loader import LoadedBlock
from streams.retention import Retention


@dataclasses.dataclass
class Probe:
    """A pack that trains for as long as it is asked to, starting over when its stream ends.

    Attributes:
        length: The steps of a block; None takes what a launch would.
    """

    spec: PackSpec
    hardware: Hardware
    length: int | None = None

    @functools.cached_property
    def pack(self) -> Pack:
        """The trials, on the devices."""
        spec, layout = self.spec, self.spec.layout(self.hardware)
        return Pack(spec.trial_spec, spec.rules, spec.seeds, spec.experiment.examples, layout)

    def warm_up(self) -> float:
        """Compiles and trains the first block. Returns the seconds that this took."""
        began = time.perf_counter()
        self.step_seconds(0)
        return time.perf_counter() - began

    def step_seconds(self, duration: float) -> float:
        """The time of one step of the pack, over whole blocks that last at least `duration`."""
        began, steps = time.perf_counter(), 0
        while not steps or time.perf_counter() - began < duration:
            block = next(self._blocks)
            self.pack.train(block.batches, block.start, block.starts_task)
            steps += block.stop - block.start
        self.pack.wait()
        return (time.perf_counter() - began) / steps

    def scoring_seconds(self) -> tuple[float, float]:
        """The time of compiling what ends a task, and its mean time. A large set is sampled."""
        stream, seeds = self.spec.experiment.stream, self.spec.seeds
        whole = stream.evaluation_of(stream.task(seeds[0], 0))
        # Scoring an example takes about a third of what training on it does.
        example_seconds = self.spec.step_seconds(self.hardware) / stream.batch_size / 3
        batch_seconds = example_seconds * stream.evaluation_batch
        most = max(1, int(1 / batch_seconds))
        sets = {name: it.resized(min(most, len(it.splits))) for name, it in whole.sets.items()}
        size, sample = (sum(len(it.splits) for it in each.values()) for each in (whole.sets, sets))
        spec = self.spec.trial_spec
        evaluations = [Evaluation(sets, whole.sample, whole.sample)] * len(seeds)
        if spec.records(Retention) and (earlier := retention.held_out(stream, seeds[0], 0)):
            slots = np.minimum(np.arange(1, stream.tasks + 1), retention.SLOTS)
            size += slots.mean() * len(earlier.splits)
        compiling, seconds = _twice(lambda: self.pack.measure(stream.steps, evaluations))
        seconds *= size / sample if size else 1
        if spec.records(probe.Probe):
            batches = next(self._blocks).batches
            more, probing = _twice(lambda: self.pack.probe(batches, evaluations))
            compiling += more
            seconds += probing * len(probe.probed_tasks(stream.tasks)) / stream.tasks
        return compiling, seconds

    @functools.cached_property
    def _blocks(self) -> Iterator[LoadedBlock]:
        length = self.length or self.spec.block_length(self.hardware)
        passes = itertools.repeat(self.spec.blocks(length, ahead=1))
        found = itertools.chain.from_iterable(passes)
        return (block for block in found if block.stop - block.start == length)


def _twice(run: Callable[[], object]) -> tuple[float, float]:
    """The seconds that a function's first call spends compiling, and those of its second."""
    first, second = timeit.repeat(run, number=1, repeat=2)
    return max(first - second, 0), second
