"""Self-Normalized Resets (Farias and Jozefiak, 2025)."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

import core
from core import Design, Feedback, InputError, Learner, Method, Model, Step, when
from methods.silences import Silences

FIRST_BATCHES = 10
LEAST_THRESHOLD = 100
_LARGEST = 2**30 - 1  # Twice this still fits in 32 bits.


class SNRState(eqx.Module):
    """What SNR knows about one hidden layer.

    Attributes:
        silence: The steps for which each unit has not fired.
        threshold: The silence, in examples, at which it is reset; 0 stands for ten batches.
        due: Whether its silence reached the threshold in the last step.
        records: The lengths of its silences since the last update of the thresholds.
    """

    silence: Int[Array, " units"]
    threshold: Int[Array, " units"]
    due: Bool[Array, " units"]
    records: Silences


class SNR(Method):
    """Self-Normalized Resets (Farias and Jozefiak, 2025): resets units that stay silent too long.

    A unit is silent in a batch with no positive activation, and is reset once a silence reaches the
    unit's own threshold. Adam's count runs on. Every `update_every` tasks, the threshold falls to a
    quantile of the unit's recorded silences if that is lower, and doubles if not. It then stays at
    most `cap`, but at least 100. All lengths are in examples.

    Attributes:
        quantile: That quantile. A silence that ends in a reset is recorded too.
        update_every: The tasks between updates of the thresholds.
        first_threshold: The threshold before the first update. 0 means ten batches.
        cap: The largest threshold, and the longest silence that is recorded. 0 means one task.
    """

    version: ClassVar = 2
    roles: ClassVar = (core.RESETS_UNITS,)

    quantile: Float[Array, ""] = core.searched(0.9, 0.99, 0.999, at_least=0, at_most=1)
    update_every: Int[Array, ""] = core.searched(1, 4, 16, at_least=1)
    first_threshold: Int[Array, ""] = core.unlisted(0, at_least=0, at_most=_LARGEST)
    cap: Int[Array, ""] = core.unlisted(0, at_least=0, at_most=_LARGEST)

    def shape(self, design: Design) -> Design:
        if design.activation.copies > 1:
            raise InputError(
                "snr cannot be combined with crelu or fourier, under which no unit falls silent. "
                "Leave one of them out."
            )
        return design

    def init(self, model: Model) -> tuple[SNRState, ...]:
        return tuple(
            SNRState(zeros, zeros + self.first_threshold, zeros > 0, Silences.empty(len(zeros)))
            for zeros in (jnp.zeros(units.size, jnp.int32) for units in model.hidden())
        )

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        def adapt(state: SNRState) -> SNRState:
            old = _threshold(state, step)
            usual = state.records.quantile(self.quantile) * len(step.inputs)
            new = jnp.minimum(jnp.where(usual < old, usual, 2 * old), self._cap(step))
            threshold = jnp.maximum(new, LEAST_THRESHOLD)
            return SNRState(state.silence, threshold, state.due, Silences.empty(len(old)))

        due = step.task % self.update_every == 0
        return learner.replace(memory=tuple(when(due, adapt, state) for state in learner.memory))

    def before_step(self, learner: Learner, step: Step) -> Learner:
        chosen = [state.due for state in learner.memory]
        # Without the records, which every reset would otherwise copy.
        bare = learner.replace(memory=None)
        bare = when(
            jnp.concatenate(chosen).any(),
            lambda it: core.reset_units(it, chosen, step),
            bare,
            in_place=True,
        )
        return bare.replace(memory=learner.memory)

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        def record(state: SNRState, h: Float[Array, "batch ... units"]) -> SNRState:
            fired = (h > 0).reshape(-1, h.shape[-1]).any(0)
            silence = jnp.where(fired, state.silence, state.silence + 1)
            examples = silence * len(step.inputs)
            due = ~fired & (examples >= _threshold(state, step))
            ends = fired | due
            records = state.records.add(jnp.where(ends & (examples <= self._cap(step)), silence, 0))
            return SNRState(jnp.where(ends, 0, silence), state.threshold, due, records)

        return learner.replace(memory=tuple(map(record, learner.memory, feedback.activations)))

    def _cap(self, step: Step) -> Int[Array, ""]:
        task = jnp.minimum(step.task_steps, _LARGEST // len(step.inputs)) * len(step.inputs)
        return jnp.where(self.cap > 0, self.cap, task)


def _threshold(state: SNRState, step: Step) -> Int[Array, " units"]:
    return jnp.where(state.threshold > 0, state.threshold, FIRST_BATCHES * len(step.inputs))
