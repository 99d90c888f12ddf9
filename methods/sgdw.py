"""SGD with decoupled weight decay (Loshchilov and Hutter, 2019)."""

import optax
from jaxtyping import Array, Float

from core import Method, searched
from methods.grid import LEARNING_RATES, WEIGHT_DECAYS


class SGDW(Method):
    """SGD with decoupled weight decay (Loshchilov and Hutter, 2019).

        w = (1 - lr weight_decay) w - lr g

    Attributes:
        lr: The learning rate.
        weight_decay: The weight decay, per unit of learning rate.
    """

    lr: Float[Array, ""] = searched(*LEARNING_RATES, at_least=0)
    weight_decay: Float[Array, ""] = searched(*WEIGHT_DECAYS, at_least=0)

    def optimizer(self) -> optax.GradientTransformation:
        return optax.chain(optax.add_decayed_weights(self.weight_decay), optax.sgd(self.lr))
