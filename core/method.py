"""The interface of a method: hooks on a loop that it does not own."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from equinox.internal import unvmap_any
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from core.hyperparameters import Space, Value, declared
from core.nn.model import Design, Model, parameters
from core.objectives import Objective, Targets
from core.random import device_key

State = TypeVar("State")

RESETS_UNITS = "resets hidden units"
REINITIALISES = "reinitialises the network between tasks"
STARTS_OVER = "starts every task from nothing"


class Learner(eqx.Module):
    """All that one trial has learned.

    Attributes:
        model: The network that is trained.
        optimizer_state: Optax's state.
        memory: The method's own state, from `Method.init`.
        units_reset: How many units have been reset during this task.
    """

    model: Model
    optimizer_state: optax.OptState
    memory: PyTree
    units_reset: Int[Array, ""]

    def replace(self, **changes: Any) -> "Learner":
        """A copy with other values in some fields."""
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class Step:
    """The training step that a hook is called for.

    Attributes:
        count: The steps done before this one, over all tasks.
        seed: The trial's seed.
        inputs, targets: This step's batch, as the task presents it.
        design: What the model was built from.
        objective: The loss.
        optimizer: The transformation in use.
        task_steps: The length of a task.
    """

    count: Int[Array, ""]
    seed: Int[Array, ""]
    inputs: Float[Array, "batch ..."]
    targets: Targets
    design: Design
    objective: Objective
    optimizer: optax.GradientTransformation
    task_steps: int = 1

    def key(self, purpose: str) -> PRNGKeyArray:
        """A key that depends on the seed, the step and `purpose` alone."""
        return device_key(self.seed, purpose, self.count)

    def every(self, period: Int[ArrayLike, ""]) -> Bool[Array, ""]:
        """Whether a positive multiple of `period` steps is done."""
        return (self.count > 0) & (self.count % period == 0)

    def gradients(self, model: Model) -> Model:
        """Those of this batch's loss without penalties, at the cost of one more pair of passes."""

        def loss(trained: Model) -> Array:
            outputs = eqx.combine(trained, model)(self.inputs, training=True).outputs
            return self.objective.loss(outputs, self.targets)

        return jax.grad(loss)(parameters(model))

    def fresh_model(self) -> Model:
        """A newly initialised model."""
        return self.design.build(key=self.key("fresh model"))

    def fresh_optimizer_state(self, model: Model) -> optax.OptState:
        """The state of an optimiser that has not yet taken a step."""
        return self.optimizer.init(parameters(model))  # pyright: ignore[reportArgumentType]


class Feedback(NamedTuple):
    """What a step's forward and backward passes found, at the weights before its update.

    Attributes:
        model: The model at those weights.
        loss: The batch's mean loss, without penalties.
        activations: One array for each hidden layer.
        gradients: Of the loss with its penalties, shaped like `parameters(model)`.
    """

    model: Model
    loss: Float[Array, ""]
    activations: tuple[Float[Array, "batch ... channels"], ...]
    gradients: Model


class Method(eqx.Module):
    """A way of keeping a network able to learn. Every hook does nothing unless overridden.

    Hyperparameters are fields declared with `searched` or `option`. Hooks are pure functions of
    one trial, which the engine traces under jit, vmap and pmap. A step runs them in this order:
    `between_tasks` (if it starts a task other than the first), `before_step`, `penalty`,
    `optimizer_arguments`, the update, `after_step`.

    Attributes:
        version: Raise it when the rule changes, so that stored trials are not taken for new ones.
        fixed: Hyperparameters of the shared optimisers that this method does not search.
        roles: Things that it does, in words, which no method that it is combined with may do too.
    """

    version: ClassVar[int | str] = 1
    fixed: ClassVar[Mapping[str, Value]] = {}
    roles: ClassVar[tuple[str, ...]] = ()

    def shape(self, design: Design) -> Design:
        """The design to train. It may depend on static fields only.

        Raise `InputError` here for a model that the method cannot work on.
        """
        return design

    def prepare(self, model: Model) -> Model:
        """The model to start from, given the one that the seed has drawn."""
        return model

    def init(self, model: Model) -> PyTree:
        """The method's own state, which is carried and saved as `learner.memory`."""
        return None

    def optimizer(self) -> optax.GradientTransformation | None:
        """A transformation to use in place of the shared optimisers and their L2 term."""
        return None

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        """Acts after one task's evaluation and before the next one's first step."""
        return learner

    def before_step(self, learner: Learner, step: Step) -> Learner:
        """Acts before the forward pass.

        Resets belong here: one that falls due with a task's last step then follows the
        evaluation, which would otherwise always see a freshly damaged network.
        """
        return learner

    def penalty(self, learner: Learner) -> Float[ArrayLike, ""]:
        """A term added to the loss, differentiated with respect to `learner.model`."""
        return 0.0

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        """Extra keyword arguments for the transformation's `update`."""
        return {}

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        """Acts after the update."""
        return learner

    def evaluated(self, learner: Learner) -> Model:
        """The model to score at a task's end."""
        return learner.model

    @classmethod
    def space(cls) -> Space:
        """The method's own hyperparameters."""
        return declared(cls)

    @classmethod
    def create(cls, values: Mapping[str, Value]) -> Self:
        """The method with these values of its own hyperparameters."""
        return cls(**values)

    @classmethod
    def defines(cls, hook: str) -> bool:
        """Whether the method overrides a hook."""
        return any(hook in vars(base) for base in cls.__mro__[: cls.__mro__.index(Method)])


HOOKS = tuple(
    name for name, member in vars(Method).items() if inspect.isfunction(member) and name[0] != "_"
)


def when(due: Bool[Array, ""], action: Callable[[State], State], state: State) -> State:
    """`action(state)` if `due`, else `state`, at no cost unless some trial on the device is due.

    Under vmap, a plain `lax.cond` on a trial's own condition would run the action at every step.
    """

    def act(state: State) -> State:
        return jax.tree.map(lambda new, old: jnp.where(due, new, old), action(state), state)

    return jax.lax.cond(unvmap_any(due), act, lambda state: state, state)
