"""Shows any pytree of parameters as a model, so that the engine's code can read its units."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
from jaxtyping import Array, Float, PyTree

import core
from core import Hidden, InputError, UnitPaths
from core.diagnostics import Diagnostics
from core.nn.unit_paths import by_path, from_paths

Activations = Sequence[Float[Array, "batch ... channels"]]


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
    """Returns the usual signs of lost plasticity, as a launch records them.

    They are `dormant_share`, `dead_share`, `effective_rank`, `stable_rank` and `weight_norm`. With
    the `initial` parameters there is also `distance_from_init`, and with `gradients`,
    `gradient_norm`. Norm layers are left out, as in `l2_init`.
    """
    checked_units(params, units, activations)
    optional = {"distance_from_init": initial, "gradient_norm": gradients}
    trees = params, *(params if it is None else it for it in optional.values())
    model, start, slopes = (Described(without_norms(tree), tuple(units)) for tree in trees)
    unused: Any = None
    forward = core.Forward(unused, tuple(activations), model)
    found = Diagnostics()(core.Inspection(model, start, unused, unused, forward, slopes))
    return {name: value for name, value in found.items() if optional.get(name, ...) is not None}


def checked_units(
    params: PyTree, units: Sequence[UnitPaths], activations: Activations
) -> list[Hidden]:
    """The layers of units, once the activations are known to be theirs."""
    hidden = [layer.hidden(params) for layer in units]
    if not isinstance(activations, Sequence) or len(activations) != len(units):
        raise InputError(f"activations must be a list of {len(units)} arrays, one for each layer.")
    for layer, found, h in zip(units, hidden, activations, strict=True):
        if h.ndim < 2 or h.shape[-1] != found.size * found.copies:
            raise InputError(
                f"The activations of {layer.arrays[0][0]} have shape {h.shape}, and must have "
                f"[batch, ..., {found.size * found.copies}]. List them in the order of the units."
            )
    return hidden


def without_norms(params: PyTree) -> PyTree:
    """The parameters with None for all that belongs to a norm layer."""
    leaves = by_path(core.weights(params))
    norms = {path.rpartition("/")[0] for path in leaves if path.endswith("/scale")}
    kept = {path: None if path.rpartition("/")[0] in norms else it for path, it in leaves.items()}
    return from_paths(params, kept)
