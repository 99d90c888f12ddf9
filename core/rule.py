"""A config as a pytree: a method with its optimiser, and the step that they take together."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PyTree

from core import tuning
from core.hyperparameters import Value
from core.method import Example, Feedback, Learner, Method, Step
from core.nn.filters import differentiate, parameters, weights
from core.nn.model import Design, Forward, Model, apply_model
from core.objectives import Classification, Objective, Outputs, Regression
from core.optimizers import OPTIMIZERS, Optimizer, create
from core.schedule import Schedule


class Rule(eqx.Module):
    """A method and its optimiser. Their numbers are leaves, so configs stack and vmap."""

    method: Method
    optimizer: Optimizer | None
    schedule: Schedule = eqx.field(default_factory=lambda: create(Schedule, {}))
    source: dict[str, Any] = eqx.field(default_factory=dict, kw_only=True)
    """The hyperparameters of the trial's source of batches."""

    @classmethod
    def create(cls, method: type[Method], values: Mapping[str, Value]) -> "Rule":
        """Makes a config's rule. `values` names the optimiser, unless the method has its own."""
        own = method.create({name: values[name] for name in method.space() if name in values})
        shared = None if method.defines("optimizer") else OPTIMIZERS[str(values["optimizer"])]
        return cls(own, shared and create(shared, values), create(Schedule, values))

    def with_first_moment(self) -> "Rule":
        """Returns the rule with `beta1=0.0` for None, so that it stacks with other Adam rules."""
        if getattr(self.optimizer, "beta1", 0) is not None:
            return self
        return dataclasses.replace(self, optimizer=dataclasses.replace(self.optimizer, beta1=0.0))  # pyright: ignore

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        """The method's own optimiser, or else the shared one."""
        chosen = self.optimizer.transformation() if self.optimizer else self.method.optimizer()
        if chosen is None:
            raise TypeError(f"{type(self.method).__name__}.optimizer must return a transformation.")
        return optax.with_extra_args_support(chosen)

    def start(self, model: Model) -> Learner:
        """A learner that has not yet taken a step."""
        model = self.method.prepare(model)
        state = self.transformation().init(parameters(model))  # pyright: ignore[reportArgumentType]
        return Learner(model, state, self.method.init(model), jnp.zeros((), jnp.int32))

    def with_replay_buffer(self, learner: Learner, design: Design, objective: Objective) -> Learner:
        """Returns a new learner with its empty replay buffer, if the method keeps one."""
        if not self.method.defines("init_replay_buffer"):
            return learner
        example = _blank_example(design, objective)
        return learner.replace(replay_buffer=self.method.init_replay_buffer(example))

    def step(self, learner: Learner, step: Step) -> tuple[Learner, Feedback, dict[str, Array]]:
        """Takes one step. Returns the new learner, the feedback and the batch's mean scores."""
        learner = self.method.before_step(learner, step)
        trained: Any = parameters(learner.model)
        state = learner.optimizer_state

        def loss(model: Model) -> tuple[Array, tuple[Forward, dict[str, Array], PyTree]]:
            own = self.method.training_pass(learner.replace(model=model), step)
            forward = step.forward(model) if own is None else own.forward
            scores = jax.tree.map(jnp.mean, step.objective.scores(forward.outputs, step.targets))
            if own is None:
                return scores["loss"], (forward, scores, learner.replay_buffer)
            return own.loss, (forward, scores, own.replay_buffer)

        def penalty(model: Model) -> tuple[Array, None]:
            return jnp.asarray(self._penalty(learner.replace(model=model)), float), None

        gradients, (forward, scores, stored) = differentiate(loss, learner.model)
        if self.optimizer is not None or self.method.defines("penalty"):
            # Differentiated separately, so that XLA can fuse the penalties into the update.
            pull, _ = differentiate(penalty, learner.model)
            # `Tuning.fuser` folds the update into the gradient's matrix product, but only if the
            # optimiser has no moments to write.
            if not tuning.current().fuser or any(map(jnp.ndim, jax.tree.leaves(state))):
                gradients = jax.tree.map(tuning.bare, gradients)
            gradients = optax.tree.add(gradients, pull)
        feedback = Feedback(learner.model, scores["loss"], forward.activations, gradients)
        updates, optimizer_state = self.transformation().update(
            self.schedule.clipped(gradients),
            state,
            trained,
            **self.method.optimizer_arguments(learner, step, feedback),
        )
        updates = self.schedule.scaled(updates, step)
        model = eqx.combine(optax.apply_updates(trained, updates), forward.model)
        learner = learner.replace(
            model=model, optimizer_state=optimizer_state, replay_buffer=stored
        )
        return self.method.after_step(learner, step, feedback), feedback, scores

    def _penalty(self, learner: Learner) -> Float[ArrayLike, ""]:
        penalty = self.method.penalty(learner)
        if self.optimizer is None:
            return penalty
        return penalty + self.optimizer.l2 / 2 * squared_norm(weights(learner.model))


def squared_norm(tree: Any) -> Float[Array, ""]:
    """Computes the squared Euclidean norm of a pytree.

    Args:
        tree: Any pytree of arrays, such as `weights(model)`.

    Returns:
        The sum of the squares of all its elements.
    """
    return sum((jnp.square(leaf).sum() for leaf in jax.tree.leaves(tree)), jnp.zeros(()))


def _blank_example(design: Design, objective: Objective) -> Example:
    """Returns zeros shaped like one example of a model that is trained on that objective."""
    inputs = jnp.zeros(design.input_shape, jnp.int32 if design.model.integer_inputs else float)

    def predict(model: Model) -> Outputs:
        return apply_model(model, inputs[None], training=False, key=jax.random.key(0)).outputs[0]

    outputs = jnp.zeros_like(jax.eval_shape(predict, design.outline))
    if isinstance(objective, Classification):
        return Example(inputs, jnp.zeros(outputs.shape[:-1], jnp.int32), outputs)
    return Example(inputs, outputs if isinstance(objective, Regression) else None, outputs)
