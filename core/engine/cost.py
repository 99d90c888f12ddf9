"""What a traced program costs: its floating-point operations, and a model's training step."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from core import tuning
from core.engine.user_errors import user_code_errors
from core.nn.model import Design, apply_model

_ARITHMETIC = ("abs", "add", "add_any", "div", "max", "min", "mul", "neg", "sign", "sub")
_POWERS = ("exp", "exp2", "expm1", "integer_pow", "log", "log1p", "pow", "rsqrt", "sqrt", "square")
_ELEMENTWISE = (*_ARITHMETIC, *_POWERS, "cos", "erf", "erf_inv", "logistic", "sin", "tanh")
_REDUCTIONS = ("cumsum", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum")
_PRODUCTS = ("dot_general", "conv_general_dilated")


@dataclasses.dataclass(frozen=True)
class Cost:
    """The cost of one training step of one trial.

    Attributes:
        flops: The operations in its matrix products and convolutions, forward and backward.
        activation_bytes: The size of what those products read and write, weights aside.
        convolves: Whether any of the products is one of XLA's own convolutions.
    """

    flops: int
    activation_bytes: int
    convolves: bool = False


def step_cost(design: Design, batch_size: int) -> Cost:
    """Returns the cost of a step on that many examples, under the tuning that is in use."""
    return _step_cost(design, batch_size, tuning.current())


@functools.cache
def _step_cost(design: Design, batch_size: int, _in_use: tuning.Tuning) -> Cost:
    dtype = jnp.int32 if design.model.integer_inputs else jnp.float32
    inputs = jax.ShapeDtypeStruct((batch_size, *design.input_shape), dtype)
    forward = jax.make_jaxpr(
        lambda model, x: apply_model(model, x, training=True, key=jax.random.key(0)).outputs
    )
    with user_code_errors(design.model.__name__):  # This may be the model's first call.
        jaxpr = forward(design.outline, inputs)
    products = [(it, runs) for it, runs in _operations(jaxpr) if it.primitive.name in _PRODUCTS]
    # The backward pass repeats each product twice, but needs no gradient for the inputs.
    total = 3 * sum(runs * _flops(it) for it, runs in products)
    total -= _flops(products[0][0]) if products else 0
    elements = sum(runs * v.aval.size for it, runs in products for v in (*it.invars, *it.outvars))
    elements -= design.parameter_count
    return Cost(total, 4 * max(elements, 0), "conv_general_dilated" in primitives(jaxpr))


def flops(jaxpr: Any) -> int:
    """Returns the operations of a jaxpr. A multiplication and an addition are two.

    A branch counts as its cheapest side and a `while` loop as nothing, so work that is done only
    now and then is left out. So are sorting, decompositions and integer arithmetic.
    """
    return sum(runs * _flops(equation) for equation, runs in _operations(jaxpr))


def primitives(jaxpr: Any) -> set[str]:
    """Returns the names of a jaxpr's operations, in all its calls, loops and branches too."""
    return {equation.primitive.name for equation, _ in _operations(jaxpr)}


def _operations(jaxpr: Any, runs: int = 1) -> Iterator[tuple[Any, int]]:
    """Each equation in order, with how often it runs: 0 for work that is done now and then."""
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        yield equation, runs
        name, parameters = equation.primitive.name, equation.params
        if name == "cond":
            for rank, branch in enumerate(sorted(parameters["branches"], key=flops)):
                yield from _operations(branch, 0 if rank else runs)
        repeats = parameters["length"] if name == "scan" else 0 if name == "while" else 1
        for value in parameters.values():
            for inner in value if isinstance(value, tuple) and name != "cond" else (value,):
                if hasattr(inner, "eqns"):
                    yield from _operations(inner, runs * repeats)


def _flops(equation: Any) -> int:
    name, parameters = equation.primitive.name, equation.params
    if name not in (*_ELEMENTWISE, *_REDUCTIONS, *_PRODUCTS):
        return 0
    operands, result = [variable.aval for variable in equation.invars], equation.outvars[0].aval
    if not jnp.issubdtype(result.dtype, jnp.inexact):
        return 0
    if name == "dot_general":
        (summed, _), _ = parameters["dimension_numbers"]
        return 2 * result.size * math.prod(operands[0].shape[axis] for axis in summed)
    if name == "conv_general_dilated":
        filters = operands[1].shape[parameters["dimension_numbers"].rhs_spec[0]]
        # The gradient of a strided convolution is written with zeros between the values.
        zeros = math.prod(parameters["lhs_dilation"])
        return 2 * result.size * (operands[1].size // filters) // zeros
    return operands[0].size if name in _REDUCTIONS else result.size
