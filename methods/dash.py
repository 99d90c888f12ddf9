"""DASH: direction-aware shrinking (Shin et al., 2024)."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from core import REINITIALISES, Layer, Learner, Method, Model, Step, layers_of, map_layers, searched


class DASH(Method):
    """Direction-aware shrinking (Shin et al., 2024).

    Between tasks, it multiplies each group of weights w by max(`floor`, cos(w, G)), where G is the
    negative gradient on the next task's whole training set. A group is a dense layer's row, one
    h x w kernel of a convolution, or a whole bias. Norms and the optimiser are left alone.

    Attributes:
        alpha: In G, the examples that arrived k tasks ago have the weight alpha (1 - alpha)ᵏ.
        floor: The smallest factor that a group is multiplied by.
    """

    roles: ClassVar = (REINITIALISES,)

    alpha: Float[Array, ""] = searched(0.1, 0.3, at_least=0, at_most=1)
    floor: Float[Array, ""] = searched(0.05, 0.1, 0.3, at_least=0, at_most=1)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        directions = iter(layers_of(self.direction(learner.model, step)))

        def shrink(layer: Layer) -> Layer:
            towards, rank = next(directions), layer.weight.ndim
            group = tuple(range(2, rank)) or (1,)
            weight = self._shrunk(layer.weight, towards.weight, group)
            layer = eqx.tree_at(lambda it: it.weight, layer, weight)
            if layer.bias is None or towards.bias is None:
                return layer
            return eqx.tree_at(lambda it: it.bias, layer, self._shrunk(layer.bias, towards.bias))

        return learner.replace(model=map_layers(shrink, learner.model))

    def direction(self, model: Model, step: Step) -> Model:
        """Returns G, shaped like `parameters(model)`."""
        return step.task_gradients(
            model, lambda age: -self.alpha * (1 - self.alpha) ** age.astype(float)
        )

    def _shrunk(self, w: Array, g: Array, axes: tuple[int, ...] | None = None) -> Array:
        def inner(a: Array, b: Array) -> Array:
            return (a * b).sum(axes, keepdims=True)

        length, pull = (jnp.maximum(jnp.sqrt(inner(it, it)), 1e-8) for it in (w, g))
        return w * jnp.clip(inner(w, g) / (length * pull), self.floor, 1)
