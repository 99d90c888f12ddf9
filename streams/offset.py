"""A shift that moves all inputs by one random vector."""

import dataclasses

import numpy as np
from jaxtyping import Float

from core.data import View
from core.nn.model import Inputs
from streams.shifts import Shift, Task


class Add(View):
    """Adds the same offset to every input."""

    offset: Float[np.ndarray, "..."]

    def __call__(self, inputs: Inputs) -> Inputs:
        return inputs + self.offset[None]


@dataclasses.dataclass(frozen=True)
class Offset(Shift):
    """A shift in which each task after the first adds its own random vector to all inputs.

    Attributes:
        scale: The standard deviation of the vector's elements, which are normal with mean 0.
    """

    scale: float = 2.0

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        offset = generator.normal(size=base.input_shape) * (self.scale if index else 0)
        return base.replace(view=Add(offset.astype(np.float32)))
