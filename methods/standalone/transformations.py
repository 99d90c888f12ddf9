"""One Optax transformation for each method."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import ArrayLike, PRNGKeyArray, PyTree

import core
from core import InputError, Layout, UnitPaths, by_path, from_paths, when
from methods.cbp import CBP, CBPState
from methods.hare_tortoise import HareTortoise
from methods.l2_init import L2Init
from methods.redo import RESET_OPTIONS, ReDo, dormant
from methods.shrink_perturb import ShrinkPerturb
from methods.standalone.pytrees import (
    Described,
    checked_units,
    is_masked,
    own_units,
    widened,
    without_norms,
)
from methods.standalone.wrapping import (
    Initializer,
    Mask,
    Optimizer,
    State,
    Transformation,
    Update,
    is_finite,
    per_array,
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
    mask: Mask = True,
) -> Transformation:
    """Adds continual backpropagation: after each update, replaces a few of the least useful units.

    Wrap `standalone.adam`, and not Optax's, if Adam's bias correction should start again for a
    replaced unit, as it does in the authors' code. `methods.CBP` states the rule.

    Args:
        optimizer: Any Optax optimiser.
        units: The layers of units, from input to output: see `core.UnitPaths.find`.
        replacement_rate: The share of a layer's mature units that is replaced per update.
        maturity: The updates for which a new unit cannot be replaced.
        decay: The decay of the utility's moving average.
        utility: `contribution` or `adaptable`.
        initializer: Draws a weight, given a key and its shape. By default it is LeCun normal.
        seed: Fixes the fresh weights, which depend on it and on the step.
        mask: Which arrays the method may change: a tree of booleans, a prefix of one, or a function
            of the parameters that returns one. What `optimizer` freezes needs no mask.

    Returns:
        A transformation whose `update` also takes `activations=`, from the pass that gave the
            gradients. They are one array for each layer of `units`, with channels last.

    Raises:
        InputError: A hyperparameter is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        import core
        from methods import standalone

        params = {"a": {"kernel": jnp.ones((4, 2))}, "b": {"kernel": jnp.ones((2, 1))}}
        units = [core.UnitPaths.find(params, "a", "b", layout="in_out")]
        optimizer = standalone.cbp(standalone.adam(units, 1e-3), units, replacement_rate=1e-4)

        @jax.jit
        def step(params, state, gradients, hidden):
            updates, state = optimizer.update(gradients, state, params, activations=[hidden])
            return optax.apply_updates(params, updates), state

        gradients, hidden = optax.tree.ones_like(params), jnp.ones((8, 2))
        params, state = step(params, optimizer.init(params), gradients, hidden)
        ```
    """
    values = {"replacement_rate": replacement_rate, "maturity": maturity, "decay": decay}
    method, reset = _method(CBP, **values, utility=utility), resetter(optimizer, initializer, seed)

    def after(params: PyTree, state: State, update: Update) -> tuple[PyTree, State]:
        own, hidden, activations = checked_units(params, units, update.given)

        def record(old: CBPState, layer: UnitPaths, *seen: Any) -> CBPState:
            new = method.record(old, *seen)
            return optax.tree.where(
                update.counts & is_finite(new) & ~update.spares(layer), new, old
            )

        def replace(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
            params, state = pair
            chosen, memory = method.select(state.memory)
            return reset(params, state._replace(memory=memory), chosen, own)

        state = state._replace(memory=tuple(map(record, state.memory, own, hidden, activations)))
        return when(method.is_due(state.memory), replace, (params, state))

    def memory(params: PyTree) -> tuple[CBPState, ...]:
        own = own_units(params, units).values()
        return tuple(CBPState.empty(layer.hidden(params).size) for layer in own)

    def ages(state: State) -> dict[str, Any]:
        return {"ages": method.ages(state.memory)}

    return wrap(optimizer, after, mask, memory, "activations", ages)


def redo(
    optimizer: Optimizer,
    units: Sequence[UnitPaths],
    *,
    period: ArrayLike = 1000,
    threshold: ArrayLike = 0.1,
    initializer: Initializer | None = None,
    seed: ArrayLike = 0,
    mask: Mask = True,
) -> Transformation:
    """Adds ReDo: after every `period` updates, resets the dormant units.

    Args:
        optimizer: Any Optax optimiser.
        units: The layers of units, from input to output: see `core.UnitPaths.find`.
        period: The updates between resets.
        threshold: A unit is dormant if its mean absolute activation is at most this times its
            layer's mean.
        initializer: Draws a weight, given a key and its shape. By default it is LeCun normal.
        seed: Fixes the fresh weights, which depend on it and on the step.
        mask: Which arrays the method may change, as in `cbp`.

    Returns:
        A transformation whose `update` also takes `activations=`, as in `cbp`. They may also be a
            function of the updated parameters, which then runs only when a reset is due.

    Raises:
        InputError: A hyperparameter is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        import core
        from methods import standalone

        params = {"a": {"kernel": jnp.ones((4, 2))}, "b": {"kernel": jnp.ones((2, 1))}}
        units = [core.UnitPaths.find(params, "a", "b", layout="in_out")]
        optimizer = standalone.redo(optax.sgd(0.1), units, period=1)
        state, gradients = optimizer.init(params), optax.tree.ones_like(params)
        hidden = jnp.array([[3.0, 0.0]])  # The second unit is dormant.
        updates, state = jax.jit(optimizer.update)(gradients, state, params, activations=[hidden])
        assert state.units_reset == 1
        ```
    """
    method = _method(ReDo, period=period, threshold=threshold)
    reset = resetter(optimizer, initializer, seed, **RESET_OPTIONS)

    def after(params: PyTree, state: State, update: Update) -> tuple[PyTree, State]:
        def recycle(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
            found: Any = update.given(params) if callable(update.given) else update.given
            own, hidden, activations = checked_units(params, units, found)
            activity = method.activity(hidden, activations)
            low = zip(own, dormant(activity, method.threshold), strict=True)
            masks = [it & is_finite(activity) & ~update.spares(layer) for layer, it in low]
            return reset(*pair, masks, own)

        return when(update.counts & (state.steps % method.period == 0), recycle, (params, state))

    return wrap(optimizer, after, mask, reads="activations")


def shrink_perturb(
    optimizer: Optimizer,
    draw: Callable[[PRNGKeyArray], PyTree],
    *,
    shrink: ArrayLike = 0.4,
    noise: ArrayLike = 0.1,
    seed: ArrayLike = 0,
    mask: Mask = True,
) -> Transformation:
    """Adds Shrink & Perturb: at a task's end, θ = shrink θ + noise θ_fresh.

    The optimiser's state then starts afresh.

    Args:
        optimizer: Any Optax optimiser.
        draw: Makes newly initialised parameters θ_fresh from a random key.
        shrink: The factor on the trained parameters.
        noise: The factor on the fresh parameters.
        seed: Fixes the fresh parameters, which depend on it and on the step.
        mask: Which arrays the method may change, as in `cbp`.

    Returns:
        A transformation whose `update` also takes `task_ends=`, true at a task's last update.

    Raises:
        InputError: A hyperparameter is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        from methods import standalone

        def draw(key):
            return {"w": jax.random.normal(key, (2,))}

        params = {"w": jnp.ones(2)}
        optimizer = standalone.shrink_perturb(optax.sgd(0.1), draw, shrink=0.4, noise=0.1)
        state, gradients = optimizer.init(params), optax.tree.ones_like(params)
        updates, state = jax.jit(optimizer.update)(gradients, state, params, task_ends=True)
        ```
    """
    method = _method(ShrinkPerturb, shrink=shrink, noise=noise)

    def after(params: PyTree, state: State, update: Update) -> tuple[PyTree, State]:
        def perturb(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
            drawn = by_path(draw(core.device_key(seed, "fresh model", state.steps)))
            # Under `optax.partition`, the parameters are only a part of what is drawn.
            fresh = from_paths(params, {path: drawn[path] for path in by_path(params)})
            mixed = optax.tree.cast_like(method.mix(params, widened(fresh)), params)
            mixed = jax.tree.map(jnp.where, update.fixed, params, mixed)
            inner = optax.tree.cast_like(optimizer.init(mixed), state.inner)
            return mixed, state._replace(inner=inner)

        return when(jnp.asarray(update.given, bool), perturb, (params, state))

    return wrap(optimizer, after, mask, reads="task_ends")


def hare_tortoise(
    optimizer: Optimizer,
    *,
    period: ArrayLike = 1000,
    momentum: ArrayLike = 0.999,
    mask: Mask = True,
) -> Transformation:
    """Adds Hare & Tortoise: every `period` updates, the parameters return to their moving average.

    Evaluate that average, which is `state.memory`, and not the parameters. It has 32 bits where
    they have 16.

    Args:
        optimizer: Any Optax optimiser.
        period: The updates between two returns to the average.
        momentum: The decay of the average.
        mask: Which arrays the method may change, as in `cbp`.

    Returns:
        An Optax transformation.

    Raises:
        InputError: A hyperparameter is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        from methods import standalone

        params = {"w": jnp.ones(2)}
        optimizer = standalone.hare_tortoise(optax.sgd(0.1), period=1000, momentum=0.999)
        state, gradients = optimizer.init(params), optax.tree.ones_like(params)
        updates, state = jax.jit(optimizer.update)(gradients, state, params)
        params_to_evaluate = state.memory
        ```
    """
    method = _method(HareTortoise, period=period, momentum=momentum)

    def after(params: PyTree, state: State, update: Update) -> tuple[PyTree, State]:
        tortoise = optax.tree.where(
            update.counts, method.average(state.memory, params), state.memory
        )
        tortoise = jax.tree.map(jnp.where, update.fixed, params, tortoise)
        due = update.counts & (state.steps % method.period == 0)
        return when(due, lambda _: tortoise, params), state._replace(memory=tortoise)

    return wrap(optimizer, after, mask, memory=lambda params: _copy(widened(params)))


def l2_init(
    optimizer: Optimizer, *, strength: ArrayLike = 1e-2, mask: Mask = True
) -> Transformation:
    """Adds L2 Init: the gradient of strength/2 ‖θ - θ₀‖² joins the gradients before the optimiser.

    θ₀ is what `init` is given. Norm layers are left out: Equinox's by their type, and Flax's by
    their array named `scale`.

    Args:
        optimizer: Any Optax optimiser.
        strength: The weight of that term.
        mask: Which arrays are pulled towards θ₀, as in `cbp`.

    Returns:
        An Optax transformation.

    Raises:
        InputError: `strength` is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        from methods import standalone

        params = {"w": jnp.ones(2)}
        optimizer = standalone.l2_init(optax.sgd(0.1), strength=0.01)
        state, gradients = optimizer.init(params), optax.tree.ones_like(params)
        updates, state = jax.jit(optimizer.update)(gradients, state, params)
        ```
    """
    method = _method(L2Init, strength=strength)
    wrapped = wrap(optimizer, lambda params, state, _: (params, state), mask, _copy)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        initial, now = without_norms(widened(state.memory)), widened(required(params))
        pull = jax.grad(lambda it: method.distance(without_norms(it), initial))(now)
        pull = jax.tree.map(lambda free, it: jnp.where(free, it, 0), per_array(mask, params), pull)
        pulled = optax.tree.cast_like(optax.tree.add(widened(updates), pull), updates)
        return wrapped.update(pulled, state, params, **extra)

    return Transformation(wrapped.init, update)


def weight_clipping(
    optimizer: Optimizer,
    layers: Sequence[str],
    *,
    layout: Layout,
    kappa: ArrayLike = 2.0,
    gain: float = 1.0,
    mask: Mask = True,
) -> Transformation:
    """Adds weight clipping: after each update, clamps weights and biases.

    The bound is ±kappa √(3 gain / fan-in).

    Args:
        optimizer: Any Optax optimiser.
        layers: The paths of the layers to clip, as in `core.UnitPaths.find`.
        layout: `out_in` for Equinox's weights, or `in_out` for Flax's.
        kappa: The bound, as a multiple of a uniform initialiser's.
        gain: The initial weights' variance times the fan-in: 1 for Flax's, 1/3 for Equinox's.
        mask: Which arrays the method may change, as in `cbp`.

    Returns:
        An Optax transformation.

    Raises:
        InputError: `kappa` is not valid.

    Example:
        ```python
        import jax, jax.numpy as jnp, optax
        from methods import standalone

        params = {"a": {"kernel": jnp.full((3, 1), 5.0)}}
        optimizer = standalone.weight_clipping(optax.sgd(0.5), ["a"], layout="in_out", kappa=2.0)
        state, gradients = optimizer.init(params), optax.tree.ones_like(params)
        updates, state = jax.jit(optimizer.update)(gradients, state, params)
        assert optax.apply_updates(params, updates)["a"]["kernel"].max() == 2
        ```
    """
    method = _method(WeightClipping, kappa=kappa)

    def after(params: PyTree, state: State, _: Update) -> tuple[PyTree, State]:
        leaves = by_path(params)
        for layer in [layers] if isinstance(layers, str) else layers:
            if any(is_masked(params, f"{layer}/{name}") for name in ("kernel", "weight", "w")):
                continue  # Its weight belongs to another partition.
            weight, biases = core.find_layer(params, layer, layout)
            shape = leaves[weight].shape
            fan_in = math.prod(shape[1:] if layout == "out_in" else shape[:-1])
            leaves |= method.clip({it: leaves[it] for it in (weight, *biases)}, gain / fan_in)
        return from_paths(params, leaves), state

    return wrap(optimizer, after, mask)


def adam(
    units: Sequence[UnitPaths],
    learning_rate: ArrayLike,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
) -> Transformation:
    """Makes an Adam for `cbp` to wrap, whose bias correction restarts for each replaced unit.

    Args:
        units: The layers of units that `cbp` is given.
        learning_rate: The learning rate, as a number and not a schedule.
        b1: The decay of the first moment.
        b2: The decay of the second moment.
        eps: Added to the root of the second moment.

    Returns:
        An Optax transformation.
    """
    values: Any = {"lr": learning_rate, "l2": 0.0, "beta1": b1, "beta2": b2, "eps": eps}
    inner = optax.with_extra_args_support(core.Adam(**values).transformation())

    def described(tree: PyTree) -> Any:
        return Described(widened(tree), tuple(own_units(tree, units).values()))

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        moves: Any
        moves, state = inner.update(described(updates), state, **extra)
        return optax.tree.cast_like(moves.params, updates), state

    return Transformation(lambda params: inner.init(described(params)), update)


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
