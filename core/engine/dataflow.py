"""Which of a function's arguments each of its results is computed from, read off its jaxpr."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

Sources = frozenset[int]

COMPUTED = -1
"""Among an array's sources, marks that the array is computed, and not a plain copy of them."""

_CONSTANT = frozenset({COMPUTED})
_COPYING = ("convert_element_type", "copy", "stop_gradient")


def sources(function: Callable[..., Any], *arguments: Any) -> list[Sources]:
    """Returns, for each leaf of the result, the indices of the arguments' leaves that reach it.

    Only floats carry a value along. A mask or an index that is derived from an array does not.
    """
    traced = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
    return _follow(traced, [frozenset({index}) for index in range(len(traced.in_avals))])


def _follow(jaxpr: Any, given: Sequence[Sources]) -> list[Sources]:
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    known = dict(zip(jaxpr.invars, given, strict=True))

    def read(variable: Any) -> Sources:
        floating = jnp.issubdtype(getattr(variable.aval, "dtype", bool), jnp.inexact)
        if isinstance(variable, Literal) or not floating:
            return _CONSTANT
        return known.get(variable, _CONSTANT)

    for equation in jaxpr.eqns:
        results = _results(equation, list(map(read, equation.invars)))
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _results(equation: Any, given: list[Sources]) -> list[Sources]:
    name, parameters = equation.primitive.name, equation.params
    if name in _COPYING:
        return given
    if name == "select_n":
        return [frozenset().union(*given[1:])]
    if name == "cond":
        return _either(*(_follow(branch, given[1:]) for branch in parameters["branches"]))
    if name == "while":
        given, fixed = given[parameters["cond_nconsts"] :], parameters["body_nconsts"]
        carry, before = given[fixed:], None
        while carry != before:
            after = _follow(parameters["body_jaxpr"], given[:fixed] + carry)
            carry, before = _either(carry, after), carry
        return carry
    if name in ("jit", "pjit", "custom_jvp_call", "custom_vjp_call"):
        return _follow(parameters.get("jaxpr") or parameters["call_jaxpr"], given)
    return [_CONSTANT.union(*given)] * len(equation.outvars)


def _either(*ways: list[Sources]) -> list[Sources]:
    return [frozenset().union(*each) for each in zip(*ways, strict=True)]
