"""python -m launch.tpu study=comparison methods=[online,docs/examples/my_method.py:MyMethod]"""

import jax

import core


class MyMethod(core.Method):
    """Every `period` steps, moves the parameters part of the way back to where they began."""

    # The search draws from these, beside the optimiser, its learning rate and the L2 weight.
    period: int = core.searched(10, 30, 100, at_least=1)
    pull: float = core.searched(core.LogUniform(0.003, 0.3), at_least=0, at_most=1)

    def init(self, model):
        return model  # Carried and saved as learner.memory.

    def before_step(self, learner, step):
        def pull_back(model):
            return jax.tree.map(self.between, model, learner.memory)

        # `period` is a traced array, so `core.when` stands in for `if`.
        model = core.when(step.every(self.period), pull_back, learner.model)
        return learner.replace(model=model)

    def between(self, now, start):
        return now + self.pull * (start - now)
