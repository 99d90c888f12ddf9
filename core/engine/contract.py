"""What the engine relies on in a user's classes, checked by tracing them."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.extend.core
import jax.numpy as jnp
import numpy as np

from core.data import Batches, Examples
from core.diagnostics import Inspection, TaskMeasure
from core.engine import copies, trial
from core.engine.pack import stack
from core.engine.trial import Position, TrialSpec
from core.engine.user_errors import ContractError, user_code_errors
from core.method import RESETS_UNITS, Feedback, Learner, Method, Step, TrainingPass
from core.nn.filters import parameters
from core.nn.model import Design, Forward, Model, apply_model
from core.nn.norms import BatchNorm
from core.nn.unit_paths import Part, map_units
from core.nn.units import Norm
from core.objectives import Classification, Objective, Regression
from core.random import unseal_keys
from core.rule import Rule

Answer = TypeVar("Answer")


def shaped(method: Method, design: Design) -> Design:
    """Returns the method's design, and refuses a model on which the method would do nothing."""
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


def check_method(spec: TrialSpec, rule: Rule, batches: Batches, examples: Examples) -> None:
    """Checks that every hook traces, keeps shapes and types, and is a pure function."""
    name = type(rule.method).__name__
    for path, leaf in jax.tree.leaves_with_path(rule.method):
        if not eqx.is_array_like(leaf):
            raise ContractError(
                f"{name}{jax.tree_util.keystr(path)} is no number, so it cannot be traced. "
                "Declare it with eqx.field(static=True)."
            )
    shapes = _shapes(rule, batches, examples)
    traces = [jax.make_jaxpr(lambda *given: _call_hooks(spec, *given))(*shapes) for _ in range(2)]
    first, second = (jax.jit(jax.extend.core.jaxpr_as_fun(it)) for it in traces)
    flat = jax.tree.leaves(shapes)
    if first.lower(*flat).as_text() != second.lower(*flat).as_text():
        raise ContractError(
            f"{name} does something else each time that it is traced, so a resumed trial would "
            "differ. Keep state in learner.memory, and draw randomness from step.key(...)."
        )


def check_task(
    name: str, spec: TrialSpec, rule: Rule, batches: Batches, examples: Examples
) -> None:
    """Checks that the model fits the tasks of the shift `name`, and that a block of them traces."""

    def train(rule: Rule, seed: jax.Array, batches: Batches, examples: Examples) -> None:
        state, step = _first_step(spec, rule, seed, batches, examples)
        _checked_forward(state.learner.model, step, spec.objective)
        with user_code_errors(f"Training on {name}"):
            for action in spec.before_task:
                _require_like(f"{name}.before_task", action(state.learner, step), state.learner)
            trial.train(spec, state, rule, seed, batches, examples, Position(seed, seed == 0))

    jax.eval_shape(train, *_shapes(rule, batches, examples))


def ask(
    question: Callable[[Rule, Learner, Step], Answer],
    spec: TrialSpec,
    rule: Rule,
    batches: Batches,
    examples: Examples,
) -> Answer:
    """Traces `question(rule, learner, step)` at a trial's first step, and returns its result.

    The result must hold no arrays.
    """
    answers = []

    def trace(rule: Rule, *rest: Any) -> None:
        state, step = _first_step(spec, rule, *rest)
        answers.append(question(rule, state.learner, step))

    jax.eval_shape(trace, *_shapes(rule, batches, examples))
    return answers[0]


def reads_training_set(spec: TrialSpec, rule: Rule, batches: Batches, examples: Examples) -> bool:
    """Returns whether the method's `between_tasks` calls `step.task_gradients`."""

    def watch(rule: Rule, learner: Learner, step: Step) -> bool:
        calls = []

        class Watched(Step):
            def task_gradients(self, model: Model, weigh: Any) -> Model:
                calls.append(weigh)
                return parameters(model)

        with user_code_errors(f"{type(rule.method).__name__}.between_tasks"):
            rule.method.between_tasks(learner, Watched(**vars(step)))
        return bool(calls)

    return ask(watch, spec, rule, batches, examples)


def traced(spec: TrialSpec, rule: Rule, batches: Batches, examples: Examples) -> Any:
    """Returns the jaxpr of a trial's start, a block of its steps, its scoring and measures."""

    def run(rule: Rule, seed: jax.Array, batches: Batches, examples: Examples) -> Any:
        state = trial.start(spec, trial.initial_model(spec.design, seed), rule, seed)
        state, position = jax.tree.map(jnp.asarray, state), Position(seed, seed == 0, seed)
        _, _, step = trial.begin_block(spec, state, rule, seed, batches, examples, position)
        state = trial.train(spec, state, rule, seed, batches, examples, position)
        scored = rule.method.evaluated(unseal_keys(state.learner))
        model, measured = state.learner.model, None
        if spec.task_measures:
            measured = trial.inspect(
                spec, model, model, batches, examples, seed, seed, state.source
            )
        return state, step().forward(scored, training=False).outputs, measured

    return jax.make_jaxpr(run)(*_shapes(rule, batches, examples))


def check_units(design: Design) -> None:
    """Checks that a unit whose declared outgoing weights are zero no longer reaches the outputs."""
    generator, shape = np.random.default_rng(0), (4, *design.input_shape)
    tokens = design.vocabulary
    inputs = (
        generator.normal(size=shape) if tokens is None else generator.integers(tokens, size=shape)
    )

    def cut(leaf: jax.Array, first: jax.Array, part: Part, _: int) -> jax.Array:
        return jnp.where(first, 0, leaf) if part == "outgoing" else leaf

    def disturb(leaf: jax.Array, first: jax.Array, part: Part, _: int) -> jax.Array:
        return jnp.where(first, 1 - 3 * leaf, leaf) if part in ("incoming", "bias") else leaf

    def outputs() -> list[jax.Array]:
        model = trial.initial_model(design, jnp.int32(0))
        # Behind a norm over the channels, every unit reaches the outputs through its neighbours.
        firsts = [
            (jnp.arange(units.size) == 0)
            & all(isinstance(norm, BatchNorm | None) for norm in units.norms)
            for units in model.hidden()
        ]
        model, key = map_units(cut, model, firsts), jax.random.key(0)
        pair = model, map_units(disturb, model, firsts)
        return [apply_model(it, jnp.asarray(inputs), training=True, key=key).outputs for it in pair]

    with user_code_errors(design.model.__name__):
        before, after = jax.jit(outputs)()
    if not np.allclose(before, after, rtol=1e-3, atol=1e-4):
        raise ContractError(
            f"A unit of {design.model.__name__} reaches the outputs by other weights than hidden() "
            "declares. List every consumer, leave out units on a skip path, and flatten images "
            "channel by channel: h.transpose(0, 3, 1, 2).reshape(len(h), -1)."
        )


def _shapes(rule: Rule, batches: Batches, examples: Examples) -> tuple[Any, ...]:
    """Stand-ins for one trial's rule, seed, batches and examples."""
    rule, batches = jax.tree.map(lambda leaf: leaf[0], stack([(rule, batches)]))
    return jax.eval_shape(lambda *given: given, rule, np.int32(0), batches, examples)


def _first_step(
    spec: TrialSpec, rule: Rule, seed: jax.Array, batches: Batches, examples: Examples
) -> tuple[trial.TrialState, Step]:
    with user_code_errors(spec.design.model.__name__):
        model = trial.initial_model(spec.design, seed)
    with user_code_errors(f"Starting {type(rule.method).__name__}"):
        state = jax.tree.map(jnp.asarray, trial.start(spec, model, rule, seed))
    position = Position(seed, seed == 0)
    with user_code_errors("The first batch"):
        carry, _, step = trial.begin_block(spec, state, rule, seed, batches, examples, position)
        return dataclasses.replace(state, learner=carry.learner, source=carry.source), step()


def _call_hooks(
    spec: TrialSpec, rule: Rule, seed: jax.Array, batches: Batches, examples: Examples
) -> Any:
    """Calls each hook and measure once, and returns all that the hooks gave."""
    method, name = rule.method, type(rule.method).__name__
    with user_code_errors(spec.design.model.__name__):
        model = trial.initial_model(spec.design, seed)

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
    hook("optimizer", None, rule.start, model)
    state, step = _first_step(spec, rule, seed, batches, examples)
    learner, forward = state.learner, _checked_forward(model, step, spec.objective)
    feedback = Feedback(model, jnp.zeros(()), forward.activations, parameters(model))

    def loss(model: Model, inputs: jax.Array, targets: jax.Array) -> jax.Array:
        return step.objective.loss(step.forward(model, inputs).outputs, targets)

    batch = step.inputs, step.targets
    inspection = Inspection(model, model, *batch, forward, feedback.gradients, loss)
    for measure in (*spec.step_measures, *spec.task_measures):
        given: list[Any] = (
            [inspection] if isinstance(measure, TaskMeasure) else [learner, step, feedback]
        )
        with user_code_errors(type(measure).__name__):
            found = {key: jnp.asarray(value, float) for key, value in measure(*given).items()}
        _require_like(type(measure).__name__, found, dict.fromkeys(measure.names, jnp.zeros(())))
    own_pass = hook("training_pass", None, method.training_pass, learner, step)
    if own_pass is not None:
        expected = TrainingPass(jnp.zeros(()), forward, learner.replay_buffer)
        _require_like(f"{name}.training_pass", own_pass, expected)
    results = [
        hook("between_tasks", learner, method.between_tasks, learner, step),
        hook("before_step", learner, method.before_step, learner, step),
        hook("penalty", jnp.zeros(()), lambda: jnp.asarray(method.penalty(learner), float)),
        hook("optimizer_arguments", None, method.optimizer_arguments, learner, step, feedback)
        and 0,
        hook("after_step", learner, method.after_step, learner, step, feedback),
        hook("evaluated", model, method.evaluated, learner),
        hook("optimizer", learner, lambda: rule.step(learner, step)[0]),
    ]
    for action in spec.before_task:
        with user_code_errors("The shift's before_task"):
            _require_like("The shift's before_task", action(learner, step), learner)
    if spec.before_task:
        hook("map_copies", learner.memory, method.map_copies, learner.memory, lambda copy: copy)
        with user_code_errors(f"Before a task, {name}"):
            copies.check(method, learner, step)
            results += [copies.everywhere(it, method, learner, step) for it in spec.before_task]
    return results


def _checked_forward(model: Model, step: Step, objective: Objective) -> Forward:
    name = step.design.model.__name__
    with user_code_errors(name):
        step.forward(model, training=False)
        forward = step.forward(model)
    if not hasattr(getattr(forward, "outputs", None), "shape"):
        raise ContractError(f"{name} must return a core.Forward.")
    _require_like(f"{name}'s Forward.model", forward.model, model)
    _check_scores(forward.outputs, step, objective)
    for norm in (norm for units in model.hidden() for norm in units.norms):
        if not isinstance(norm, Norm | None):
            raise ContractError(
                f"{name}.hidden lists a {type(norm).__module__}.{type(norm).__name__}, which "
                "cannot be reset. Use core.BatchNorm, or a layer, RMS or group norm."
            )
    channels = [units.size * units.copies for units in model.hidden()]
    if channels != [h.shape[-1] for h in forward.activations]:
        raise ContractError(
            f"{name}.hidden declares layers of {channels} outputs, but the activations have shapes "
            f"{[h.shape for h in forward.activations]}. Give one per layer, with channels last."
        )
    return forward


def _check_scores(outputs: jax.Array, step: Step, objective: Objective) -> None:
    """Outputs and targets that only broadcast against each other would give a wrong loss."""
    name, size = step.design.model.__name__, step.design.outputs
    if isinstance(objective, Classification | Regression):
        rows = step.targets.shape[: -1 if isinstance(objective, Regression) else None]
        if outputs.shape != (*rows, size):
            raise ContractError(
                f"{name} must return a core.Forward with outputs of shape {(*rows, size)}, one row "
                f"for each of the targets, and gives {outputs.shape}."
            )
    title = f"{type(objective).__name__}.scores"
    with user_code_errors(title):
        scores = dict(step.objective.scores(outputs, step.targets))
    _require_like(title, scores, dict.fromkeys(objective.names, jnp.zeros(len(outputs))))


def _require_like(what: str, found: Any, expected: Any) -> None:
    if isinstance(expected, dict) and found.keys() != expected.keys():
        raise ContractError(f"{what} gives {list(found)}, but its `names` are {list(expected)}.")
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
