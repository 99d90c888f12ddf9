"""The stream of a data set that is held as arrays, whole, on each device."""

import dataclasses
import functools
import math
import os
import re
from numbers import Integral
from typing import Any, Self

import numpy as np

from core.data import OWN_TASK, Batches, EvalSet, Evaluation, Examples, TrainingSet
from core.engine.user_errors import user_code_errors
from core.errors import InputError
from core.objectives import Classification, Objective, Regression
from core.random import host_generator
from streams import datasets, sampling
from streams.inputs import Reader
from streams.shifts import Shift, Task
from streams.stream import EVAL_BATCH, SAMPLE, Stream, StreamKeys

TRAIN_EVAL_LIMIT = 10_000
_GYMNAX_NAME = re.compile(r"[A-Z]\w+-(v\d|MinAtar|bsuite|misc)(:.*)?")


@dataclasses.dataclass(frozen=True, eq=False)
class ArrayStream(Stream):
    """Walks through each task's training examples in reshuffled epochs.

    Attributes:
        dataset: The targets and the splits. Indices count training examples, then test examples.
        prepared: The data set's inputs, as the device gets them.
        validation: The share of the training examples that is held out.
        evaluation: The most examples of each split that are scored per task; None for no limit.
        transition: The share of each task over which batches pass from the previous task to it.
    """

    dataset: datasets.Dataset
    prepared: Examples
    shift: Shift
    tasks: int
    steps: int
    batch_size: int
    validation: float = 0.1
    evaluation: int | None = None
    transition: float = 0.0

    @classmethod
    def open(cls, keys: StreamKeys, reader: Reader) -> Self:
        examples = reader.examples(keys.dataset, keys.pool, keys.scaling, keys.tokens)
        sizes = keys.tasks, keys.steps, keys.batch_size, keys.validation, keys.evaluation
        return cls(reader.dataset(keys.dataset), examples, keys.shift, *sizes, keys.transition)

    @classmethod
    def label(cls, dataset: str) -> str:
        if _GYMNAX_NAME.fullmatch(dataset) and not os.path.exists(dataset):
            raise InputError(
                f"There is no file {dataset}. For the environment of that name, add "
                "preset=cartpole-quick, or preset=pendulum-quick for continuous actions."
            )
        return datasets.label(dataset)

    @property
    def identity(self) -> dict[str, Any]:
        found = {"dataset": self.dataset.name, "dataset_hash": self.dataset.fingerprint}
        return found | ({"transition": self.transition} if self.transition else {})

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.prepared.shape

    @property
    def outputs(self) -> int:
        return self._head[0]

    @property
    def objective(self) -> Objective:
        return self._head[1]

    @property
    def examples(self) -> Examples:
        return self.prepared

    @property
    def notes(self) -> list[str]:
        return [self.dataset.reading] if self.dataset.reading else []

    def unshifted(self, seed: int) -> Task:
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
        inputs = np.asarray(self.prepared.inputs).reshape(-1, *self.input_shape)
        inputs.flags.writeable = False
        return dataclasses.replace(
            super().unshifted(seed),
            train=order[held_out:],
            validation=order[:held_out],
            test=count + generator.permutation(len(data.test_targets)).astype(np.int32),
            targets=np.concatenate([data.train_targets, data.test_targets]),
            classes=data.classes,
            inputs=inputs,
        )

    def check_task(self, task: Task, base: Task, index: int) -> None:
        name, size, mask, targets = self.name, self.outputs, task.class_mask, task.targets
        examples = len(base.targets)
        if targets.shape[:1] != (examples,):
            raise InputError(f"{name} must keep one target for every example of the data set.")
        if len(task.train) == 0 or not np.isin(task.train, base.train, kind="table").all():
            raise InputError(
                f"{name} must give task {index} some of `base.train` to train on, and no other "
                "examples."
            )
        if task.ages is not None and (task.ages.shape != (examples,) or task.ages.min() < 0):
            raise InputError(f"{name} must give each example of the data set an age of 0 or more.")
        if mask is not None and (np.shape(mask) != (size,) or np.asarray(mask).dtype != bool):
            raise InputError(f"{name} must give task {index} a class_mask of {size} truth values.")
        if isinstance(self.objective, Regression) and targets.shape[1:][-1:] != (size,):
            raise InputError(f"{name} must give targets of shape ({examples}, {size}).")
        if not isinstance(self.objective, Classification):
            return
        # A smaller head or a mask must suit the examples that are scored, too.
        narrowed = mask is not None or size != self.dataset.classes
        labels = targets[np.concatenate([task.train, *(self._scored(task) if narrowed else ())])]
        splits = " in every split" * narrowed
        if labels.size and not 0 <= labels.min() <= labels.max() < size:
            raise InputError(f"{name} must give task {index} labels from 0 to {size - 1}{splits}.")
        if mask is not None and not np.asarray(mask)[labels].all():
            raise InputError(
                f"Task {index} of {name} has examples of classes that its class_mask hides. Leave "
                "them out of train, validation and test."
            )

    def batches(self, task: Task, seed: int, index: int, start: int, stop: int) -> Batches:
        steps = range(start, stop)
        return sampling.with_transition(self, self.transition, self._walk, task, seed, index, steps)

    def evaluation_of(self, task: Task) -> Evaluation:
        indices, splits = sampling.in_batches(self._scored(task), EVAL_BATCH)
        sample = np.resize(task.train, (1, SAMPLE))  # A smaller task repeats its examples.
        scored = EvalSet(_select(task, indices), splits)
        return Evaluation({OWN_TASK: scored}, _select(task, sample))

    def training_set(self, task: Task) -> TrainingSet:
        return padded_training_set(task, len(self.dataset.train_targets))

    def _walk(self, task: Task, seed: int, index: int, start: int, stop: int) -> Batches:
        places = start * self.batch_size, stop * self.batch_size
        # The same order as `permutation(task.train)`, which shuffles int32 at half the speed.
        walk = np.take(task.train, sampling.epochs(len(task.train), seed, index, *places))
        return _select(task, walk.reshape(stop - start, self.batch_size))

    def _scored(self, task: Task) -> list[np.ndarray]:
        splits = (task.train[:TRAIN_EVAL_LIMIT], task.validation, task.test)
        return [split[: self.evaluation] for split in splits]

    @functools.cached_property
    def _head(self) -> tuple[int, Objective]:
        base = self.unshifted(seed=0)
        with user_code_errors(f"{self.name}.head_size"):
            size = self.shift.head_size(base)
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"{self.name}.head_size must give a whole number, not {size!r}.")
        with user_code_errors(f"{self.name}.objective"):
            objective = self.shift.objective(base)
        if not isinstance(objective, Objective) or "loss" not in objective.names:
            raise InputError(
                f'{self.name}.objective must give a core.Objective with "loss" among its names.'
            )
        return int(size), objective


def padded_training_set(task: Task, most: int) -> TrainingSet:
    """Returns up to `most` of a task's training examples, padded to one shape for all tasks."""
    train, shape = task.train[:most], (math.ceil(most / EVAL_BATCH), EVAL_BATCH)
    indices = np.resize(train, shape).astype(np.int32)
    ages = np.zeros_like(indices) if task.ages is None else task.ages[indices].astype(np.int32)
    real, shares = ages.ravel()[: len(train)], np.zeros(indices.size)
    shares[: len(train)] = 1 / np.bincount(real)[real]
    return TrainingSet(indices, task.targets[indices], ages, shares.reshape(shape))


def _select(task: Task, indices: np.ndarray) -> Batches:
    return Batches(task.view, indices, task.targets[indices], task.class_mask, task.augmentation)
