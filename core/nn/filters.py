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
    """A holder for arrays of a model that are saved with it, but neither trained nor penalised.

    For example, `self.positions = core.Buffer(sinusoids)` is read as `self.positions.value`.

    Attributes:
        value: An array, or a pytree of arrays.
    """

    value: PyTree


_LAYERS = (Dense, Conv, eqx.nn.Linear, eqx.nn.Conv)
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
    """Selects the arrays that the optimiser trains.

    Args:
        model: A model, or a tree of its structure.

    Returns:
        The same tree, with None for running statistics and buffers.
    """
    return eqx.filter(model, _outside(model, _UNTRAINED))


def weights(model: Tree) -> Tree:
    """Selects the arrays that penalties apply to: the parameters outside norm layers.

    Args:
        model: A model, or a tree of its structure.

    Returns:
        The same tree, with None for norm layers, running statistics and buffers. Biases are kept.
    """
    return eqx.filter(model, _outside(model, _UNTRAINED + _NORMS))


def differentiate(
    loss: Callable[[Tree], tuple[Float[Array, ""], Extra]], model: Tree
) -> tuple[Tree, Extra]:
    """Returns the gradient of `loss`, shaped like `parameters(model)`, and its second result."""
    trained, fixed = eqx.partition(model, _outside(model, _UNTRAINED))
    return eqx.filter_grad(lambda part: loss(eqx.combine(part, fixed)), has_aux=True)(trained)


def map_layers(edit: Callable[[Layer], Any], model: Tree) -> Tree:
    """Edits each dense and convolutional layer of a model, except those in a `Buffer`.

    Args:
        edit: Maps a layer, of `core` or of Equinox, to its replacement.
        model: A model, or a tree of its structure.

    Returns:
        The tree with `edit(layer)` in place of each layer.
    """
    return jax.tree.map(
        lambda node: edit(node) if isinstance(node, _LAYERS) else node,
        model,
        is_leaf=lambda node: isinstance(node, (*_LAYERS, Buffer)),
    )


def nodes_of(kinds: Any, model: PyTree) -> list[Any]:
    """Finds the submodules of a model that have a given class, except those in a `Buffer`.

    Args:
        kinds: A class, or a tuple of classes.
        model: Any pytree.

    Returns:
        The outermost matches, in the order of the tree's leaves.
    """
    nodes = jax.tree.leaves(model, is_leaf=lambda node: isinstance(node, (kinds, Buffer)))
    return [node for node in nodes if isinstance(node, kinds)]


def layers_of(model: PyTree) -> list[Layer]:
    """Lists the dense and convolutional layers of a model, except those in a `Buffer`.

    Args:
        model: A model, or a tree of its structure.

    Returns:
        The layers, in the order in which `map_layers` visits them.
    """
    return nodes_of(_LAYERS, model)


def norm_scales(model: PyTree) -> list[Array]:
    """Lists the learned scales of a model's norm layers.

    Args:
        model: A model, or a tree of its structure.

    Returns:
        One array for each norm layer that has a scale.
    """
    norms = nodes_of(_NORMS, model)
    scales = (it.scale if isinstance(it, BatchNorm | LayerNorm) else it.weight for it in norms)
    return [scale for scale in scales if scale is not None]


def _outside(tree: PyTree, kinds: tuple[type, ...]) -> PyTree[bool]:
    """A filter for Equinox: false for each node of those kinds, and true for the other leaves."""
    return jax.tree.map(
        lambda node: not isinstance(node, kinds), tree, is_leaf=lambda node: isinstance(node, kinds)
    )
