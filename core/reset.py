"""Resetting hidden units: two pure functions for any pytree, and their use on a `Learner`."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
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
        masks: For each layer of `units`, a boolean array that marks the units to reset.
        units: Where the layers of units lie, from input to output.
        key: One key, or a list with one for each layer.
        initializer: Draws a weight, given a key and its shape. By default it is LeCun normal.
        zero_wins: Whether a weight between two reset units is zero, rather than fresh.

    Returns:
        The parameters after the reset.

    Raises:
        InputError: The masks, the units and the parameters do not fit each other.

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
    """Restarts an optimiser's state for the weights of the units that were reset.

    Each such element becomes what `init(params)` has there: zero in Adam's moments, and the new
    weight in a copy of the weights, such as `optax.contrib.schedule_free` keeps. So does an entry
    of Adafactor's factors whose whole row or column is reset, and a unit's entry in a list of
    arrays shaped like `masks`. Step counts and other scalars stay as they are.

    Args:
        state: The optimiser's state.
        params: What `reset_parameters` returned.
        masks: The masks that `reset_parameters` was given.
        units: The units that `reset_parameters` was given.
        init: The optimiser's `init`.
        clear_moments: The parts (see `UnitPaths.arrays`) whose moments restart. By default all do.
            Copies of the weights are renewed in every part.

    Returns:
        The optimiser's state after the reset.

    Raises:
        InputError: The optimiser keeps other arrays about the weights, as `optax.sm3` and
            `optax.flatten` do, in which a unit's entries cannot be found. Or the arguments do not
            fit each other.
    """
    _check_masks(params, masks, units)
    leaves, changes = by_path(params), collections.defaultdict(list)
    for where, mask in zip(units, masks, strict=True):
        for path, part in where.arrays:
            if (leaf := leaves.get(path)) is not None:
                changes[path].append(_Change(where.align(mask, leaf, part), part in clear_moments))
    return _update_optimizer_state(state, params, changes, init, masks if clear_moments else ())


def reset_units(
    learner: Learner,
    chosen: Masks,
    step: Step,
    *,
    zero_wins: bool = False,
    clear_moments: Collection[Part] = get_args(Part),
) -> Learner:
    """Resets hidden units of a learner, by `reset_parameters` and `reset_optimizer_state`.

    Args:
        learner: The trial's state.
        chosen: For each layer of `learner.model.hidden()`, a boolean array of the units to reset.
        step: The current step, which supplies the initialiser, the optimiser and the keys.
        zero_wins: Whether a weight between two reset units is zero, rather than fresh.
        clear_moments: The parts (see `UnitPaths.arrays`) whose moments restart. By default all do.

    Returns:
        The learner after the reset, with the units added to `units_reset`.

    Raises:
        InputError: The masks do not fit the layers, or the optimiser's state cannot be reset.

    Example:
        ```python
        import core

        class ResetDead(core.Method):
            roles = (core.RESETS_UNITS,)
            period: int = core.searched(100, 1000, at_least=1)

            def before_step(self, learner, step):
                def reset(learner):
                    layers = zip(learner.model.hidden(), step.forward(learner.model).activations)
                    dead = [units.mean(abs(h)) == 0 for units, h in layers]
                    return core.reset_units(learner, dead, step)

                return core.when(step.every(self.period), reset, learner)
        ```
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


def replace_model(
    learner: Learner, model: Any, marks: PyTree, step: Step, *, clear_moments: bool = True
) -> Learner:
    """Gives a learner a model in which some arrays are new, and updates the optimiser's state.

    Args:
        learner: The trial's state.
        model: The model with its new arrays.
        marks: A model-shaped tree with one boolean for each array: whether that array is new.
        step: The current step, which supplies the optimiser.
        clear_moments: Whether the new arrays' moments restart. The optimiser's copies of the
            weights are always renewed.

    Returns:
        The learner with that model.

    Raises:
        InputError: The optimiser's state cannot be reset, as in `reset_optimizer_state`.
    """
    changes = {
        path: [_Change(jnp.asarray(marked), clear_moments)]
        for path, marked in by_path(parameters(marks)).items()
        if marked is not None and marked is not False
    }
    layers = zip(model.hidden(), marks.hidden(), strict=True) if clear_moments else ()
    units = [
        jnp.full(it.size, jnp.array([layer.weight for layer in (at.producer, *at.consumers)]).any())
        for it, at in layers
    ]
    state, init = learner.optimizer_state, step.optimizer.init
    state = _update_optimizer_state(state, parameters(model), changes, init, units)
    return learner.replace(model=model, optimizer_state=state)


class _Change(NamedTuple):
    """Which elements of a parameter have been replaced, and whether their moments start again."""

    mask: Bool[Array, "..."]
    restarts: bool


def _update_optimizer_state(
    state: Tree,
    params: PyTree,
    changes: Mapping[str, Sequence[_Change]],
    init: Init,
    units: Masks,
) -> Tree:
    """Brings an optimiser's state in line with parameters that were changed, by their paths.

    `units` marks the hidden units whose own state starts again, such as their utility.
    """

    def filled(value: int) -> dict[str, Any]:
        floats, rest = eqx.partition(params, eqx.is_inexact_array)
        return by_path(init(eqx.combine(optax.tree.full_like(floats, value), rest)))

    leaves, fresh, owners = by_path(state), by_path(init(params)), by_path(params)
    if leaves.keys() != fresh.keys():
        raise InputError("init(params) has another structure than the state. Pass what made it.")
    zeros, ones = filled(0), filled(1)
    others = other_arrays(state, params)
    restarted = {path: [it.mask for it in each if it.restarts] for path, each in changes.items()}
    restarted = {path: masks for path, masks in restarted.items() if masks}
    per_unit = _per_unit(others, units)
    for path, leaf in leaves.items():
        owner, renewed = _owner(path, owners), []
        if owner in changes and getattr(leaf, "shape", None) == owners[owner].shape:
            # A copy of the weights is an array whose first value depends on them.
            copy = zeros[path] != ones[path]
            renewed = [mask if restarts else mask & copy for mask, restarts in changes[owner]]
        elif path in per_unit:
            renewed = [per_unit[path]]
        elif path in others and restarted:
            renewed = _in_summary(path, others[path], restarted, owners)
        for mask in renewed:
            leaves[path] = jnp.where(mask, fresh[path].astype(leaf.dtype), leaves[path])
    return from_paths(state, leaves)


def other_arrays(state: PyTree, params: PyTree) -> dict[str, tuple[int, ...]]:
    """Returns the shapes of an optimiser's arrays of floats that are not kept per weight."""
    owners = by_path(params)
    return {
        path: leaf.shape
        for path, leaf in by_path(state).items()
        if eqx.is_inexact_array(leaf) and leaf.ndim
        if leaf.shape != getattr(owners.get(_owner(path, owners)), "shape", None)
        # Adafactor holds a placeholder for each factor that it does not use.
        if leaf.size > 1 or not _owner(path, owners)
    }


def _per_unit(arrays: Mapping[str, tuple[int, ...]], units: Masks) -> dict[str, Array]:
    """Finds the lists of arrays with one value per unit, and returns each array's mask by path."""
    found = {}
    for parent in {path.rpartition("/")[0] for path in arrays}:
        masks = {f"{parent}/{layer}".lstrip("/"): mask for layer, mask in enumerate(units)}
        listed = {path: it for path, it in arrays.items() if path.rpartition("/")[0] == parent}
        if listed == {path: jnp.shape(mask) for path, mask in masks.items()}:
            found |= masks
    return found


def _in_summary(
    path: str, shape: tuple[int, ...], restarted: Mapping[str, list[Array]], params: dict[str, Any]
) -> list[Array]:
    """Returns masks of the entries to restart, where each entry summarises several weights."""
    owner = _owner(path, params)
    field = path.removesuffix(f"/{owner}").rpartition("/")[2]
    if owner and field in ("v_row", "v_col"):
        # Adafactor averages these over the weight's longest axis, and over its second longest.
        whole = params[owner].shape
        axis = int(np.argsort(whole)[-1 if field == "v_row" else -2])
        return [jnp.broadcast_to(mask, whole).all(axis) for mask in restarted.get(owner, ())]
    sizes = {size for it in restarted for size in (*params[it].shape, params[it].size)}
    sizes.add(sum(it.size for it in params.values() if eqx.is_inexact_array(it)))
    if owner in restarted or (not owner and (sizes - {1}) & set(shape)):
        raise InputError(
            f"The optimiser keeps {path} of shape {shape}, in which a reset cannot find the "
            "entries of the weights that it replaces. Use an optimiser whose state has each "
            "parameter's shape, such as Adam, or leave out the reset."
        )
    return []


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
