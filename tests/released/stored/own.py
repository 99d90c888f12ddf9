"""A user's classes, as release 0.1.0 digested them. Any edit to their code changes the digests."""

import math
import os

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import core
import methods
import streams
from core import reset_units, squared_norm, weights

PULL = 0.1


class Renew(core.Method):
    """Resets random units, and pulls the weights towards their start."""

    roles = (core.RESETS_UNITS,)

    period: int = core.searched(3, 5, at_least=1)
    share: float = core.option(0.4, at_least=0)

    def init(self, model):
        return {"start": model, "key": jax.random.key(7), "seen": jnp.zeros(())}

    def between_tasks(self, learner, step):
        model = jax.tree.map(lambda a, b: 0.9 * a + 0.1 * b, learner.model, step.fresh_model())
        return learner.replace(model=model)

    def before_step(self, learner, step):
        def renew(learner):
            keys = jax.random.split(step.key("renew"), len(learner.model.hidden()))
            masks = [
                jax.random.uniform(key, (units.size,)) < self.share
                for key, units in zip(keys, learner.model.hidden(), strict=True)
            ]
            return reset_units(learner, masks, step)

        return core.when(step.every(self.period), renew, learner)

    def penalty(self, learner):
        drift = optax.tree.sub(weights(learner.model), weights(learner.memory["start"]))
        return PULL * squared_norm(drift) * jnp.tanh(learner.memory["seen"])

    def after_step(self, learner, step, feedback):
        key, draw = jax.random.split(learner.memory["key"])
        size = squared_norm(step.gradients(learner.model)) + feedback.loss
        seen = learner.memory["seen"] + 0.01 * size * jax.random.uniform(draw)
        return learner.replace(memory=learner.memory | {"key": key, "seen": seen})


class Momentum(methods.L2Init):
    """A built-in method with an optimiser of the user's own."""

    lr: float = core.searched(core.LogUniform(1e-3, 1e-1), at_least=0)

    def optimizer(self):
        return optax.sgd(self.lr, 0.9)


class Mixed(core.Model):
    """Our layers and Equinox's, with running statistics and a function among the leaves."""

    default_widths = (6,)

    first: core.Dense
    norm: core.BatchNorm
    rest: eqx.nn.MLP
    activation: core.Activation = eqx.field(static=True)

    def __init__(self, design, *, key):
        keys, width = jax.random.split(key), design.widths[0]
        self.first = design.dense(math.prod(design.input_shape), width, key=keys[0])
        self.norm, self.activation = core.BatchNorm(width), design.activation
        self.rest = eqx.nn.MLP(width, design.outputs, 5, 1, jnp.tanh, key=keys[1])

    def __call__(self, inputs, *, training):
        z, norm = self.norm(self.first(inputs.reshape(len(inputs), -1)), training=training)
        h = self.activation(z)
        model = eqx.tree_at(lambda model: model.norm, self, norm)
        return core.Forward(jax.vmap(self.rest)(h), (h,), model)

    def hidden(self):
        return (core.Hidden(self.first, (self.rest.layers[0],), (self.norm,)),)


class Dim(core.View):
    gain: np.ndarray

    def __call__(self, inputs):
        return inputs * self.gain


class Dimmed(streams.Shift):
    """The sweep was stored with FIRST_GAIN set, so a trial that starts over scores differently."""

    score_rule = "final"

    def __call__(self, base, index, tasks, generator):
        task = streams.Shuffled()(base, index, tasks, generator)
        gain = os.environ.get("FIRST_GAIN", 1) if index == 0 else generator.uniform(0.5, 1)
        return task.replace(train=task.train[: 1000 * (index + 1)], view=Dim(np.float32(gain)))


class Largest(core.TaskMeasure):
    names = ("largest",)

    def __call__(self, inspection):
        return {"largest": inspection.forward.activations[-1].max()}


class Slope(core.StepMeasure):
    names = ("slope",)

    def __call__(self, learner, step, feedback):
        return {"slope": core.squared_norm(feedback.gradients)}
