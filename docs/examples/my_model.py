"""python -m launch.tpu model=docs/examples/my_model.py:Bottleneck streams=[permuted]"""

import math

import equinox as eqx
import jax

import core


class Bottleneck(core.Model):
    """One hidden layer, read through a linear layer of 16, built from Equinox's own layers."""

    default_widths = (64,)

    wide: eqx.nn.Linear
    norm: core.LayerNorm | None
    narrow: eqx.nn.Linear
    head: eqx.nn.Linear
    activation: core.Activation = eqx.field(static=True)

    def __init__(self, design, *, key):
        keys, width = jax.random.split(key, 3), design.widths[0]
        # Taking these two from the design is what lets layer_norm, crelu and fourier work here.
        self.norm, self.activation = design.norm(width), design.activation
        self.wide = eqx.nn.Linear(math.prod(design.input_shape), width, key=keys[0])
        self.narrow = eqx.nn.Linear(self.activation.copies * width, 16, key=keys[1])
        self.head = eqx.nn.Linear(16, design.outputs, key=keys[2])

    def __call__(self, inputs, *, training):
        z = jax.vmap(self.wide)(inputs.reshape(len(inputs), -1))
        h = self.activation(self.norm(z) if self.norm else z)
        outputs = jax.vmap(self.head)(jax.vmap(self.narrow)(h))
        return core.Forward(outputs, activations=(h,), model=self)

    def hidden(self):
        # This is what lets redo, cbp and the other reset methods work here.
        return (core.Hidden(self.wide, (self.narrow,), (self.norm,), self.activation.copies),)
