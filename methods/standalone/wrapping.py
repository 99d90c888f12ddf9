"""Puts a method after each update of an Optax optimiser."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, PyTree

import core
from core import InputError, UnitPaths
from core.random import device_key

Initializer = Callable[[PRNGKeyArray, tuple[int, ...]], Array]
Optimizer = optax.GradientTransformation
Transformation = optax.GradientTransformationExtraArgs


class State(NamedTuple):
    """The state of each transformation here that wraps an optimiser.

    Attributes:
        steps: The updates done.
        inner: The state of the wrapped optimiser.
        memory: The method's own state. For `hare_tortoise`, it is the parameters to evaluate.
        units_reset: How many units have been reset so far.
    """

    steps: Int[Array, ""]
    inner: optax.OptState
    memory: PyTree
    units_reset: Int[Array, ""]


def wrap(
    optimizer: Optimizer,
    after: Callable[[PyTree, State, Any], tuple[PyTree, State]],
    memory: Callable[[PyTree], PyTree] = lambda _: None,
    reads: str | None = None,
    arguments: Callable[[State], dict[str, Any]] = lambda _: {},
) -> Transformation:
    """Follows each update by `after(params, state, extra[reads])`, and returns their joint move."""
    inner = optax.with_extra_args_support(optimizer)

    def init(params: Any) -> State:
        steps, units_reset = (jnp.zeros((), jnp.int32) for _ in range(2))
        return State(steps, inner.init(params), memory(params), units_reset)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, State]:
        if reads and reads not in extra:
            raise InputError(f"This method needs {reads}: update(..., params, {reads}=...).")
        extra |= arguments(state)
        updates, inner_state = inner.update(updates, state.inner, required(params), **extra)
        stepped = optax.apply_updates(params, updates)
        state = state._replace(steps=optax.safe_increment(state.steps), inner=inner_state)
        final, state = after(stepped, state, extra.get(reads or ""))

        def move(update: Array, old: Array, stepped: Array, final: Array) -> Array:
            # A difference would round the optimiser's own update where the method did nothing.
            return jnp.where(final == stepped, update, (final - old).astype(update.dtype))

        return jax.tree.map(move, updates, params, stepped, final), state

    return Transformation(init, update)


def resetter(
    optimizer: Optimizer,
    initializer: Initializer | None,
    seed: ArrayLike,
    zero_wins: bool = False,
    **moments: Any,
) -> Callable[..., tuple[PyTree, State]]:
    """Returns a function that resets some units, their optimiser state and the count of resets."""

    def reset(
        params: PyTree, state: State, masks: Sequence[Array], units: Sequence[UnitPaths]
    ) -> tuple[PyTree, State]:
        keys = [device_key(seed, f"reset layer {at}", state.steps) for at in range(len(units))]
        params = core.reset_parameters(
            params, masks, units, key=keys, initializer=initializer, zero_wins=zero_wins
        )
        inner = core.reset_optimizer_state(
            state.inner, params, masks, units, init=optimizer.init, **moments
        )
        count = state.units_reset + sum(mask.sum(dtype=jnp.int32) for mask in masks)
        return params, state._replace(inner=inner, units_reset=count)

    return reset


def required(params: PyTree) -> PyTree:
    """Returns the parameters, or refuses an `update` that was called without them."""
    if params is None:
        raise InputError("This method needs the parameters: update(gradients, state, params).")
    return params
