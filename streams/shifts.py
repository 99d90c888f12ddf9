"""How one task differs from the next."""

import abc
import dataclasses
import math
from typing import ClassVar, Literal

import numpy as np
from jaxtyping import Bool, Int, Shaped

from core.boundary import Action
from core.data import Augmentation, Reorder, View
from core.errors import InputError
from core.objectives import Classification, Objective, Regression
from core.random import host_generator

Indices = Int[np.ndarray, " chosen"]


@dataclasses.dataclass(frozen=True)
class Task:
    """One task: which examples it uses, their targets, and how it presents their inputs.

    Attributes:
        train: The indices of the training examples, in an order that the seed has shuffled.
        validation: The indices of the validation examples, shuffled likewise.
        test: The indices of the test examples, shuffled likewise.
        targets: The target of every example of the data set.
        view: Applied on the device to the inputs of all three splits.
        input_shape: (height, width, channels), or (features,).
        classes: The number of classes in the data set; None for a regression.
        class_mask: Which outputs the task uses. The others are hidden in training and scoring.
        augmentation: Applied on the device to training batches alone, before the view.
        inputs: Every example's input before it is standardised, to compute targets from.
        seed: The trial's seed.
        steps: The task's length, which `Shift.task_length` sets.
        batch_size: The examples per step.
        ages: Where the training set grows, how many tasks ago each example of the data set arrived.
            DASH weighs examples by it. None means that all are new.
    """

    train: Indices
    validation: Indices
    test: Indices
    targets: Shaped[np.ndarray, "examples ..."]
    view: View
    input_shape: tuple[int, ...]
    classes: int | None
    class_mask: Bool[np.ndarray, " outputs"] | None = None
    augmentation: Augmentation | None = None
    inputs: Shaped[np.ndarray, "examples ..."] | None = dataclasses.field(default=None, repr=False)
    seed: int = 0
    steps: int | None = None
    batch_size: int = 1
    ages: Int[np.ndarray, " examples"] | None = None

    def class_count(self, shift: str) -> int:
        """Gets the number of classes, for a shift that needs class labels.

        Args:
            shift: The shift's name, for the message.

        Returns:
            The number of classes in the data set.

        Raises:
            InputError: The data set is a regression.
        """
        if self.classes is None:
            raise InputError(
                f"The {shift} shift needs class labels, which a regression does not have. "
                "Use streams=[permuted] or streams=[stationary]."
            )
        return self.classes

    def seed_generator(self, purpose: str) -> np.random.Generator:
        """Makes a random generator for what lasts a whole trial, such as the order of the classes.

        Args:
            purpose: Any name. Different names give independent generators.

        Returns:
            A generator that gives the same numbers in every task of this seed.
        """
        return host_generator(self.seed, f"shift: {purpose}")

    def replace(self, **changes: object) -> "Task":
        """Copies the task with some fields changed.

        Args:
            **changes: New values by field name.

        Returns:
            The new task.
        """
        return dataclasses.replace(self, **changes)


class Shift(abc.ABC):
    """The base class of a rule by which tasks differ. Only `__call__` has to be defined.

    A shift's arguments are those of its class. They are given as `streams=[name:size=5]`, or from
    Python as an instance of a dataclass, and become part of the setting's name.

    Attributes:
        score_rule: `mean` if a trial's score is the mean over its tasks, or `final` if it is the
            last task's.
        metric: The column that studies judge by, unless `metric=` is given. With None, the studies
            choose.

    Example:
        ```python
        import dataclasses
        import streams

        @dataclasses.dataclass(frozen=True)
        class Subset(streams.Shift):
            size: int = 100

            def __call__(self, base, index, tasks, generator):
                return base.replace(train=generator.choice(base.train, self.size, replace=False))
        ```
    """

    score_rule: ClassVar[Literal["mean", "final"]] = "mean"
    metric: ClassVar[str | None] = None

    @abc.abstractmethod
    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        """Makes one task from the unshifted task. It runs on the host, in NumPy.

        Args:
            base: The task without any shift.
            index: The task's index, from 0.
            tasks: The number of tasks.
            generator: A random generator that depends on the seed and `index` alone.

        Returns:
            The task, made by `base.replace`. Its training examples must come from `base.train`.
        """

    def task_length(self, index: int, tasks: int, steps: int) -> int:
        """Sets the length of a task.

        Args:
            index: The task's index, from 0.
            tasks: The number of tasks.
            steps: The launch's `steps=`.

        Returns:
            The task's number of steps, at least 1. By default it is `steps`.
        """
        return steps

    def is_scored(self, index: int) -> bool:
        """Decides whether a task counts in a trial's score. Its row is stored either way.

        Args:
            index: The task's index, from 0.

        Returns:
            Whether the task counts. By default all do.
        """
        return True

    def head_size(self, base: Task) -> int:
        """Sets the number of the model's outputs.

        Args:
            base: The task without any shift.

        Returns:
            The number. By default it is that of the classes, or of a regression's target values.
        """
        return base.classes or base.targets.shape[-1]

    def objective(self, base: Task) -> Objective:
        """Chooses the loss to train on, with the other scores.

        Args:
            base: The task without any shift.

        Returns:
            The objective. By default it is `core.Regression` if the data set has no classes, and
                `core.Classification` otherwise.
        """
        return Regression() if base.classes is None else Classification()

    def before_task(self) -> tuple[Action, ...]:
        """Lists what is done to every method's learner before each task, the first included.

        The actions run in order, after the method's own `between_tasks`. They also apply to the
        method's copies of the model.

        Returns:
            Functions of `(learner, step)` that return the learner, such as `core.zero_head`.
        """
        return ()


class Shuffled(Shift):
    """A shift in which each task maps the labels through a fresh permutation of the classes."""

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        renamed = generator.permutation(base.class_count("shuffled")).astype(base.targets.dtype)
        return base.replace(targets=renamed[base.targets])


class Permuted(Shift):
    """A shift in which each task permutes the pixels afresh. A pixel's channels move together."""

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        channels = base.input_shape[-1] if len(base.input_shape) > 1 else 1
        pixels = np.arange(math.prod(base.input_shape), dtype=np.int32).reshape(-1, channels)
        return base.replace(view=Reorder(generator.permutation(pixels).ravel()))


class Noisy(Shift):
    """Each task trains on its own chunk of the data, with label noise falling from 0.5 to 0.

    A corrupted label is uniform over all classes. Validation labels are as noisy as training
    labels, and test labels are clean.
    """

    score_rule: ClassVar = "final"

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        size = len(base.train) // tasks
        if size == 0:
            raise InputError(
                f"The noisy shift cannot cut {len(base.train)} training examples into "
                f"tasks={tasks} chunks. Ask for fewer tasks."
            )
        probability = 0.5 * (tasks - 1 - index) / max(tasks - 1, 1)
        corrupted = generator.random(len(base.targets)) < probability
        corrupted[base.test] = False
        noise = generator.integers(base.class_count("noisy"), size=len(corrupted))
        return base.replace(
            train=base.train[index * size : (index + 1) * size],
            targets=np.where(corrupted, noise.astype(base.targets.dtype), base.targets),
        )


class Stationary(Shift):
    """No shift: tasks only mark where measures are recorded."""

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        return base
