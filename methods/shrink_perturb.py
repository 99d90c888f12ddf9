"""Shrink & Perturb (Ash and Adams, 2020)."""

from typing import ClassVar

import equinox as eqx
import jax
from jaxtyping import Array, Float, PyTree

from core import REINITIALISES, Learner, Method, Step, parameters, searched


class ShrinkPerturb(Method):
    """Shrink & Perturb (Ash and Adams, 2020): between tasks, θ = shrink θ + noise θ_fresh.

    As in the authors' code, BatchNorm's statistics and the optimiser start afresh.

    Attributes:
        shrink: The factor on the trained parameters θ.
        noise: The factor on the newly initialised parameters θ_fresh.
    """

    fixed: ClassVar = {"l2": 0.0}
    roles: ClassVar = (REINITIALISES,)

    shrink: Float[Array, ""] = searched(0.0, 0.2, 0.4, 0.6, 0.8, 1.0, at_least=0, at_most=1)
    noise: Float[Array, ""] = searched(0.001, 0.01, 0.1, 1.0, at_least=0)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        fresh = step.fresh_model()
        model = eqx.combine(self.mix(parameters(learner.model), parameters(fresh)), fresh)
        return learner.replace(model=model, optimizer_state=step.fresh_optimizer_state(model))

    def mix(self, params: PyTree, fresh: PyTree) -> PyTree:
        """Returns shrink θ + noise θ_fresh for any two pytrees of parameters."""
        return jax.tree.map(lambda old, new: self.shrink * old + self.noise * new, params, fresh)
