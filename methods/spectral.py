"""Spectral regularisation (Lewandowski et al., 2025)."""

from typing import ClassVar

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from core import Layer, Learner, Method, Model, Step, layers_of, norm_scales, searched, squared_norm

Vectors = tuple[Float[Array, " outputs"], Float[Array, " inputs"]]


class Spectral(Method):
    """Spectral regularisation (Lewandowski et al., 2025): keeps each layer's spectral norm near 1.

    Each layer, the head included, adds (σ² - 1)² + ‖b‖⁴ to a penalty. b is its bias, and σ its
    weight's largest singular value, tracked by one power iteration per step. Each scale γ of a norm
    adds (γ² - 1)².

    Attributes:
        strength: The weight of the penalty in the loss.
    """

    fixed: ClassVar = {"l2": 0.0}

    strength: Float[Array, ""] = searched(1e-2, 1e-3, 1e-4, at_least=0)

    def init(self, model: Model) -> list[Vectors]:
        shapes = (_matrix(layer).shape for layer in layers_of(model))
        return [(jnp.full(rows, rows**-0.5), jnp.zeros(columns)) for rows, columns in shapes]

    def before_step(self, learner: Learner, step: Step) -> Learner:
        return learner.replace(memory=list(map(_iterate, layers_of(learner.model), learner.memory)))

    def penalty(self, learner: Learner) -> Float[Array, ""]:
        gaps = [jnp.square(scale) - 1 for scale in norm_scales(learner.model)]
        for layer, (u, v) in zip(layers_of(learner.model), learner.memory, strict=True):
            gaps += [jnp.square(u @ (_matrix(layer) @ v)) - 1, squared_norm(layer.bias)]
        return self.strength * squared_norm(gaps)


def _iterate(layer: Layer, vectors: Vectors) -> Vectors:
    def unit(new: Array, old: Array) -> Array:
        norm = optax.tree.norm(new)  # A head that a protocol has zeroed keeps its old vectors.
        return jnp.where(norm > 0, new / jnp.where(norm > 0, norm, 1), old)

    u, v = vectors
    v = unit(u @ _matrix(layer), v)
    return unit(_matrix(layer) @ v, u), v


def _matrix(layer: Layer) -> Float[Array, "outputs inputs"]:
    return layer.weight.reshape(len(layer.weight), -1)
