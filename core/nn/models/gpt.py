"""Causal Transformers, which predict each token of a text from those before it."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from core.errors import InputError
from core.nn.activations import Activation
from core.nn.initializers import small_normal
from core.nn.layers import Dense
from core.nn.model import Design, Forward, Model
from core.nn.norms import LayerNorm
from core.nn.transformer import Tokens, TransformerBlock
from core.nn.units import Hidden

_HEAD_WIDTH = 32


class Decoder(Model):
    """Maps tokens of shape `[batch, tokens]` to the logits of each one's successor.

    The design's first width is that of the tokens. Each further one adds a block with that many
    feed-forward units, which are the units that a method may reset. Without `design.heads`, a
    block has one attention head for every 32 channels. Positions are learned, and there is no
    dropout. A call may have fewer tokens than the design's input.
    """

    default_widths: ClassVar = (128, 512, 512, 512, 512)
    integer_inputs: ClassVar = True

    embedding: Float[Array, "vocabulary width"]
    positions: Float[Array, "tokens width"]
    blocks: tuple[TransformerBlock, ...]
    norm: LayerNorm

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        (context,), (width, *units) = design.input_shape, design.widths
        heads = design.heads or max(width // _HEAD_WIDTH, 1)
        if not units or heads > width:
            raise InputError(
                "A GPT needs the tokens' width, at least as large as heads=, and then each block's "
                "feed-forward units, as in widths=[64,256,256] heads=2. It was given "
                f"widths={list(design.widths)} heads={heads}."
            )
        keys = iter(jax.random.split(key, 2 + len(units)))
        self.embedding, self.positions = (
            small_normal(next(keys), (rows, width))[0] for rows in (design.outputs, context)
        )
        self.blocks = tuple(
            TransformerBlock(design, width, size, heads, key=next(keys)) for size in units
        )
        self.norm = LayerNorm(width)

    def __call__(self, inputs: Int[Array, "batch tokens"], *, training: bool) -> Forward:
        x = jnp.take(self.embedding, inputs, axis=0) + self.positions[None, : inputs.shape[1]]
        activations = []
        for block in self.blocks:
            x, h = block(x)
            activations.append(h)
        x = self.norm(x)
        # Each token is a row of the features, whose ranks are then not limited by the batch size.
        return Forward(self.logits(x), tuple(activations), self, x.reshape(-1, x.shape[-1]))

    @abc.abstractmethod
    def logits(self, x: Tokens) -> Float[Array, "batch tokens vocabulary"]:
        """Applies the output layer."""

    def hidden(self) -> tuple[Hidden, ...]:
        return tuple(block.hidden() for block in self.blocks)


class GPT(Decoder):
    """A causal Transformer with ReLU units and a separate output layer, as in plasticity papers.

    It maps tokens shaped `[batch, tokens]` to the logits of each one's successor. The design's
    first width is the embedding's. Each further width adds a block with that many feed-forward
    units, which are the units that a method may reset.

    Attributes:
        embedding: One vector for each token of the vocabulary.
        positions: One learned vector for each position.
        blocks: The Transformer blocks.
        norm: The layer norm after the last block.
        head: The output layer.
    """

    head: Dense

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        body, head = jax.random.split(key)
        super().__init__(design, key=body)
        self.head = design.dense(design.widths[0], design.outputs, key=head)

    def logits(self, x: Tokens) -> Float[Array, "batch tokens vocabulary"]:
        return self.head(x)

    def output_layers(self) -> tuple[Dense, ...]:
        return (self.head,)


class GPT2(Decoder):
    """GPT-2 (Radford et al., 2019): like `GPT`, with GELU and the embedding as its output layer.

    The n layers that add to the skip path start at 1 / √n of the initialiser's weights.

    Attributes:
        embedding: One vector for each token of the vocabulary. It also gives the logits.
        positions: One learned vector for each position.
        blocks: The Transformer blocks.
        norm: The layer norm after the last block.
    """

    default_activation: ClassVar = Activation((jax.nn.gelu,))

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        super().__init__(design, key=key)

        def adding(blocks: tuple[TransformerBlock, ...]) -> list[Array]:
            return [
                it.weight for block in blocks for it in (block.attention.output, block.contract)
            ]

        scale = len(adding(self.blocks)) ** -0.5
        self.blocks = eqx.tree_at(adding, self.blocks, replace_fn=lambda weight: scale * weight)

    def logits(self, x: Tokens) -> Float[Array, "batch tokens vocabulary"]:
        return x @ self.embedding.T
