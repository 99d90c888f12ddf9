"""Sliding windows as gathers by fixed tables, with gradients that are gathers too.

On a CPU this is much quicker, to run and to compile, than a slice per window position, and than
the scatter that a gather's own gradient would be.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Images = Float[Array, "batch height width channels"]
NOTHING = -1


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The indices of a gather: which of `sources` rows each cell reads, or `NOTHING`."""

    cells: Int[np.ndarray, "rows columns"]
    sources: int

    @functools.cached_property
    def readers(self) -> Int[np.ndarray, "sources most"]:
        """The flat indices of the cells that read each source row."""
        return _positions(self.cells.ravel(), self.sources)


@dataclasses.dataclass(frozen=True)
class Windows:
    """The positions of a square window that slides over an image.

    A tap is one element of the window. Pixels and taps are numbered row by row.

    Attributes:
        shape: The height and width of the result.
        pixels: For each position and tap, the pixel under it.
        taps: For each position and pixel, the tap over it.
        middle_row: `pixels` for the taps of the window's middle row alone.
    """

    shape: tuple[int, int]
    pixels: Table

    @functools.cached_property
    def taps(self) -> Table:
        cells = [_positions(row, self.pixels.sources)[:, 0] for row in self.pixels.cells]
        return Table(np.stack(cells), self.pixels.cells.shape[1])

    @functools.cached_property
    def middle_row(self) -> Table:
        size = math.isqrt(self.pixels.cells.shape[1])
        return Table(self.pixels.cells.reshape(-1, size, size)[:, size // 2], self.pixels.sources)


@functools.cache
def windows(height: int, width: int, size: int, stride: int, padding: int) -> Windows:
    """The windows over an image of that height and width."""
    pixels = np.arange(height * width).reshape(height, width)
    padded = np.pad(pixels, padding, constant_values=NOTHING)
    seen = np.lib.stride_tricks.sliding_window_view(padded, (size, size))[::stride, ::stride]
    return Windows((len(seen), len(seen[0])), Table(seen.reshape(-1, size * size), pixels.size))


def _take(
    x: Float[Array, "batch sources channels"], table: Table, fill: float = 0.0
) -> Float[Array, "batch rows columns channels"]:
    """The rows of each example that a table names, and `fill` where it names none."""
    return _gather(x, table.cells, fill)


def _backward(table: Table, _fill: float, _saved: None, cotangent: Array) -> tuple[Array]:
    flat = cotangent.reshape(len(cotangent), -1, cotangent.shape[-1])
    return (_gather(flat, table.readers, 0.0).sum(2),)


take = jax.custom_vjp(_take, nondiff_argnums=(1, 2))
take.defvjp(lambda x, table, fill: (_take(x, table, fill), None), _backward)


def _gather(x: Array, cells: np.ndarray, fill: float) -> Array:
    batch, sources, channels = x.shape
    starts = sources * jnp.arange(batch, dtype=jnp.int32)[:, None, None]
    indices = starts + cells.astype(np.int32)[None]
    rows = x.reshape(-1, channels)
    if (missing := cells == NOTHING).any():
        # A row to read the fill from: a mask on the result would keep the copy from vectorising.
        indices = jnp.where(missing[None], len(rows), indices)
        rows = jnp.concatenate([rows, jnp.full((1, channels), fill, x.dtype)])
    return rows.at[indices].get(mode="promise_in_bounds")


def _positions(values: np.ndarray, count: int) -> np.ndarray:
    """Where each of 0 to `count` - 1 stands among the values, padded with `NOTHING`."""
    found = [np.flatnonzero(values == value) for value in range(count)]
    positions = np.full((count, max(1, *map(len, found))), NOTHING)
    for row, places in zip(positions, found, strict=True):
        row[: len(places)] = places
    return positions
