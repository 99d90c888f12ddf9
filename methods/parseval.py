"""Parseval regularisation (Chung et al., 2024)."""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from core import Design, InputError, Learner, Method, Model, searched, squared_norm

SQUARED_GAIN = 2

Weight = Float[Array, "width inputs"]


class Parseval(Method):
    """Parseval regularisation (Chung et al., 2024): keeps hidden dense layers near orthogonal.

    Their weights W start orthogonal, with gain √2.

    Attributes:
        strength: The weight of each layer's loss term, strength (64 / width)² ‖W Wᵀ - 2 I‖².
    """

    strength: Float[Array, ""] = searched(1e-3, 1e-4, at_least=0)

    def shape(self, design: Design) -> Design:
        if not _dense_weights(design.outline):
            raise InputError(
                f"parseval cannot run on {design.model.__name__}, which has no hidden dense "
                "layer. Use model=mlp."
            )
        return design

    def prepare(self, model: Model) -> Model:
        for index, units in enumerate(model.hidden()):
            if units.producer.weight.ndim == 2:
                model = _with_weight(model, index, _orthogonal(units.producer.weight))
        return model

    def penalty(self, learner: Learner) -> Float[Array, ""]:
        gaps = [
            64 / len(w) * (w @ w.T - SQUARED_GAIN * jnp.eye(len(w)))
            for w in _dense_weights(learner.model)
        ]
        return self.strength * squared_norm(gaps)


def _dense_weights(model: Model) -> list[Weight]:
    return [units.producer.weight for units in model.hidden() if units.producer.weight.ndim == 2]


def _with_weight(model: Model, index: int, weight: Weight) -> Model:
    return eqx.tree_at(lambda model: model.hidden()[index].producer.weight, model, weight)


def _orthogonal(weight: Weight) -> Weight:
    """The orthogonal matrix nearest to a random one, which is then a random orthogonal matrix."""
    left, _, right = jnp.linalg.svd(weight, full_matrices=False)
    return math.sqrt(SQUARED_GAIN) * left @ right
