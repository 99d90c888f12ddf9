"""FIRE (2026)."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

import core
from core import Attention, Layer, Learner, Method, Step, nodes_of


class FIRE(Method):
    """FIRE (2026): between tasks, moves each weight W towards the nearest orthogonal matrix.

        X = W / ‖W‖,    then repeatedly X = 1.5 X - 0.5 X XᵀX,    then W = √(out / in) X

    Each of a kernel's h x w positions is a matrix of its own, and is divided by h w. As in the
    authors' code, a Transformer has only its queries and keys moved. The optimiser starts afresh.

    Attributes:
        iterations: The number of those repeated (Newton-Schulz) steps.
    """

    roles: ClassVar = (core.REINITIALISES,)

    iterations: Int[Array, ""] = core.searched(5, 10, at_least=0)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        def treat(layer: Layer) -> Layer:
            return eqx.tree_at(lambda it: it.weight, layer, self._orthogonalised(layer.weight))

        if _queries_and_keys(learner.model):
            model = eqx.tree_at(_queries_and_keys, learner.model, replace_fn=treat)
        else:
            model = core.map_layers(treat, learner.model)
        return learner.replace(model=model, optimizer_state=step.fresh_optimizer_state(model))

    def _orthogonalised(self, weight: Array) -> Array:
        def iterate(_: Array, x: Array) -> Array:
            cubed = x @ (x.mT @ x) if outputs > inputs else (x @ x.mT) @ x
            return 1.5 * x - 0.5 * cubed

        outputs, inputs, *kernel = weight.shape
        x = weight.reshape(outputs, inputs, -1).transpose(2, 0, 1)
        norm = jnp.linalg.norm(x, axis=(1, 2), keepdims=True)
        x = jax.lax.fori_loop(0, self.iterations, iterate, x / jnp.where(norm > 0, norm, 1))
        scale = math.sqrt(outputs / inputs) / math.prod(kernel)
        return scale * x.transpose(1, 2, 0).reshape(weight.shape)


def _queries_and_keys(model: Any) -> list[Layer]:
    own = [(it.query, it.key) for it in nodes_of(Attention, model)]
    theirs = [(it.query_proj, it.key_proj) for it in nodes_of(eqx.nn.MultiheadAttention, model)]
    return [layer for pair in own + theirs for layer in pair]
