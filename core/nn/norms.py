"""Normalisation layers, with channels last."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from core import tuning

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
        if not training:
            return _normalise(z, self.statistics, self.scale, self.offset), self
        by_batch = _by_batch_fused if tuning.current().fused_batch_norm else _by_batch
        y, found = by_batch(z, self.scale, self.offset)
        keep = STATISTICS_MOMENTUM
        running = jax.tree.map(
            lambda old, new: keep * old + (1 - keep) * new, self.statistics, found
        )
        return y, eqx.tree_at(lambda norm: norm.statistics, self, running)


def _normalise(z: Features, moments: Statistics, scale: PerChannel, offset: PerChannel) -> Features:
    gain = scale * lax.rsqrt(moments.variance + EPSILON)
    return (z - _like(z, moments.mean)) * _like(z, gain) + _like(z, offset)


def _by_batch(z: Features, scale: PerChannel, offset: PerChannel) -> tuple[Features, Statistics]:
    rows = z.reshape(-1, z.shape[-1])
    moments = Statistics(rows.mean(0), rows.var(0))
    return _normalise(z, moments, scale, offset), moments


def _forward(z: Features, scale: PerChannel, offset: PerChannel) -> tuple[Any, Any]:
    rows = z.reshape(-1, z.shape[-1])
    # Both moments in one pass. They are taken around the mean of an eighth of the rows, which
    # lies within three standard deviations of the true one, so that little cancels.
    pivot = rows[: -(-len(rows) // 8)].mean(0)
    shifted = rows - pivot[None]
    first, second = shifted.mean(0), jnp.square(shifted).mean(0)
    moments = Statistics(pivot + first, jnp.maximum(second - jnp.square(first), 0))
    return (_normalise(z, moments, scale, offset), moments), (z, scale, moments)


def _backward(saved: Any, cotangents: Any) -> tuple[Features, PerChannel, PerChannel]:
    """The gradient in closed form: two passes over the features, where autodiff makes five."""
    (z, scale, moments), (dy, _) = saved, cotangents  # No loss reads the running statistics.
    inverse, rows = lax.rsqrt(moments.variance + EPSILON), z.size // z.shape[-1]
    standard, axes = (z - _like(z, moments.mean)) * _like(z, inverse), tuple(range(z.ndim - 1))
    d_offset, d_scale = dy.sum(axes), (dy * standard).sum(axes)
    centred = dy - _like(z, d_offset / rows) - standard * _like(z, d_scale / rows)
    return centred * _like(z, scale * inverse), d_scale, d_offset


_by_batch_fused: Any = jax.custom_vjp(_by_batch)
_by_batch_fused.defvjp(_forward, _backward)


def _like(z: Features, values: PerChannel) -> Features:
    return jnp.broadcast_to(values, z.shape)
