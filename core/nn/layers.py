"""Dense and convolutional layers. Each takes a whole batch, with channels last."""

import functools
import operator
from typing import Any

import equinox as eqx
import jax
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float, PyTree

from core import tuning
from core.nn import winograd
from core.nn.windows import Images, Table, take, windows


class Dense(eqx.Module):
    """A dense layer, y = W x + b. `Design.dense` makes one with initialised weights.

    Attributes:
        weight: W, shaped `[outputs, inputs]`.
        bias: b, shaped `[outputs]`.
    """

    weight: Float[Array, "outputs inputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        """Applies the layer to a whole batch.

        Args:
            x: An array shaped `[..., inputs]`.

        Returns:
            An array shaped `[..., outputs]`.
        """
        if x.ndim == 3:  # A Transformer's activations stay in one layout from layer to layer.
            return x @ self.weight.T + self.bias[None, None]
        rows = x.reshape(-1, x.shape[-1])
        # With the weight on the left, vmap merges the configs that share a batch into one wide
        # product, and neither the weight nor its gradient is ever transposed.
        product = self.weight @ rows.T
        y = ((product if tuning.current().fuser else tuning.bare(product)) + self.bias[:, None]).T
        return y.reshape(*x.shape[:-1], y.shape[-1])


class Conv(eqx.Module):
    """A 2D convolution with a square kernel. `Design.conv` makes one with initialised weights.

    Attributes:
        weight: The kernel, shaped `[outputs, inputs, size, size]`. It is not flipped.
        bias: One value per output channel, or None.
        stride: The stride along both axes.
        padding: The pixels of zeros that are added on each side.
    """

    weight: Float[Array, "outputs inputs size size"]
    bias: Float[Array, " outputs"] | None
    stride: int = eqx.field(static=True, default=1)
    padding: int = eqx.field(static=True, default=0)

    def __call__(self, x: Images) -> Images:
        """Applies the layer to a whole batch.

        Args:
            x: Images shaped `[batch, height, width, inputs]`.

        Returns:
            Images with `outputs` channels, which come last.
        """
        # Inside a loop, XLA's CPU convolution is about ten times slower than the same sum written
        # as one matrix product over its windows.
        y = self._convolve(x) if tuning.current().native_windows else self._multiply(x)
        return y if self.bias is None else y + self.bias[None, None, None]

    def _convolve(self, x: Images) -> Images:
        # Kernel positions (taps) that see only padding are left out: eight of nine on a 1x1 map.
        rows, columns = (self._reach(length) for length in x.shape[1:3])
        kernel, padding = self.weight[:, :, rows[0], columns[0]], [rows[1], columns[1]]
        one_window = all(before == 0 and after < self.stride for before, after in padding)
        if one_window and x.shape[1:3] == kernel.shape[2:]:
            matrix = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
            return (x.reshape(len(x), -1) @ matrix.T)[:, None, None]
        strides, layout = (self.stride,) * 2, ("NHWC", "OIHW", "NHWC")
        return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)

    def _reach(self, length: int) -> tuple[slice, tuple[int, int]]:
        """Along an axis of that length, the taps that ever see a pixel, and their padding."""
        size = self.weight.shape[-1]
        last_origin = (length + 2 * self.padding - size) // self.stride * self.stride
        first, stop = max(self.padding - last_origin, 0), min(self.padding + length, size)
        return slice(first, stop), (self.padding - first, self.padding - (size - stop))

    def _multiply(self, x: Images) -> Images:
        (batch, height, width, inputs), (outputs, _, size, _) = x.shape, self.weight.shape
        walk = windows(height, width, size, self.stride, self.padding)
        keeps_size = walk.shape == (height, width) and self.stride == 1
        # The cost of Winograd's constant matrices grows with the image's side.
        if keeps_size and size == 3 and 1 < max(height, width) <= min(inputs, outputs):
            return winograd.convolve(x, self.weight)
        kernel = self.weight.transpose(0, 2, 3, 1).reshape(outputs, -1, inputs)
        if height * width < size * size:
            # Most taps would fall on padding: one dense layer over the whole image does less.
            matrix = take(kernel, walk.taps).transpose(1, 0, 2, 3).reshape(-1, x[0].size)
            y = x.reshape(batch, -1) @ matrix.T
        elif keeps_size and inputs >= outputs:
            y = _by_rows(x, kernel.reshape(outputs, size, -1), walk.middle_row)
        else:
            patches = take(x.reshape(batch, -1, inputs), walk.pixels)
            y = patches.reshape(-1, kernel[0].size) @ kernel.reshape(outputs, -1).T
        return y.reshape(batch, *walk.shape, outputs)


def _by_rows(x: Images, kernel: Float[Array, "outputs size taps"], middle_row: Table) -> Images:
    """A convolution that keeps the image's size, as a sum of shifted products, one per kernel row.

    All rows see the same pixels, a little higher or lower, so only one row's are gathered.
    """
    (batch, height, width, inputs), (outputs, size, taps) = x.shape, kernel.shape
    strips = take(x.reshape(batch, -1, inputs), middle_row).reshape(-1, taps)

    def term(row: int) -> Images:
        y = (strips @ kernel[:, row].T).reshape(batch, height, width, outputs)
        down, still = size // 2 - row, (0, 0, 0)
        return lax.pad(y, y.dtype.type(0), (still, (down, -down, 0), still, still))

    return functools.reduce(operator.add, map(term, range(size)))


def channels_last(tree: PyTree) -> PyTree:
    """Asks XLA to hold the kernels in a tree as the convolutions read them. No value changes."""

    def hold(node: Any) -> Any:
        if not isinstance(node, Conv) or getattr(node.weight, "ndim", None) != 4:
            return node
        weight = with_layout_constraint(node.weight, Layout(major_to_minor=(0, 2, 3, 1)))
        return eqx.tree_at(lambda conv: conv.weight, node, weight)

    return jax.tree.map(hold, tree, is_leaf=lambda node: isinstance(node, Conv))
