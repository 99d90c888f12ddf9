"""The interface of a stream: a seed's sequence of tasks and batches, by random access."""

import abc
import dataclasses
import functools
import math
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Bool, Int

from core.data import Batches, Evaluation, Examples, Reorder, TrainingSet
from core.engine.source import Source
from core.engine.user_errors import user_code_errors
from core.errors import InputError
from core.hyperparameters import Space
from core.objectives import Objective
from core.random import host_generator
from streams.inputs import Reader
from streams.shifts import Shift, Task

EVAL_BATCH = 256
SAMPLE = 512
"""The number of training examples that task measures are taken on."""


@dataclasses.dataclass(frozen=True)
class StreamKeys:
    """What a setting and a launch's keys ask of a stream. Most fields are keys of the same name.

    Attributes:
        options: The values that follow the data set's name, as in `CartPole-v1:copies=8`.
        label: The data set's name with those options, as it stands in the setting's name.
        tokens: Whether the model takes whole numbers as its inputs.
        model_vocabulary: The number of tokens that a pretrained model in `start=` knows.
        given: The names of the keys that the user gave.
    """

    dataset: str
    options: Mapping[str, Any]
    label: str
    shift: Shift
    tasks: int
    steps: int
    batch_size: int
    validation: float
    evaluation: int | None
    transition: float
    pool: int
    scaling: str
    context: int
    tokenizer: str | None
    tokens: bool
    model_vocabulary: int | None
    given: Collection[str]


class Stream(abc.ABC):
    """The tasks of a setting, and what they are trained and scored on. It holds no trial's state.

    Attributes:
        options: A dataclass of the values that may follow the name in `dataset=`. None for none.
        knows_next_task: Whether a task's examples exist before it is trained on.
        shift: Makes each task from the unshifted one.
        tasks: The number of tasks.
        steps: The length of a task, unless the shift sets another: see `lengths`.
        batch_size: The examples per step.
    """

    options: ClassVar[type | None] = None
    knows_next_task: ClassVar[bool] = True

    shift: Shift
    tasks: int
    steps: int
    batch_size: int

    @classmethod
    @abc.abstractmethod
    def open(cls, keys: StreamKeys, reader: Reader) -> Self:
        """Makes the stream. All settings of a launch share the reader, which reads data once."""

    @classmethod
    def label(cls, dataset: str) -> str:
        """Returns what a value of `dataset=` is called in a setting's name. It reads no data."""
        return dataset

    @classmethod
    def space(cls) -> Space:
        """Returns the hyperparameters of `source`, which are searched with every method's."""
        return {}

    @property
    @abc.abstractmethod
    def identity(self) -> dict[str, Any]:
        """What tells this stream's data from other data, as JSON. It must have a `dataset`."""

    @property
    @abc.abstractmethod
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input: (height, width, channels), (features,) or (tokens,)."""

    @property
    @abc.abstractmethod
    def outputs(self) -> int:
        """The size of the model's head."""

    @property
    @abc.abstractmethod
    def objective(self) -> Objective:
        """The loss and the other scores."""

    @property
    def source(self) -> Source:
        """What turns `batches` into inputs and targets, on the device."""
        return Source()

    @property
    def examples(self) -> Examples:
        """The inputs that stay on the device, for `batches` to index. By default there are none."""
        empty = np.zeros((0, math.prod(self.input_shape)), np.float32)
        return Examples(empty, None, None, self.input_shape)

    @property
    def vocabulary(self) -> int:
        """For a model that takes tokens, the largest token plus one."""
        return int(self.examples.inputs.max()) + 1

    @property
    def evaluation_batch(self) -> int:
        """The examples in each batch of an evaluation set."""
        return EVAL_BATCH

    @property
    def sample_size(self) -> int:
        """The examples that task measures are taken on."""
        return SAMPLE

    @property
    def device_bytes(self) -> int:
        """The memory that the stream takes on each device, whatever the number of trials."""
        return self.examples.inputs.nbytes

    @property
    def metric(self) -> str | None:
        """The column that studies judge by, unless `metric=` is given. None lets them choose."""
        return self.shift.metric

    @property
    def notes(self) -> list[str]:
        """What a launch tells the user about the data before it trains."""
        return []

    def task(self, seed: int, index: int) -> Task:
        """Returns one task of a seed's sequence, once it is checked."""
        base = self.unshifted(seed).replace(steps=int(self.lengths[index]))
        with user_code_errors(f"Task {index} of {self.name}"):
            task = self.shift(base, index, self.tasks, host_generator(seed, "shift", index))
            self.check_task(task, base, index)
        if task.steps not in (None, base.steps):
            raise InputError(f"{self.name} changes a task's steps. Define task_length for that.")
        return task

    def unshifted(self, seed: int) -> Task:
        """Returns the task that the shift starts from. By default it has no examples."""
        none, shape = np.zeros(0, np.int32), self.input_shape
        view = Reorder(np.arange(math.prod(shape), dtype=np.int32))
        return Task(none, none, none, none, view, shape, 0, seed=seed, batch_size=self.batch_size)

    def check_task(self, task: Task, base: Task, index: int) -> None:
        """Refuses a task that the shift has made from `base`. By default only a view may change."""
        fixed = ("train", "targets", "class_mask", "augmentation")
        if any(getattr(task, name) is not getattr(base, name) for name in fixed):
            raise InputError(
                f"{self.name} changes examples or labels, which {self.identity['dataset']} does "
                "not have. Use a shift that only sets a view: offset, permuted or stationary."
            )

    def batches(self, task: Task, seed: int, index: int, start: int, stop: int) -> Batches:
        """Returns steps `start` to `stop` of task `index`. By default they name no examples."""
        none = np.zeros((stop - start, 0), np.int32)
        return Batches(task.view, none, none)

    def evaluation_of(self, task: Task) -> Evaluation:
        """Returns what a model is measured on at a task's end. By default nothing is scored."""
        return Evaluation({}, self.batches(task, task.seed, 0, 0, 1))

    def training_set(self, task: Task) -> TrainingSet | None:
        """Returns all of a task's training examples, or None if it has no fixed set of them."""
        return None

    def check(self) -> None:
        """Refuses a shift that does not suit the data, or whose tasks the engine cannot take."""
        name, shape = self.name, (self.batch_size, *self.input_shape)
        if self.shift.score_rule not in ("mean", "final"):
            raise InputError(f'{name}.score_rule must be "mean" or "final".')
        if not isinstance(self.shift.metric, str | None):
            raise InputError(f'{name}.metric must name a column, as in "online_accuracy".')
        inputs = self.batch_outline
        for index in sorted({0, int(self.scored.argmax()), self.tasks - 1}):
            task = self.task(seed=0, index=index)
            if jax.eval_shape(lambda view, x: view(x), task.view, inputs).shape != shape:
                raise InputError(f"The view of {name} must keep the inputs' shape {shape[1:]}.")
            if task.augmentation is not None and _augmented(task, inputs).shape != shape:
                raise InputError(f"The augmentation of {name} must keep the shape {shape[1:]}.")

    @property
    def name(self) -> str:
        """The name of the shift's class, for messages."""
        return type(self.shift).__name__

    @property
    def batch_outline(self) -> jax.ShapeDtypeStruct:
        """The shape and type of one batch of inputs."""
        return jax.ShapeDtypeStruct((self.batch_size, *self.input_shape), self.examples.dtype)

    @functools.cached_property
    def lengths(self) -> Int[np.ndarray, " tasks"]:
        """The steps of each task."""
        with user_code_errors(f"{self.name}.task_length"):
            found = [self.shift.task_length(at, self.tasks, self.steps) for at in range(self.tasks)]
        if not all(isinstance(it, Integral) and it > 0 for it in found) or sum(found) >= 2**31:
            raise InputError(
                f"{self.name}.task_length must give whole numbers of at least 1, which add up to "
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
        with user_code_errors(f"{self.name}.is_scored"):
            found = np.array([bool(self.shift.is_scored(index)) for index in range(self.tasks)])
        if not found.any():
            raise InputError(f"{self.name} scores none of its tasks={self.tasks}. Ask for more.")
        return found


def _augmented(task: Task, inputs: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
    key = jax.random.key(0)
    return jax.eval_shape(lambda augment, x: augment(x, key=key), task.augmentation, inputs)
