"""Experience replay with a reservoir (Chaudhry et al., 2019)."""

import jax.numpy as jnp

from core import Example, Learner, Method, Step, TrainingPass, option
from methods import reservoir
from methods.reservoir import Rows


class Replay(Method):
    """Experience replay (Chaudhry et al., 2019): trains on the new batch and on stored examples.

    The loss is one mean over both. The buffer is a uniform sample from all earlier steps.

    Attributes:
        buffer_size: The number of examples that are kept.
        replay_size: The examples that are replayed per step. 0 means as many as a batch has.
    """

    buffer_size: int = option(500, static=True, at_least=1, at_most=reservoir.LARGEST)
    replay_size: int = option(0, static=True, at_least=0)

    def init_replay_buffer(self, example: Example) -> Rows:
        return Rows.empty(self.buffer_size, example)

    def training_pass(self, learner: Learner, step: Step) -> TrainingPass:
        buffer, size = learner.replay_buffer, self.replay_size or len(step.inputs)
        rows, real = reservoir.draw(buffer, step, size, "replayed labels")
        forward, (outputs,) = reservoir.joint_forward(learner.model, step, rows)
        new = step.objective.scores(forward.outputs, step.targets)["loss"]
        losses = jnp.concatenate([new, rows.losses(outputs, step)])
        loss = losses.mean(where=jnp.concatenate([jnp.ones(len(new), bool), real]))
        return TrainingPass(loss, forward, reservoir.offer(buffer, step, forward.outputs, loss))
