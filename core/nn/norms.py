"""Normalisation layers, with channels last."""

import equinox as eqx
import jax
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
    """Layer normalisation over the last axis. `LayerNorm(channels)` makes one.

    Attributes:
        scale: The learned scale of each channel, which starts at 1.
        offset: The learned offset of each channel, which starts at 0.
    """

    scale: PerChannel
    offset: PerChannel

    def __init__(self, channels: int) -> None:
        self.scale, self.offset = jnp.ones(channels), jnp.zeros(channels)

    def __call__(self, z: Features) -> Features:
        """Normalises a whole batch.

        Args:
            z: An array shaped `[..., channels]`.

        Returns:
            An array of the same shape.
        """
        centred = z - z.mean(-1, keepdims=True)
        standard = centred * lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + EPSILON)
        return standard * _like(z, self.scale) + _like(z, self.offset)


class BatchNorm(eqx.Module):
    """Batch normalisation of each channel. `BatchNorm(channels)` makes one.

    Attributes:
        scale: The learned scale of each channel, which starts at 1.
        offset: The learned offset of each channel, which starts at 0.
        statistics: The running mean and variance, with momentum 0.9. They are not trained.
    """

    scale: PerChannel
    offset: PerChannel
    statistics: Statistics

    def __init__(self, channels: int) -> None:
        self.scale, self.offset = jnp.ones(channels), jnp.zeros(channels)
        self.statistics = Statistics(jnp.zeros(channels), jnp.ones(channels))

    def __call__(self, z: Features, *, training: bool) -> tuple[Features, "BatchNorm"]:
        """Normalises a whole batch.

        Args:
            z: An array shaped `[batch, ..., channels]`.
            training: Whether to use the batch's statistics, rather than the running ones.

        Returns:
            The result, and this layer with its running statistics, which training mode updates.
        """
        if not training:
            return _normalise(z, self.statistics, self.scale, self.offset), self
        y, found = _by_batch(z, self.scale, self.offset)
        keep = STATISTICS_MOMENTUM
        running = jax.tree.map(
            lambda old, new: keep * old + (1 - keep) * new, self.statistics, found
        )
        return y, eqx.tree_at(lambda norm: norm.statistics, self, running)


def _normalise(z: Features, moments: Statistics, scale: PerChannel, offset: PerChannel) -> Features:
    gain = scale * lax.rsqrt(moments.variance + EPSILON)
    return (z - _like(z, moments.mean)) * _like(z, gain) + _like(z, offset)


@jax.custom_jvp
def _by_batch(z: Features, scale: PerChannel, offset: PerChannel) -> tuple[Features, Statistics]:
    # Both moments in one pass. They are taken around the mean of an eighth of the batch, which
    # lies within three standard deviations of the true one, so that little cancels.
    pivot = _mean(z[: -(-len(z) // 8)])
    shifted = z - _like(z, pivot)
    first, second = _mean(shifted), _mean(jnp.square(shifted))
    moments = Statistics(pivot + first, jnp.maximum(second - jnp.square(first), 0))
    return _normalise(z, moments, scale, offset), moments


@_by_batch.defjvp
def _by_batch_derivative(
    primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[tuple[Features, Statistics], tuple[Features, Statistics]]:
    """In closed form, the gradient makes two passes over the features. Autodiff's makes five."""
    (z, scale, _), (d_z, d_scale, d_offset) = primals, tangents
    y, moments = _by_batch(*primals)
    inverse = lax.rsqrt(moments.variance + EPSILON)
    gain, standard = scale * inverse, (z - _like(z, moments.mean)) * _like(z, inverse)
    d_mean, d_deviation = _mean(d_z), _mean(d_z * standard)
    d_y = d_z * _like(z, gain) + _like(z, d_offset - gain * d_mean)
    d_y += standard * _like(z, d_scale - gain * d_deviation)
    return (y, moments), (d_y, Statistics(d_mean, 2 * d_deviation / inverse))


def _mean(z: Features) -> PerChannel:
    return z.mean(tuple(range(z.ndim - 1)))


def _like(z: Features, values: PerChannel) -> Features:
    return jnp.broadcast_to(values, z.shape)
