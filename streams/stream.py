"""A seed's sequence of tasks and batches, by random access."""

import dataclasses
import math

import jax
import numpy as np

from core.data import Batches, EvalSet, Examples, Reorder
from core.engine.contract import user_code_errors
from core.errors import InputError
from core.random import host_generator
from streams.datasets import Dataset
from streams.shifts import Shift, Task

TRAIN_EXAM_LIMIT = 10_000
EVAL_BATCH = 256
SAMPLE = 512


@dataclasses.dataclass(frozen=True)
class Stream:
    """What every seed of a setting has in common.

    Attributes:
        dataset: The examples. Indices count its training examples, then its test examples.
        input_shape: The shape of one input as the model gets it.
        shift: Makes the tasks.
        tasks, steps, batch_size: Their number, the steps of each, and the examples per step.
        validation: The share of the training examples that is held out.
        evaluation: The most examples of each split that a task ends with; None for no limit.
    """

    dataset: Dataset
    input_shape: tuple[int, ...]
    shift: Shift
    tasks: int
    steps: int
    batch_size: int
    validation: float = 0.1
    evaluation: int | None = None

    def task(self, seed: int, index: int) -> Task:
        """One task of a seed's sequence."""
        base = self._unshifted(seed)
        name, generator = type(self.shift).__name__, host_generator(seed, "shift", index)
        with user_code_errors(f"Task {index} of {name}"):
            task = self.shift(base, index, self.tasks, generator)
            shape, labels = task.targets.shape, task.targets[task.train]
        if shape != base.targets.shape:
            raise InputError(f"{name} must keep one target for every example of the data set.")
        if base.classes and len(labels) and not 0 <= labels.min() <= labels.max() < base.classes:
            raise InputError(f"{name} must give task {index} labels from 0 to {base.classes - 1}.")
        if len(task.train) == 0 or not np.isin(task.train, base.train, kind="table").all():
            raise InputError(
                f"{name} must give task {index} some of `base.train` to "
                "train on, and no other examples."
            )
        return task

    def check(self, examples: Examples) -> None:
        """Refuses a shift that does not suit the data, or whose tasks the engine cannot take."""
        name, task = type(self.shift).__name__, self.task(seed=0, index=0)
        if self.shift.score_rule not in ("mean", "final"):
            raise InputError(f'{name}.score_rule must be "mean" or "final".')
        self.task(seed=0, index=self.tasks - 1)
        shown = jax.eval_shape(Examples.batch, examples, task.train[:1], task.view)
        if shown.shape[1:] != self.input_shape:
            raise InputError(f"The view of {name} must keep the inputs' shape {self.input_shape}.")

    def batches(self, task: Task, seed: int, index: int, start: int, stop: int) -> Batches:
        """Steps `start` to `stop` of task `index`, which walk through reshuffled epochs."""
        first, last, size = start * self.batch_size, stop * self.batch_size, len(task.train)
        epochs = [
            host_generator(seed, "order", index, epoch).permutation(task.train)
            for epoch in range(first // size, math.ceil(last / size))
        ]
        walk = np.concatenate(epochs)[first % size :][: last - first]
        return _select(task, walk.reshape(stop - start, self.batch_size))

    def eval_set(self, task: Task, batches: int) -> EvalSet:
        """The examples that a task is scored on, padded to that many batches."""
        parts = self._examined(task)
        indices = np.concatenate(parts)
        splits = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts])
        padding = (0, batches * EVAL_BATCH - len(indices))
        indices = np.pad(indices, padding).reshape(batches, EVAL_BATCH)
        splits = np.pad(splits, padding, constant_values=-1).reshape(indices.shape)
        sample = np.resize(task.train, (1, SAMPLE))  # A smaller task repeats its examples.
        return EvalSet(_select(task, indices), splits, _select(task, sample))

    def eval_batches(self, task: Task) -> int:
        """How many batches the task's evaluation needs."""
        return math.ceil(sum(map(len, self._examined(task))) / EVAL_BATCH)

    def _examined(self, task: Task) -> list[np.ndarray]:
        splits = (task.train[:TRAIN_EXAM_LIMIT], task.validation, task.test)
        return [split[: self.evaluation] for split in splits]

    def _unshifted(self, seed: int) -> Task:
        data = self.dataset
        count = len(data.train_targets)
        held_out = round(self.validation * count)
        if held_out == count:
            raise InputError(
                f"validation={self.validation} leaves none of the {count} examples to train on. "
                "Lower it."
            )
        generator = host_generator(seed, "split")
        order = generator.permutation(count).astype(np.int32)
        test = count + generator.permutation(len(data.test_targets)).astype(np.int32)
        return Task(
            train=order[held_out:],
            validation=order[:held_out],
            test=test,
            targets=np.concatenate([data.train_targets, data.test_targets]),
            view=Reorder(np.arange(math.prod(self.input_shape), dtype=np.int32)),
            input_shape=self.input_shape,
            classes=data.classes,
        )


def _select(task: Task, indices: np.ndarray) -> Batches:
    return Batches(task.view, indices, task.targets[indices])
