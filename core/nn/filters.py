"""Which arrays of a model are trained, which are penalised, and which belong to its layers."""

from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
from jaxtyping import Array, Float, PyTree

from core.nn.layers import Conv, Dense
from core.nn.norms import BatchNorm, LayerNorm, Statistics
from core.nn.units import Layer

Tree = TypeVar("Tree")
Extra = TypeVar("Extra")


class Buffer(eqx.Module):
    """Holds arrays of a model that are saved with it, but neither trained nor penalised.

    For example, `self.positions = core.Buffer(sinusoids)` is read as `self.positions.value`.
    """

    value: PyTree


_UNTRAINED = (Buffer, Statistics, eqx.nn.State, eqx.nn.StateIndex)
_NORMS = (
    BatchNorm,
    LayerNorm,
    eqx.nn.BatchNorm,
    eqx.nn.GroupNorm,
    eqx.nn.LayerNorm,
    eqx.nn.RMSNorm,
)


def parameters(model: Tree) -> Tree:
    """Returns the arrays that the optimiser trains, with None for statistics and buffers."""
    return eqx.filter(model, _outside(model, _UNTRAINED))


def weights(model: Tree) -> Tree:
    """Returns the arrays that penalties apply to: `parameters(model)` without any norm's."""
    return eqx.filter(model, _outside(model, _UNTRAINED + _NORMS))


def differentiate(
    loss: Callable[[Tree], tuple[Float[Array, ""], Extra]], model: Tree
) -> tuple[Tree, Extra]:
    """Returns the gradient of `loss`, shaped like `parameters(model)`, and its second result."""
    trained, fixed = eqx.partition(model, _outside(model, _UNTRAINED))
    return eqx.filter_grad(lambda part: loss(eqx.combine(part, fixed)), has_aux=True)(trained)


def map_layers(edit: Callable[[Layer], Any], model: Tree) -> Tree:
    """Replaces each dense and convolutional layer of a model with `edit(layer)`.

    Layers in a `Buffer` stay as they are.
    """

    def is_layer(node: Any) -> bool:
        return isinstance(node, Dense | Conv | eqx.nn.Linear | eqx.nn.Conv)

    return jax.tree.map(
        lambda node: edit(node) if is_layer(node) else node,
        model,
        is_leaf=lambda node: is_layer(node) or isinstance(node, Buffer),
    )


def _outside(tree: PyTree, kinds: tuple[type, ...]) -> PyTree[bool]:
    """Marks the leaves that lie in no node of those kinds."""

    def mark(node: Any) -> Any:
        return jax.tree.map(lambda _: not isinstance(node, kinds), node)

    return jax.tree.map(mark, tree, is_leaf=lambda node: isinstance(node, kinds))
