"""Leaky ReLU: the cheapest strong control."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from core import Design, Learner, Method, Model, Step, TunedActivation, searched


def _leaky(z: Array, slope: Float[Array, ""], key: Any) -> Array:
    return jnp.where(z > 0, z, slope * z)


class LeakyReLU(Method):
    """Replaces the activation by h = max(z, slope z), so that a unit's gradient never vanishes.

    Attributes:
        slope: The slope for negative z.
    """

    slope: Float[Array, ""] = searched(0.01, 0.1, 0.3, 0.6, 0.9, at_least=0, at_most=1)

    def shape(self, design: Design) -> Design:
        return TunedActivation.using(_leaky, design)

    def prepare(self, model: Any) -> Model:
        return model.at(self.slope)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        # In a combination, another part may have put a fresh model in place.
        return learner.replace(model=self.prepare(learner.model))
