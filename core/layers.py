"""Dense, convolutional and pooling layers. Each takes a whole batch, with channels last."""

import functools
import itertools

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

Images = Float[Array, "batch height width channels"]


class Dense(eqx.Module):
    """y = W x + b."""

    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, x: Float[Array, "batch inputs"]) -> Float[Array, "batch outputs"]:
        # With the weight on the left, vmap merges the configs that share a batch into one wide
        # product, and neither the weight nor its gradient is ever transposed.
        return (self.weight @ x.T + self.bias[:, None]).T


class Conv(eqx.Module):
    """Cross-correlation with a square kernel and zero padding.

    Inside a loop, XLA's CPU convolution is about ten times slower than the same sum written as
    one matrix product over shifted slices, so `native` is for accelerators only.
    """

    weight: Float[Array, "outputs inputs size size"]
    bias: Float[Array, " outputs"] | None
    stride: int = eqx.field(static=True, default=1)
    padding: int = eqx.field(static=True, default=0)
    native: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Images) -> Images:
        y = self._convolve(x) if self.native else self._multiply(x)
        return y if self.bias is None else y + self.bias[None, None, None]

    def _convolve(self, x: Images) -> Images:
        strides, padding = (self.stride,) * 2, ((self.padding,) * 2,) * 2
        layout = ("NHWC", "OIHW", "NHWC")
        return lax.conv_general_dilated(x, self.weight, strides, padding, dimension_numbers=layout)

    def _multiply(self, x: Images) -> Images:
        windows = _windows(x, self.weight.shape[-1], self.stride, self.padding, fill=0)
        patches = jnp.concatenate(windows, axis=-1)
        kernel = self.weight.transpose(0, 2, 3, 1).reshape(len(self.weight), -1)
        return (patches.reshape(-1, kernel.shape[1]) @ kernel.T).reshape(*patches.shape[:3], -1)


def max_pool(x: Images, size: int, stride: int, padding: int = 0) -> Images:
    """The maximum of each window. A tie goes to the first, and so does its gradient."""
    windows = _windows(x, size, stride, padding, fill=-jnp.inf)
    return functools.reduce(lambda best, other: jnp.where(other > best, other, best), windows)


def _windows(x: Images, size: int, stride: int, padding: int, fill: float) -> list[Images]:
    """What each position of a sliding window sees, row by row."""
    margin = (padding, padding)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=fill)
    batch, height, width, channels = x.shape
    return [
        lax.slice(
            x,
            (0, row, column, 0),
            (batch, height - size + 1 + row, width - size + 1 + column, channels),
            (1, stride, stride, 1),
        )
        for row, column in itertools.product(range(size), repeat=2)
    ]
