"""Normalize-and-Project (Lyle et al., 2024)."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from core import Dense, Design, Feedback, Learner, Method, Model, Step, layers_of


class NormalizeProject(Method):
    """Normalize-and-Project (Lyle et al., 2024): layer norms, and weights of constant norm.

    It puts a layer norm before each nonlinearity. After each step, it rescales each hidden layer's
    weight to its initial norm, since before a layer norm, growing weights only lower the effective
    learning rate.
    """

    def shape(self, design: Design) -> Design:
        return dataclasses.replace(design, layer_norm=True)

    def init(self, model: Model) -> list[Float[Array, ""]]:
        return [jnp.linalg.vector_norm(weight) for weight in _hidden_weights(model)]

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        pairs = zip(_hidden_weights(learner.model), learner.memory, strict=True)
        projected = [weight * (norm / jnp.linalg.vector_norm(weight)) for weight, norm in pairs]
        return learner.replace(model=eqx.tree_at(_hidden_weights, learner.model, projected))


def _hidden_weights(model: Model) -> list[Array]:
    """The weights of all layers but the output's."""
    producers = [units.producer.weight for units in model.hidden()]
    # A ResNet declares only some of its convolutions as producers of units.
    return [
        layer.weight
        for layer in layers_of(model)
        if not isinstance(layer, Dense | eqx.nn.Linear)
        or any(layer.weight is it for it in producers)
    ]
