"""Slowly-changing regression (Dohare et al., 2024)."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from core.data import View
from core.errors import InputError
from core.nn.model import Inputs
from streams.shifts import Shift, Task

SLOW_BITS = 15
TEACHER_UNITS = 100


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A layer of threshold units and a linear output, all of whose weights are ±1."""

    weights: Int[np.ndarray, "units bits"]
    biases: Int[np.ndarray, " units"]
    output_weights: Int[np.ndarray, " units"]
    output_bias: Int[np.ndarray, ""]
    beta: float = 0.7

    @classmethod
    def draw(cls, bits: int, generator: np.random.Generator) -> "Teacher":
        """Returns a teacher each of whose weights is a fair coin."""
        shapes = (TEACHER_UNITS, bits), (TEACHER_UNITS,), (TEACHER_UNITS,), ()
        weights, biases, outputs, bias = (2 * generator.integers(2, size=it) - 1 for it in shapes)
        return cls(weights, biases, outputs, bias)

    @property
    def thresholds(self) -> Float[np.ndarray, " units"]:
        """What each unit's input must exceed. The bias has the sign of the authors' code."""
        bits = self.weights.shape[1]
        return self.beta * (bits + 1) - (bits - self.weights.sum(1) + self.biases) / 2

    def active(self, x: Float[np.ndarray, "examples bits"]) -> Bool[np.ndarray, "examples units"]:
        """Returns which units fire on each input."""
        return x @ self.weights.T + self.biases > self.thresholds

    def __call__(self, x: Float[np.ndarray, "examples bits"]) -> Float[np.ndarray, " examples"]:
        return (self.active(x) @ self.output_weights + self.output_bias).astype(np.float32)


class SlowBits(View):
    """Puts the task's slow bits in place of the first features."""

    bits: Float[np.ndarray, " slow"]

    def __call__(self, inputs: Inputs) -> Inputs:
        slow = jnp.broadcast_to(self.bits, (len(inputs), len(self.bits))).astype(inputs.dtype)
        return jnp.hstack([slow, inputs[:, len(self.bits) :]])


@dataclasses.dataclass(frozen=True)
class SlowRegression(Shift):
    """Slowly-changing regression (Dohare et al., 2024), which runs on `dataset=bits`.

    A fixed random network gives the target for an input of 20 bits. Each task redraws the first 15
    bits, and each example the other 5.

    Attributes:
        flip_one: Whether a task inverts just one of the 15 bits, in place of redrawing them.
    """

    metric: ClassVar = "online_loss"

    flip_one: bool = False

    def __call__(self, base: Task, index: int, tasks: int, generator: np.random.Generator) -> Task:
        x = base.inputs
        if x is None or x.ndim != 2 or x.shape[1] <= SLOW_BITS or ((x != 0) & (x != 1)).any():
            raise InputError(
                f"slow_regression needs vectors of more than {SLOW_BITS} bits. Use dataset=bits, "
                "or preset=slow-regression."
            )
        slow = self._slow_bits(base, index, generator).astype(np.float32)
        teacher = Teacher.draw(x.shape[1], base.seed_generator("teacher"))
        targets = teacher(np.hstack([np.tile(slow, (len(x), 1)), x[:, SLOW_BITS:]]))
        # Drawn with replacement, so that a step's bits do not depend on those before it.
        train = generator.choice(base.train, (base.steps or 1) * base.batch_size)
        return base.replace(train=train, targets=targets[:, None], view=SlowBits(slow))

    def _slow_bits(self, base: Task, index: int, generator: np.random.Generator) -> np.ndarray:
        if not self.flip_one:
            return generator.integers(2, size=SLOW_BITS)
        first = base.seed_generator("slow bits").integers(2, size=SLOW_BITS)
        flipped = base.seed_generator("flips").integers(SLOW_BITS, size=index)
        return (first + np.bincount(flipped, minlength=SLOW_BITS)) % 2
