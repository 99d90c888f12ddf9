"""ResNet-18 (He et al., 2016), with BatchNorm."""

from typing import ClassVar

import equinox as eqx
import jax
from jaxtyping import PRNGKeyArray

from core.nn.activations import Activation
from core.nn.layers import Conv, Dense, Images
from core.nn.model import Design, Forward, Model
from core.nn.norms import BatchNorm, LayerNorm
from core.nn.pooling import max_pool
from core.nn.units import Hidden


class NormedConv(eqx.Module):
    """A convolution that keeps the image's size at stride 1, and its BatchNorm."""

    conv: Conv
    norm: BatchNorm

    def __init__(
        self, design: Design, inputs: int, outputs: int, size: int, stride: int, key: PRNGKeyArray
    ) -> None:
        self.conv = design.conv(
            inputs, outputs, size, stride=stride, padding=size // 2, bias=False, key=key
        )
        self.norm = BatchNorm(outputs)

    def __call__(self, x: Images, training: bool) -> tuple[Images, "NormedConv"]:
        z, norm = self.norm(self.conv(x), training=training)
        return z, eqx.tree_at(lambda layer: layer.norm, self, norm)


class Nonlinearity(eqx.Module):
    """The design's activation, behind its layer norm if it has one."""

    norm: LayerNorm | None
    activation: Activation = eqx.field(static=True)

    def __init__(self, design: Design, channels: int) -> None:
        self.norm, self.activation = design.norm(channels), design.activation

    def __call__(self, z: Images) -> tuple[Images, Images]:
        """The activations, and what a skip path carries on from here.

        An activation that multiplies the channels would not fit the next sum, so the skip path
        then carries its input.
        """
        z = z if self.norm is None else self.norm(z)
        h = self.activation(z)
        return h, h if self.activation.copies == 1 else z


class ResidualBlock(eqx.Module):
    """Two 3x3 convolutions beside a skip path, which is projected where the shape changes."""

    first: NormedConv
    inner: Nonlinearity
    second: NormedConv
    projection: NormedConv | None
    outer: Nonlinearity

    def __init__(
        self, design: Design, inputs: int, outputs: int, stride: int, key: PRNGKeyArray
    ) -> None:
        copies, keys = design.activation.copies, jax.random.split(key, 3)
        self.first = NormedConv(design, copies * inputs, outputs, 3, stride, keys[0])
        self.second = NormedConv(design, copies * outputs, outputs, 3, 1, keys[1])
        self.inner, self.outer = Nonlinearity(design, outputs), Nonlinearity(design, outputs)
        self.projection = (
            None if stride == 1 else NormedConv(design, inputs, outputs, 1, stride, keys[2])
        )

    def __call__(
        self, h: Images, skip: Images, training: bool
    ) -> tuple[Images, Images, "ResidualBlock"]:
        """Returns the sum before its nonlinearity, the inner activations and the updated block."""
        z, first = self.first(h, training)
        inner, _ = self.inner(z)
        z, second = self.second(inner, training)
        block = eqx.tree_at(lambda block: (block.first, block.second), self, (first, second))
        if self.projection is not None:
            skip, projection = self.projection(skip, training)
            block = eqx.tree_at(lambda block: block.projection, block, projection)
        return z + skip, inner, block


class ResNet18(Model):
    """ResNet-18 (He et al., 2016), with BatchNorm.

    Each of the design's widths is a stage of two blocks, and every stage but the first halves the
    image. A method may reset only the channels between a block's two convolutions.

    Attributes:
        stem: The first convolution, with its BatchNorm.
        stem_nonlinearity: The nonlinearity after the stem.
        blocks: The residual blocks.
        head: The output layer, which reads each channel's mean.
    """

    default_widths: ClassVar = (64, 128, 256, 512)

    stem: NormedConv
    stem_nonlinearity: Nonlinearity
    blocks: tuple[ResidualBlock, ...]
    head: Dense

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        design.require_images("resnet18")
        stem_key, head_key, *keys = jax.random.split(key, 2 + 2 * len(design.widths))
        channels, stride = design.widths[0], 2 if design.stem == 7 else 1
        self.stem = NormedConv(
            design, design.input_shape[-1], channels, design.stem, stride, stem_key
        )
        self.stem_nonlinearity = Nonlinearity(design, channels)
        blocks = []
        for stage, width in enumerate(design.widths):
            blocks.append(
                ResidualBlock(design, channels, width, 2 if stage else 1, keys[2 * stage])
            )
            blocks.append(ResidualBlock(design, width, width, 1, keys[2 * stage + 1]))
            channels = width
        self.blocks = tuple(blocks)
        self.head = design.dense(design.activation.copies * channels, design.outputs, key=head_key)

    def __call__(self, inputs: Images, *, training: bool) -> Forward:
        z, stem = self.stem(inputs, training)
        h, skip = self.stem_nonlinearity(z)
        if self.stem.conv.stride > 1:
            pooled = max_pool(h, 3, 2, 1)
            h, skip = pooled, pooled if skip is h else max_pool(skip, 3, 2, 1)
        activations, blocks = [], []
        for block in self.blocks:
            z, inner, block = block(h, skip, training)
            h, skip = block.outer(z)
            activations.append(inner)
            blocks.append(block)
        model = eqx.tree_at(lambda model: (model.stem, model.blocks), self, (stem, tuple(blocks)))
        features = h.mean((1, 2))
        return Forward(self.head(features), tuple(activations), model, features)

    def output_layers(self) -> tuple[Dense, ...]:
        return (self.head,)

    def hidden(self) -> tuple[Hidden, ...]:
        # The other channels also travel along the skip path, where no weight can silence them.
        return tuple(
            Hidden(
                block.first.conv,
                (block.second.conv,),
                (block.first.norm, block.inner.norm),
                block.inner.activation.copies,
            )
            for block in self.blocks
        )
