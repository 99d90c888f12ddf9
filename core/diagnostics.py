"""Looking inside a network at each task's end."""

import abc
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from core.measures import Measure
from core.nn.filters import weights
from core.nn.model import Forward, Inputs, Model
from core.nn.units import relative
from core.objectives import Targets

DORMANT_BELOW = 0.1


class Inspection(NamedTuple):
    """What a `TaskMeasure` gets: the trained network, on some of the training examples.

    Attributes:
        model, initial_model: The network now, and before the first task.
        inputs, targets: The sample, as the task presents it.
        forward: The model's pass over it, in training mode.
        gradients: The gradient of its mean loss without penalties, like `parameters(model)`.
    """

    model: Model
    initial_model: Model
    inputs: Inputs
    targets: Targets
    forward: Forward
    gradients: Model


class TaskMeasure(Measure, abc.ABC):
    """Adds columns to the results table, measured at each task's end. List them in `names`."""

    @abc.abstractmethod
    def __call__(self, inspection: Inspection) -> Mapping[str, Float[Array, ""]]:
        """Returns a scalar for each of `names`."""


class Diagnostics(TaskMeasure):
    """The usual signs of lost plasticity.

    A unit is dormant if its mean |h| is at most a tenth of its layer's mean, and dead if it is 0.
    With σ the singular values of the features, the effective rank is the exponential of the
    entropy of σ / Σσ (Roy and Vetterli, 2007), and the stable rank is Σσ² / max σ².
    Norms and distances cover weights and biases, and no norm layer's parameters.
    """

    names: ClassVar = (
        "dormant_share",
        "dead_share",
        "effective_rank",
        "stable_rank",
        "weight_norm",
        "gradient_norm",
        "distance_from_init",
    )

    def __call__(self, inspection: Inspection) -> dict[str, Array]:
        now, forward = weights(inspection.model), inspection.forward
        drift = optax.tree.sub(now, weights(inspection.initial_model))
        norms = map(optax.tree.norm, (now, weights(inspection.gradients), drift))
        values = (*_inactive(inspection.model, forward), *_ranks(forward), *norms)
        return dict(zip(self.names, values, strict=True))


def _inactive(model: Model, forward: Forward) -> tuple[Array, Array]:
    layers = zip(model.hidden(), forward.activations, strict=True)
    if not (activity := [units.mean(jnp.abs(h)) for units, h in layers]):
        return jnp.array(jnp.nan), jnp.array(jnp.nan)
    dormant = jnp.concatenate([relative(layer) <= DORMANT_BELOW for layer in activity])
    return dormant.mean(dtype=float), (jnp.concatenate(activity) == 0).mean(dtype=float)


def _ranks(forward: Forward) -> tuple[Array, Array]:
    if forward.features is None and not forward.activations:
        return jnp.array(jnp.nan), jnp.array(jnp.nan)
    features = forward.activations[-1] if forward.features is None else forward.features
    features = features.reshape(len(features), -1, features.shape[-1]).mean(1)
    # A diverged trial's features must not make the decomposition fail for its pack-mates.
    singular = jnp.linalg.svdvals(jnp.where(jnp.isfinite(features), features, 0))
    shares, alive = singular / singular.sum(), singular.max() > 0
    entropy = -jnp.where(shares > 0, shares * jnp.log(shares), 0).sum()
    stable = jnp.square(singular / singular.max()).sum()
    return jnp.where(alive, jnp.exp(entropy), 0), jnp.where(alive, stable, 0)
