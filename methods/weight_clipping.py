"""Weight clipping (Elsayed et al., 2024)."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from core import Feedback, Layer, Learner, Method, Step, map_layers, searched


class WeightClipping(Method):
    """Weight clipping (Elsayed et al., 2024): after each step, clamps weights and biases.

    The bound is ±kappa √(3 v), where v is the variance of the layer's initial weights. Norm layers
    are exempt.

    Attributes:
        kappa: The bound, as a multiple of that of a uniform initialiser with variance v.
    """

    kappa: Float[Array, ""] = searched(1.0, 2.0, 3.0, 4.0, 5.0, at_least=0)

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        def clip(layer: Layer) -> Layer:
            return self.clip(layer, step.design.initializer.variance(layer.weight.shape))

        return learner.replace(model=map_layers(clip, learner.model))

    def clip(self, layer: PyTree, variance: float) -> PyTree:
        """Clamps all arrays of a layer whose initial weights had that variance."""
        bound = self.kappa * math.sqrt(3 * variance)
        return jax.tree.map(lambda leaf: jnp.clip(leaf, -bound, bound), layer)
