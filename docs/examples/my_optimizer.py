"""python -m launch.tpu methods=[online,docs/examples/my_optimizer.py:Momentum]"""

import optax

import core


class Momentum(core.Method):
    """Any Optax optimiser is a method. It takes the place of SGD, Adam and their L2 term."""

    lr: float = core.searched(core.LogUniform(1e-3, 1e-1), at_least=0)
    momentum: float = core.searched(0.5, 0.9, at_least=0, below=1)

    def optimizer(self):
        return optax.sgd(self.lr, self.momentum)
