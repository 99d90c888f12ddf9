"""Methods as Optax transformations, for a training loop of your own and any pytree of parameters.

Most wrap your optimiser. They run the code of the method of the same name, and work under jit,
vmap and scan. Their `update` needs `params`.

Examples:
    >>> import jax.numpy as jnp, optax, core
    >>> from methods import standalone
    >>> params = {"a": {"kernel": jnp.ones((4, 2))}, "b": {"kernel": jnp.ones((2, 1))}}
    >>> units = [core.UnitPaths.find(params, "a", "b", layout="in_out")]
    >>> optimizer = standalone.cbp(optax.sgd(0.0), units, replacement_rate=0.5, maturity=0)
    >>> state, gradients = optimizer.init(params), optax.tree.zeros_like(params)
    >>> hidden = jnp.array([[3.0, 0.1]])  # The second unit does little.
    >>> updates, state = optimizer.update(gradients, state, params, activations=[hidden])
    >>> optax.apply_updates(params, updates)["b"]["kernel"].tolist()
    [[1.0], [0.0]]
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

import core
from core import Hidden, InputError, UnitPaths, when
from core.diagnostics import Diagnostics
from core.nn.unit_paths import Layout, by_path, find_layer, from_paths
from core.optimizers import Adam
from core.random import device_key
from methods.cbp import CBP, CBPState
from methods.hare_tortoise import HareTortoise
from methods.l2_init import L2Init
from methods.redo import RESET_OPTIONS, ReDo, dormant
from methods.shrink_perturb import ShrinkPerturb
from methods.weight_clipping import WeightClipping

__all__ = [
    "State",
    "adam",
    "cbp",
    "diagnostics",
    "hare_tortoise",
    "l2_init",
    "redo",
    "shrink_perturb",
    "weight_clipping",
]

Activations = Sequence[Float[Array, "batch ... channels"]]
Initializer = Callable[[PRNGKeyArray, tuple[int, ...]], Array]
Optimizer = optax.GradientTransformation
Transformation = optax.GradientTransformationExtraArgs
Kind = TypeVar("Kind", bound=core.Method)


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
    method, reset = _method(CBP, **values, utility=utility), _reset(optimizer, initializer, seed)

    def replace(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
        params, state = pair
        chosen, memory = method.select(state.memory)
        return reset(params, state._replace(memory=memory), chosen, units)

    def after(params: PyTree, state: State, activations: Any) -> tuple[PyTree, State]:
        hidden = _hidden(params, units, activations)
        state = state._replace(memory=tuple(map(method.record, state.memory, hidden, activations)))
        return when(method.is_due(state.memory), replace, (params, state))

    def memory(params: PyTree) -> tuple[CBPState, ...]:
        return tuple(CBPState.empty(layer.hidden(params).size) for layer in units)

    def ages(state: State) -> dict[str, Any]:
        return {"ages": method.ages(state.memory)}

    return _wrap(optimizer, after, memory, "activations", ages)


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
    reset = _reset(optimizer, initializer, seed, **RESET_OPTIONS)

    def after(params: PyTree, state: State, activations: Any) -> tuple[PyTree, State]:
        def recycle(pair: tuple[PyTree, State]) -> tuple[PyTree, State]:
            found: Any = activations(params) if callable(activations) else activations
            activity = method.activity(_hidden(params, units, found), found)
            return reset(*pair, dormant(activity, method.threshold), units)

        return when(state.steps % method.period == 0, recycle, (params, state))

    return _wrap(optimizer, after, reads="activations")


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

    return _wrap(optimizer, after, reads="task_ends")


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

    return _wrap(optimizer, after, memory=_copy)


def l2_init(optimizer: Optimizer, *, strength: ArrayLike = 1e-2) -> Transformation:
    """L2 Init: adds the gradient of strength/2 ‖θ - θ₀‖² before the optimiser sees it.

    θ₀ is what `init` is given. Norm layers are left out: Equinox's by their type, and Flax's by
    their array named `scale`.
    """
    method = _method(L2Init, strength=strength)
    wrapped = _wrap(optimizer, lambda params, state, _: (params, state), _copy)

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        initial = _weights(state.memory)
        pull = jax.grad(lambda it: method.distance(_weights(it), initial))(_required(params))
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

    return _wrap(optimizer, after)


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
        described: Any = _Described(updates, tuple(units))
        described, state = inner.update(described, state, **extra)
        return described.params, state

    def init(params: Any) -> Any:
        described: Any = _Described(params, tuple(units))
        return inner.init(described)

    return Transformation(init, update)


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
    _hidden(params, units, activations)
    optional = {"distance_from_init": initial, "gradient_norm": gradients}
    trees = params, *(params if it is None else it for it in optional.values())
    model, start, slopes = (_Described(_weights(tree), tuple(units)) for tree in trees)
    unused: Any = None
    forward = core.Forward(unused, tuple(activations), model)
    found = Diagnostics()(core.Inspection(model, start, unused, unused, forward, slopes))
    return {name: value for name, value in found.items() if optional.get(name, ...) is not None}


class _Described(core.Model):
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


def _wrap(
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
        updates, inner_state = inner.update(updates, state.inner, _required(params), **extra)
        stepped = optax.apply_updates(params, updates)
        state = state._replace(steps=optax.safe_increment(state.steps), inner=inner_state)
        final, state = after(stepped, state, extra.get(reads or ""))

        def move(update: Array, old: Array, stepped: Array, final: Array) -> Array:
            # A difference would round the optimiser's own update where the method did nothing.
            return jnp.where(final == stepped, update, (final - old).astype(update.dtype))

        return jax.tree.map(move, updates, params, stepped, final), state

    return Transformation(init, update)


def _reset(
    optimizer: Optimizer,
    initializer: Initializer | None,
    seed: ArrayLike,
    zero_wins: bool = False,
    **moments: Any,
) -> Callable[..., tuple[PyTree, State]]:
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


def _method(kind: type[Kind], **values: Any) -> Kind:
    """The method with these values, once those that are not traced have been checked."""
    for name, value in values.items():
        if isinstance(value, int | float | str):
            try:
                kind.space()[name].replace(name, value)
            except InputError as error:
                raise InputError(str(error).replace("hp.", "")) from None
    return kind(**values)


def _hidden(params: PyTree, units: Sequence[UnitPaths], activations: Activations) -> list[Hidden]:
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


def _weights(params: PyTree) -> PyTree:
    """The parameters with None for all that belongs to a norm layer."""
    leaves = by_path(core.weights(params))
    norms = {path.rpartition("/")[0] for path in leaves if path.endswith("/scale")}
    kept = {path: None if path.rpartition("/")[0] in norms else it for path, it in leaves.items()}
    return from_paths(params, kept)


def _copy(params: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, params)  # A loop may donate both the parameters and the state.


def _required(params: PyTree) -> PyTree:
    if params is None:
        raise InputError("This method needs the parameters: update(gradients, state, params).")
    return params
