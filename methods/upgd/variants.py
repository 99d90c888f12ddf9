"""UPGD as a method, and its 32 variants by name."""

import dataclasses
import itertools
from typing import Any, ClassVar, NamedTuple, cast

import optax
from jaxtyping import Array, Float

from core import Design, Feedback, InputError, Learner, Method, Space, Step, option, searched
from methods import grid
from methods.averages import adam_direction
from methods.noise import draw_noise
from methods.upgd import hesscale
from methods.upgd.rule import GatedDescent


class Departures(NamedTuple):
    """How a variant differs from UPGD-W. Each true field is a suffix of its name, in this order."""

    second_order: bool = False
    feature: bool = False
    local: bool = False
    nonprotecting: bool = False
    adam: bool = False

    @property
    def name(self) -> str:
        """As in `upgd_second_order_local`."""
        return "_".join(["upgd", *itertools.compress(self._fields, self)])


class UPGD(Method):
    """Utility-based perturbed gradient descent (Elsayed and Mahmood, 2024).

    It protects useful weights from change, and perturbs the others. `upgd_w` states the rule.

    Attributes:
        variant: Which of the 32 variants this class is.
        lr: The learning rate.
        sigma: The standard deviation of the noise.
        beta_utility: The decay of the utility's moving average.
        weight_decay: The weight decay, per unit of learning rate.
        corrected_maximum: Whether the largest utility is bias-corrected, as in the paper's
            Algorithm 1. In the authors' code it is not.
    """

    variant: ClassVar[Departures] = Departures()

    lr: Float[Array, ""] = searched(*grid.LEARNING_RATES, at_least=0)
    sigma: Float[Array, ""] = searched(*grid.SIGMAS, at_least=0)
    beta_utility: Float[Array, ""] = searched(*grid.BETAS, at_least=0, below=1)
    weight_decay: Float[Array, ""] = searched(*grid.WEIGHT_DECAYS, at_least=0)
    corrected_maximum: bool = option(False, True)

    def shape(self, design: Design) -> Design:
        name = self.variant.name
        if self.variant.feature:
            hidden = design.outline.hidden()
            if not hidden or any(units.producer.weight.ndim != 2 for units in hidden):
                weightwise = self.variant._replace(feature=False).name
                raise InputError(
                    f"{name} cannot run on {design.model.__name__}: feature-wise utility needs "
                    f"dense hidden layers alone. Use model=mlp, or {weightwise}."
                )
        if self.variant.second_order:
            first_order = self.variant._replace(second_order=False).name
            hesscale.require(design, name, f"Use one of those models, or {first_order}.")
        return design

    def optimizer(self) -> optax.GradientTransformation:
        rule = self._rule()
        return optax.GradientTransformationExtraArgs(rule.init, rule.update)

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        arguments = {"noise": draw_noise(step, feedback.gradients, self.sigma)}
        if self.variant.second_order:
            batch = step.inputs, step.targets
            arguments["curvature"] = hesscale.diagonal(feedback.model, *batch, step.objective)
        return arguments

    @classmethod
    def space(cls) -> Space:
        unused = "corrected_maximum" if cls.variant.local else None
        return {name: entry for name, entry in super().space().items() if name != unused}

    def _rule(self) -> GatedDescent:
        return GatedDescent(
            lr=self.lr,
            sigma=self.sigma,
            beta_utility=self.beta_utility,
            weight_decay=self.weight_decay,
            protecting=not self.variant.nonprotecting,
            feature=self.variant.feature,
            local=self.variant.local,
            corrected_maximum=self.corrected_maximum,
        )


class AdamUPGD(UPGD):
    """UPGD with Adam's direction in place of the gradient.

    The step is multiplied by `step_factor`, which is 2 as in the authors' code.
    """

    variant: ClassVar = Departures(adam=True)

    beta1: Float[Array, ""] = searched(*grid.ADAM_BETA1S, at_least=0, below=1)
    beta2: Float[Array, ""] = searched(*grid.ADAM_BETA2S, at_least=0, below=1)
    eps: Float[Array, ""] = searched(*grid.ADAM_EPSILONS, at_least=0)
    step_factor: Float[Array, ""] = option(2.0, at_least=0)

    def _rule(self) -> GatedDescent:
        adam = adam_direction(self.beta1, self.beta2, self.eps)
        return dataclasses.replace(super()._rule(), direction=adam, step_factor=self.step_factor)


def _method(variant: Departures) -> type[UPGD]:
    base = AdamUPGD if variant.adam else UPGD
    if variant == base.variant:
        return base
    members = {"variant": variant, "__module__": __name__, "__doc__": base.__doc__}
    return cast(type[UPGD], type(variant.name, (base,), members))


VARIANTS: dict[str, type[UPGD]] = {
    variant.name: _method(variant)
    for variant in itertools.starmap(Departures, itertools.product((False, True), repeat=5))
}
"""All 32 variants of UPGD, by the names that `methods=` takes."""
