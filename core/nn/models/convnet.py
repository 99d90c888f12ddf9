"""The small convolutional networks of Kumar et al. (2023) and Dohare et al. (2024)."""

import functools
from typing import ClassVar

import jax
from jaxtyping import PRNGKeyArray

from core.errors import InputError
from core.nn.layers import Images
from core.nn.model import Design, Forward
from core.nn.models.mlp import Sequential
from core.nn.pooling import max_pool


class ConvNet(Sequential):
    """Unpadded convolutions, each with the nonlinearity and a 2x2 max-pool, then dense layers.

    The design's first widths are the filters, one for each of `kernels`. The others are the dense
    hidden layers.
    """

    kernels: ClassVar[tuple[int, ...]]

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        name = type(self).__name__.lower()
        least = functools.reduce(lambda side, size: 2 * side + size - 1, self.kernels[::-1], 1)
        design.require_images(name, least)
        if len(design.widths) < len(self.kernels):
            raise InputError(
                f"model={name} needs {len(self.kernels)} numbers of filters and then the dense "
                f"units, as in widths={list(self.default_widths)}. It was given "
                f"widths={list(design.widths)}."
            )
        (height, width, inputs), copies = design.input_shape, design.activation.copies
        layers, keys = [], iter(jax.random.split(key, len(design.widths) + 1))
        for size, filters in zip(self.kernels, design.widths, strict=False):
            layers.append(design.conv(inputs, filters, size, key=next(keys)))
            height, width = ((side - size + 1) // 2 for side in (height, width))
            inputs = copies * filters
        inputs *= height * width
        for outputs in (*design.widths[len(self.kernels) :], design.outputs):
            layers.append(design.dense(inputs, outputs, key=next(keys)))
            inputs = copies * outputs
        self.layers, self.activation = tuple(layers), design.activation
        self.norms = tuple(design.norm(size) for size in design.widths)

    def __call__(self, inputs: Images, *, training: bool) -> Forward:
        h, activations = inputs, []
        for depth, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=False), start=1):
            z = layer(h)
            h = self.activation(z if norm is None else norm(z))
            activations.append(h)
            if depth <= len(self.kernels):
                h = max_pool(h, size=2, stride=2)
            if depth == len(self.kernels):
                h = h.transpose(0, 3, 1, 2).reshape(len(h), -1)  # As `Hidden` expects a flatten.
        return Forward(self.layers[-1](h), tuple(activations), self, h)


class ConvNet2(ConvNet):
    """The network of Kumar et al. (2023): two 5x5 convolutions."""

    default_widths: ClassVar = (16, 16, 100, 100)
    kernels: ClassVar = (5, 5)


class ConvNet3(ConvNet):
    """The network of Continual ImageNet (Dohare et al., 2024): 5x5, 3x3 and 3x3 convolutions."""

    default_widths: ClassVar = (32, 64, 128, 128, 128)
    kernels: ClassVar = (5, 3, 3)
