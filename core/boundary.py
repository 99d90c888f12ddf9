"""What a benchmark's protocol may do before each task, whatever the method."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from core.errors import InputError
from core.method import Learner, Step
from core.reset import replace_model

Action = Callable[[Learner, Step], Learner]


def zero_head(learner: Learner, step: Step) -> Learner:
    """Sets the weights and biases of `model.output_layers()` to zero. Momentum is kept.

    A shift lists it in `Shift.before_task`.

    Args:
        learner: The trial's state.
        step: The task's first step.

    Returns:
        The learner with a zeroed head.

    Raises:
        InputError: The model names no output layers.
    """
    if not learner.model.output_layers():
        raise InputError(
            f"The shift zeroes the head before each task, and {step.design.model.__name__} names "
            "none. Give it a method output_layers(), as in `return (self.head,)`."
        )

    def head(model: Any) -> list[Any]:
        return jax.tree.leaves(model.output_layers())

    model = eqx.tree_at(head, learner.model, replace_fn=jnp.zeros_like)
    marks = eqx.tree_at(head, jax.tree.map(lambda _: False, model), replace_fn=lambda _: True)
    return replace_model(learner, model, marks, step, clear_moments=False)


def restart_optimizer(learner: Learner, step: Step) -> Learner:
    """Gives the optimiser its initial state again: moments, step count and schedules.

    If a shift lists it in `Shift.before_task`, the launch's warm-up and decay span each task.

    Args:
        learner: The trial's state.
        step: The current step, which supplies the optimiser.

    Returns:
        The learner with a fresh optimiser state.
    """
    return learner.replace(optimizer_state=step.fresh_optimizer_state(learner.model))


def restart_schedule(learner: Learner, step: Step) -> Learner:
    """Sets each Optax schedule in the optimiser back to its step 0. Moments are kept.

    If a shift lists it in `Shift.before_task`, the launch's warm-up and decay span each task.

    Args:
        learner: The trial's state.
        step: The current step, which supplies the optimiser.

    Returns:
        The learner with its schedules restarted.
    """

    def restart(old: Any, new: Any) -> Any:
        if isinstance(old, optax.InjectStatefulHyperparamsState):
            inner = restarted(old.inner_state, new.inner_state)
            return new._replace(inner_state=inner)
        return new if isinstance(old, optax.ScaleByScheduleState) else old

    def restarted(old: Any, new: Any) -> Any:
        kinds = optax.ScaleByScheduleState | optax.InjectStatefulHyperparamsState
        return jax.tree.map(restart, old, new, is_leaf=lambda node: isinstance(node, kinds))

    fresh = step.fresh_optimizer_state(learner.model)
    return learner.replace(optimizer_state=restarted(learner.optimizer_state, fresh))
