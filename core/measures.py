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
    """The base class of measures, which add columns to the results table.

    Two instances of a class are equal, and so share compiled programs.
    """

    names: ClassVar[tuple[str, ...]]

    def check(self, design: Design) -> None:
        """Checks, before training, that the measure suits a model. By default all models pass.

        Args:
            design: What the model is built from.

        Raises:
            InputError: The measure cannot be taken on this model.
        """


class StepMeasure(Measure, abc.ABC):
    """The base class of a measure that is taken at every step, and averaged over each task.

    Attributes:
        names: The columns that it adds to the results table. Set them in the class.

    Example:
        ```python
        import core

        class SquaredGradient(core.StepMeasure):
            names = ("squared_gradient",)

            def __call__(self, learner, step, feedback):
                return {"squared_gradient": core.squared_norm(feedback.gradients)}
        ```
    """

    @abc.abstractmethod
    def __call__(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> Mapping[str, Float[Array, ""]]:
        """Takes the measure. It is traced, like a method's hook.

        Args:
            learner: The trial's state after the step.
            step: The step that was just taken.
            feedback: The model, loss, activations and gradients from before the update.

        Returns:
            A scalar for each of `names`.
        """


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
