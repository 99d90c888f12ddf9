"""Attention, and the Transformer block that the ViT and the GPTs share."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from core import tuning
from core.nn.activations import Activation
from core.nn.layers import Dense
from core.nn.model import Design
from core.nn.norms import LayerNorm
from core.nn.units import Hidden

Tokens = Float[Array, "batch tokens width"]
ByHead = Float[Array, "batch tokens heads channels"]

HEAD_WIDTH = 64


class Attention(eqx.Module):
    """Multi-head self-attention. `Attention(design, width, key=key)` makes one.

    It has as many heads of at least 64 channels as divide the width, and at least one.

    Attributes:
        query: The projection to the queries of all heads.
        key: The projection to the keys.
        value: The projection to the values.
        output: The projection of the heads' joined results.
    """

    query: Dense
    key: Dense
    value: Dense
    output: Dense

    def __init__(self, design: Design, width: int, *, key: PRNGKeyArray) -> None:
        layers = (design.dense(width, width, key=own) for own in jax.random.split(key, 4))
        self.query, self.key, self.value, self.output = layers

    def __call__(self, x: Tokens) -> Tokens:
        """Lets each token attend to all tokens.

        Args:
            x: Tokens shaped `[batch, tokens, width]`.

        Returns:
            An array of the same shape.
        """
        width = x.shape[-1]
        heads = max(n for n in range(1, max(width // HEAD_WIDTH, 1) + 1) if width % n == 0)
        q, k, v = self._by_head(x, heads)
        scores = jnp.einsum("bqhc,bkhc->bhqk", q, k) / math.sqrt(q.shape[-1])
        mixed = jnp.einsum("bhqk,bkhc->bqhc", jax.nn.softmax(scores), v)
        return self.output(mixed.reshape(x.shape))

    def _by_head(self, x: Tokens, heads: int) -> list[ByHead]:
        return [it(x).reshape(*x.shape[:2], heads, -1) for it in (self.query, self.key, self.value)]


class CausalAttention(Attention):
    """Each token attends to itself and to earlier ones. A head has `width // heads` channels."""

    heads: int = eqx.field(static=True)

    def __init__(self, design: Design, width: int, heads: int, *, key: PRNGKeyArray) -> None:
        inner, (*keys, last) = width // heads * heads, jax.random.split(key, 4)
        self.query, self.key, self.value = (design.dense(width, inner, key=it) for it in keys)
        self.output, self.heads = design.dense(inner, width, key=last), heads

    def __call__(self, x: Tokens) -> Tokens:
        q, k, v = self._by_head(x, self.heads)
        if _fused_kernel_applies(q.shape[-1]):
            q, k, v = (it.astype(jnp.bfloat16) for it in (q, k, v))
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation="cudnn")
        else:
            with jax.softmax_custom_jvp(True):  # Its gradient in closed form takes fewer passes.
                mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        return self.output(mixed.astype(x.dtype).reshape(*x.shape[:2], -1))


class TransformerBlock(eqx.Module):
    """Attention, then a feed-forward layer. Each has a layer norm before it and a skip path.

    With `causal_heads`, the attention is causal and has that many heads.
    """

    attention_norm: LayerNorm
    attention: Attention
    feed_forward_norm: LayerNorm
    expand: Dense
    unit_norm: LayerNorm | None
    contract: Dense
    activation: Activation = eqx.field(static=True)

    def __init__(
        self, design: Design, width: int, units: int, causal_heads: int = 0, *, key: PRNGKeyArray
    ) -> None:
        keys = jax.random.split(key, 3)
        self.attention_norm, self.feed_forward_norm = LayerNorm(width), LayerNorm(width)
        if causal_heads:
            self.attention = CausalAttention(design, width, causal_heads, key=keys[0])
        else:
            self.attention = Attention(design, width, key=keys[0])
        self.expand = design.dense(width, units, key=keys[1])
        self.unit_norm, self.activation = design.norm(units), design.activation
        self.contract = design.dense(design.activation.copies * units, width, key=keys[2])

    def __call__(
        self, x: Tokens, dropout: eqx.nn.Dropout | None = None, key: PRNGKeyArray | None = None
    ) -> tuple[Tokens, Tokens]:
        """Returns the block's output, and its feed-forward units' activations before dropout."""
        keys = [None] * 3 if key is None else jax.random.split(key, 3)
        drop = dropout or eqx.nn.Identity()
        x += drop(self.attention(self.attention_norm(x)), key=keys[0])
        z = self.expand(self.feed_forward_norm(x))
        h = self.activation(z if self.unit_norm is None else self.unit_norm(z))
        return x + drop(self.contract(drop(h, key=keys[1])), key=keys[2]), h

    def hidden(self) -> Hidden:
        """Returns the feed-forward units, which are those that a method may reset."""
        return Hidden(self.expand, (self.contract,), (self.unit_norm,), self.activation.copies)


def _fused_kernel_applies(channels: int) -> bool:
    """Whether to ask for cuDNN's kernel, which takes only 16-bit inputs and needs Ampere or later.

    JAX never picks it by itself. Above `precision=bfloat16` it would change the rounding.
    """
    precision = jax.config.jax_default_matmul_precision  # pyright: ignore[reportAttributeAccessIssue]
    if not tuning.current().fused_attention or precision != "BF16_BF16_F32":
        return False
    device = jax.local_devices()[0]
    recent = device.device_kind.startswith("NVIDIA") and float(device.compute_capability) >= 8
    return recent and channels % 8 == 0 and channels <= 128
