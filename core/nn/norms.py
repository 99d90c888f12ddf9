"""Normalisation layers, with channels last."""

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

EPSILON = 1e-5
STATISTICS_MOMENTUM = 0.9

Features = Float[Array, "*batch channels"]
PerChannel = Float[Array, " channels"]


class Statistics(eqx.Module):
    """A running mean and variance. They are saved with the model, and not trained."""

    mean: PerChannel
    variance: PerChannel


class LayerNorm(eqx.Module):
    """Standardises `[..., channels]` over its last axis, with a learned scale and offset."""

    scale: PerChannel
    offset: PerChannel

    def __init__(self, channels: int) -> None:
        self.scale, self.offset = jnp.ones(channels), jnp.zeros(channels)

    def __call__(self, z: Features) -> Features:
        centred = z - z.mean(-1, keepdims=True)
        standard = centred * lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + EPSILON)
        return standard * _like(z, self.scale) + _like(z, self.offset)


class BatchNorm(eqx.Module):
    """Standardises each channel of `[batch, ..., channels]`, with a learned scale and offset.

    It uses the batch's statistics in training, and its running statistics otherwise.
    """

    scale: PerChannel
    offset: PerChannel
    statistics: Statistics

    def __init__(self, channels: int) -> None:
        self.scale, self.offset = jnp.ones(channels), jnp.zeros(channels)
        self.statistics = Statistics(jnp.zeros(channels), jnp.ones(channels))

    def __call__(self, z: Features, *, training: bool) -> tuple[Features, "BatchNorm"]:
        """Returns the result, and a copy of this layer with updated running statistics."""
        mean, variance, layer = self.statistics.mean, self.statistics.variance, self
        if training:
            rows = z.reshape(-1, z.shape[-1])
            mean, variance = rows.mean(0), rows.var(0)
            keep = STATISTICS_MOMENTUM
            running = Statistics(
                keep * self.statistics.mean + (1 - keep) * mean,
                keep * self.statistics.variance + (1 - keep) * variance,
            )
            layer = eqx.tree_at(lambda norm: norm.statistics, self, running)
        gain = self.scale * lax.rsqrt(variance + EPSILON)
        return (z - _like(z, mean)) * _like(z, gain) + _like(z, self.offset), layer


def _like(z: Features, values: PerChannel) -> Features:
    return jnp.broadcast_to(values, z.shape)
