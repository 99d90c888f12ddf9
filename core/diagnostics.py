"""Looking inside a network at each task's end."""

import abc
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from core.measures import Measure
from core.nn.filters import differentiate, weights
from core.nn.model import Forward, Inputs, Model
from core.nn.units import relative
from core.objectives import Targets

DORMANT_BELOW = 0.1
_FEATURES = "features for the ranks"


class Inspection(NamedTuple):
    """The argument of a `TaskMeasure`: the trained network, on a sample of training examples.

    Attributes:
        model: The network at the task's end.
        initial_model: The network before the first task.
        inputs: The sample's inputs, under the task's view and without augmentation.
        targets: The sample's targets.
        forward: The model's forward pass over the sample, in training mode.
        gradients: The gradient of the sample's mean loss without penalties, shaped like
            `parameters(model)`.
        loss: Computes that mean loss for any model and examples, as `loss(model, inputs, targets)`.
    """

    model: Model
    initial_model: Model
    inputs: Inputs
    targets: Targets
    forward: Forward
    gradients: Model
    loss: Callable[[Model, Inputs, Targets], Float[Array, ""]]


class TaskMeasure(Measure, abc.ABC):
    """The base class of a measure that adds columns to the results table at each task's end.

    Attributes:
        names: The names of the columns. Set them in the class.
        on_next_task: Whether the examples come from the next task. The last task's row is then NaN.

    Example:
        ```python
        import jax.numpy as jnp
        import core

        class LargestOutput(core.TaskMeasure):
            names = ("largest_output",)

            def __call__(self, inspection):
                return {"largest_output": jnp.abs(inspection.forward.outputs).max()}
        ```
    """

    on_next_task: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, inspection: Inspection) -> Mapping[str, Float[Array, ""]]:
        """Takes the measure. It is traced, like a method's hook.

        Args:
            inspection: The network, and a sample of examples.

        Returns:
            A scalar for each of `names`.
        """


class Diagnostics(TaskMeasure):
    """The measure of the usual signs of lost plasticity: inactive units, ranks and norms.

    A unit is dormant if its mean absolute activation is at most a tenth of its layer's mean, and
    dead if it is 0. With σ the singular values of the features (Roy and Vetterli, 2007):

        effective_rank = exp(entropy(σ / Σσ))
        stable_rank = Σσ² / max σ²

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
        found = _on_device(inspection)
        if (features := found.pop(_FEATURES, None)) is not None:
            found |= _ranks(jnp.linalg.svdvals(features), jnp)
        return {name: found[name] for name in self.names}


class Readiness(TaskMeasure):
    """Optimisation readiness (Wang et al., 2026): ‖g‖⁴ / (L (‖g‖² + V)).

    A sample of the next task is cut into consecutive minibatches of `batch_size`, and a remainder
    is left out. L and g are the means of their losses and gradients, and V is the variance of
    their gradients, summed over all parameters. It is 0 where L or every gradient is 0.
    """

    names: ClassVar = ("optimization_readiness",)
    on_next_task: ClassVar = True
    batch_size: ClassVar[int] = 32

    def __call__(self, inspection: Inspection) -> dict[str, Array]:
        size = min(self.batch_size, len(inspection.inputs))
        count = len(inspection.inputs) // size
        minibatches = jax.tree.map(
            lambda leaf: leaf[: count * size].reshape(count, size, *leaf.shape[1:]),
            (inspection.inputs, inspection.targets),
        )

        def add(totals: Any, minibatch: tuple[Inputs, Targets]) -> tuple[Any, None]:
            def loss_twice(model: Model) -> tuple[Array, Array]:
                return (value := inspection.loss(model, *minibatch)), value

            gradients, loss = differentiate(loss_twice, inspection.model)
            terms = loss, gradients, optax.tree.norm(gradients, squared=True)
            return optax.tree.add(totals, terms), None

        zeros = jnp.zeros(()), optax.tree.zeros_like(inspection.gradients), jnp.zeros(())
        totals, _ = jax.lax.scan(add, zeros, minibatches)
        # The mean of the minibatches' squared norms is ‖g‖² + V.
        loss, gradients, second_moment = optax.tree.scale(1 / count, totals)
        signal = optax.tree.norm(gradients, squared=True)
        readiness = (signal / loss) * (signal / second_moment)
        return {self.names[0]: jnp.where((loss == 0) | (second_moment == 0), 0, readiness)}


def begin(measures: Iterable[TaskMeasure], inspection: Inspection) -> dict[str, Array]:
    """Takes measures on the device, but leaves the ranks of `Diagnostics` to `finish`.

    The ranks need an SVD, which is slow to compile for a TPU, and would make a CPU run the trials
    of a pack one by one.
    """
    found = {}
    for measure in measures:
        found |= _on_device(inspection) if type(measure) is Diagnostics else measure(inspection)
    return found


def finish(found: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Completes what `begin` gave, on the host. The arrays may have a leading trial axis."""
    columns = dict(found)
    if (features := columns.pop(_FEATURES, None)) is not None:
        columns |= _ranks(np.linalg.svd(features, compute_uv=False), np)
    return columns


def _on_device(inspection: Inspection) -> dict[str, Array]:
    now, forward = weights(inspection.model), inspection.forward
    drift = optax.tree.sub(now, weights(inspection.initial_model))
    norms = map(optax.tree.norm, (now, weights(inspection.gradients), drift))
    found: dict[str, Array] = dict(
        zip(("weight_norm", "gradient_norm", "distance_from_init"), norms, strict=True)
    )
    found["dormant_share"], found["dead_share"] = _inactive(inspection.model, forward)
    if forward.features is None and not forward.activations:
        return found | dict.fromkeys(("effective_rank", "stable_rank"), jnp.array(jnp.nan))
    features = forward.activations[-1] if forward.features is None else forward.features
    features = features.reshape(len(features), -1, features.shape[-1]).mean(1, dtype=float)
    # A diverged trial's features must not make the decomposition fail for the whole pack.
    return found | {_FEATURES: jnp.where(jnp.isfinite(features), features, 0)}


def _inactive(model: Model, forward: Forward) -> tuple[Array, Array]:
    layers = zip(model.hidden(), forward.activations, strict=True)
    if not (activity := [units.mean(jnp.abs(h)) for units, h in layers]):
        return jnp.array(jnp.nan), jnp.array(jnp.nan)
    dormant = jnp.concatenate([relative(layer) <= DORMANT_BELOW for layer in activity])
    return dormant.mean(dtype=float), (jnp.concatenate(activity) == 0).mean(dtype=float)


def _ranks(singular: Any, xp: Any) -> dict[str, Any]:
    """Both ranks from descending singular values, with `xp` as NumPy or `jax.numpy`."""
    with np.errstate(all="ignore"):
        shares, alive = singular / singular.sum(-1, keepdims=True), singular[..., 0] > 0
        entropy = -xp.where(shares > 0, shares * xp.log(shares), 0).sum(-1)
        stable = xp.square(singular / singular[..., :1]).sum(-1)
    effective = xp.where(alive, xp.exp(entropy), 0)
    return {"effective_rank": effective, "stable_rank": xp.where(alive, stable, 0)}
