"""Hare & Tortoise (Lee et al., 2024)."""

import equinox as eqx
import jax
from jaxtyping import Array, Float, Int, PyTree

from core import Feedback, Learner, Method, Model, Step, searched, when


class HareTortoise(Method):
    """Hare & Tortoise (Lee et al., 2024): scores a moving average of the trained network.

    The trained network (the hare) is regularly set back to the average (the tortoise). BatchNorm's
    statistics are averaged and copied too. The optimiser's state is left alone.

    Attributes:
        period: The steps between two returns to the average.
        momentum: After each step, average = momentum average + (1 - momentum) network.
    """

    period: Int[Array, ""] = searched(200, 400, 1000, 2000, 4000, 20000, at_least=1)
    momentum: Float[Array, ""] = searched(
        0.98, 0.99, 0.995, 0.999, 0.9995, 0.9999, at_least=0, at_most=1
    )

    def init(self, model: Model) -> Model:
        return model

    def before_step(self, learner: Learner, step: Step) -> Learner:
        return when(
            step.every(self.period), lambda it: it.replace(model=it.memory), learner, in_place=True
        )

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        return learner.replace(memory=self.average(learner.memory, learner.model))

    def evaluated(self, learner: Learner) -> Model:
        return learner.memory

    def average(self, tortoise: PyTree, hare: PyTree) -> PyTree:
        """Returns the moving average after one more step, for any pytree."""
        floats = jax.tree.map(
            lambda tortoise, hare: self.momentum * tortoise + (1 - self.momentum) * hare,
            *eqx.filter((tortoise, hare), eqx.is_inexact_array),
        )
        return eqx.combine(floats, hare)
