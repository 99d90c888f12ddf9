"""Gaussian noise for every weight at every step, shared by the methods that add it."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from equinox.internal import unvmap_any
from jax import lax
from jaxtyping import Array, Complex, Float, PRNGKeyArray, PyTree

from core import Step, word_pairs

_SINE = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(6)]
"""Taylor's coefficients of sin(πx). For |x| ≤ ½, these reach float32's precision."""


def draw_noise(step: Step, like: PyTree, sigma: Float[Array, ""]) -> PyTree:
    """This step's standard normal noise, shaped like a tree; zeros if no trial would use it."""
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([leaf.size for leaf in leaves])
    count, used = (int(ends[-1]) + 1) // 2, unvmap_any(sigma != 0)

    # One draw for all leaves compiles once. The two `cond`s also stop XLA from fusing, which would
    # repeat the hash for the real and the imaginary part (inner), and for each config (outer).
    def draw() -> Float[Array, " numbers"]:
        pairs = lax.cond(
            used,
            lambda: _normal_pairs(step.key("noise"), count),
            lambda: jnp.zeros(count, jnp.complex64),
        )
        return jnp.concatenate([pairs.real, pairs.imag])

    flat = lax.cond(used, draw, lambda: jnp.zeros(2 * count, jnp.float32))
    parts = zip(jnp.split(flat, ends)[:-1], leaves, strict=True)
    return structure.unflatten(part.reshape(leaf.shape).astype(leaf.dtype) for part, leaf in parts)


def _normal_pairs(key: PRNGKeyArray, count: int) -> Complex[Array, " count"]:
    """Returns two independent standard normal numbers for each hash, by Box and Muller's method.

    They are the parts of a complex number, since a kernel on a CPU has only one result.
    """
    first, second = word_pairs(key, count)
    uniform = ((first >> 1).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-31
    radius = jnp.sqrt(-2 * jnp.log(uniform))
    # The angle, over π, covers the right half of the circle. Its word's last bit picks the half.
    angle = lax.bitcast_convert_type(second >> 1 << 1, jnp.int32).astype(jnp.float32) * 2.0**-32
    across = jnp.where(second & 1, -radius, radius) * _sine(0.5 - jnp.abs(angle))
    return lax.complex(across, radius * _sine(angle))


def _sine(x: Float[Array, " count"]) -> Float[Array, " count"]:
    """sin(πx) for |x| ≤ ½. On a CPU, XLA's own sine calls the C library for each element."""
    return x * functools.reduce(lambda total, term: total * (x * x) + term, reversed(_SINE))


def add_noise(sigma: Float[Array, ""]) -> optax.GradientTransformationExtraArgs:
    """Adds `sigma` times the `noise` that its update is given."""

    def update(updates: Any, state: Any, params: Any = None, **arguments: Any) -> tuple[Any, Any]:
        return optax.tree.add_scale(updates, sigma, arguments["noise"]), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
