"""Resetting hidden units: two pure functions for any pytree, and their use on a `Learner`."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from core.errors import InputError
from core.method import Learner, Step
from core.nn.filters import parameters
from core.nn.initializers import lecun_normal
from core.nn.unit_paths import Part, UnitPaths, by_path, edit_units, from_paths

Tree = TypeVar("Tree")
Masks = Sequence[Bool[Array, " units"]]
Init = Callable[[Any], optax.OptState]


def reset_parameters(
    params: Tree,
    masks: Masks,
    units: Sequence[UnitPaths],
    *,
    key: PRNGKeyArray | Sequence[PRNGKeyArray],
    initializer: Callable[[PRNGKeyArray, tuple[int, ...]], Array] | None = None,
    zero_wins: bool = False,
) -> Tree:
    """Gives units fresh incoming weights, a zero bias, a neutral norm and zero outgoing weights.

    Args:
        params: Any pytree of parameters.
        masks: For each layer of `units`, which of them to reset.
        units: Where the layers of units lie, from input to output.
        key: One key, or a list with one for each layer.
        initializer: Draws a weight, given a key and its shape. By default it is LeCun normal.
        zero_wins: Whether a weight between two reset units is zero, rather than fresh.

    Examples:
        >>> import jax, jax.numpy as jnp, optax, core
        >>> params = {"a": {"kernel": jnp.ones((4, 3))}, "b": {"kernel": jnp.ones((3, 1))}}
        >>> optimizer = optax.adam(1e-3)
        >>> state = optimizer.init(params)
        >>> units = [core.UnitPaths.find(params, "a", "b", layout="in_out")]
        >>> masks = [jnp.array([False, True, False])]
        >>> params = core.reset_parameters(params, masks, units, key=jax.random.key(0))
        >>> state = core.reset_optimizer_state(state, params, masks, units, init=optimizer.init)
        >>> params["b"]["kernel"].tolist()
        [[1.0], [0.0], [1.0]]
    """
    _check_masks(params, masks, units)
    keys = key if isinstance(key, Sequence) else jax.random.split(key, len(units))

    def draw(layer: int, shape: tuple[int, ...]) -> Array:
        if initializer is not None:
            return initializer(keys[layer], shape)
        if units[layer].layout == "out_in":
            return lecun_normal(keys[layer], shape)[0]
        weight, _ = lecun_normal(keys[layer], (shape[-1], shape[-2], *shape[:-2]))
        return jnp.moveaxis(weight, (0, 1), (-1, -2))

    def renew(leaf: Array, mask: Array, part: Part, layer: int) -> Array:
        if part == "incoming":
            return jnp.where(mask, draw(layer, leaf.shape).astype(leaf.dtype), leaf)
        return jnp.where(mask, 1 if part in ("scale", "variance") else 0, leaf)

    def cut(leaf: Array, mask: Array, part: Part, _: int) -> Array:
        return jnp.where(mask, 0, leaf) if part == "outgoing" else leaf

    params = edit_units(renew, params, masks, units)
    return edit_units(cut, params, masks, units) if zero_wins else params


def reset_optimizer_state(
    state: Tree,
    params: PyTree,
    masks: Masks,
    units: Sequence[UnitPaths],
    *,
    init: Init,
    clear_moments: Collection[Part] = get_args(Part),
) -> Tree:
    """Restarts what an optimiser keeps for each weight of the units that were reset.

    Such an element becomes what `init(params)` has there: zero in Adam's moments, and the new
    weight in a copy of the weights, such as `optax.contrib.schedule_free` keeps. Step counts and
    other state that is not kept per weight stay as they are.

    Args:
        state: The optimiser's state.
        params: What `reset_parameters` returned.
        masks, units: What it was given.
        init: The optimiser's `init`.
        clear_moments: The parts to restart. Copies of the weights are renewed in every part.
    """
    _check_masks(params, masks, units)
    leaves, changes = by_path(params), collections.defaultdict(list)
    for where, mask in zip(units, masks, strict=True):
        for path, part in where.arrays:
            if (leaf := leaves.get(path)) is not None:
                changes[path].append(Change(where.align(mask, leaf, part), part in clear_moments))
    return update_optimizer_state(state, params, changes, init)


def reset_units(
    learner: Learner,
    chosen: Masks,
    step: Step,
    *,
    zero_wins: bool = False,
    clear_moments: Collection[Part] = get_args(Part),
) -> Learner:
    """Resets units of a learner, by `reset_parameters` and `reset_optimizer_state`.

    Args:
        learner: The trial's state.
        chosen: For each layer of `learner.model.hidden()`, which units to reset.
        step: Supplies the initialiser and the key.
        zero_wins: Whether a weight between two reset units is zero, rather than fresh.
        clear_moments: The parts at which the optimiser's moments start again.
    """
    units = UnitPaths.of(learner.model)
    model = reset_parameters(
        learner.model,
        chosen,
        units,
        key=[step.key(f"reset layer {layer}") for layer in range(len(units))],
        initializer=lambda key, shape: step.design.initializer(key, shape)[0],
        zero_wins=zero_wins,
    )
    state = reset_optimizer_state(
        learner.optimizer_state,
        parameters(model),
        chosen,
        units,
        init=step.optimizer.init,
        clear_moments=clear_moments,
    )
    count = learner.units_reset + sum(mask.sum(dtype=jnp.int32) for mask in chosen)
    return dataclasses.replace(learner, model=model, optimizer_state=state, units_reset=count)


class Change(NamedTuple):
    """Which elements of a parameter have been replaced, and whether their moments start again."""

    mask: Bool[Array, "..."]
    restarts: bool


def update_optimizer_state(
    state: Tree, params: PyTree, changes: Mapping[str, Sequence[Change]], init: Init
) -> Tree:
    """Brings an optimiser's state in line with parameters that were changed, by their paths."""

    def filled(value: int) -> dict[str, Any]:
        floats, rest = eqx.partition(params, eqx.is_inexact_array)
        return by_path(init(eqx.combine(optax.tree.full_like(floats, value), rest)))

    leaves, fresh, owners = by_path(state), by_path(init(params)), by_path(params)
    if leaves.keys() != fresh.keys():
        raise InputError("init(params) has another structure than the state. Pass what made it.")
    zeros, ones = filled(0), filled(1)
    for path, leaf in leaves.items():
        owner = _owner(path, owners)
        if owner in changes and getattr(leaf, "shape", None) == owners[owner].shape:
            for mask, restarts in changes[owner]:
                # A copy of the weights is an array whose first value depends on them.
                renewed = mask if restarts else mask & (zeros[path] != ones[path])
                leaves[path] = jnp.where(renewed, fresh[path].astype(leaf.dtype), leaves[path])
    return from_paths(state, leaves)


def _owner(path: str, params: Collection[str]) -> str:
    """The parameter that an array of an optimiser's state is kept for: `0/mu/a/b` is for `a/b`."""
    keys = path.split("/")
    endings = ("/".join(keys[start:]) for start in range(len(keys)))
    return next((ending for ending in endings if ending in params), "")


def _check_masks(params: PyTree, masks: Masks, units: Sequence[UnitPaths]) -> None:
    leaves, shapes = by_path(params), [jnp.shape(mask) for mask in masks]
    for path, _ in (where.arrays[0] for where in units):
        if leaves.get(path) is None:
            raise InputError(f"The parameters have no {path}. Describe the units of these ones.")
    axes = (0 if where.layout == "out_in" else -1 for where in units)
    sizes = [(leaves[it.arrays[0][0]].shape[axis],) for it, axis in zip(units, axes, strict=True)]
    if shapes != sizes:
        raise InputError(
            f"The masks have shapes {shapes}, and the layers of units {sizes}. Give one mask for "
            "each layer, with one truth value for each unit."
        )
