"""ReGraMa: resets by gradient magnitude."""

from typing import ClassVar

from jaxtyping import Array, Float, Int

from core import RESETS_UNITS, Learner, Method, Step, searched, when
from methods.redo import recycle


class ReGraMa(Method):
    """`ReDo`, with a unit's activity taken as the mean absolute gradient of its incoming weights.

    Attributes:
        period: The steps between resets.
        threshold: A unit is reset if its activity is at most this times its layer's mean.
    """

    roles: ClassVar = (RESETS_UNITS,)

    period: Int[Array, ""] = searched(200, 400, 1000, 2000, 4000, 20000, at_least=1)
    threshold: Float[Array, ""] = searched(0.0, 0.01, 0.02, 0.05, 0.1, at_least=0)

    def before_step(self, learner: Learner, step: Step) -> Learner:
        def act(learner: Learner) -> Learner:
            layers = step.gradients(learner.model).hidden()
            activity = [units.incoming_magnitude() for units in layers]
            return recycle(learner, activity, self.threshold, step)

        return when(step.every(self.period), act, learner, in_place=True)
