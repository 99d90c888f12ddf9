"""What Elsayed and Mahmood (2024) measure at every step."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from core import Design, Feedback, InputError, Learner, Model, Step, StepMeasure
from methods.upgd import hesscale, utility

_MOST_PARAMETERS = 5_000


@dataclasses.dataclass(frozen=True)
class SamplePlasticity(StepMeasure):
    """The share of an example's loss that the update on it removes, or 0 if the loss rises."""

    names: ClassVar = ("plasticity",)

    def __call__(self, learner: Learner, step: Step, feedback: Feedback) -> dict[str, Array]:
        before, after = _losses(feedback.model, step), _losses(learner.model, step)
        return {"plasticity": jnp.maximum(1 - after / jnp.maximum(before, 1e-8), 0).mean()}


@dataclasses.dataclass(frozen=True)
class UtilityCorrelations(StepMeasure):
    """Spearman's correlation of five estimates with each weight's true utility, before the update.

    The true utility is the loss with that weight zeroed, minus the loss.
    """

    names: ClassVar = (
        "utility_second_order",
        "utility_first_order",
        "utility_squared_gradient",
        "utility_magnitude",
        "utility_random",
    )

    def check(self, design: Design) -> None:
        """Refuses a model that this cannot be measured on."""
        fix = "Leave out dataset= and model= to run the published problem."
        hesscale.require(design, "The measure utility", fix)
        if design.parameter_count > _MOST_PARAMETERS:
            raise InputError(
                "The measure utility takes a forward pass per weight at every step, so it allows "
                f"{_MOST_PARAMETERS:,} parameters, and this model has {design.parameter_count:,}. "
                f"Lower widths=. {fix}"
            )

    def __call__(self, learner: Learner, step: Step, feedback: Feedback) -> dict[str, Array]:
        model = feedback.model
        # The feedback's gradients include penalties, which the true utility does not.
        gradients = step.gradients(model)
        curvature = hesscale.diagonal(model, step.inputs, step.targets, step.objective)
        w, g, s = (ravel_pytree(tree)[0] for tree in (model, gradients, curvature))
        estimates = (
            utility.of_weights(w, g, s),
            utility.of_weights(w, g),
            jnp.square(g),
            jnp.abs(w),
            jax.random.uniform(step.key("random utility"), w.shape, w.dtype),
        )
        correlations = spearman(jnp.stack(estimates), true_utility(model, step))
        return dict(zip(self.names, correlations, strict=True))


def true_utility(model: Model, step: Step) -> Float[Array, " weights"]:
    """How far the batch's loss rises when each weight in turn is zeroed."""
    weights, rebuild = ravel_pytree(model)

    def loss_without(index: Array) -> Array:
        kept = jnp.where(jnp.arange(len(weights)) == index, 0, weights)
        return _losses(rebuild(kept), step).mean()

    # The last index zeroes nothing. Computed beside the others, its loss is rounded as theirs
    # are, so weights without any effect tie at exactly 0.
    losses = jax.lax.map(loss_without, jnp.arange(len(weights) + 1))
    return losses[:-1] - losses[-1]


def spearman(rows: Float[Array, "rows n"], other: Float[Array, " n"]) -> Float[Array, " rows"]:
    """Each row's rank correlation with `other`, by mid-ranks; 0 where either is constant."""
    ranks = jax.vmap(_centred_ranks)(jnp.vstack([rows, other]))
    norms = jnp.linalg.vector_norm(ranks, axis=1)
    return ranks[:-1] @ ranks[-1] / jnp.maximum(norms[:-1] * norms[-1], 1)


def _centred_ranks(values: Float[Array, " n"]) -> Float[Array, " n"]:
    """Twice each mid-rank's distance from the mean: the values below it less those above it."""

    def count(ranks: Array, other: Array) -> tuple[Array, None]:
        return ranks + jnp.sign(values - other), None

    # For a few hundred values on a CPU, this is four times as fast as `rankdata`, which sorts.
    return jax.lax.scan(count, jnp.zeros_like(values), values, unroll=8)[0]


def _losses(model: Model, step: Step) -> Float[Array, " batch"]:
    return step.objective.scores(step.forward(model).outputs, step.targets)["loss"]
