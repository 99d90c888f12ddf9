"""Utility: how far the loss would rise without a weight or a unit, and its scaling to (0, 1)."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from core import Model


def of_weights(weights: PyTree, gradients: PyTree, curvature: PyTree = None) -> PyTree:
    """Taylor's estimate -g w, plus ½ S w² if the Hessian's diagonal S is given."""
    first = jax.tree.map(lambda w, g: -g * w, weights, gradients)
    if curvature is None:
        return first
    return jax.tree.map(lambda m, w, s: m + s * w**2 / 2, first, weights, curvature)


def of_units(utility: Model) -> list[Float[Array, " units"]]:
    """Each hidden unit's -h ∂L/∂h (+ ½ h² s): the sum of its outgoing weights' utilities."""
    return [
        sum(
            (layer.weight.sum(0).reshape(units.copies, -1).sum(0) for layer in units.consumers),
            jnp.zeros(units.size),
        )
        for units in utility.hidden()
    ]


def scaled_globally(trace: PyTree, correction: Float[Array, ""], corrected_maximum: bool) -> PyTree:
    """Û / |η|, where Û = trace / correction and η is the largest element of the trace, or of Û.

    Dividing by η itself would protect the least useful weights when all utilities are negative.
    At η = 0 the result is its limit: 0 where the utility is 0, and very negative elsewhere.
    """
    maxima = (leaf.max(initial=-jnp.inf) for leaf in jax.tree.leaves(trace))
    size = jnp.abs(functools.reduce(jnp.maximum, maxima))
    divisor = size if corrected_maximum else size * correction.astype(size.dtype)
    scale = 1 / jnp.maximum(divisor, jnp.finfo(divisor.dtype).tiny)
    return jax.tree.map(lambda leaf: leaf * scale, trace)


def scaled_locally(trace: PyTree, correction: Float[Array, ""]) -> PyTree:
    """Û over its norm along each array's last axis."""

    def scaled(leaf: Array) -> Array:
        corrected = leaf / correction.astype(leaf.dtype)
        norm = jnp.linalg.vector_norm(corrected, axis=-1 if leaf.ndim else None, keepdims=True)
        return corrected / jnp.maximum(norm, 1e-12)

    return jax.tree.map(scaled, trace)
