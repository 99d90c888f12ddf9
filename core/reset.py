"""Resetting hidden units: one routine for every method and model."""

from collections.abc import Collection, Sequence
from typing import Any, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from core.method import Learner, Step
from core.nn.model import Model, parameters
from core.nn.units import Part, map_units


def reset_units(
    learner: Learner,
    chosen: Sequence[Bool[Array, " units"]],
    step: Step,
    *,
    zero_wins: bool = False,
    clear_moments: Collection[Part] = get_args(Part),
) -> Learner:
    """Gives units fresh incoming weights, a zero bias, a neutral norm and zero outgoing weights.

    Args:
        learner: The trial's state.
        chosen: The units to reset, for each hidden layer.
        step: Supplies the initialiser and the key.
        zero_wins: Whether a weight between two reset units is zero, rather than fresh.
        clear_moments: The parts at which the optimiser's moments are zeroed.
    """

    def renew(leaf: Array, mask: Array, part: Part, layer: int) -> Array:
        if part == "incoming":
            fresh, _ = step.design.initializer(step.key(f"reset layer {layer}"), leaf.shape)
            return jnp.where(mask, fresh, leaf)
        return jnp.where(mask, 1 if part in ("scale", "variance") else 0, leaf)

    def clear(tree: Any, parts: Collection[Part]) -> Any:
        def edit(leaf: Array, mask: Array, part: Part, _: int) -> Array:
            return jnp.where(mask, 0, leaf) if part in parts else leaf

        return map_units(edit, tree, chosen)

    def per_parameter(node: Any) -> bool:
        shapes = [leaf.shape for leaf in jax.tree.leaves(parameters(learner.model))]
        return isinstance(node, Model) and shapes == [it.shape for it in jax.tree.leaves(node)]

    model = map_units(renew, learner.model, chosen)
    # Whatever an Optax state keeps per parameter has the model's own type.
    optimizer_state = jax.tree.map(
        lambda node: clear(node, clear_moments) if per_parameter(node) else node,
        learner.optimizer_state,
        is_leaf=lambda node: isinstance(node, Model),
    )
    return learner.replace(
        model=clear(model, ["outgoing"]) if zero_wins else model,
        optimizer_state=optimizer_state,
        units_reset=learner.units_reset + sum(mask.sum(dtype=jnp.int32) for mask in chosen),
    )
