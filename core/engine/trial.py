"""One trial as pure functions: start it, train it on a block of steps, score it."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from core.data import SPLITS, Batches, EvalSet, Examples
from core.diagnostics import Inspection, TaskMeasure
from core.measures import RunningSums, StepMeasure
from core.method import Learner, Step
from core.nn.model import Design, Forward, Model, parameters
from core.objectives import Objective
from core.random import device_key, seal_keys, unseal_keys
from core.rule import Rule


@dataclasses.dataclass(frozen=True)
class TrialSpec:
    """What is static about a trial, beside the structure of its rule."""

    design: Design
    objective: Objective
    measures: tuple[StepMeasure | TaskMeasure, ...] = ()
    task_steps: int = 1

    def step(self, rule: Rule, count: Array, seed: Array, inputs: Array, targets: Array) -> Step:
        """What a rule's hooks are told about a step."""
        static = self.design, self.objective, rule.transformation(), self.task_steps
        return Step(count, seed, inputs, targets, *static)

    @property
    def step_measures(self) -> tuple[StepMeasure, ...]:
        """The measures that are taken at every step."""
        return tuple(measure for measure in self.measures if isinstance(measure, StepMeasure))

    @property
    def task_measures(self) -> tuple[TaskMeasure, ...]:
        """Those that are taken at a task's end."""
        return tuple(measure for measure in self.measures if isinstance(measure, TaskMeasure))

    @property
    def tallied(self) -> tuple[str, ...]:
        """The columns that are means over a task's steps."""
        online = (f"online_{name}" for name in self.objective.names)
        return (*online, *(name for measure in self.step_measures for name in measure.names))


class TrialState(eqx.Module):
    """All that a checkpoint needs to continue a trial, beside its step."""

    learner: Learner
    tally: RunningSums
    diverged: Bool[Array, "..."]


class Position(eqx.Module):
    """Where a block starts. A pack shares it, so branches on it stay branches under vmap."""

    count: Int[Array, ""]
    starts_task: Bool[Array, ""]


def initial_model(design: Design, seed: Int[Array, ""]) -> Model:
    """The model that every config and method of this design and seed starts from."""
    return design.build(key=device_key(seed, "initial model", 0))


def start(problem: TrialSpec, model: Model, rule: Rule) -> TrialState:
    """The state before the first step."""
    return TrialState(
        seal_keys(rule.start(model)), RunningSums.empty(problem.tallied), jnp.zeros((), bool)
    )


def train(
    problem: TrialSpec,
    state: TrialState,
    rule: Rule,
    seed: Int[Array, ""],
    batches: Batches,
    examples: Examples,
    position: Position,
) -> TrialState:
    """The state after one step on each batch, all of one task."""

    def step_at(count: Array, indices: Array, targets: Array) -> Step:
        inputs = examples.batch(indices, batches.view)
        return problem.step(rule, count, seed, inputs, targets)

    def advance(
        carry: tuple[Learner, RunningSums, Array], batch: tuple[Array, Array]
    ) -> tuple[tuple[Learner, RunningSums, Array], None]:
        learner, tally, count = carry
        step = step_at(count, *batch)
        learner, feedback, scores = rule.step(learner, step)
        values = {f"online_{name}": score for name, score in scores.items()}
        for measure in problem.step_measures:
            values.update(measure(learner, step, feedback))
        return (learner, tally.add(values), count + 1), None

    stream = jnp.asarray(batches.indices), jnp.asarray(batches.targets)
    tally, units_reset = jax.tree.map(
        lambda total: jnp.where(position.starts_task, jnp.zeros_like(total), total),
        (state.tally, state.learner.units_reset),
    )
    learner = unseal_keys(state.learner).replace(units_reset=units_reset)
    if rule.method.defines("between_tasks"):
        first = step_at(position.count, stream[0][0], stream[1][0])
        learner = jax.lax.cond(
            position.starts_task & (position.count > 0),
            lambda learner: rule.method.between_tasks(learner, first),
            lambda learner: learner,
            learner,
        )
    (learner, tally, _), _ = jax.lax.scan(advance, (learner, tally, position.count), stream)
    watched = jax.tree.leaves((tally.sums["online_loss"], learner.model))
    finite = jnp.stack([jnp.isfinite(leaf).all() for leaf in watched]).all()
    return TrialState(seal_keys(learner), tally, state.diverged | ~finite)


def score(
    objective: Objective, model: Model, eval_set: EvalSet, examples: Examples
) -> dict[str, Float[Array, ""]]:
    """The objective's mean scores on each split; NaN for a split without examples."""
    splits = jnp.arange(len(SPLITS), dtype=eval_set.splits.dtype)[:, None]

    def add(totals: dict[str, Array], batch: tuple[Array, ...]) -> tuple[dict[str, Array], None]:
        indices, targets, split = batch
        outputs = model(examples.batch(indices, eval_set.batches.view), training=False).outputs
        sums = {
            name: jnp.where(split[None] == splits, values[None], 0).sum(1)
            for name, values in objective.scores(outputs, targets).items()
        }
        return optax.tree.add(totals, sums), None

    zeros = {name: jnp.zeros(len(SPLITS)) for name in objective.names}
    stream = jax.tree.map(
        jnp.asarray, (eval_set.batches.indices, eval_set.batches.targets, eval_set.splits)
    )
    totals, _ = jax.lax.scan(add, zeros, stream)
    counts = (eval_set.splits.reshape(1, -1) == splits).sum(1, dtype=float)
    return {
        f"{split}_{name}": total[index] / counts[index]
        for name, total in totals.items()
        for index, split in enumerate(SPLITS)
    }


def inspect(
    problem: TrialSpec, model: Model, initial: Model, sample: Batches, examples: Examples
) -> dict[str, Float[Array, ""]]:
    """The problem's task measures."""
    inputs = examples.batch(jnp.asarray(sample.indices[0]), sample.view)
    targets = jnp.asarray(sample.targets[0])

    def loss(trained: Model) -> tuple[Array, Forward]:
        forward = eqx.combine(trained, model)(inputs, training=True)
        return problem.objective.loss(forward.outputs, targets), forward

    gradients, forward = jax.grad(loss, has_aux=True)(parameters(model))
    inspection = Inspection(model, initial, inputs, targets, forward, gradients)
    return {
        name: value
        for measure in problem.task_measures
        for name, value in measure(inspection).items()
    }
