"""ReDo: recycling dormant neurons (Sokar et al., 2023)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from core import RESETS_UNITS, Hidden, Learner, Method, Step, relative, reset_units, searched, when

RESET_OPTIONS: dict[str, Any] = {"zero_wins": True, "clear_moments": ("incoming", "outgoing")}


class ReDo(Method):
    """ReDo (Sokar et al., 2023): regularly resets the dormant units.

    Dormancy is judged on the batch that is about to be trained on. As in the authors' code, only
    the weights' moments are zeroed and Adam's count runs on, so the next step on those weights is
    large: up to 100 times `lr` at beta1 = 0 and beta2 = 0.9999.

    Attributes:
        period: The steps between resets.
        threshold: A unit is dormant if its mean absolute activation is at most this times its
            layer's mean.
    """

    roles: ClassVar = (RESETS_UNITS,)

    period: Int[Array, ""] = searched(200, 400, 1000, 2000, 4000, 20000, at_least=1)
    threshold: Float[Array, ""] = searched(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, at_least=0)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        def act(learner: Learner) -> Learner:
            activations = step.forward(learner.model).activations
            activity = self.activity(learner.model.hidden(), activations)
            return recycle(learner, activity, self.threshold, step)

        return when(step.every(self.period), act, learner, in_place=True)

    def activity(self, hidden: Sequence[Hidden], activations: Sequence[Array]) -> list[Array]:
        """Returns each unit's mean |h|, for each layer."""
        return [units.mean(jnp.abs(h)) for units, h in zip(hidden, activations, strict=True)]


def dormant(activity: list[Float[Array, " units"]], threshold: Float[Array, ""]) -> list[Array]:
    """Marks the units whose activity is at most `threshold` times their layer's mean."""
    return [relative(layer) <= threshold for layer in activity]


def recycle(
    learner: Learner,
    activity: list[Float[Array, " units"]],
    threshold: Float[Array, ""],
    step: Step,
) -> Learner:
    """Resets the units that are `dormant`."""
    return reset_units(learner, dormant(activity, threshold), step, **RESET_OPTIONS)
