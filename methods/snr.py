"""Self-Normalized Resets (Farias and Jozefiak)."""

import math
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from core import (
    RESETS_UNITS,
    Design,
    Feedback,
    InputError,
    Learner,
    Method,
    Model,
    Step,
    reset_units,
    searched,
    when,
)

FIRST_THRESHOLD = 10
LEAST_EXAMPLES = 100
LENGTHS = np.unique(np.r_[1:64, np.geomspace(64, 2**30, 24 * 8 + 1).round()]).astype(np.int32)
"""The lengths that a silence is recorded as: exact up to 64 steps, then rounded up by under 10%."""


class Watch(eqx.Module):
    """What SNR knows about one hidden layer. Lengths are in steps, each a batch of examples.

    Attributes:
        silence: How long each unit has not fired.
        threshold: The silence at which it is reset, before its bounds are applied.
        records: How many of its silences have ended at each of `LENGTHS`.
    """

    silence: Int[Array, " units"]
    threshold: Int[Array, " units"]
    records: Int[Array, "units lengths"]

    def ending(self, ends: Bool[Array, " units"]) -> "Watch":
        """With these units' silences recorded and over."""
        column = jnp.searchsorted(LENGTHS, self.silence, method="compare_all")
        counted = (ends & (self.silence > 0)).astype(jnp.int32)
        records = self.records.at[jnp.arange(len(ends), dtype=column.dtype), column].add(counted)
        return Watch(jnp.where(ends, 0, self.silence), self.threshold, records)


class SNR(Method):
    """Resets a unit, as CBP does, once it has been silent for unusually long by its own record.

    Every `update_every` tasks, a unit's threshold T falls to the `quantile` of its recorded
    silences if that is below T, and doubles if not. A silence that ends in a reset is recorded too.
    T starts at 10 batches, and stays between 100 examples and one task. Adam's count runs on.
    """

    roles: ClassVar = (RESETS_UNITS,)

    quantile: Float[Array, ""] = searched(0.9, 0.99, 0.999, at_least=0, at_most=1)
    update_every: Int[Array, ""] = searched(1, 4, 16, at_least=1)

    def shape(self, design: Design) -> Design:
        if design.activation.copies > 1:
            raise InputError(
                "snr cannot be combined with crelu or fourier, under which no unit falls silent. "
                "Leave one of them out."
            )
        return design

    def init(self, model: Model) -> tuple[Watch, ...]:
        return tuple(
            Watch(zeros, zeros + FIRST_THRESHOLD, jnp.zeros((len(zeros), len(LENGTHS)), jnp.int32))
            for zeros in (jnp.zeros(units.size, jnp.int32) for units in model.hidden())
        )

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        learner = self.before_step(learner, step)  # Resets that are due go by the old thresholds.
        due = step.task % self.update_every == 0
        watches = tuple(when(due, lambda w: self._adapted(w, step), w) for w in learner.memory)
        return learner.replace(memory=watches)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        chosen = [w.silence >= _bounded(w.threshold, step) for w in learner.memory]

        def reset(learner: Learner) -> Learner:
            watches = tuple(map(Watch.ending, learner.memory, chosen))
            return reset_units(learner, chosen, step).replace(memory=watches)

        return when(jnp.concatenate(chosen).any(), reset, learner)

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        watches = []
        layers = zip(learner.memory, learner.model.hidden(), feedback.activations, strict=True)
        for watch, units, h in layers:
            fired = units.mean(jnp.abs(h)) > 0
            silence = jnp.where(fired, 0, watch.silence + 1)
            watches.append(Watch(silence, watch.threshold, watch.ending(fired).records))
        return learner.replace(memory=tuple(watches))

    def _adapted(self, watch: Watch, step: Step) -> Watch:
        seen = watch.records.cumsum(1).astype(float)
        usual = jnp.asarray(LENGTHS)[(seen >= self.quantile * seen[:, -1:]).argmax(1)]
        old = _bounded(watch.threshold, step)
        new = jnp.where(usual < old, usual, 2 * old)
        threshold = jnp.where(seen[:, -1] > 0, new, watch.threshold)
        return Watch(watch.silence, threshold, jnp.zeros_like(watch.records))


def _bounded(threshold: Int[Array, " units"], step: Step) -> Int[Array, " units"]:
    least = math.ceil(LEAST_EXAMPLES / len(step.inputs))
    return jnp.minimum(jnp.maximum(threshold, least), step.task_steps)
