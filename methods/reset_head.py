"""Resetting the last layers (Nikishin et al., 2022)."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

import core
from core import Design, InputError, Learner, Method, Model, Step, parameters


class ResetHead(Method):
    """Resets the last layers between tasks (Nikishin et al., 2022).

    They get fresh weights and biases, and the optimiser's moments for them start again.

    Attributes:
        layers: How many layers are reset. 1 is the output layer, and 2 adds the last hidden layer.
    """

    roles: ClassVar = (core.REINITIALISES,)

    layers: Int[Array, ""] = core.option(1, at_least=1)

    def shape(self, design: Design) -> Design:
        check_head("reset_head", design)
        return design

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        model = learner.model
        marks = mark(jax.tree.map(lambda _: False, model), lambda it: it.output_layers(), True)
        for index, distance in enumerate(distances(model)):
            chosen = self.layers > distance
            marks = mark(marks, lambda it, index=index: it.hidden()[index].producer, chosen)
        return renew(learner, step, marks)


def check_head(method: str, design: Design) -> None:
    """Refuses a model that does not say which layers are its head."""
    if not design.outline.output_layers():
        raise InputError(
            f"{method} cannot run on {design.model.__name__}, which names no head. Give it a "
            "method output_layers(), as in `return (self.head,)`."
        )


def distances(model: Model) -> list[int]:
    """Returns each hidden layer's distance from the head: 1 for the last before an output layer."""
    leaves, structure = jax.tree.flatten(model)
    numbered, found = structure.unflatten(range(len(leaves))), []
    head = set(jax.tree.leaves(numbered.output_layers()))
    for units in reversed(numbered.hidden()):
        last = not found or head & set(jax.tree.leaves(units.consumers))
        found.append(1 if last else found[-1] + 1)
    return found[::-1]


def mark(marks: PyTree, where: Any, value: Any) -> PyTree:
    """Returns a model-shaped tree of truth values, with `value` at each array of `where(model)`."""
    leaves, structure = jax.tree.flatten(marks)
    chosen = set(jax.tree.leaves(where(structure.unflatten(range(len(leaves))))))
    return structure.unflatten(value if i in chosen else leaf for i, leaf in enumerate(leaves))


def renew(learner: Learner, step: Step, marks: PyTree) -> Learner:
    """Takes the marked parameters from a fresh model, and restarts their optimiser state."""
    fresh = jax.tree.map(jnp.where, *map(parameters, (marks, step.fresh_model(), learner.model)))
    return core.replace_model(learner, eqx.combine(fresh, learner.model), marks, step)
