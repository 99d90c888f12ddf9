"""Full reset: the control against which lost plasticity is measured."""

from typing import ClassVar

from core import REINITIALISES, STARTS_OVER, Learner, Method, Step


class FullReset(Method):
    """A control that gives each task a fresh model and a fresh optimiser.

    A method that falls behind it has lost plasticity.
    """

    roles: ClassVar = (REINITIALISES, STARTS_OVER)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        model = step.fresh_model()
        return learner.replace(model=model, optimizer_state=step.fresh_optimizer_state(model))
