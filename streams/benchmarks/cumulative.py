"""Benchmarks of warm starting: the training set grows, and the last task has all of it."""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from core.errors import InputError
from streams.benchmarks.augmentation import FlipCropRotate
from streams.shifts import Shift, Task


@dataclasses.dataclass(frozen=True)
class WarmStart(Shift):
    """Trains on a part of the data, and in the last task on all of it (Ash and Adams, 2020).

    Attributes:
        share: The share of the training examples that the tasks before the last use.
        length: The length of each of those tasks, as a multiple of the last task's `steps`.
        noise: The share of wrong labels in those tasks.
        augment: Whether training images are flipped and cropped.
    """

    score_rule: ClassVar = "final"

    share: float = 0.5
    length: float = 0.5
    noise: float = 0.0
    augment: bool = False

    def __post_init__(self) -> None:
        if not (0 < self.share <= 1 and 0 <= self.noise <= 1 and self.length > 0):
            raise InputError(
                "warm_start needs a share above 0 and at most 1, a noise from 0 to 1, and a length "
                "above 0, as in warm_start:share=0.1:noise=0.5:length=1."
            )

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        first = base.train[: max(1, round(self.share * len(base.train)))]
        if self.augment:
            base = base.replace(augmentation=FlipCropRotate.of(base, "warm_start"))
        if index < tasks - 1:
            return _mislabelled(base.replace(train=first), self.noise, generator, "warm_start")
        ages = np.zeros(len(base.targets), np.int32)
        ages[first] = min(index, 1)
        return base.replace(ages=ages)

    def task_length(self, index: int, tasks: int, steps: int) -> int:
        return steps if index == tasks - 1 else max(1, round(self.length * steps))


@dataclasses.dataclass(frozen=True)
class Growing(Shift):
    """Each task adds one of `tasks` equal chunks of data to the training set (Lee et al., 2024).

    Every task has the same number of epochs, so `steps` is the last one's length.

    Attributes:
        noise: The share of wrong labels in the first task. It falls to 0 in five equal steps, and
            each task draws the wrong labels anew.
        augment: Whether training images are flipped and cropped.
    """

    score_rule: ClassVar = "final"

    noise: float = 0.0
    augment: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.noise <= 1:
            raise InputError(f"growing:noise={self.noise} is not valid. Give a share from 0 to 1.")

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        if tasks > len(base.train):
            raise InputError(
                f"growing cannot cut {len(base.train)} training examples into tasks={tasks} "
                "chunks. Ask for fewer tasks."
            )
        chunks = np.array_split(base.train, tasks)[: index + 1]
        ages = np.zeros(len(base.targets), np.int32)
        for age, chunk in enumerate(reversed(chunks)):
            ages[chunk] = age
        augmentation = FlipCropRotate.of(base, "growing") if self.augment else None
        task = base.replace(train=np.concatenate(chunks), ages=ages, augmentation=augmentation)
        fifths = round(5 * (tasks - 1 - index) / max(tasks - 1, 1))
        return _mislabelled(task, self.noise * fifths / 5, generator, "growing")

    def task_length(self, index: int, tasks: int, steps: int) -> int:
        return math.ceil(steps * (index + 1) / tasks)


def _mislabelled(task: Task, share: float, generator: np.random.Generator, shift: str) -> Task:
    """The task with a wrong class for exactly that share of its training examples, rounded down."""
    if share == 0:
        return task
    classes, targets = task.class_count(f"noisy {shift}"), task.targets.copy()
    wrong = generator.choice(task.train, int(round(share * len(task.train), 6)), replace=False)
    targets[wrong] = (
        targets[wrong] + generator.integers(1, classes, targets[wrong].shape)
    ) % classes
    return task.replace(targets=targets)
