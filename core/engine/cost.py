"""What a model's training step costs, read off its traced forward pass."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from core.engine.user_errors import user_code_errors
from core.nn.model import Design, apply_model


@dataclasses.dataclass(frozen=True)
class Cost:
    """One step of one trial.

    Attributes:
        flops: The operations in its matrix products and convolutions, forward and backward.
        activation_bytes: The size of what those products read and write, weights aside.
        convolves: Whether any of them is one of XLA's own convolutions.
    """

    flops: int
    activation_bytes: int
    convolves: bool = False


@functools.cache
def step_cost(design: Design, batch_size: int) -> Cost:
    """The cost of a step on that many examples."""
    dtype = jnp.int32 if design.model.integer_inputs else jnp.float32
    inputs = jax.ShapeDtypeStruct((batch_size, *design.input_shape), dtype)
    forward = jax.make_jaxpr(
        lambda model, x: apply_model(model, x, training=True, key=jax.random.key(0)).outputs
    )
    with user_code_errors(design.model.__name__):  # This may be the model's first call.
        jaxpr = forward(design.outline, inputs).jaxpr
    products = list(_products(jaxpr))
    # The backward pass repeats each product twice, but needs no gradient for the inputs.
    flops = 3 * sum(flops for flops, _ in products) - (products[0][0] if products else 0)
    elements = sum(size for _, size in products) - design.parameter_count
    convolves = any(it.primitive.name == "conv_general_dilated" for it in equations(jaxpr))
    return Cost(flops, 4 * max(elements, 0), convolves)


def equations(jaxpr: Any) -> Iterator[Any]:
    """A traced program's operations in order, those inside its calls, loops and branches too."""
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        yield equation
        for value in equation.params.values():
            for inner in value if isinstance(value, tuple) else (value,):
                if hasattr(inner, "eqns"):
                    yield from equations(inner)


def _products(jaxpr: Any) -> Iterator[tuple[int, int]]:
    """The operations and the elements of each product, in order."""
    for equation in equations(jaxpr):
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            left, right, result = (v.aval for v in (*equation.invars, *equation.outvars))
            layout = equation.params["dimension_numbers"]
            if equation.primitive.name == "dot_general":
                summed = math.prod(left.shape[axis] for axis in layout[0][0])
            else:
                summed = right.size // right.shape[layout.rhs_spec[0]]
            yield 2 * result.size * summed, left.size + right.size + result.size
