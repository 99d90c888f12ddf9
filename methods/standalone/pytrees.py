"""Presents any pytree of parameters as a model, so that the engine's code can read its units."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

import core
from core import Diagnostics, Hidden, InputError, UnitPaths, by_path, from_paths

Activations = Sequence[Float[Array, "batch ... channels"]]

_WRAP = "Put the method around optax.partition, and not inside it."


class Described(core.Model):
    """Any pytree of parameters, for code that asks a model where its units are."""

    params: PyTree
    units: tuple[UnitPaths, ...] = eqx.field(static=True)

    def __init__(self, params: PyTree, units: tuple[UnitPaths, ...]) -> None:
        self.params, self.units = params, units

    def __call__(self, inputs: Array, *, training: bool) -> core.Forward:
        raise TypeError("Parameters alone cannot be called.")

    def hidden(self) -> tuple[Hidden, ...]:
        return tuple(layer.hidden(self.params) for layer in self.units)

    def unit_paths(self) -> tuple[UnitPaths, ...]:
        return tuple(layer.within("params") for layer in self.units)


def diagnostics(
    params: PyTree,
    units: Sequence[UnitPaths],
    activations: Activations,
    *,
    initial: PyTree = None,
    gradients: PyTree = None,
) -> dict[str, Float[Array, ""]]:
    """Computes the usual signs of lost plasticity, as `core.Diagnostics` does in a launch.

    The norms and the distance leave out norm layers, as `l2_init` does.

    Args:
        params: Any pytree of parameters.
        units: The layers of units, from input to output: see `core.UnitPaths.find`.
        activations: One array for each layer of `units`, with the batch first and channels last.
        initial: The initial parameters. They add `distance_from_init` to the result.
        gradients: The gradients. They add `gradient_norm` to the result.

    Returns:
        Scalars named `dormant_share`, `dead_share`, `effective_rank`, `stable_rank` and
            `weight_norm`. The ranks are those of the last layer's activations.

    Raises:
        InputError: The activations or the parameters do not fit the units.
    """
    checked_units(params, units, activations)
    optional = {"distance_from_init": initial, "gradient_norm": gradients}
    trees = params, *(params if it is None else it for it in optional.values())
    model, start, slopes = (Described(without_norms(it), tuple(units)) for it in widened(trees))
    unused: Any = None
    forward = core.Forward(unused, widened(tuple(activations)), model)
    found = Diagnostics()(core.Inspection(model, start, unused, unused, forward, slopes, unused))
    return {name: value for name, value in found.items() if optional.get(name, ...) is not None}


def widened(tree: PyTree) -> PyTree:
    """Casts a tree's 16-bit floats to 32 bits: in 16, a slow moving average would not move."""

    def widen(leaf: Any) -> Any:
        narrow = eqx.is_inexact_array(leaf) and leaf.dtype.itemsize < 4
        return leaf.astype(jnp.float32) if narrow else leaf

    return jax.tree.map(widen, tree)


def is_masked(params: PyTree, path: str) -> bool:
    """Whether `optax.partition` or `optax.masked` has left out what lies at a path."""
    blanked = jax.tree.map(
        lambda it: None if isinstance(it, optax.MaskedNode) else it,
        params,
        is_leaf=lambda it: isinstance(it, optax.MaskedNode),
    )
    masked = by_path(blanked).keys() - by_path(params).keys()
    return any(f"{path}/".startswith(f"{it}/") for it in masked)


def own_units(params: PyTree, units: Sequence[UnitPaths]) -> dict[int, UnitPaths]:
    """Returns the layers of units by index, without what `optax.partition` has masked out."""
    own = {}
    for place, layer in enumerate(units):
        masked = {path: part for path, part in layer.arrays if is_masked(params, path)}
        if "incoming" in masked.values():
            continue
        for path in (path for path, part in masked.items() if part == "outgoing"):
            raise InputError(
                f"A reset of {layer.arrays[0][0]} must zero {path}, which lies in another "
                f"partition. {_WRAP}"
            )
        arrays: Any = tuple(it for it in layer.arrays if it[0] not in masked)
        own[place] = dataclasses.replace(layer, arrays=arrays)
    if units and not own:
        raise InputError(f"All these units lie in another partition. {_WRAP}")
    return own


def checked_units(
    params: PyTree, units: Sequence[UnitPaths], activations: Activations
) -> tuple[list[UnitPaths], list[Hidden], list[Array]]:
    """Returns the paths, the `Hidden` and the checked activations of each of the `own_units`."""
    if not isinstance(activations, Sequence) or len(activations) != len(units):
        raise InputError(f"activations must be a list of {len(units)} arrays, one for each layer.")
    own = own_units(params, units)
    units, activations = list(own.values()), [widened(activations[place]) for place in own]
    hidden = [layer.hidden(params) for layer in units]
    for layer, found, h in zip(units, hidden, activations, strict=True):
        if h.ndim < 2 or h.shape[-1] != found.size * found.copies:
            raise InputError(
                f"The activations of {layer.arrays[0][0]} have shape {h.shape}, and must have "
                f"[batch, ..., {found.size * found.copies}]. List them in the order of the units."
            )
    return units, hidden, activations


def without_norms(params: PyTree) -> PyTree:
    """The parameters with None for all that belongs to a norm layer."""
    leaves = by_path(core.weights(params))
    norms = {path.rpartition("/")[0] for path in leaves if path.endswith("/scale")}
    kept = {path: None if path.rpartition("/")[0] in norms else it for path, it in leaves.items()}
    return from_paths(params, kept)
