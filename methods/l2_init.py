"""L2 Init (Kumar et al., 2023)."""

from typing import ClassVar

import optax
from jaxtyping import Array, Float, PyTree

from core import Learner, Method, Model, searched, squared_norm, weights


class L2Init(Method):
    """L2 Init (Kumar et al., 2023): pulls weights and biases towards their initial values θ₀.

    Attributes:
        strength: The weight of the loss term strength/2 ‖θ - θ₀‖².
    """

    fixed: ClassVar = {"l2": 0.0}

    strength: Float[Array, ""] = searched(1e-1, 1e-2, 1e-3, 1e-4, at_least=0)

    def init(self, model: Model) -> Model:
        return weights(model)

    def penalty(self, learner: Learner) -> Float[Array, ""]:
        return self.distance(weights(learner.model), learner.memory)

    def distance(self, now: PyTree, initial: PyTree) -> Float[Array, ""]:
        """Returns the loss term for any two pytrees of weights."""
        return self.strength / 2 * squared_norm(optax.tree.sub(now, initial))
