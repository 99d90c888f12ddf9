"""Plasticity injection (Nikishin et al., 2023)."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

import core
from core import Buffer, Design, Forward, Inputs, Learner, Method, Model, Partitioned, Step, Wrapper
from methods.reset_head import check_head, distances, mark, renew


class Injection(Method):
    """Plasticity injection (Nikishin et al., 2023): once, freezes the head and adds a new one.

        output = old(z) + new(z) - copy(z)

    `copy` is a frozen copy of `new` as it starts, so the output does not change at that moment. The
    head is the last hidden layer and the output layer, and gradients reach z through all three.

    Attributes:
        after: The share of the tasks that precede the injection, rounded to a task boundary.
    """

    roles: ClassVar = (core.RESETS_UNITS, core.REINITIALISES)

    after: Float[Array, ""] = core.searched(0.1, 0.25, 0.5, at_least=0, at_most=1)

    def shape(self, design: Design) -> Design:
        check_head("injection", design)
        return Injected.around(design)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        def inject(learner: Any) -> Learner:
            renewed: Any = renew(learner, step, _head_marks(learner.model))
            frozen = Buffer(tuple(_head(it.model.network) for it in (learner, renewed)))
            model = eqx.tree_at(lambda it: it.frozen, core.combined(renewed.model), frozen)
            if isinstance(renewed.model, Partitioned):
                model = Partitioned(model, renewed.model.constants)
            return renewed.replace(model=model)

        tasks = jnp.asarray(step.tasks).astype(float)
        task = jnp.round(self.after * tasks).clip(1, tasks - 1)
        return core.when(step.task == task.astype(jnp.int32), inject, learner, in_place=True)


class Injected(Wrapper):
    """A network with two frozen heads beside its own. Until the injection they cancel."""

    frozen: Buffer

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        self.network = self.inside(design).build(key=key)
        self.frozen = Buffer((_head(self.network),) * 2)

    def __call__(self, inputs: Inputs, *, training: bool, key: Any = None) -> Forward:
        def through(head: Model) -> Forward:
            network = eqx.combine(head, self.network)
            forward = core.apply_model(network, inputs, training=training, key=key)
            return forward._replace(model=_head(forward.model))

        # Under vmap, the layers before the head run once for all three.
        heads = jax.tree.map(lambda *it: jnp.stack(it), _head(self.network), *self.frozen.value)
        passes = jax.vmap(through)(heads)
        new, old, copy = (jax.tree.map(lambda leaf, i=i: leaf[i], passes) for i in range(3))
        after = eqx.combine(new.model, self.network), Buffer((old.model, copy.model))
        model = eqx.tree_at(lambda it: (it.network, it.frozen), self, after)
        return new._replace(outputs=new.outputs + (old.outputs - copy.outputs), model=model)

    def frozen_copies(self) -> tuple[Model, ...]:
        return self.frozen.value


def _head_marks(model: Model) -> PyTree:
    def head(model: Model) -> Any:
        layers = zip(model.hidden(), distances(model), strict=True)
        last = [(it.producer, it.norms, it.consumers) for it, distance in layers if distance == 1]
        return last, model.output_layers()

    return mark(jax.tree.map(lambda _: False, model), head, True)


def _head(network: Model) -> Model:
    """The head's parameters, and all running statistics, which depend on the head."""
    shared = eqx.filter(*map(core.parameters, (network, _head_marks(network))), inverse=True)
    return jax.tree.map(lambda leaf, other: leaf if other is None else None, network, shared)
