"""A 3x3 convolution in a quarter of the multiplications (Winograd; Lavin and Gray, 2016).

Along one axis, four results of three taps follow from six products: the pixels and the taps are
each mapped to six *points* by a constant matrix, multiplied there, and mapped back by a third.
Every step is a matrix product, which is what a CPU's XLA runs fastest.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from core.nn.windows import Images

_TILE = 4
_NODES = (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)
"""Where polynomials are evaluated, with infinity. 0, ±1 and ±2 would double the rounding error."""

Matrix = Float[np.ndarray, "rows columns"]


class _Axis(NamedTuple):
    """The constant matrices for one axis of an image. Points are numbered (node, tile)."""

    from_pixels: Float[np.ndarray, "points pixels"]
    from_taps: Float[np.ndarray, "nodes 3"]
    to_pixels: Float[np.ndarray, "pixels points"]


def convolve(x: Images, kernel: Float[Array, "outputs inputs 3 3"]) -> Images:
    """Returns the cross-correlation at stride 1, with zero padding that keeps the image's size."""
    (batch, height, width, inputs), outputs = x.shape, len(kernel)
    rows, columns = _axis(height), _axis(width)
    # The tiles of one row share a product. Those of other rows lie apart, and get a copy of it.
    row_taps = np.repeat(rows.from_taps, len(rows.from_pixels) // len(rows.from_taps), axis=0)
    taps = kernel.transpose(2, 3, 0, 1).reshape(9, -1)
    factors = _times(np.kron(row_taps, columns.from_taps), taps).reshape(-1, outputs, inputs)
    points = _times(rows.from_pixels, x.transpose(1, 2, 0, 3).reshape(height, -1))
    points = _times(columns.from_pixels, points.reshape(len(points), width, -1))
    products = jnp.einsum("pni,poi->pno", points.reshape(len(factors), -1, inputs), factors)
    y = _times(columns.to_pixels, products.reshape(*points.shape[:2], -1))
    y = _times(rows.to_pixels, y.reshape(len(y), -1))
    return y.reshape(height, width, batch, outputs).transpose(2, 0, 1, 3)


@functools.cache
def _axis(length: int) -> _Axis:
    if length == 2:  # The outer taps each see one pixel, so three products do (Karatsuba).
        from_taps = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
        return _Axis(
            np.array([[1, 1], [0, 1], [1, 0]]), from_taps, np.array([[1, 1, 0], [1, 0, 1]])
        )
    tiles, span = math.ceil(length / _TILE), _TILE + 2
    # Which of the image's pixels each tile reads and writes. Padding is a row of zeros.
    read = np.stack([np.eye(span, length, _TILE * tile - 1) for tile in range(tiles)])
    written = np.stack([np.eye(_TILE, length, _TILE * tile) for tile in range(tiles)])
    from_pixels = np.einsum("cn,tcp->ntp", np.linalg.inv(_evaluation(span)), read)
    to_pixels = np.einsum("nc,tcp->pnt", _evaluation(_TILE), written)
    return _Axis(from_pixels.reshape(-1, length), _evaluation(3), to_pixels.reshape(length, -1))


def _evaluation(coefficients: int) -> Matrix:
    """The matrix that evaluates a polynomial at the nodes, and last at infinity."""
    return np.vstack([np.vander(_NODES, coefficients, increasing=True), np.eye(coefficients)[-1]])


def _times(matrix: Matrix, x: Float[Array, "*stack columns size"]) -> Array:
    """Returns `matrix @ x`, whose gradient multiplies by a transposed copy of the matrix.

    Autodiff would sum over the matrix's first axis, and XLA has only a slow kernel for that.
    """

    def product(left: Matrix, right: Array) -> Array:
        return jnp.broadcast_to(left.astype(right.dtype), right.shape[:-2] + left.shape) @ right

    times: Any = jax.custom_vjp(functools.partial(product, matrix))
    times.defvjp(lambda x: (product(matrix, x), None), lambda _, dy: (product(matrix.T, dy),))
    return times(x)
