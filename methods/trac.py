"""TRAC (Muppidi et al., 2024)."""

import dataclasses
import math
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from core import Feedback, Learner, Method, Model, Step, parameters

DISCOUNTS = (0.9, 0.99, 0.999, 0.9999, 0.99999, 0.999999)
TINY = 1e-8
"""The initial `sigma`, the factor on each tuner's scale, and what is added to denominators."""


class TRACState(eqx.Module):
    """θ₀, θ - θ₀, and the tuners: one for each of `DISCOUNTS`.

    The offset starts near 1e-9, far below what float32 could resolve in θ itself.
    """

    start: Model
    offset: Model
    variance: Float[Array, " tuners"]
    sigma: Float[Array, " tuners"]
    scales: Float[Array, " tuners"]


class TRAC(Method):
    """TRAC (Muppidi et al., 2024): tunes how far the parameters θ move from their start θ₀.

        θ = θ₀ + max(S, 0) Δ

    Δ sums the optimiser's updates. S grows while the gradient favours a larger Δ, and shrinks
    otherwise. Once S is negative, θ stays at θ₀ for good, which small batches make likely. The
    method has no hyperparameters.
    """

    def init(self, model: Model) -> TRACState:
        start, zeros = parameters(model), jnp.zeros(len(DISCOUNTS))
        return TRACState(start, optax.tree.zeros_like(start), zeros, zeros + TINY, zeros)

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        state, before, beta = learner.memory, parameters(feedback.model), jnp.array(DISCOUNTS)
        offset = jax.tree.map(_offset, before, state.start, state.offset)
        delta = optax.tree.scale(1 / (state.scales.sum() + TINY), offset)
        h = optax.tree.vdot(feedback.gradients, delta)
        variance, sigma = beta**2 * state.variance + h**2, beta * state.sigma - h
        scales = TINY * erfi(sigma / (jnp.sqrt(2 * variance) + TINY)) / erfi(math.sqrt(0.5))
        update = optax.tree.sub(parameters(learner.model), before)
        offset = optax.tree.scale(jnp.maximum(scales.sum(), 0), optax.tree.add(delta, update))
        model = eqx.combine(optax.tree.add(state.start, offset), learner.model)
        state = TRACState(state.start, offset, variance, sigma, scales)
        return learner.replace(model=model, memory=state)

    def map_copies(self, memory: TRACState, edit: Callable[[Model], Model]) -> TRACState:
        return dataclasses.replace(memory, start=edit(memory.start))  # The offset follows θ.


def erfi(x: Float[Array, "..."] | float) -> Float[Array, "..."]:
    """Returns the imaginary error function, -i erf(ix)."""
    return 2 / math.sqrt(math.pi) * jnp.exp(jnp.square(x)) * jax.scipy.special.dawsn(x)


def _offset(weight: Array, start: Array, stored: Array) -> Array:
    """θ - θ₀: as it was stored, unless a reset or the protocol has since changed θ."""
    rounding = 2 * jnp.finfo(weight.dtype).eps * jnp.abs(weight)
    return jnp.where(jnp.abs(weight - (start + stored)) <= rounding, stored, weight - start)
