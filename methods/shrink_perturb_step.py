"""Shrink & Perturb (Ash and Adams, 2020) for a learner that is not told when a task ends."""

from typing import Any

import optax
from jaxtyping import Array, Float

from core import Feedback, Learner, Method, Step, searched
from methods.grid import LEARNING_RATES, SIGMAS, WEIGHT_DECAYS
from methods.noise import add_noise, draw_noise


class ShrinkPerturbStep(Method):
    """Shrink & Perturb (Ash and Adams, 2020) at every step, with Gaussian noise ξ.

        w = (1 - lr weight_decay) w - lr (g + ξ)

    Attributes:
        lr: The learning rate.
        sigma: The standard deviation of the noise.
        weight_decay: The weight decay, per unit of learning rate.
    """

    lr: Float[Array, ""] = searched(*LEARNING_RATES, at_least=0)
    sigma: Float[Array, ""] = searched(*SIGMAS, at_least=0)
    weight_decay: Float[Array, ""] = searched(*WEIGHT_DECAYS, at_least=0)

    def optimizer(self) -> optax.GradientTransformation:
        shrink = optax.add_decayed_weights(self.weight_decay)
        return optax.chain(add_noise(self.sigma), shrink, optax.sgd(self.lr))

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        return {"noise": draw_noise(step, feedback.gradients, self.sigma)}
