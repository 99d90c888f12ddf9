"""Puts a method after each update of an Optax optimiser."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray, PyTree

import core
from core import InputError, UnitPaths, by_path, device_key
from methods.standalone.pytrees import widened

Initializer = Callable[[PRNGKeyArray, tuple[int, ...]], Array]
Mask = PyTree | Callable[[PyTree], PyTree]
Optimizer = optax.GradientTransformation | optax.MultiSteps
Transformation = optax.GradientTransformationExtraArgs


class State(NamedTuple):
    """The state of each transformation here that wraps an optimiser.

    Attributes:
        steps: The number of updates. A batch does not count if its gradient is not finite, or if
            `optax.MultiSteps` only accumulates it.
        inner: The state of the wrapped optimiser.
        memory: The method's own state. For `hare_tortoise`, it is the parameters to evaluate.
        units_reset: How many units have been reset so far.
        frozen: For each array, whether the optimiser freezes it. That is inferred when the array
            gets a gradient but a zero update, while other arrays move.
    """

    steps: Int[Array, ""]
    inner: optax.OptState
    memory: PyTree
    units_reset: Int[Array, ""]
    frozen: Bool[Array, " arrays"]


class Update(NamedTuple):
    """What a method is told about the update that it follows.

    Attributes:
        counts: Whether the update counts in `State.steps`.
        fixed: For each array of the parameters, whether the method must leave it as it is.
        given: The keyword argument that the method reads.
    """

    counts: Bool[Array, ""]
    fixed: PyTree
    given: Any

    def spares(self, units: UnitPaths) -> Bool[Array, ""]:
        """Returns whether a layer's units have fixed weights, and so cannot be reset."""
        fixed = by_path(self.fixed)
        weights = (path for path, part in units.arrays if part in ("incoming", "outgoing"))
        return jnp.stack([fixed[path] for path in weights]).any()


def wrap(
    optimizer: Optimizer,
    after: Callable[[PyTree, State, Update], tuple[PyTree, State]],
    mask: Mask,
    memory: Callable[[PyTree], PyTree] = lambda _: None,
    reads: str | None = None,
    arguments: Callable[[State], dict[str, Any]] = lambda _: {},
) -> Transformation:
    """Wraps an optimiser so that `after` edits the parameters after each of its updates.

    `after` works in 32 bits or more. The transformation returns both changes as one update.
    """
    if isinstance(optimizer, optax.MultiSteps):  # Optax would drop its keyword arguments.
        optimizer = Transformation(optimizer.init, optimizer.update)  # pyright: ignore
    inner = optax.with_extra_args_support(optimizer)

    def init(params: Any) -> State:
        steps, units_reset = (jnp.zeros((), jnp.int32) for _ in range(2))
        frozen = jnp.zeros(len(jax.tree.leaves(params)), bool)
        return State(steps, inner.init(params), memory(params), units_reset, frozen)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, State]:
        if reads and reads not in extra:
            raise InputError(f"This method needs {reads}: update(..., params, {reads}=...).")
        extra |= arguments(state)
        moves, inner_state = inner.update(updates, state.inner, required(params), **extra)
        counts = is_finite(updates) & _has_accumulated(state.inner, inner_state)
        state = state._replace(
            steps=jnp.where(counts, optax.safe_increment(state.steps), state.steps),
            inner=inner_state,
            frozen=jnp.where(counts, _frozen(updates, moves, state.frozen), state.frozen),
        )
        frozen = jax.tree.structure(params).unflatten(state.frozen)
        fixed = jax.tree.map(lambda it, free: it | ~free, frozen, per_array(mask, params))
        stepped = widened(optax.apply_updates(params, moves))
        final, state = after(stepped, state, Update(counts, fixed, extra.get(reads or "")))

        def move(move: Array, old: Array, stepped: Array, final: Array, fixed: Array) -> Array:
            # A difference would round the optimiser's own update where the method did nothing.
            return jnp.where(fixed | (final == stepped), move, (final - old).astype(move.dtype))

        return jax.tree.map(move, moves, widened(params), stepped, final, fixed), state

    return Transformation(init, update)


def per_array(mask: Mask, params: PyTree) -> PyTree:
    """Returns a mask's truth value for each array. As in Optax, it may be a tree's prefix."""
    # An Equinox module of truth values is callable too.
    mask = mask(params) if callable(mask) and jax.tree_util.all_leaves([mask]) else mask
    return jax.tree.map(lambda free: jnp.asarray(free, bool), jax.tree.broadcast(mask, params))


def is_finite(tree: PyTree) -> Bool[Array, ""]:
    """Returns whether a tree holds neither NaN nor infinity."""
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)], bool).all()


def _has_accumulated(before: optax.OptState, after: optax.OptState) -> Bool[Array, ""]:
    """False if an `optax.MultiSteps` in the optimiser is waiting for more batches."""

    def counts(state: optax.OptState) -> list[ArrayLike]:
        nodes = jax.tree.leaves(state, lambda it: isinstance(it, optax.MultiStepsState))
        return [it.gradient_step for it in nodes if isinstance(it, optax.MultiStepsState)]

    old, new = jnp.array(counts(before)), jnp.array(counts(after))
    return (old != new).any() if old.size else jnp.array(True)


def _frozen(
    gradients: PyTree, moves: PyTree, before: Bool[Array, " arrays"]
) -> Bool[Array, " arrays"]:
    """Which arrays the optimiser freezes. A step that moves nothing at all does not show it."""
    pulled, moved = (
        jnp.array([(leaf != 0).any() for leaf in jax.tree.leaves(it)], bool)
        for it in (gradients, moves)
    )
    return ~moved & (before | (pulled & moved.any()))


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
