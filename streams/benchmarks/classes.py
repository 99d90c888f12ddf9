"""Benchmarks whose tasks bring new classes. A random order of classes is drawn once per seed."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from jaxtyping import Int

from core.boundary import Action, restart_schedule, zero_head
from core.errors import InputError
from streams.benchmarks.augmentation import FlipCropRotate
from streams.shifts import Shift, Task

Classes = Int[np.ndarray, " classes"]


class FivePlusOne(Shift):
    """5+1 CIFAR (Kumar et al., 2023): hard tasks of five classes alternate with easy ones of one.

    The first task is hard, and only hard ones are scored. No class returns. Labels keep their
    numbers, and nothing is masked.
    """

    metric: ClassVar = "online_accuracy"

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        def used(tasks: int) -> int:
            return 6 * (tasks // 2) + 5 * (tasks % 2)

        order = _order(base, "five_plus_one")
        if used(tasks) > len(order):
            most = 2 * (len(order) // 6) + (len(order) % 6 == 5)
            raise InputError(
                f"five_plus_one needs {used(tasks)} classes for tasks={tasks}, and the data set "
                f"has {len(order)}. Use dataset=cifar100" + f", or tasks={most}." * (most > 0)
            )
        return _of_classes(base, order[used(index) : used(index + 1)])

    def is_scored(self, index: int) -> bool:
        return index % 2 == 0


class ClassPairs(Shift):
    """Continual ImageNet (Dohare et al., 2024): each task tells two new classes apart.

    The head has two outputs, and is set to zero before every task. Once all classes have come,
    their order repeats.
    """

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        order = _order(base, "class_pairs")
        if len(order) < 2:
            raise InputError("class_pairs needs a data set with at least two classes.")
        pair = order[np.array([2 * index, 2 * index + 1]) % len(order)]
        targets = (base.targets == pair[1]).astype(base.targets.dtype)
        return _of_classes(base, pair).replace(targets=targets)

    def head_size(self, base: Task) -> int:
        return 2

    def before_task(self) -> tuple[Action, ...]:
        return (zero_head,)


@dataclasses.dataclass(frozen=True)
class ClassIncremental(Shift):
    """Class-incremental CIFAR-100 (Dohare et al., 2024): each task adds an equal share of classes.

    A task trains on all classes so far, and the logits of the others are masked. Every task has the
    same number of epochs, so `steps` is the last task's length. A learning-rate schedule restarts
    in each task.

    Attributes:
        augment: Whether training images are flipped, cropped and rotated by up to 15°.
    """

    score_rule: ClassVar = "final"

    augment: bool = True

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        order = _order(base, "class_incremental")
        arrival = np.empty_like(order)
        for task, classes in enumerate(_groups(order, tasks, "class_incremental")):
            arrival[classes] = task
        seen = arrival <= index
        augmentation = FlipCropRotate.of(base, "class_incremental", 15.0) if self.augment else None
        ages = np.maximum(index - arrival, 0)[base.targets]
        task = _of_classes(base, np.flatnonzero(seen))
        return task.replace(class_mask=seen, augmentation=augmentation, ages=ages)

    def task_length(self, index: int, tasks: int, steps: int) -> int:
        return math.ceil(steps * (index + 1) / tasks)

    def before_task(self) -> tuple[Action, ...]:
        return (restart_schedule,)


@dataclasses.dataclass(frozen=True)
class Split(Shift):
    """Split MNIST: the classes come in `tasks` disjoint groups, on one head with nothing masked.

    A task trains and is scored on its own group alone.

    Attributes:
        shuffle: Whether each seed shuffles the classes. Otherwise they come in order of label.
    """

    shuffle: bool = False

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        order = _order(base, "split")
        groups = _groups(order if self.shuffle else np.sort(order), tasks, "split")
        return _of_classes(base, groups[index])


def _order(base: Task, shift: str) -> Classes:
    count = base.class_count(shift)
    if base.targets.ndim != 1:
        raise InputError(f"{shift} needs one label for each example. Use another data set.")
    return base.seed_generator("order of classes").permutation(count)


def _groups(order: Classes, tasks: int, shift: str) -> list[Classes]:
    if tasks > len(order):
        raise InputError(
            f"{shift} cannot share {len(order)} classes among tasks={tasks}. Ask for at most "
            f"tasks={len(order)}, or use a data set with more classes."
        )
    return np.array_split(order, tasks)


def _of_classes(base: Task, classes: Classes) -> Task:
    """The task with the examples of those classes alone."""
    wanted = np.isin(base.targets, classes)
    train, validation, test = (it[wanted[it]] for it in (base.train, base.validation, base.test))
    if len(train) == 0:
        raise InputError(
            f"The classes {classes.tolist()} have no training examples. Lower validation=, or use "
            "a data set with more examples of each class."
        )
    return base.replace(train=train, validation=validation, test=test)
