"""The interface of a method: hooks that the engine's training loop calls."""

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

from core.data import TrainingSet
from core.hyperparameters import Space, Value, declared
from core.nn.filters import differentiate, parameters
from core.nn.model import Design, Forward, Inputs, Model, apply_model
from core.objectives import Objective, Outputs, Targets
from core.random import device_key

State = TypeVar("State")

RESETS_UNITS = "resets hidden units"
"""The role (see `Method.roles`) of a method that resets hidden units."""
REINITIALISES = "reinitialises the network between tasks"
"""The role of a method that reinitialises the network between tasks, wholly or in part."""
STARTS_OVER = "starts every task from nothing"
"""The role of a method that discards the network before each task."""
AVERAGES_WEIGHTS = "keeps a moving average of the weights in its optimiser"
"""The role of a method whose optimiser averages the weights. It rules out `RESETS_UNITS`."""


class Learner(eqx.Module):
    """The state of one trial that a method may read and change.

    Attributes:
        model: The network that is trained.
        optimizer_state: The state of the Optax optimiser.
        memory: The method's own state, from `Method.init`.
        units_reset: How many units have been reset during this task.
        replay_buffer: The examples that the method stores, from `Method.init_replay_buffer`.
    """

    model: Model
    optimizer_state: optax.OptState
    memory: PyTree
    units_reset: Int[Array, ""]
    replay_buffer: PyTree = None

    def replace(self, **changes: Any) -> "Learner":
        """Copies the learner with some fields changed.

        Args:
            **changes: New values by field name, with the shapes and types of the old ones.

        Returns:
            The new learner.
        """
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class Step:
    """The training step that a hook is called for.

    Attributes:
        count: The steps done before this one, over all tasks.
        seed: The trial's seed.
        inputs: The inputs of this step's batch, after the task's augmentation and view.
        targets: The targets of this step's batch.
        design: What the model was built from.
        objective: The loss, with the task's class mask if it has one.
        optimizer: The Optax transformation in use.
        task_steps: The length of this task. It is traced only if tasks differ in length.
        task_ends: The step count at each task's end, or None if all tasks are equally long.
        tasks: The number of tasks.
        before_task: What the shift does to the learner before each task.
        training_set: Between tasks, the next task's examples, which `task_gradients` reads.
    """

    count: Int[Array, ""]
    seed: Int[Array, ""]
    inputs: Inputs
    targets: Targets
    design: Design
    objective: Objective
    optimizer: optax.GradientTransformation
    task_steps: int | Int[Array, ""] = 1
    task_ends: Int[Array, " tasks"] | None = None
    tasks: int | Int[Array, ""] = 1
    before_task: tuple[Callable[[Learner, "Step"], Learner], ...] = ()
    training_set: TrainingSet | None = None

    @property
    def task(self) -> Int[Array, ""]:
        """The index of this step's task, from 0."""
        if self.task_ends is None:
            return self.count // self.task_steps
        return (self.task_ends <= self.count).sum(dtype=self.count.dtype)

    @property
    def task_start(self) -> Int[Array, ""]:
        """The value of `count` at this task's first step."""
        if self.task_ends is None:
            return self.task * self.task_steps
        return self.task_ends[self.task] - self.task_steps

    @property
    def total_steps(self) -> int | Int[Array, ""]:
        """The number of steps in the whole trial."""
        return self.tasks * self.task_steps if self.task_ends is None else self.task_ends[-1]

    def key(self, purpose: str) -> PRNGKeyArray:
        """Derives a random key from the seed, the step count and a purpose.

        Args:
            purpose: Any name, such as `"noise"`. Different names give independent keys.

        Returns:
            The key, which is the same for all configs and methods on this seed.
        """
        return device_key(self.seed, purpose, self.count)

    def every(self, period: Int[ArrayLike, ""]) -> Bool[Array, ""]:
        """Tests whether a periodic action is due. Pass the result to `when`.

        Args:
            period: The steps between two actions.

        Returns:
            Whether `count` is a positive multiple of `period`.
        """
        return (self.count > 0) & (self.count % period == 0)

    def forward(
        self, model: Model, inputs: Inputs | None = None, *, training: bool = True
    ) -> Forward:
        """Makes a forward pass with this step's random key, and so with its dropout masks.

        Args:
            model: The model to call.
            inputs: A batch. By default it is this step's.
            training: Whether the model runs in training mode.

        Returns:
            The outputs, the hidden activations and the model with updated running statistics.
        """
        inputs = self.inputs if inputs is None else inputs
        return apply_model(model, inputs, training=training, key=self.key("forward pass"))

    def gradients(self, model: Model) -> Model:
        """Computes the gradient of this batch's mean loss, without penalties.

        It costs one more forward and backward pass.

        Args:
            model: The model to differentiate.

        Returns:
            The gradient, shaped like `parameters(model)`.
        """

        def loss(model: Model) -> tuple[Array, None]:
            return self.objective.loss(self.forward(model).outputs, self.targets), None

        return differentiate(loss, model)[0]

    def task_gradients(self, model: Model, weigh: Callable[[Array], Array]) -> Model:
        """Computes the gradient of the loss on the task's whole training set, in scoring mode.

        Examples are grouped by their age: how many tasks ago they arrived. The loss is the sum of
        each group's mean loss times `weigh(age)`. Call this in `between_tasks`. In other hooks, and
        where batches come from no data set, it uses this step's batch alone.

        Args:
            model: The model to differentiate.
            weigh: Maps an integer array of ages to their weights.

        Returns:
            The gradient, shaped like `parameters(model)`.
        """

        def gradients(inputs: Inputs, targets: Targets, ages: Array, shares: Array) -> Model:
            def loss(model: Model) -> tuple[Array, None]:
                outputs = self.forward(model, inputs, training=False).outputs
                losses = self.objective.scores(outputs, targets)["loss"]
                return (weigh(ages) * shares * losses).sum(), None

            return differentiate(loss, model)[0]

        if self.training_set is None:
            size = len(self.inputs)
            ages, shares = jnp.zeros(size, jnp.int32), jnp.full(size, 1 / size)
            return gradients(self.inputs, self.targets, ages, shares)
        return self.training_set.total(gradients, optax.tree.zeros_like(parameters(model)))

    def fresh_model(self) -> Model:
        """Returns a newly initialised model, drawn for this seed and step."""
        return self.design.build(key=self.key("fresh model"))

    def fresh_optimizer_state(self, model: Model) -> optax.OptState:
        """Initialises the optimiser again.

        Args:
            model: The model that it is to train.

        Returns:
            The state that the optimiser would start from with this model.
        """
        return self.optimizer.init(parameters(model))  # pyright: ignore[reportArgumentType]


class Feedback(NamedTuple):
    """The results of a step's forward and backward passes, at the weights before its update.

    Attributes:
        model: The model at those weights.
        loss: The batch's mean loss, without penalties.
        activations: One array for each layer of `model.hidden()`, channels last.
        gradients: The gradient of the loss with its penalties, shaped like `parameters(model)`.
    """

    model: Model
    loss: Float[Array, ""]
    activations: tuple[Float[Array, "batch ... channels"], ...]
    gradients: Model


class Example(NamedTuple):
    """Zeros with the shapes and types of one example, for `Method.init_replay_buffer`.

    Attributes:
        inputs: One input, without a batch axis.
        targets: Its target. None unless the objective is a `Classification` or a `Regression`.
        outputs: The model's outputs for it.
    """

    inputs: Inputs
    targets: Targets | None
    outputs: Outputs


class TrainingPass(NamedTuple):
    """The result of `Method.training_pass`.

    Attributes:
        loss: What the step minimises, without penalties.
        forward: The pass over the step's own batch, which gives the online scores.
        replay_buffer: The learner's replay buffer after this step.
    """

    loss: Float[Array, ""]
    forward: Forward
    replay_buffer: PyTree = None


class Method(eqx.Module):
    """The base class of a method against loss of plasticity. Override only the hooks that it needs.

    Hyperparameters are fields declared with `searched` or `option`. Hooks are pure functions of one
    trial, which the engine traces under jit, vmap and pmap. A step runs them in this order:
    `between_tasks` (if it starts a task other than the first), `before_step`, `training_pass`,
    `penalty`, `optimizer_arguments`, the update, `after_step`.

    Attributes:
        version: Raise it when the rule changes, so that stored trials are not taken for new ones.
        fixed: Values for hyperparameters of the shared optimisers, which are then not searched, as
            in `{"l2": 0.0}`.
        roles: What the method does, such as `RESETS_UNITS`. Two methods that share a role cannot be
            combined.

    Example:
        ```python
        import core

        class Decay(core.Method):
            strength: float = core.searched(core.LogUniform(1e-4, 1e-1), at_least=0)

            def penalty(self, learner):
                return self.strength * core.squared_norm(core.weights(learner.model))
        ```
    """

    version: ClassVar[int | str] = 1
    fixed: ClassVar[Mapping[str, Value]] = {}
    roles: ClassVar[tuple[str, ...]] = ()

    def shape(self, design: Design) -> Design:
        """Changes the architecture before the model is built.

        It must not depend on traced hyperparameters, since configs share one design.

        Args:
            design: The setting's design.

        Returns:
            The design to build the model from.

        Raises:
            InputError: Raise it here for a model that the method cannot work on.
        """
        return design

    def prepare(self, model: Model) -> Model:
        """Changes the initial model, before the first step.

        Args:
            model: The model as the seed initialised it.

        Returns:
            The model to start from, with the same structure.
        """
        return model

    def init(self, model: Model) -> PyTree:
        """Creates the method's own state, which is carried and saved as `learner.memory`.

        Args:
            model: The model that `prepare` returned.

        Returns:
            A pytree of arrays, or None. Later hooks must keep its shapes and types.
        """
        return None

    def init_replay_buffer(self, example: Example) -> PyTree:
        """Creates state that is shaped like the data, carried and saved as `learner.replay_buffer`.

        Args:
            example: Zeros with the shapes and types of one example.

        Returns:
            A pytree of arrays, or None.

        Raises:
            InputError: Raise it here for data that the method cannot work on.
        """
        return None

    def optimizer(self) -> optax.GradientTransformation | None:
        """Supplies the method's own optimiser, in place of the shared ones and their L2 term.

        Returns:
            An Optax transformation. An override must not return None.
        """
        return None

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        """Acts after one task's evaluation and before the next task's first step.

        Args:
            learner: The trial's state.
            step: The next task's first step.

        Returns:
            The learner to continue with.
        """
        return learner

    def before_step(self, learner: Learner, step: Step) -> Learner:
        """Acts before the forward pass.

        Reset units here. A reset that falls on a task's end then comes after the evaluation, which
        would otherwise always score a network that has just been reset.

        Args:
            learner: The trial's state.
            step: The step that is about to be taken.

        Returns:
            The learner to take the step with.
        """
        return learner

    def training_pass(self, learner: Learner, step: Step) -> TrainingPass | None:
        """Replaces the forward pass and its loss, as a replay method does.

        Args:
            learner: The trial's state. The loss is differentiated with respect to `learner.model`.
            step: The current step.

        Returns:
            The loss with its forward pass, or None to train on the batch's mean loss.
        """
        return None

    def penalty(self, learner: Learner) -> Float[ArrayLike, ""]:
        """Computes a term that is added to the loss.

        Args:
            learner: The trial's state. The term is differentiated with respect to `learner.model`.

        Returns:
            A scalar.
        """
        return 0.0

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        """Passes extra values to the optimiser, such as noise.

        Args:
            learner: The trial's state before the update.
            step: The current step.
            feedback: The step's loss, activations and gradients.

        Returns:
            Keyword arguments for the Optax transformation's `update`.
        """
        return {}

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        """Acts after the update.

        Args:
            learner: The trial's state, with the updated model.
            step: The step that was just taken.
            feedback: The model, loss, activations and gradients from before the update.

        Returns:
            The learner to continue with.
        """
        return learner

    def evaluated(self, learner: Learner) -> Model:
        """Chooses the model to score at a task's end.

        Args:
            learner: The trial's state.

        Returns:
            A model with the structure of `learner.model`, which is the default.
        """
        return learner.model

    def map_copies(self, memory: PyTree, edit: Callable[[Model], Model]) -> PyTree:
        """Edits the copies of the model in the method's memory, when a shift changes the weights.

        If a shift zeroes the head before a task, say, a copy that is later scored or written back
        must not restore the old head. Without this hook, the engine edits the arrays that `init`
        copies from the model, if a hook writes them back or scores them.

        Args:
            memory: The method's own state.
            edit: Applies the shift's change to one copy. A copy may hold None, as
                `parameters(model)` does.

        Returns:
            The memory with `edit(copy)` in place of each such copy.
        """
        return memory

    @classmethod
    def space(cls) -> Space:
        """Returns the method's own hyperparameters."""
        return declared(cls)

    @classmethod
    def create(cls, values: Mapping[str, Value]) -> Self:
        """Makes the method for one config.

        Args:
            values: The values of the method's own hyperparameters, by name.

        Returns:
            An instance of this class.
        """
        return cls(**values)

    @classmethod
    def defines(cls, hook: str) -> bool:
        """Tests whether the method overrides a hook.

        Args:
            hook: The hook's name, such as `"penalty"`.

        Returns:
            Whether this class, or a base other than `Method`, defines it.
        """
        return any(hook in vars(base) for base in cls.__mro__[: cls.__mro__.index(Method)])


HOOKS = tuple(
    name for name, member in vars(Method).items() if inspect.isfunction(member) and name[0] != "_"
)


def when(
    due: Bool[Array, ""], action: Callable[[State], State], state: State, *, in_place: bool = False
) -> State:
    """Applies an action to a state if a traced condition holds. Use it in place of `if`.

    The action runs only at steps where some trial on the device is due, whereas `lax.cond` under
    vmap would run it at every step.

    Args:
        due: A boolean scalar, such as `step.every(period)`.
        action: Maps the state to one with the same structure, shapes and types.
        state: Any pytree of arrays, such as a `Learner`.
        in_place: Keeps a GPU from copying a large state at the steps where nothing is due.
            `jax.grad` cannot differentiate through the call then.

    Returns:
        `action(state)` if `due` is true, and `state` otherwise.

    Example:
        ```python
        import core

        class PeriodicRestart(core.Method):
            period: int = core.searched(100, 1000, at_least=1)

            def before_step(self, learner, step):
                def restart(learner):
                    return core.restart_optimizer(learner, step)

                return core.when(step.every(self.period), restart, learner)
        ```
    """

    def act(state: State) -> State:
        return jax.tree.map(lambda new, old: jnp.where(due, new, old), action(state), state)

    if not in_place:
        return jax.lax.cond(unvmap_any(due), act, lambda state: state, state)
    # On a GPU, `lax.cond` copies the state even when it skips the action. A `while_loop` that
    # runs once if the action is due, and otherwise not at all, makes no copy.
    with jax.named_scope("when"):
        _, state = jax.lax.while_loop(
            lambda carry: carry[0],
            lambda carry: (jnp.zeros((), bool), act(carry[1])),
            (unvmap_any(due), state),
        )
    return state
