"""Hidden units: which elements of a model belong to each."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from core.nn.norms import BatchNorm, LayerNorm

Part = Literal["incoming", "bias", "scale", "offset", "mean", "variance", "outgoing"]
PerUnit = Shaped[Array, " units"]


class Layer(Protocol):
    """Anything with a weight laid out `[outputs, inputs, ...]`, such as `eqx.nn.Linear`."""

    @property
    def weight(self) -> Array: ...

    @property
    def bias(self) -> Array | None: ...


@dataclasses.dataclass(frozen=True)
class Hidden:
    """One layer of hidden units. A convolutional unit is a channel.

    Attributes:
        producer: The layer whose outputs the units are.
        consumers: The layers that read them. After a flatten, each channel's positions lie
            side by side.
        norms: The norms between the producer and the nonlinearity; a None is passed over.
        copies: The nonlinearity's outputs per unit.
    """

    producer: Layer
    consumers: tuple[Layer, ...]
    norms: tuple[BatchNorm | LayerNorm | None, ...] = ()
    copies: int = 1

    @property
    def size(self) -> int:
        """The number of units."""
        return self.producer.weight.shape[0]

    def mean(self, values: Float[Array, "batch ... channels"]) -> PerUnit:
        """Each unit's mean of `values`, which are shaped like its activations."""
        by_channel = values.mean(tuple(range(values.ndim - 1)))
        return by_channel.reshape(self.copies, self.size).mean(0)

    def incoming_magnitude(self) -> PerUnit:
        """Each unit's mean absolute incoming weight."""
        return jnp.abs(self.producer.weight).reshape(self.size, -1).mean(1)

    def outgoing_magnitude(self) -> PerUnit:
        """Each unit's mean absolute outgoing weight."""
        totals, connections = jnp.zeros(self.size), 0
        for consumer in self.consumers:
            by_input = jnp.abs(consumer.weight).sum(0)
            totals += by_input.reshape(self.copies, self.size, -1).sum((0, 2))
            connections += consumer.weight.size // self.size
        return totals / connections


def relative(activity: PerUnit) -> PerUnit:
    """Each unit's activity over its layer's mean: the score by which it counts as dormant."""
    return activity / (activity.mean() + 1e-9)


class HasUnits(Protocol):
    """A model, or a tree of its structure."""

    def hidden(self) -> tuple[Hidden, ...]: ...


Tree = TypeVar("Tree", bound=HasUnits)


def map_units(
    edit: Callable[[Array, Array, Part, int], Array], tree: Tree, values: Sequence[PerUnit]
) -> Tree:
    """Edits each array of a model-shaped tree that touches a hidden unit, from input to output.

    Args:
        edit: Takes the array, the units' values shaped to broadcast against it, the part that
            the array plays for the units, and the index of their layer.
        tree: A model, or its gradients or moments.
        values: One value per unit, for each hidden layer.
    """
    leaves, structure = jax.tree.flatten(tree, is_leaf=lambda leaf: leaf is None)
    positions: Tree = structure.unflatten(range(len(leaves)))
    for layer, (units, per_unit) in enumerate(zip(tree.hidden(), values, strict=True)):
        for part, position in _parts(positions.hidden()[layer]):
            if (leaf := leaves[position]) is not None:
                aligned = _align(per_unit, leaf, part, units.copies)
                leaves[position] = edit(leaf, aligned, part, layer)
    return structure.unflatten(leaves)


def _parts(units: Hidden) -> Iterator[tuple[Part, Any]]:
    yield "incoming", units.producer.weight
    yield "bias", units.producer.bias
    for norm in units.norms:
        if isinstance(norm, BatchNorm | LayerNorm):
            yield "scale", norm.scale
            yield "offset", norm.offset
        if isinstance(norm, BatchNorm):
            yield "mean", norm.statistics.mean
            yield "variance", norm.statistics.variance
    for consumer in units.consumers:
        yield "outgoing", consumer.weight


def _align(values: PerUnit, leaf: Array, part: Part, copies: int) -> Array:
    if part != "outgoing":
        return values.reshape(-1, *[1] * (leaf.ndim - 1))
    positions = leaf.shape[1] // (copies * len(values))
    by_input = jnp.broadcast_to(values[None, :, None], (copies, len(values), positions))
    return by_input.reshape(1, -1, *[1] * (leaf.ndim - 2))
