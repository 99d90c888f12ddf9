"""The Vision Transformer (Dosovitskiy et al., 2021)."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from core.errors import InputError
from core.nn.layers import Dense, Images
from core.nn.model import Design, Forward, Model
from core.nn.norms import LayerNorm
from core.nn.transformer import TransformerBlock
from core.nn.units import Hidden


class ViT(Model):
    """The Vision Transformer (Dosovitskiy et al., 2021). By default it is ViT-Tiny.

    The design's first width is that of the tokens. Each further width adds a block with that many
    feed-forward units, which are the units that a method may reset. Images are padded with zeros to
    whole patches.

    Attributes:
        patch: The side of a patch, in pixels. Set it in a subclass to change it.
        dropout: The dropout rate. Set it in a subclass to change it.
        embedding: The layer that maps a patch to a token.
        class_token: The learned token from which the image is classified.
        positions: One learned vector for each token's position.
        blocks: The Transformer blocks.
        norm: The layer norm after the last block.
        head: The output layer.
    """

    default_widths: ClassVar = (192, *[768] * 12)
    patch: ClassVar[int] = 4
    dropout: ClassVar[float] = 0.1

    embedding: Dense
    class_token: Float[Array, " width"]
    positions: Float[Array, "tokens width"]
    blocks: tuple[TransformerBlock, ...]
    norm: LayerNorm
    head: Dense

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        design.require_images("vit")
        if len(design.widths) < 2:
            raise InputError(
                "model=vit needs the tokens' width and then each block's feed-forward units, as "
                f"in widths=[64,256,256]. It was given widths={list(design.widths)}."
            )
        (*sides, channels), (width, *units) = design.input_shape, design.widths
        tokens = 1 + math.prod(math.ceil(side / self.patch) for side in sides)
        keys = iter(jax.random.split(key, 3 + len(units)))
        self.embedding = design.dense(self.patch**2 * channels, width, key=next(keys))
        self.class_token = jnp.zeros(width)
        self.positions = 0.02 * jax.random.normal(next(keys), (tokens, width))
        self.blocks = tuple(TransformerBlock(design, width, size, key=next(keys)) for size in units)
        self.norm, self.head = LayerNorm(width), design.dense(width, design.outputs, key=next(keys))

    def __call__(self, inputs: Images, *, training: bool, key: Any = None) -> Forward:
        if training and key is None:
            raise InputError(
                "model=vit needs a key for its dropout in training mode. In a method or a "
                "measure, call it as step.forward(model)."
            )
        dropout = eqx.nn.Dropout(self.dropout, inference=not training)
        first, *keys = jax.random.split(
            key if training else jax.random.key(0), 1 + len(self.blocks)
        )
        x = self.embedding(self._patches(inputs))
        token = jnp.broadcast_to(self.class_token, (len(x), 1, x.shape[-1]))
        x = dropout(jnp.concatenate([token, x], axis=1) + self.positions[None], key=first)
        activations = []
        for block, own in zip(self.blocks, keys, strict=True):
            x, h = block(x, dropout, own)
            activations.append(h)
        features = self.norm(x[:, 0])
        return Forward(self.head(features), tuple(activations), self, features)

    def hidden(self) -> tuple[Hidden, ...]:
        return tuple(block.hidden() for block in self.blocks)

    def output_layers(self) -> tuple[Dense, ...]:
        return (self.head,)

    def _patches(self, images: Images) -> Float[Array, "batch patches pixels"]:
        size, (batch, height, width, channels) = self.patch, images.shape
        images = jnp.pad(images, ((0, 0), (0, -height % size), (0, -width % size), (0, 0)))
        grid = images.reshape(batch, -1, size, images.shape[2] // size, size, channels)
        return grid.swapaxes(2, 3).reshape(batch, -1, size * size * channels)
