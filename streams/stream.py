"""A seed's sequence of tasks and batches, by random access."""

import dataclasses
import functools
import math
from numbers import Integral

import jax
import numpy as np
from jaxtyping import Bool, Int

from core.data import Batches, EvalSet, Examples, Reorder, TrainingSet
from core.engine.user_errors import user_code_errors
from core.errors import InputError
from core.objectives import Classification, Objective, Regression
from core.random import host_generator
from streams.datasets import Dataset
from streams.shifts import Shift, Task

TRAIN_EVAL_LIMIT = 10_000
EVAL_BATCH = 256
SAMPLE = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Stream:
    """What every seed of a setting has in common.

    Attributes:
        dataset: The targets and the splits. Indices count training examples, then test examples.
        examples: Its inputs, as the device gets them.
        shift: Makes the tasks.
        tasks, batch_size: Their number, and the examples per step.
        steps: The length of a task, unless the shift sets another: see `lengths`.
        validation: The share of the training examples that is held out.
        evaluation: The most examples of each split that a task ends with; None for no limit.
    """

    dataset: Dataset
    examples: Examples
    shift: Shift
    tasks: int
    steps: int
    batch_size: int
    validation: float = 0.1
    evaluation: int | None = None

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " tasks"]:
        """The steps of each task."""
        with user_code_errors(f"{self._name}.task_length"):
            found = [self.shift.task_length(at, self.tasks, self.steps) for at in range(self.tasks)]
        if not all(isinstance(it, Integral) and it > 0 for it in found) or sum(found) >= 2**31:
            raise InputError(
                f"{self._name}.task_length must give whole numbers of at least 1, which add up to "
                "less than the 2^31 steps that a trial can count."
            )
        return np.array(found, np.int64)

    @functools.cached_property
    def ends(self) -> Int[np.ndarray, " tasks"]:
        """The steps done at the end of each task."""
        return self.lengths.cumsum()

    @functools.cached_property
    def scored(self) -> Bool[np.ndarray, " tasks"]:
        """Whether each task counts in a trial's score."""
        with user_code_errors(f"{self._name}.is_scored"):
            found = np.array([bool(self.shift.is_scored(index)) for index in range(self.tasks)])
        if not found.any():
            raise InputError(f"{self._name} scores none of its tasks={self.tasks}. Ask for more.")
        return found

    @functools.cached_property
    def outputs(self) -> int:
        """The size of the model's head."""
        with user_code_errors(f"{self._name}.head_size"):
            size = self.shift.head_size(self._unshifted(seed=0))
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"{self._name}.head_size must give a whole number, not {size!r}.")
        return int(size)

    @functools.cached_property
    def objective(self) -> Objective:
        """The loss and the other scores."""
        with user_code_errors(f"{self._name}.objective"):
            objective = self.shift.objective(self._unshifted(seed=0))
        if not isinstance(objective, Objective) or "loss" not in objective.names:
            raise InputError(
                f'{self._name}.objective must give a core.Objective with "loss" among its names.'
            )
        return objective

    def task(self, seed: int, index: int) -> Task:
        """Returns one task of a seed's sequence, once it is checked."""
        base = self._unshifted(seed).replace(steps=int(self.lengths[index]))
        generator = host_generator(seed, "shift", index)
        with user_code_errors(f"Task {index} of {self._name}"):
            task = self.shift(base, index, self.tasks, generator)
            self._check_targets(task, len(base.targets), index)
        if task.steps not in (None, base.steps):
            raise InputError(f"{self._name} changes a task's steps. Define task_length for that.")
        if len(task.train) == 0 or not np.isin(task.train, base.train, kind="table").all():
            raise InputError(
                f"{self._name} must give task {index} some of `base.train` to "
                "train on, and no other examples."
            )
        return task

    def check(self) -> None:
        """Refuses a shift that does not suit the data, or whose tasks the engine cannot take."""
        name, shape = self._name, (self.batch_size, *self.examples.shape)
        if self.shift.score_rule not in ("mean", "final"):
            raise InputError(f'{name}.score_rule must be "mean" or "final".')
        if not isinstance(self.shift.metric, str | None):
            raise InputError(f'{name}.metric must name a column, as in "online_accuracy".')
        indices = np.zeros(self.batch_size, np.int32)
        inputs = jax.eval_shape(Examples.batch, self.examples, indices)
        for index in sorted({0, int(self.scored.argmax()), self.tasks - 1}):
            task = self.task(seed=0, index=index)
            if jax.eval_shape(lambda view, x: view(x), task.view, inputs).shape != shape:
                raise InputError(f"The view of {name} must keep the inputs' shape {shape[1:]}.")
            if task.augmentation is not None and _augmented(task, inputs).shape != shape:
                raise InputError(f"The augmentation of {name} must keep the shape {shape[1:]}.")

    def batches(self, task: Task, seed: int, index: int, start: int, stop: int) -> Batches:
        """Steps `start` to `stop` of task `index`, which walk through reshuffled epochs."""
        first, last, size = start * self.batch_size, stop * self.batch_size, len(task.train)
        # The same order as `permutation(task.train)`, which shuffles int32 at half the speed.
        epochs = [
            np.take(task.train, host_generator(seed, "order", index, epoch).permutation(size))
            for epoch in range(first // size, math.ceil(last / size))
        ]
        walk = np.concatenate(epochs)[first % size :][: last - first]
        return _select(task, walk.reshape(stop - start, self.batch_size))

    def eval_set(self, task: Task, batches: int) -> EvalSet:
        """The examples that a task is scored on, padded to that many batches."""
        parts = self._scored(task)
        indices = np.concatenate(parts)
        splits = np.repeat(np.arange(len(parts), dtype=np.int8), [len(part) for part in parts])
        padding = (0, batches * EVAL_BATCH - len(indices))
        indices = np.pad(indices, padding).reshape(batches, EVAL_BATCH)
        splits = np.pad(splits, padding, constant_values=-1).reshape(indices.shape)
        sample = np.resize(task.train, (1, SAMPLE))  # A smaller task repeats its examples.
        return EvalSet(_select(task, indices), splits, _select(task, sample))

    def eval_batches(self, task: Task) -> int:
        """How many batches the task's evaluation needs."""
        return math.ceil(sum(map(len, self._scored(task))) / EVAL_BATCH)

    @property
    def _name(self) -> str:
        return type(self.shift).__name__

    def _check_targets(self, task: Task, examples: int, index: int) -> None:
        name, size, mask, targets = self._name, self.outputs, task.class_mask, task.targets
        if targets.shape[:1] != (examples,):
            raise InputError(f"{name} must keep one target for every example of the data set.")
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

    def _scored(self, task: Task) -> list[np.ndarray]:
        splits = (task.train[:TRAIN_EVAL_LIMIT], task.validation, task.test)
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
        inputs = np.asarray(self.examples.inputs).reshape(-1, *self.examples.shape)
        inputs.flags.writeable = False
        return Task(
            train=order[held_out:],
            validation=order[:held_out],
            test=test,
            targets=np.concatenate([data.train_targets, data.test_targets]),
            view=Reorder(np.arange(math.prod(self.examples.shape), dtype=np.int32)),
            input_shape=self.examples.shape,
            classes=data.classes,
            inputs=inputs,
            seed=seed,
            batch_size=self.batch_size,
        )


def training_set(task: Task, most: int) -> TrainingSet:
    """Returns up to `most` of a task's training examples, padded to one shape for all tasks."""
    train, shape = task.train[:most], (math.ceil(most / EVAL_BATCH), EVAL_BATCH)
    indices = np.resize(train, shape).astype(np.int32)
    ages = np.zeros_like(indices) if task.ages is None else task.ages[indices].astype(np.int32)
    real, shares = ages.ravel()[: len(train)], np.zeros(indices.size)
    shares[: len(train)] = 1 / np.bincount(real)[real]
    return TrainingSet(indices, task.targets[indices], ages, shares.reshape(shape))


def _augmented(task: Task, inputs: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    key = jax.random.key(0)
    return jax.eval_shape(lambda augment, x: augment(x, key=key), task.augmentation, inputs)


def _select(task: Task, indices: np.ndarray) -> Batches:
    return Batches(task.view, indices, task.targets[indices], task.class_mask, task.augmentation)
