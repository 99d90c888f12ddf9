"""Measures taken at every step, and their running means."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from core.method import Feedback, Learner, Step
from core.nn.model import Design


@dataclasses.dataclass(frozen=True)
class Measure:
    """Columns of the results table. Two instances of a class are equal, and share programs."""

    names: ClassVar[tuple[str, ...]]

    def check(self, design: Design) -> None:
        """Raises `InputError` for a model that this cannot be measured on."""


class StepMeasure(Measure, abc.ABC):
    """Adds columns to the results table, each a mean over a task's steps. List them in `names`."""

    @abc.abstractmethod
    def __call__(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> Mapping[str, Float[Array, ""]]:
        """Returns a scalar for each of `names`. The learner is the one after the step."""


class RunningSums(eqx.Module):
    """Sums over a task's steps, compensated (Kahan) to survive 100,000 terms in float32."""

    sums: dict[str, Float[Array, "..."]]
    errors: dict[str, Float[Array, "..."]]

    @classmethod
    def empty(cls, names: Iterable[str], **lengths: int) -> "RunningSums":
        """Returns the sums of no steps: a scalar for each of `names`, and vectors of `lengths`."""
        zeros = {
            name: jnp.zeros(shape) for name, shape in (dict.fromkeys(names, ()) | lengths).items()
        }
        return cls(zeros, dict(zeros))

    def add(self, values: Mapping[str, Float[Array, ""]]) -> "RunningSums":
        """Returns the sums with one more step."""
        terms = {name: values[name] - self.errors[name] for name in self.sums}
        sums = {name: self.sums[name] + terms[name] for name in self.sums}
        errors = {name: (sums[name] - self.sums[name]) - terms[name] for name in self.sums}
        return RunningSums(sums, errors)

    def means(self, steps: int) -> dict[str, Float[np.ndarray, "..."]]:
        """The means over that many steps, on the host."""
        return {name: np.asarray(total, np.float64) / steps for name, total in self.sums.items()}
