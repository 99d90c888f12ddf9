"""L2 Init (Kumar et al., 2023)."""

from typing import ClassVar

import optax
from jaxtyping import Array, Float

from core import Learner, Method, Model, searched, squared_norm, weights


class L2Init(Method):
    """Pulls weights and biases towards their start: a loss term strength/2 ‖θ - θ₀‖²."""

    fixed: ClassVar = {"l2": 0.0}

    strength: Float[Array, ""] = searched(1e-1, 1e-2, 1e-3, 1e-4, at_least=0)

    def init(self, model: Model) -> Model:
        return weights(model)

    def penalty(self, learner: Learner) -> Float[Array, ""]:
        drift = optax.tree.sub(weights(learner.model), learner.memory)
        return self.strength / 2 * squared_norm(drift)
