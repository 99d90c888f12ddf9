"""AID: activation by interval-wise dropout (Park et al., 2025)."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from core import Design, Learner, Method, Model, Step, TunedActivation, searched


def _aid(z: Array, p: Float[Array, ""], key: PRNGKeyArray | None) -> Array:
    positive = p if key is None else jax.random.bernoulli(key, p, z.shape).astype(z.dtype)
    return jnp.where(z > 0, positive, 1 - positive) * z


class AID(Method):
    """Activation by interval-wise dropout (Park et al., 2025).

    In training, each activation is max(z, 0) with probability `p`, and min(z, 0) otherwise. Scoring
    takes the mean, p max(z, 0) + (1 - p) min(z, 0).

    Attributes:
        p: The probability of keeping the positive part. At 1 the nonlinearity is ReLU.
    """

    p: Float[Array, ""] = searched(0.7, 0.8, 0.9, 0.99, at_least=0, at_most=1)

    def shape(self, design: Design) -> Design:
        return TunedActivation.using(_aid, design)

    def prepare(self, model: Any) -> Model:
        return model.at(self.p)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        # In a combination, another part may have put a fresh model in place.
        return learner.replace(model=self.prepare(learner.model))
