"""Perturbed gradient descent (Zhou et al., 2019)."""

from typing import Any

import optax
from jaxtyping import Array, Float

from core import Feedback, Learner, Method, Step, searched
from methods.grid import LEARNING_RATES, SIGMAS
from methods.noise import add_noise, draw_noise


class PGD(Method):
    """Perturbed gradient descent (Zhou et al., 2019): w = w - lr (g + ξ), with Gaussian noise ξ.

    Attributes:
        lr: The learning rate.
        sigma: The standard deviation of the noise.
    """

    lr: Float[Array, ""] = searched(*LEARNING_RATES, at_least=0)
    sigma: Float[Array, ""] = searched(*SIGMAS, at_least=0)

    def optimizer(self) -> optax.GradientTransformation:
        return optax.chain(add_noise(self.sigma), optax.sgd(self.lr))

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        return {"noise": draw_noise(step, feedback.gradients, self.sigma)}
