"""The Grain loader: one element per block of steps, for all seeds of a pack."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import grain
import jax
import numpy as np

from core.data import Batches, EvalSet, Evaluation, TrainingSet
from core.errors import InputError
from streams import retention
from streams.shifts import Task
from streams.stream import Stream


@dataclasses.dataclass(frozen=True)
class LoadedBlock:
    """Consecutive steps of one task.

    Attributes:
        start: The steps done before the block, over all tasks.
        stop: The steps done after it.
        starts_task: Whether it holds the task's first step.
        ends_task: Whether it holds the task's last step.
        task: The task's index.
        task_steps: The length of the whole task.
        batches: One entry per seed.
        evaluations: One entry per seed if the block ends a task, else empty.
    """

    start: int
    stop: int
    starts_task: bool
    ends_task: bool
    task: int
    task_steps: int
    batches: list[Batches]
    evaluations: list[Evaluation]


def blocks(
    stream: Stream,
    seeds: Sequence[int],
    length: int,
    start: int = 0,
    *,
    ahead: int = 0,
    training_sets: bool = False,
    earlier_tasks: bool = False,
    next_samples: bool = False,
) -> grain.IterDataset:
    """Returns the blocks from step `start` to the stream's end, each of at most `length` steps.

    Grain's element is a whole block, since one per example would be as slow as training. A thread
    prepares up to `ahead` blocks before they are asked for, and shuffles the seeds on all cores.
    With `training_sets`, each block also holds all of its task's training examples. With
    `earlier_tasks`, a task ends with the evaluation sets that retention is measured on. With
    `next_samples`, it ends with a sample of the next task too.
    """
    firsts = np.r_[0, np.cumsum(-(-stream.lengths // length))]  # Each task's first block.
    offsets = np.r_[0, stream.ends]
    earlier = retention.loader(stream, len(seeds)) if earlier_tasks else lambda seed, index: {}

    @functools.lru_cache(maxsize=1)
    def tasks_at(index: int) -> tuple[list[Task], list[TrainingSet | None]]:
        tasks = [stream.task(seed, index) for seed in seeds]
        if len({jax.tree.structure((t.view, t.class_mask, t.augmentation)) for t in tasks}) > 1:
            raise InputError(
                f"{stream.name} gives task {index} a view, class_mask or "
                "augmentation whose kind depends on the seed. Let only their arrays differ."
            )
        return tasks, [stream.training_set(task) if training_sets else None for task in tasks]

    def evaluation(task: Task, seed: int, index: int) -> Evaluation:
        own, ahead = stream.evaluation_of(task), None
        if next_samples and index + 1 < stream.tasks:
            ahead = stream.evaluation_of(stream.task(seed, index + 1)).sample
        return Evaluation(own.sets | earlier(seed, index), own.sample, ahead)

    def load(number: int) -> LoadedBlock:
        index = int(firsts.searchsorted(number, "right")) - 1
        within, offset = number - int(firsts[index]), int(offsets[index])
        steps, (tasks, wholes) = int(stream.lengths[index]), tasks_at(index)
        first, last = max(within * length, start - offset), min((within + 1) * length, steps)
        draw = functools.partial(stream.batches, index=index, start=first, stop=last)
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # NumPy shuffles without the GIL.
            drawn = zip(pool.map(draw, tasks, seeds), wholes, strict=True)
        batches = [dataclasses.replace(it, training_set=whole) for it, whole in drawn]
        ending = zip(tasks, seeds, strict=True) if last == steps else ()
        evaluations = _padded([evaluation(task, seed, index) for task, seed in ending])
        place = offset + first, offset + last, first == 0, last == steps
        return LoadedBlock(*place, index, steps, batches, evaluations)

    index = offsets.searchsorted(start, "right") - 1
    first = firsts[index] + (start - offsets[index]) // length
    numbers = grain.MapDataset.range(int(first), int(firsts[-1]))
    return numbers.map(load).to_iter_dataset(
        grain.ReadOptions(num_threads=min(ahead, 1), prefetch_buffer_size=ahead)
    )


def first_batch(stream: Stream) -> Batches:
    """Returns the first step of seed 0, with its training set, for tracing a method."""
    (batches,) = next(iter(blocks(stream, [0], 1, training_sets=True))).batches
    return dataclasses.replace(batches, transition=None)


def _padded(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Gives all seeds the same evaluation sets with as many batches, so that they stack."""
    largest: dict[str, EvalSet] = {}
    for name, found in (entry for it in evaluations for entry in it.sets.items()):
        largest[name] = max(largest.get(name, found), found, key=lambda it: len(it.splits))

    def padded(sets: dict[str, EvalSet]) -> dict[str, EvalSet]:
        return {
            name: (sets[name] if name in sets else like.resized(0)).resized(len(like.splits))
            for name, like in largest.items()
        }

    return [dataclasses.replace(it, sets=padded(it.sets)) for it in evaluations]
