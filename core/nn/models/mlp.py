"""The multilayer perceptron, and what it shares with other networks without skip paths."""

import math
from typing import ClassVar

import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray

from core.nn.activations import Activation
from core.nn.layers import Conv, Dense
from core.nn.model import Design, Forward, Model
from core.nn.norms import LayerNorm
from core.nn.units import Hidden


class Sequential(Model):
    """Each layer reads the one before. All but the last have the nonlinearity, after any norm."""

    layers: tuple[Conv | Dense, ...]
    norms: tuple[LayerNorm | None, ...]
    activation: Activation = eqx.field(static=True)

    def output_layers(self) -> tuple[Conv | Dense, ...]:
        return (self.layers[-1],)

    def hidden(self) -> tuple[Hidden, ...]:
        return tuple(
            Hidden(self.layers[index], (self.layers[index + 1],), (norm,), self.activation.copies)
            for index, norm in enumerate(self.norms)
        )


class MLP(Sequential):
    """A multilayer perceptron on flattened inputs, with one hidden layer for each of the widths.

    Attributes:
        layers: The dense layers, of which the last gives the outputs.
        norms: The layer norm of each hidden layer, or None.
        activation: The nonlinearity of the hidden layers.
    """

    default_widths: ClassVar = (128, 128, 128)

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        copies = design.activation.copies
        fans_in = (math.prod(design.input_shape), *(copies * width for width in design.widths))
        fans_out = (*design.widths, design.outputs)
        keys = jax.random.split(key, len(fans_in))
        self.layers = tuple(
            design.dense(inputs, outputs, key=key)
            for inputs, outputs, key in zip(fans_in, fans_out, keys, strict=True)
        )
        self.norms = tuple(design.norm(width) for width in design.widths)
        self.activation = design.activation

    def __call__(self, inputs: Float[Array, "batch ..."], *, training: bool) -> Forward:
        h, activations = inputs.reshape(len(inputs), -1), []
        for layer, norm in zip(self.layers[:-1], self.norms, strict=True):
            z = layer(h)
            h = self.activation(z if norm is None else norm(z))
            activations.append(h)
        return Forward(self.layers[-1](h), tuple(activations), self)
