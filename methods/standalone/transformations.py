"""One Optax transformation for each method."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import ArrayLike, PRNGKeyArray, PyTree

import core
from core import InputError, UnitPaths, when
from core.nn.unit_paths import Layout, by_path, find_layer, from_paths
from core.optimizers import Adam
from core.random import device_key
from methods.cbp import CBP, CBPState
from methods.hare_tortoise import HareTortoise
from methods.l2_init import L2Init
from methods.redo import RESET_OPTIONS, ReDo, dormant
from methods.shrink_perturb import ShrinkPerturb
from methods.standalone.pytrees import Described, checked_units, without_norms
from methods.standalone.wrapping import (
    Initializer,
    Optimizer,
    State,
    Transformation,
    required,
    resetter,
    wrap,
)
from methods.weight_clipping import WeightClipping

Kind = TypeVar("Kind", bound=core.Method)


def cbp(
    optimizer: Optimizer,
    units: Sequence[UnitPaths],
    *,
    replacement_rate: ArrayLike = 1e-4,
    maturity: ArrayLike = 100,
    decay: ArrayLike = 0.99,
    utility: str = "contribution",
    initializer: Initializer | None = None,
    seed: ArrayLike = 0,
) -> Transformation:
    """Continual backpropagation: after each update, replaces a few of the least useful units.

    Its `update` takes `activations=`: those of the pass that gave the gradients, one array for each
    layer of `units`, with channels last. Wrap `standalone.adam`, and not Optax's, if Adam's bias
    correction should start again for a replaced unit, as it does in the authors' code.

    Args:
        optimizer: Any Optax optimiser.
        units: The layers of units, from input to output: see `core.UnitPaths.find`.
        replacement_rate, maturity, decay, utility: See `methods.CBP`.
        initializer: Draws a weight, given a key and its shape. By default it is LeCun normal.
        seed: Fixes the fresh weights, which depend on it and on the step.
    """
    values = {"replacement_rate": replacement_rate, "maturity": maturity, "decay": decay}
    method, reset = _method(CBP, **values, utility=utility), resetter(optimizer, initializer, seed)

    def replace(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
        params, state = pair
        chosen, memory = method.select(state.memory)
        return reset(params, state._replace(memory=memory), chosen, units)

    def after(params: PyTree, state: State, activations: Any) -> tuple[PyTree, State]:
        hidden = checked_units(params, units, activations)
        state = state._replace(memory=tuple(map(method.record, state.memory, hidden, activations)))
        return when(method.is_due(state.memory), replace, (params, state))

    def memory(params: PyTree) -> tuple[CBPState, ...]:
        return tuple(CBPState.empty(layer.hidden(params).size) for layer in units)

    def ages(state: State) -> dict[str, Any]:
        return {"ages": method.ages(state.memory)}

    return wrap(optimizer, after, memory, "activations", ages)


def redo(
    optimizer: Optimizer,
    units: Sequence[UnitPaths],
    *,
    period: ArrayLike = 1000,
    threshold: ArrayLike = 0.1,
    initializer: Initializer | None = None,
    seed: ArrayLike = 0,
) -> Transformation:
    """ReDo: after every `period` updates, resets the units whose mean |h| is low for their layer.

    Its `update` takes `activations=`, as for `cbp`. It may also be a function of the updated
    parameters that returns them, which then runs only when a reset is due.
    The other arguments are those of `cbp` and of `methods.ReDo`.
    """
    method = _method(ReDo, period=period, threshold=threshold)
    reset = resetter(optimizer, initializer, seed, **RESET_OPTIONS)

    def after(params: PyTree, state: State, activations: Any) -> tuple[PyTree, State]:
        def recycle(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
            found: Any = activations(params) if callable(activations) else activations
            activity = method.activity(checked_units(params, units, found), found)
            return reset(*pair, dormant(activity, method.threshold), units)

        return when(state.steps % method.period == 0, recycle, (params, state))

    return wrap(optimizer, after, reads="activations")


def shrink_perturb(
    optimizer: Optimizer,
    draw: Callable[[PRNGKeyArray], PyTree],
    *,
    shrink: ArrayLike = 0.4,
    noise: ArrayLike = 0.1,
    seed: ArrayLike = 0,
) -> Transformation:
    """Shrink & Perturb: at a task's end, θ = shrink θ + noise θ_fresh, and the optimiser restarts.

    Its `update` takes `task_ends=`, a truth value. `draw` makes fresh parameters from a key.
    """
    method = _method(ShrinkPerturb, shrink=shrink, noise=noise)

    def perturb(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
        params, state = pair
        params = method.mix(params, draw(device_key(seed, "fresh model", state.steps)))
        return params, state._replace(inner=optimizer.init(params))

    def after(params: PyTree, state: State, task_ends: Any) -> tuple[PyTree, State]:
        return when(jnp.asarray(task_ends, bool), perturb, (params, state))

    return wrap(optimizer, after, reads="task_ends")


def hare_tortoise(
    optimizer: Optimizer, *, period: ArrayLike = 1000, momentum: ArrayLike = 0.999
) -> Transformation:
    """Hare & Tortoise: every `period` updates, the parameters return to their moving average.

    Evaluate that average, which is `state.memory`, and not the parameters.
    """
    method = _method(HareTortoise, period=period, momentum=momentum)

    def after(params: PyTree, state: State, _: None) -> tuple[PyTree, State]:
        tortoise = method.average(state.memory, params)
        params = when(state.steps % method.period == 0, lambda _: tortoise, params)
        return params, state._replace(memory=tortoise)

    return wrap(optimizer, after, memory=_copy)


def l2_init(optimizer: Optimizer, *, strength: ArrayLike = 1e-2) -> Transformation:
    """L2 Init: adds the gradient of strength/2 ‖θ - θ₀‖² before the optimiser sees it.

    θ₀ is what `init` is given. Norm layers are left out: Equinox's by their type, and Flax's by
    their array named `scale`.
    """
    method = _method(L2Init, strength=strength)
    wrapped = wrap(optimizer, lambda params, state, _: (params, state), _copy)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        initial = without_norms(state.memory)
        pull = jax.grad(lambda it: method.distance(without_norms(it), initial))(required(params))
        return wrapped.update(optax.tree.add(updates, pull), state, params, **extra)

    return Transformation(wrapped.init, update)


def weight_clipping(
    optimizer: Optimizer,
    layers: Sequence[str],
    *,
    layout: Layout,
    kappa: ArrayLike = 2.0,
    gain: float = 1.0,
) -> Transformation:
    """Weight clipping: after each update, clamps weights and biases to ±kappa √(3 gain / fan-in).

    Args:
        optimizer: Any Optax optimiser.
        layers, layout: The layers' paths and their weights' layout: see `core.UnitPaths.find`.
        kappa: The bound, in units of the uniform initialiser's.
        gain: The initial weights' variance times the fan-in: 1 for Flax's, 1/3 for Equinox's.
    """
    method = _method(WeightClipping, kappa=kappa)

    def after(params: PyTree, state: State, _: None) -> tuple[PyTree, State]:
        leaves = by_path(params)
        for layer in [layers] if isinstance(layers, str) else layers:
            weight, biases = find_layer(params, layer, layout)
            shape = leaves[weight].shape
            fan_in = math.prod(shape[1:] if layout == "out_in" else shape[:-1])
            leaves |= method.clip({it: leaves[it] for it in (weight, *biases)}, gain / fan_in)
        return from_paths(params, leaves), state

    return wrap(optimizer, after)


def adam(
    units: Sequence[UnitPaths],
    learning_rate: ArrayLike,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
) -> Transformation:
    """Adam for `cbp` to wrap. A replaced unit's bias correction counts from its replacement."""
    values: Any = {"lr": learning_rate, "l2": 0.0, "beta1": b1, "beta2": b2, "eps": eps}
    inner = optax.with_extra_args_support(Adam(**values).transformation())

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        described: Any = Described(updates, tuple(units))
        described, state = inner.update(described, state, **extra)
        return described.params, state

    def init(params: Any) -> Any:
        described: Any = Described(params, tuple(units))
        return inner.init(described)

    return Transformation(init, update)


def _method(kind: type[Kind], **values: Any) -> Kind:
    """The method with these values, once those that are not traced have been checked."""
    for name, value in values.items():
        if isinstance(value, int | float | str):
            try:
                kind.space()[name].replace(name, value)
            except InputError as error:
                raise InputError(str(error).replace("hp.", "")) from None
    return kind(**values)


def _copy(params: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, params)  # A loop may donate both the parameters and the state.
