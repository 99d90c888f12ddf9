"""A layer of hidden units, as a model declares it."""

import dataclasses
from typing import Protocol

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from core.nn.norms import BatchNorm, LayerNorm

Norm = BatchNorm | LayerNorm | eqx.nn.LayerNorm | eqx.nn.RMSNorm | eqx.nn.GroupNorm
"""The norms that a reset can make neutral."""
PerUnit = Shaped[Array, " units"]


class Layer(Protocol):
    """The protocol of a dense or convolutional layer, such as `Dense` or `eqx.nn.Linear`.

    Attributes:
        weight: An array shaped `[outputs, inputs, ...]`.
        bias: One value per output, or None.
    """

    @property
    def weight(self) -> Array: ...

    @property
    def bias(self) -> Array | None: ...


@dataclasses.dataclass(frozen=True)
class Hidden:
    """One layer of hidden units. A convolutional unit is a channel.

    Attributes:
        producer: The layer whose outputs the units are.
        consumers: The layers that read the units. A flatten before a consumer must go channel by
            channel, so that each channel's positions lie side by side.
        norms: The norms between the producer and the nonlinearity; None is ignored.
        copies: The nonlinearity's outputs per unit: 2 for CReLU.
    """

    producer: Layer
    consumers: tuple[Layer, ...]
    norms: tuple[Norm | None, ...] = ()
    copies: int = 1

    @property
    def size(self) -> int:
        """The number of units."""
        return self.producer.weight.shape[0]

    def mean(self, values: Float[Array, "batch ... channels"]) -> PerUnit:
        """Averages values for each unit, over the batch, the positions and the unit's copies.

        Args:
            values: An array shaped like the layer's activations, with channels last.

        Returns:
            One mean per unit.
        """
        by_channel = values.mean(tuple(range(values.ndim - 1)))
        return by_channel.reshape(self.copies, self.size).mean(0)

    def incoming_magnitude(self) -> PerUnit:
        """Returns each unit's mean absolute incoming weight."""
        return jnp.abs(self.producer.weight).reshape(self.size, -1).mean(1)

    def outgoing_magnitude(self) -> PerUnit:
        """Returns each unit's mean absolute outgoing weight."""
        totals, connections = jnp.zeros(self.size), 0
        for consumer in self.consumers:
            by_input = jnp.abs(consumer.weight).sum(0)
            totals += by_input.reshape(self.copies, self.size, -1).sum((0, 2))
            connections += consumer.weight.size // self.size
        return totals / connections


def relative(activity: PerUnit) -> PerUnit:
    """Divides each unit's activity by its layer's mean. A low value marks a unit as dormant.

    Args:
        activity: One non-negative value per unit of a layer, such as its mean absolute activation.

    Returns:
        One ratio per unit.
    """
    return activity / (activity.mean() + 1e-9)
