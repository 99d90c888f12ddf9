"""The Grain loader: one element per block of steps, for all seeds of a pack."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import grain

from core.data import Batches, EvalSet
from streams.shifts import Task
from streams.stream import Stream


@dataclasses.dataclass(frozen=True)
class Block:
    """Consecutive steps of one task.

    Attributes:
        start, stop: The steps done before and after it, over all tasks.
        starts_task, ends_task: Whether it holds the task's first step, and its last.
        batches: One entry per seed.
        eval_sets: Likewise if the block ends a task, else empty.
    """

    start: int
    stop: int
    starts_task: bool
    ends_task: bool
    batches: list[Batches]
    eval_sets: list[EvalSet]


def blocks(stream: Stream, seeds: Sequence[int], length: int, start: int = 0) -> grain.IterDataset:
    """The blocks from step `start` to the stream's end, each of at most `length` steps.

    An element per example would be as slow as training; an element per block costs nothing,
    and so needs no reader threads.
    """
    per_task = math.ceil(stream.steps / length)

    @functools.lru_cache(maxsize=1)
    def tasks_at(index: int) -> list[Task]:
        return [stream.task(seed, index) for seed in seeds]

    def load(number: int) -> Block:
        index, within = divmod(number, per_task)
        offset, tasks = index * stream.steps, tasks_at(index)
        first = max(within * length, start - offset)
        last = min((within + 1) * length, stream.steps)
        batches = [
            stream.batches(task, seed, index, first, last)
            for task, seed in zip(tasks, seeds, strict=True)
        ]
        ends_task = last == stream.steps
        size = max(map(stream.eval_batches, tasks))
        eval_sets = [stream.eval_set(task, size) for task in tasks if ends_task]
        return Block(offset + first, offset + last, first == 0, ends_task, batches, eval_sets)

    index, within = divmod(start, stream.steps)
    numbers = grain.MapDataset.range(index * per_task + within // length, stream.tasks * per_task)
    return numbers.map(load).to_iter_dataset(
        grain.ReadOptions(num_threads=0, prefetch_buffer_size=0)
    )
