"""ReDo: recycling dormant neurons (Sokar et al., 2023)."""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from core import RESETS_UNITS, Learner, Method, Step, reset_units, searched, when
from core.nn.units import relative


class ReDo(Method):
    """Every `period` steps, resets the units whose mean |h| is low for their layer.

    Dormancy is judged on the batch that is about to be trained on. As in the authors' code, only
    the weights' moments are zeroed and Adam's count runs on, so the next step on those weights is
    large: up to 100 times `lr` at beta1 = 0 and beta2 = 0.9999.
    """

    roles: ClassVar = (RESETS_UNITS,)

    period: Int[Array, ""] = searched(200, 400, 1000, 2000, 4000, 20000, at_least=1)
    threshold: Float[Array, ""] = searched(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, at_least=0)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        def act(learner: Learner) -> Learner:
            activations = step.forward(learner.model).activations
            layers = zip(learner.model.hidden(), activations, strict=True)
            activity = [units.mean(jnp.abs(h)) for units, h in layers]
            return recycle(learner, activity, self.threshold, step)

        return when(step.every(self.period), act, learner)


def recycle(
    learner: Learner,
    activity: list[Float[Array, " units"]],
    threshold: Float[Array, ""],
    step: Step,
) -> Learner:
    """Resets the units whose activity is at most `threshold` times their layer's mean."""
    dormant = [relative(layer) <= threshold for layer in activity]
    weights = ("incoming", "outgoing")
    return reset_units(learner, dormant, step, zero_wins=True, clear_moments=weights)
