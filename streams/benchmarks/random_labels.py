"""Random Label MNIST and CIFAR (Kumar et al., 2023)."""

import dataclasses
from typing import ClassVar

import numpy as np

from core.errors import InputError
from streams.shifts import Shift, Task


@dataclasses.dataclass(frozen=True)
class RandomLabels(Shift):
    """Random labels (Kumar et al., 2023): each task shuffles the labels of the same few examples.

    Such labels can only be memorised, so there is no validation or test set.

    Attributes:
        examples: The number of training examples.
    """

    metric: ClassVar = "online_accuracy"

    examples: int = 1200

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        base.class_count("random_labels")
        if not 2 <= self.examples <= len(base.train):
            raise InputError(
                f"random_labels cannot take {self.examples} of the {len(base.train)} training "
                f"examples. Give random_labels:examples=N, with N from 2 to {len(base.train)}."
            )
        train, targets = base.train[: self.examples], base.targets.copy()
        targets[train] = generator.permutation(targets[train])
        return base.replace(train=train, validation=train[:0], test=train[:0], targets=targets)
