"""How one task differs from the next."""

import abc
import dataclasses
import math
from typing import ClassVar, Literal

import numpy as np
from jaxtyping import Int, Shaped

from core.data import Reorder, View
from core.errors import InputError

Indices = Int[np.ndarray, " chosen"]


@dataclasses.dataclass(frozen=True)
class Task:
    """Which examples a task uses, their targets, and how it presents their inputs.

    Attributes:
        train, validation, test: Each split's examples, in an order that the seed has shuffled.
        targets: One for every example of the data set.
        view: Applied on the device to the inputs of all three splits.
        input_shape: (height, width, channels), or (features,).
        classes: Their number; None for a regression.
    """

    train: Indices
    validation: Indices
    test: Indices
    targets: Shaped[np.ndarray, "examples ..."]
    view: View
    input_shape: tuple[int, ...]
    classes: int | None

    def replace(self, **changes: object) -> "Task":
        """A copy with other values in some fields."""
        return dataclasses.replace(self, **changes)


class Shift(abc.ABC):
    """Makes each task from the unshifted one.

    Attributes:
        score_rule: Whether a trial's score is the mean over its tasks, or its last task's.
    """

    score_rule: ClassVar[Literal["mean", "final"]] = "mean"

    @abc.abstractmethod
    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        """Task `index` of `tasks`. The generator depends on the seed and the index alone."""


class Shuffled(Shift):
    """Labels go through a fresh permutation of the classes."""

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        renamed = generator.permutation(_classes(base, "shuffled")).astype(base.targets.dtype)
        return base.replace(targets=renamed[base.targets])


class Permuted(Shift):
    """Pixels go through a fresh permutation of their positions; their channels move together."""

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
        noise = generator.integers(_classes(base, "noisy"), size=len(corrupted))
        return base.replace(
            train=base.train[index * size : (index + 1) * size],
            targets=np.where(corrupted, noise.astype(base.targets.dtype), base.targets),
        )


class Stationary(Shift):
    """No shift: tasks only mark where measures are recorded."""

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        return base


def _classes(base: Task, shift: str) -> int:
    if base.classes is None:
        raise InputError(
            f"The {shift} shift changes class labels, which a regression does not have. "
            "Use streams=[permuted] or streams=[stationary]."
        )
    return base.classes


SHIFTS: dict[str, type[Shift]] = {
    "shuffled": Shuffled,
    "permuted": Permuted,
    "noisy": Noisy,
    "stationary": Stationary,
}
