"""Max-pooling, as XLA's sliding window or, on a CPU without overlap, as a gather."""

import functools
import itertools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32

from core import tuning
from core.nn.windows import Images, take, windows

_STILL = (0, 0, 0)
_WORD = 32


def max_pool(x: Images, size: int, stride: int, padding: int = 0) -> Images:
    """Takes the maximum of each square window. Equal maxima share the gradient.

    Args:
        x: Images shaped `[batch, height, width, channels]`.
        size: The window's height and width.
        stride: The stride along both axes.
        padding: The pixels of minus infinity that are added on each side.

    Returns:
        The pooled images, with channels last.
    """
    if tuning.current().native_windows or size > stride:
        return _slide(x, size, stride, padding)
    batch, height, width, channels = x.shape
    walk = windows(height, width, size, stride, padding)
    seen = take(x.reshape(batch, -1, channels), walk.pixels, -math.inf)
    return seen.max(2).reshape(batch, *walk.shape, channels)


def _forward(x: Images, size: int, stride: int, padding: int) -> tuple[Images, Any]:
    edges = ((0, 0), (padding, padding), (padding, padding), (0, 0))
    y = lax.reduce_window(x, -math.inf, lax.max, (1, size, size, 1), (1, stride, stride, 1), edges)
    return y, x


def _backward(size: int, stride: int, padding: int, x: Images, cotangent: Images) -> tuple[Images]:
    """XLA's own gradient goes to the first of equal maxima, and is not repeatable on a GPU."""
    # The padded image is cut into cells of `stride` pixels a side. A window starts at a cell's
    # corner, and goes on into `reach` more cells down and to the right.
    (batch, height, width, channels), reach = cotangent.shape, (size - 1) // stride
    sides = stride * (height + reach), stride * (width + reach)
    beyond = [side - own - padding for side, own in zip(sides, x.shape[1:3], strict=True)]
    padded = _pad(x, -math.inf, [(padding, after) for after in beyond])
    cells = padded.reshape(batch, height + reach, stride, width + reach, stride, channels)
    places = itertools.product([divmod(tap, stride) for tap in range(size)], repeat=2)
    words = _winners(
        [cells[:, i : i + height, row, j : j + width, column] for (i, row), (j, column) in places]
    )
    ties = sum(lax.population_count(word) for word in words)
    shares = cotangent / jnp.asarray(ties, x.dtype)
    shares, *words = (_pad(it, 0, [(reach, reach)] * 2) for it in (shares, *words))

    def term(up: int, left: int) -> Array:
        """What each cell gets from the window that starts so many cells above and left of it."""
        top, side = reach - up, reach - left
        window = np.s_[:, top : top + height + reach, None, side : side + width + reach, None]
        rows, columns = np.indices((stride, stride)) + stride * np.reshape([up, left], (2, 1, 1))
        number, bit = np.divmod(rows * size + columns, _WORD)
        bits = np.where((rows < size) & (columns < size), 1 << bit, 0).astype(np.uint32)
        won = sum(
            word[window] & (bits * (number == index))[None, None, :, None, :, None]
            for index, word in enumerate(words)
        )
        return jnp.where(won != 0, shares[window], 0)

    terms = itertools.starmap(term, np.ndindex(reach + 1, reach + 1))
    total = functools.reduce(operator.add, terms).reshape(padded.shape)
    return (_pad(total, 0, [(-padding, -after) for after in beyond]),)


def _winners(taps: list[Images]) -> list[UInt32[Array, "batch height width channels"]]:
    """Returns words with a bit for each tap, which is set where the tap has the largest value.

    Comparing with the forward pass's maximum would not do. XLA may compute the pixels again in
    another kernel and round them differently there, and then no tap would equal the maximum.
    """
    best = taps[0]
    words = [jnp.zeros(best.shape, jnp.uint32)] * math.ceil(len(taps) / _WORD)
    for tap, value in enumerate(taps):
        words = [jnp.where(value > best, 0, word) for word in words]
        words[tap // _WORD] |= jnp.where(value < best, 0, np.uint32(1 << tap % _WORD))
        best = jnp.maximum(best, value)
    return words


def _pad(x: Images, fill: float, edges: list[tuple[int, int]]) -> Images:
    """Pads the height and the width before and after. A negative amount crops."""
    return lax.pad(x, x.dtype.type(fill), (_STILL, *((*edge, 0) for edge in edges), _STILL))


_slide: Any = jax.custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(1, 2, 3))
_slide.defvjp(_forward, _backward)
