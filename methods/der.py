"""DER++: dark experience replay (Buzzega et al., 2020)."""

from typing import cast

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from core import Example, Learner, Method, Step, TrainingPass, option, searched
from methods import reservoir
from methods.reservoir import Rows


class DER(Method):
    """DER++, dark experience replay (Buzzega et al., 2020).

        loss = loss(new batch) + alpha MSE(stored outputs) + beta loss(stored targets)

    The buffer is that of `Replay`, and also holds the outputs that the network gave when each
    example arrived. The two replay terms use separate samples from it.

    Attributes:
        alpha: The weight of the stored outputs' term.
        beta: The weight of the stored targets' term. At 0 the method is DER.
        buffer_size: The number of examples that are kept.
        replay_size: The examples in each sample. 0 means as many as a batch has.
    """

    alpha: Float[Array, ""] = searched(0.2, 0.5, 1.0, at_least=0)
    beta: Float[Array, ""] = searched(0.5, 1.0, at_least=0)
    buffer_size: int = option(500, static=True, at_least=1, at_most=reservoir.LARGEST)
    replay_size: int = option(0, static=True, at_least=0)

    def init_replay_buffer(self, example: Example) -> Rows:
        return Rows.empty(self.buffer_size, example, outputs=True)

    def training_pass(self, learner: Learner, step: Step) -> TrainingPass:
        buffer, size = learner.replay_buffer, self.replay_size or len(step.inputs)
        first, real = reservoir.draw(buffer, step, size, "replayed outputs")
        second, _ = reservoir.draw(buffer, step, size, "replayed labels")
        forward, outputs = reservoir.joint_forward(learner.model, step, first, second)
        errors = jnp.square(outputs[0] - cast(Array, first.outputs))
        errors = errors.mean(tuple(range(1, errors.ndim)), where=first.shown(errors))
        replayed = self.alpha * errors + self.beta * second.losses(outputs[1], step)
        loss = step.objective.loss(forward.outputs, step.targets) + _mean(replayed, real)
        return TrainingPass(loss, forward, reservoir.offer(buffer, step, forward.outputs, loss))


def _mean(losses: Float[Array, " rows"], real: Bool[Array, " rows"]) -> Float[Array, ""]:
    """The mean over the real rows, or 0 while the buffer is empty."""
    return losses.sum(where=real) / jnp.maximum(real.sum(dtype=losses.dtype), 1)
