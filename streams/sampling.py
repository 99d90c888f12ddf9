"""What streams share in choosing examples: epochs, gradual change, and batches for scoring."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Int

from core.data import Batches, Transition
from core.random import host_generator
from streams.shifts import Task
from streams.stream import Stream

Draw = Callable[[Task, int, int, int, int], Batches]
"""Gives a task's own batches, from the arguments of `Stream.batches`."""


def epochs(size: int, seed: int, index: int, first: int, last: int) -> Int[np.ndarray, " chosen"]:
    """Returns positions `first` to `last` of an endless series of shuffles of `range(size)`.

    The shuffles depend on the seed and on the task's `index`.
    """
    orders = [
        host_generator(seed, "order", index, epoch).permutation(size)
        for epoch in range(first // size, math.ceil(last / size))
    ]
    return np.concatenate(orders)[first % size :][: last - first]


def with_transition(
    stream: Stream, share: float, draw: Draw, task: Task, seed: int, index: int, steps: range
) -> Batches:
    """Returns some steps of a task, over whose first `share` the previous task fades out."""
    start, stop = steps.start, steps.stop
    own = draw(task, seed, index, start, stop)
    if not share:
        return own
    # Over the first `length` steps, an example is of the previous task with a chance that falls.
    length = round(share * stream.lengths[index]) if index else 0
    old, previous = own, np.zeros(own.indices.shape[:2], bool)
    if start < length:
        done, before = int(stream.lengths[index - 1]), stream.task(seed, index - 1)
        old = draw(before, seed, index - 1, done + start, done + stop)
        generator = host_generator(seed, "transition", index)
        generator.bit_generator.advance(start * stream.batch_size)  # pyright: ignore
        chance = 1 - np.arange(start + 1, stop + 1) / (length + 1)
        previous = generator.random(previous.shape) < chance[:, None]
    first = stream.ends[index] - stream.lengths[index]
    return _mixed(own, old, previous, first + start, first + length)


def in_batches(parts: Sequence[np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the examples of the splits in batches of `size`, and each one's split or -1."""
    examples = np.concatenate(parts)
    splits = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts])
    splits = np.pad(splits, (0, -len(splits) % size), constant_values=-1).reshape(-1, size)
    padding = [(0, splits.size - len(examples))] + [(0, 0)] * (examples.ndim - 1)
    return np.pad(examples, padding).reshape(*splits.shape, *examples.shape[1:]), splits


def _mixed(new: Batches, old: Batches, previous: np.ndarray, start: int, stop: int) -> Batches:
    """The new task's batches, with the old task's examples wherever `previous` is true."""
    either = None
    if new.class_mask is not None:
        either = np.logical_or(new.class_mask, True if old.class_mask is None else old.class_mask)
    counts = (np.asarray(it, np.int32) for it in (start, stop))
    indices, targets = new.indices.copy(), new.targets.copy()
    indices[previous], targets[previous] = old.indices[previous], old.targets[previous]
    transition = Transition(old.view, old.augmentation, either, previous, *counts)
    return dataclasses.replace(new, indices=indices, targets=targets, transition=transition)
