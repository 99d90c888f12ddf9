"""The optimisers that every method is searched with, unless it brings its own."""

import abc
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from core.hyperparameters import searched
from core.nn.unit_paths import map_units

Scalar = Float[Array, ""]


class Optimizer(eqx.Module):
    """An Optax transformation's hyperparameters, and the weight of the loss term l2/2 ‖θ‖²."""

    lr: Scalar = searched(1e-1, 1e-2, 1e-3, 1e-4, 1e-5, at_least=0)
    l2: Scalar = searched(0.0, 1e-4, 1e-2, at_least=0)

    @abc.abstractmethod
    def transformation(self) -> optax.GradientTransformation: ...


class SGD(Optimizer):
    """Stochastic gradient descent, without momentum and so without state."""

    def transformation(self) -> optax.GradientTransformation:
        return optax.sgd(self.lr)


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015).

    Its update takes an optional `ages`: the steps since each hidden unit's moments were zeroed,
    this one included. Each element's bias correction then counts from the younger of its units.
    """

    beta1: Scalar = searched(0.0, 0.9, at_least=0, below=1)
    beta2: Scalar = searched(0.99, 0.999, 0.9999, at_least=0, below=1)
    eps: Scalar = searched(1e-4, 1e-8, 1e-16, at_least=0)

    def transformation(self) -> optax.GradientTransformation:
        adam = optax.scale_by_adam(self.beta1, self.beta2, self.eps)

        def update(
            updates: Any, state: Any, params: Any = None, **arguments: Any
        ) -> tuple[Any, optax.OptState]:
            with jax.numpy_dtype_promotion("standard"):  # Optax raises beta to an integer count.
                direction, state = adam.update(updates, state)
            if (ages := arguments.get("ages")) is not None:
                first = _debiased(state.mu, self.beta1, state.count, ages)
                second = _debiased(state.nu, self.beta2, state.count, ages)
                direction = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + self.eps), first, second)
            return optax.tree.scale(-self.lr, direction), state

        return optax.GradientTransformationExtraArgs(adam.init, update)


def _debiased(
    moment: Any, decay: Scalar, count: Int[Array, ""], ages: Sequence[Int[Array, " units"]]
) -> Any:
    def correction(steps: Array) -> Array:
        return 1 - decay ** steps.astype(jnp.result_type(decay))

    # The correction grows with age, so powers are needed per unit only, not per element.
    corrections = map_units(
        lambda element, unit, *_: jnp.minimum(element, unit),
        optax.tree.full_like(moment, correction(count)),
        [correction(age) for age in ages],
    )
    return jax.tree.map(jnp.divide, moment, corrections)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam}
