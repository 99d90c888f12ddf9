"""What the engine relies on in a method, checked by tracing it. Each breach says what to change."""

import contextlib
import dataclasses
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from core.diagnostics import Inspection, TaskMeasure
from core.engine import trial
from core.engine.pack import stack
from core.engine.trial import TrialSpec
from core.errors import InputError
from core.method import RESETS_UNITS, Feedback, Learner, Method
from core.nn.model import Design, Model, parameters
from core.nn.norms import BatchNorm, LayerNorm
from core.nn.units import Part, map_units
from core.objectives import Regression
from core.rule import Rule

_TRACED = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_TRACED_ADVICE = (
    "Hyperparameters, the step count and all state are traced arrays here. Use jnp.where or "
    "core.when for `if`, jnp for NumPy and math, and masks for boolean indexing."
)
_SCHEDULE_ADVICE = (
    "Some of Optax's schedules take no traced argument. Make one with a peak of 1, and pass "
    "`lambda count: self.lr * schedule(count)`."
)


class ContractError(InputError):
    """A method or model breaks what the engine relies on."""


def shaped(method: Method, design: Design) -> Design:
    """The method's design. A model on which it would be Online under another name is refused."""
    name, model = type(method).__name__, design.model.__name__
    with user_code_errors(model):
        before = design.outline
    with user_code_errors(f"{name}.shape"):
        result = method.shape(design)
        after = result.outline
    for field, use in (("activation", "design.activation"), ("layer_norm", "design.norm(width)")):
        alone = dataclasses.replace(design, **{field: getattr(result, field)})
        if alone != design and eqx.tree_equal(alone.outline, before):
            raise ContractError(f"{name} cannot run on {model}, which must use {use} for that.")
    if RESETS_UNITS in method.roles and not after.hidden():
        raise ContractError(f"{name} cannot run on {model}, whose hidden() must declare units.")
    return result


def check_by_tracing(problem: TrialSpec, rule: Rule, batch_size: int) -> None:
    """Checks that every hook traces, keeps shapes and types, and is a pure function."""
    name = type(rule.method).__name__
    for path, leaf in jax.tree.leaves_with_path(rule.method):
        if not eqx.is_array_like(leaf):
            raise ContractError(
                f"{name}{jax.tree_util.keystr(path)} is no number, so it cannot be traced. "
                "Declare it with eqx.field(static=True)."
            )
    arrays = jax.tree.map(lambda leaf: leaf[0], stack([rule]))
    traces = [
        jax.make_jaxpr(lambda *given: _walk(problem, batch_size, *given))(arrays, np.int32(0))
        for _ in range(2)
    ]
    first, second = (jax.jit(jax.extend.core.jaxpr_as_fun(it)) for it in traces)
    flat = jax.tree.leaves((arrays, np.int32(0)))
    if first.lower(*flat).as_text() != second.lower(*flat).as_text():
        raise ContractError(
            f"{name} does something else each time that it is traced, so a resumed trial would "
            "differ. Keep state in learner.memory, and draw randomness from step.key(...)."
        )


def check_units(design: Design) -> None:
    """Checks that a unit whose declared outgoing weights are zero no longer reaches the outputs."""

    def cut(leaf: jax.Array, first: jax.Array, part: Part, _: int) -> jax.Array:
        return jnp.where(first, 0, leaf) if part == "outgoing" else leaf

    def disturb(leaf: jax.Array, first: jax.Array, part: Part, _: int) -> jax.Array:
        return jnp.where(first, 1 - 3 * leaf, leaf) if part in ("incoming", "bias") else leaf

    def outputs() -> list[jax.Array]:
        model = trial.initial_model(design, jnp.int32(0))
        # Behind a layer norm, every unit reaches the outputs through its neighbours.
        firsts = [
            (jnp.arange(units.size) == 0) & (LayerNorm not in map(type, units.norms))
            for units in model.hidden()
        ]
        model = map_units(cut, model, firsts)
        inputs = np.random.default_rng(0).normal(size=(4, *design.input_shape))
        pair = model, map_units(disturb, model, firsts)
        return [each(jnp.asarray(inputs), training=True).outputs for each in pair]

    with user_code_errors(design.model.__name__):
        before, after = jax.jit(outputs)()
    if not np.allclose(before, after, rtol=1e-3, atol=1e-4):
        raise ContractError(
            f"A unit of {design.model.__name__} reaches the outputs by other weights than hidden() "
            "declares. List every consumer, leave out units on a skip path, and flatten images "
            "channel by channel: h.transpose(0, 3, 1, 2).reshape(len(h), -1)."
        )


@contextlib.contextmanager
def user_code_errors(what: str) -> Iterator[None]:
    """Turns an error in users' code into one that says where it arose."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), "")
        advice = _TRACED_ADVICE if isinstance(error, _TRACED) else "Mend that line."
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, _TRACED) and any("schedules" in frame.filename for frame in frames):
            advice = _SCHEDULE_ADVICE
        message = f"{what} fails{_place(error)}: {type(error).__name__}: {reason.rstrip('.')}."
        raise ContractError(f"{message} {advice}") from error


def _walk(problem: TrialSpec, batch_size: int, rule: Rule, seed: jax.Array) -> Any:
    """Calls each hook once, and returns all that they gave."""
    method, design, name = rule.method, problem.design, type(rule.method).__name__
    inputs = jnp.zeros((batch_size, *design.input_shape))
    regression = isinstance(problem.objective, Regression)
    targets = jnp.zeros((batch_size, design.outputs)) if regression else jnp.zeros(batch_size, "i")
    with user_code_errors(design.model.__name__):
        model = trial.initial_model(design, seed)
        forward = model(inputs, training=True)
        _check_forward(model, forward, (batch_size, design.outputs))

    def hook(title: str, like: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        with user_code_errors(f"{name}.{title}"):
            result = function(*arguments)
        if like is not None:
            _require_like(f"{name}.{title}", result, like)
        return result

    hook("prepare", model, method.prepare, model)
    for leaf in jax.tree.leaves(hook("init", None, method.init, model)):
        if not eqx.is_array_like(leaf):
            raise ContractError(f"{name}.init returns {leaf!r}. Return arrays, or a tree of them.")
    learner: Learner = jax.tree.map(jnp.asarray, hook("optimizer", None, rule.start, model))
    step = problem.step(rule, seed, seed, inputs, targets)
    feedback = Feedback(model, jnp.zeros(()), forward.activations, parameters(model))
    inspection = Inspection(model, model, inputs, targets, forward, feedback.gradients)
    for measure in problem.measures:
        given: list[Any] = (
            [inspection] if isinstance(measure, TaskMeasure) else [learner, step, feedback]
        )
        with user_code_errors(type(measure).__name__):
            found = {key: jnp.asarray(value, float) for key, value in measure(*given).items()}
        _require_like(type(measure).__name__, found, dict.fromkeys(measure.names, jnp.zeros(())))
    return [
        hook("between_tasks", learner, method.between_tasks, learner, step),
        hook("before_step", learner, method.before_step, learner, step),
        hook("penalty", jnp.zeros(()), lambda: jnp.asarray(method.penalty(learner), float)),
        hook("optimizer_arguments", None, method.optimizer_arguments, learner, step, feedback)
        and 0,
        hook("after_step", learner, method.after_step, learner, step, feedback),
        hook("evaluated", model, method.evaluated, learner),
        hook("optimizer", learner, lambda: rule.step(learner, step)[0]),
    ]


def _check_forward(model: Model, forward: Any, shape: tuple[int, int]) -> None:
    name = type(model).__name__
    if getattr(getattr(forward, "outputs", None), "shape", None) != shape:
        raise ContractError(f"{name} must return a core.Forward with outputs of shape {shape}.")
    _require_like(f"{name}'s Forward.model", forward.model, model)
    for norm in (norm for units in model.hidden() for norm in units.norms):
        if not isinstance(norm, BatchNorm | LayerNorm | None):
            raise ContractError(
                f"{name}.hidden lists a {type(norm).__module__}.{type(norm).__name__}, which "
                "cannot be reset. Use core.LayerNorm or core.BatchNorm."
            )
    channels = [units.size * units.copies for units in model.hidden()]
    if channels != [h.shape[-1] for h in forward.activations]:
        raise ContractError(
            f"{name}.hidden declares layers of {channels} outputs, but the activations have shapes "
            f"{[h.shape for h in forward.activations]}. Give one per layer, with channels last."
        )


def _require_like(what: str, found: Any, expected: Any) -> None:
    if jax.tree.structure(found) != jax.tree.structure(expected):
        raise ContractError(
            f"{what} must return a {type(expected).__name__} of the structure that it was given, "
            f"and returns a {type(found).__name__} of another. Create all state in init, and "
            "change it with learner.replace(...)."
        )
    pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
    for (path, new), old in pairs:
        before, after = (f"{it.dtype}{list(it.shape)}" for it in map(jnp.asarray, (old, new)))
        if before != after:
            part = jax.tree_util.keystr(path).lstrip(".") or "its result"
            raise ContractError(
                f"{what} gives {part} as {after}, which must be {before}. Keep shapes and types: "
                "cast with astype, or start the state in its final form."
            )


def _place(error: Exception) -> str:
    """The innermost line that belongs neither to a library nor to the engine."""
    engine = Path(__file__).parents[2]
    own = tuple(str(engine / package) + "/" for package in ("core", "launch", "streams"))
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((*own, sysconfig.get_path("stdlib"), "<frozen"))
        and "-packages" not in frame.filename
    ]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
