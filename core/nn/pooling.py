"""Max-pooling, as gathers on a CPU and as XLA's sliding window elsewhere."""

import functools
import itertools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from core import tuning
from core.nn.windows import take, windows

Images = Float[Array, "batch height width channels"]
_STILL = (0, 0, 0)


def max_pool(x: Images, size: int, stride: int, padding: int = 0) -> Images:
    """Takes the maximum of each window of `[batch, height, width, channels]` images.

    Equal maxima share the gradient.
    """
    if tuning.current().native_windows:
        return _slide(x, size, stride, padding)
    batch, height, width, channels = x.shape
    walk = windows(height, width, size, stride, padding)
    seen = take(x.reshape(batch, -1, channels), walk.pixels, -math.inf)
    return seen.max(2).reshape(batch, *walk.shape, channels)


def _forward(x: Images, size: int, stride: int, padding: int) -> tuple[Images, Any]:
    edges = ((0, 0), (padding, padding), (padding, padding), (0, 0))
    y = lax.reduce_window(x, -math.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), edges)
    return y, (x, y)


def _backward(size: int, stride: int, padding: int, saved: Any, cotangent: Images) -> tuple[Images]:
    """XLA's own gradient goes to the first of equal maxima, and is not repeatable on a GPU."""
    x, y = saved
    taps = list(itertools.product(range(-padding, size - padding), repeat=2))
    # How far the image reaches past the last window's origin, along each axis.
    spare = [x.shape[axis] - stride * (y.shape[axis] - 1) - 1 for axis in (1, 2)]

    def under(tap: tuple[int, ...]) -> Images:
        """The pixel under one tap of each window."""
        edges = [(-at, at - rest, 0) for at, rest in zip(tap, spare, strict=True)]
        return lax.pad(x, x.dtype.type(-math.inf), (_STILL, *edges, _STILL))[:, ::stride, ::stride]

    def back(values: Images, tap: tuple[int, ...]) -> Images:
        """Each window's value, at the pixel under that tap."""
        edges = [(at, rest - at, stride - 1) for at, rest in zip(tap, spare, strict=True)]
        return lax.pad(values, values.dtype.type(0), (_STILL, *edges, _STILL))

    ties = functools.reduce(operator.add, ((under(tap) == y).astype(x.dtype) for tap in taps))
    share = cotangent / ties
    terms = (jnp.where(x == back(y, tap), back(share, tap), 0) for tap in taps)
    return (functools.reduce(operator.add, terms),)


_slide: Any = jax.custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(1, 2, 3))
_slide.defvjp(_forward, _backward)
