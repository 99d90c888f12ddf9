"""Adam with decoupled weight decay (Loshchilov and Hutter, 2019)."""

import optax
from jaxtyping import Array, Float

from core import Method, searched
from methods.averages import adam_direction
from methods.grid import ADAM_BETA1S, ADAM_BETA2S, ADAM_EPSILONS, LEARNING_RATES, WEIGHT_DECAYS


class AdamW(Method):
    """Adam with decoupled weight decay (Loshchilov and Hutter, 2019).

    With E a bias-corrected moving average:

        w = (1 - lr weight_decay) w - lr E[g] / (√E[g²] + eps)

    Attributes:
        lr: The learning rate.
        beta1: The decay of the gradient's average.
        beta2: The decay of the squared gradient's average.
        eps: Added to the denominator.
        weight_decay: The weight decay, per unit of learning rate.
    """

    lr: Float[Array, ""] = searched(*LEARNING_RATES, at_least=0)
    beta1: Float[Array, ""] = searched(*ADAM_BETA1S, at_least=0, below=1)
    beta2: Float[Array, ""] = searched(*ADAM_BETA2S, at_least=0, below=1)
    eps: Float[Array, ""] = searched(*ADAM_EPSILONS, at_least=0)
    weight_decay: Float[Array, ""] = searched(*WEIGHT_DECAYS, at_least=0)

    def optimizer(self) -> optax.GradientTransformation:
        adam = adam_direction(self.beta1, self.beta2, self.eps)
        return optax.chain(adam, optax.add_decayed_weights(self.weight_decay), optax.sgd(self.lr))
