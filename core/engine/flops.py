"""Counts the floating-point operations of a traced program, to compare what methods cost."""

import math
from typing import Any

import jax.numpy as jnp

_ARITHMETIC = ("abs", "add", "add_any", "div", "max", "min", "mul", "neg", "sign", "sub")
_POWERS = ("exp", "exp2", "expm1", "integer_pow", "log", "log1p", "pow", "rsqrt", "sqrt", "square")
_ELEMENTWISE = (*_ARITHMETIC, *_POWERS, "cos", "erf", "erf_inv", "logistic", "sin", "tanh")
_REDUCTIONS = ("cumsum", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum")


def count(jaxpr: Any) -> int:
    """Returns the operations of a jaxpr. A multiplication and an addition are two.

    A branch counts as its cheapest side and a `while` loop as nothing, so work that is done only
    now and then is left out. So are sorting, decompositions and integer arithmetic.
    """
    return sum(map(_equation, getattr(jaxpr, "jaxpr", jaxpr).eqns))


def _equation(equation: Any) -> int:
    name, parameters = equation.primitive.name, equation.params
    if name == "while":
        return 0
    if name == "cond":
        return min(map(count, parameters["branches"]))
    if inner := [value for value in parameters.values() if hasattr(value, "eqns")]:
        return sum(map(count, inner)) * (parameters["length"] if name == "scan" else 1)
    if name not in (*_ELEMENTWISE, *_REDUCTIONS, "dot_general", "conv_general_dilated"):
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
