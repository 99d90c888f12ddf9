"""Optax's bias-corrected averages, made to work with a traced decay under strict promotion.

Optax raises the decay to an integer power, which `jax_numpy_dtype_promotion=strict` refuses.
"""

from typing import Any

import jax
import optax
from jaxtyping import Array, Float

Scalar = Float[Array, ""]


def moving_average(decay: Scalar) -> optax.GradientTransformation:
    """E[v]: the moving average from zero, divided by 1 - decayᵗ."""
    return _promoting(optax.ema(decay))


def adam_direction(beta1: Scalar, beta2: Scalar, eps: Scalar) -> optax.GradientTransformation:
    """E[g] / (√E[g²] + eps)."""
    return _promoting(optax.scale_by_adam(beta1, beta2, eps))


def _promoting(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        with jax.numpy_dtype_promotion("standard"):
            return inner.update(updates, state, params)

    return optax.GradientTransformation(inner.init, update)
