"""The small convolutional network of Elsayed and Mahmood (2024)."""

from collections.abc import Callable
from typing import ClassVar

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from core.errors import InputError
from core.nn.activations import Activation
from core.nn.layers import Conv, Dense, Images
from core.nn.model import Design, Forward, Model
from core.nn.norms import LayerNorm
from core.nn.pooling import max_pool
from core.nn.units import Hidden


class CNN(Model):
    """The small convolutional network of Elsayed and Mahmood (2024).

    Two convolutions, each with a 2x2 max-pool but no padding or nonlinearity, precede dense layers.
    The design's first two widths are the filters, and the others the dense hidden layers.

    Attributes:
        kernel: The height and width of the convolutions' kernels.
        convs: The two convolutions.
        layers: The dense layers, of which the last gives the outputs.
        norms: The layer norm of each dense hidden layer, or None.
        activation: The nonlinearity of the dense hidden layers.
    """

    default_widths: ClassVar = (6, 16, 120, 84)
    kernel: ClassVar[int] = 5

    convs: tuple[Conv, ...]
    layers: tuple[Dense, ...]
    norms: tuple[LayerNorm | None, ...]
    activation: Activation = eqx.field(static=True)

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        design.require_images("cnn", least=3 * self.kernel + 1)
        if len(design.widths) < 3:
            raise InputError(
                "model=cnn needs two numbers of filters and at least one of dense units, as in "
                f"widths=[6,16,120,84]. It was given widths={list(design.widths)}."
            )
        height, width, channels = design.input_shape
        filters, units = design.widths[:2], design.widths[2:]
        keys = iter(jax.random.split(key, len(design.widths) + 1))
        self.convs = tuple(
            design.conv(inputs, outputs, self.kernel, key=next(keys))
            for inputs, outputs in zip((channels, filters[0]), filters, strict=True)
        )
        for _ in self.convs:
            height, width = ((side - self.kernel + 1) // 2 for side in (height, width))
        copies = design.activation.copies
        fans_in = (filters[-1] * height * width, *(copies * size for size in units))
        self.layers = tuple(
            design.dense(inputs, outputs, key=next(keys))
            for inputs, outputs in zip(fans_in, (*units, design.outputs), strict=True)
        )
        self.norms = tuple(design.norm(size) for size in units)
        self.activation = design.activation

    def __call__(self, inputs: Images, *, training: bool) -> Forward:
        h, activations = inputs, []
        for stage in self.stages():
            h = stage(h)
            if stage is _pool or stage is self.activation:
                activations.append(h)
        return Forward(h, tuple(activations), self)

    def stages(self) -> list[Callable[[Array], Array]]:
        """Returns the functions that an input goes through, in order."""
        stages = [stage for conv in self.convs for stage in (conv, _pool)] + [_flatten]
        for layer, norm in zip(self.layers[:-1], self.norms, strict=True):
            stages += [layer, norm, self.activation]
        return [stage for stage in (*stages, self.layers[-1]) if stage is not None]

    def output_layers(self) -> tuple[Dense, ...]:
        return (self.layers[-1],)

    def hidden(self) -> tuple[Hidden, ...]:
        first, second = self.convs
        dense = (
            Hidden(self.layers[index], (self.layers[index + 1],), (norm,), self.activation.copies)
            for index, norm in enumerate(self.norms)
        )
        return Hidden(first, (second,)), Hidden(second, (self.layers[0],)), *dense


def _pool(x: Images) -> Images:
    return max_pool(x, size=2, stride=2)


def _flatten(x: Images) -> Float[Array, "batch features"]:
    # Channel by channel, as `Hidden` expects of a consumer.
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)
