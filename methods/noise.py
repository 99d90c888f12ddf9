"""Gaussian noise on every weight at every step, drawn apart from the rules that add it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from equinox.internal import unvmap_any
from jaxtyping import Array, Float, PyTree

from core import Step


def draw_noise(step: Step, like: PyTree, sigma: Float[Array, ""]) -> PyTree:
    """This step's standard normal noise, shaped like a tree; zeros if no trial would use it."""
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([leaf.size for leaf in leaves])
    shape, dtype = (int(ends[-1]),), leaves[0].dtype
    # One draw for all leaves compiles once. The branch also keeps XLA from fusing the draw into
    # the update, where it would be repeated for each config.
    flat = jax.lax.cond(
        unvmap_any(sigma != 0),
        lambda: jax.random.normal(step.key("noise"), shape, dtype),
        lambda: jnp.zeros(shape, dtype),
    )
    parts = zip(jnp.split(flat, ends[:-1]), leaves, strict=True)
    return structure.unflatten(part.reshape(leaf.shape) for part, leaf in parts)


def add_noise(sigma: Float[Array, ""]) -> optax.GradientTransformationExtraArgs:
    """Adds `sigma` times the `noise` that its update is given."""

    def update(updates: Any, state: Any, params: Any = None, **arguments: Any) -> tuple[Any, Any]:
        return optax.tree.add_scale(updates, sigma, arguments["noise"]), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
