"""python -m launch.tpu model=docs/examples/my_transformer.py:Transformer streams=[shuffled]"""

import equinox as eqx
import jax

import core


class Block(eqx.Module):
    """Attention and a feed-forward layer on one sequence, of shape [tokens, width]."""

    attention: eqx.nn.MultiheadAttention
    up: eqx.nn.Linear
    down: eqx.nn.Linear
    norms: list[eqx.nn.RMSNorm]
    dropout: eqx.nn.Dropout

    def __init__(self, width, *, key):
        keys = jax.random.split(key, 3)
        self.attention = eqx.nn.MultiheadAttention(2, width, dropout_p=0.1, key=keys[0])
        self.up = eqx.nn.Linear(width, 2 * width, key=keys[1])
        self.down = eqx.nn.Linear(2 * width, width, key=keys[2])
        self.norms, self.dropout = [eqx.nn.RMSNorm(width) for _ in range(2)], eqx.nn.Dropout(0.1)

    def __call__(self, x, key):
        keys = jax.random.split(key)
        normed = jax.vmap(self.norms[0])(x)
        x = x + self.attention(normed, normed, normed, key=keys[0])
        h = jax.nn.relu(jax.vmap(self.up)(jax.vmap(self.norms[1])(x)))
        return x + self.dropout(jax.vmap(self.down)(h), key=keys[1]), h


class Transformer(core.Model):
    """Reads an image as a sequence of rows. `widths=[32,32]` gives two blocks of width 32."""

    default_widths = (32,)

    embed: core.Dense
    positions: jax.Array
    blocks: list[Block]
    head: core.Dense

    def __init__(self, design, *, key):
        (rows, columns, channels), width = design.input_shape, design.widths[0]
        keys = jax.random.split(key, 3 + len(design.widths))
        self.embed = design.dense(columns * channels, width, key=keys[0])
        self.positions = 0.1 * jax.random.normal(keys[1], (1, rows, width))
        self.head = design.dense(width, design.outputs, key=keys[2])
        self.blocks = [Block(width, key=key) for key in keys[3:]]

    # The argument `key` is what asks for a key. The engine turns dropout off for scoring.
    def __call__(self, inputs, *, training, key):
        x = self.embed(inputs.reshape(*inputs.shape[:2], -1)) + self.positions
        activations = []
        for index, block in enumerate(self.blocks):
            x, h = jax.vmap(block)(x, jax.random.split(jax.random.fold_in(key, index), len(x)))
            activations.append(h)
        features = x.mean(1)
        return core.Forward(self.head(features), tuple(activations), self, features)

    def hidden(self):
        return tuple(core.Hidden(block.up, (block.down,)) for block in self.blocks)

    def output_layers(self):
        return (self.head,)
