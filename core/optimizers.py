"""The optimisers that every method is searched with, unless it brings its own."""

import abc
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from core.hyperparameters import Hyperparameter, Value, declared, searched, unlisted
from core.nn.filters import layers_of, weights
from core.nn.unit_paths import map_units

Scalar = Float[Array, ""]
Part = TypeVar("Part", bound=eqx.Module)

PREFIX = "optimizer."
_BARE = ("lr", "l2", "beta1", "beta2", "eps")


def space_of(part: type[eqx.Module]) -> dict[str, Hyperparameter]:
    """Returns the hyperparameters of an optimiser or a `Schedule`, by their names in a config.

    All but `lr`, `l2`, `beta1`, `beta2` and `eps` start with `optimizer.`, since a method may well
    have a `momentum` or a `decay` of its own.
    """
    return {name if name in _BARE else PREFIX + name: it for name, it in declared(part).items()}


def create(part: type[Part], values: Mapping[str, Value]) -> Part:
    """Makes an optimiser or a `Schedule` from a config's values.

    A `beta1` of 0 becomes None, and so does a float option at its default. None switches that
    feature off, so the compiled program does not pay for it.
    """
    fields = {}
    for name, entry in space_of(part).items():
        value = values.get(name, entry.default)
        unused = value == (0 if name == "beta1" else entry.default) and entry.kind is float
        fields[name.removeprefix(PREFIX)] = None if unused else value
    return part(**fields)


class Optimizer(eqx.Module):
    """An Optax transformation's hyperparameters, and the weight of the loss term l2/2 ‖θ‖²."""

    lr: Scalar = searched(1e-1, 1e-2, 1e-3, 1e-4, 1e-5, at_least=0)
    l2: Scalar = searched(0.0, 1e-4, 1e-2, at_least=0)

    @abc.abstractmethod
    def transformation(self) -> optax.GradientTransformation: ...


class SGD(Optimizer):
    """Stochastic gradient descent. With `momentum`, it steps along m = momentum m + g."""

    momentum: Scalar | None = unlisted(0.0, at_least=0, below=1)

    def transformation(self) -> optax.GradientTransformation:
        return optax.sgd(self.lr, self.momentum)  # pyright: ignore[reportArgumentType]


class Adam(Optimizer):
    """The shared Adam optimiser (Kingma and Ba, 2015), as its hyperparameters.

    Attributes:
        lr: The learning rate.
        l2: The weight of the loss term l2/2 ‖θ‖². The engine adds it, and not the transformation.
        beta1: The decay of the first moment. None acts as 0, and stores no first moment.
        beta2: The decay of the second moment.
        eps: Added to the root of the second moment.
    """

    beta1: Scalar | None = searched(0.0, 0.9, at_least=0, below=1)
    beta2: Scalar = searched(0.99, 0.999, 0.9999, at_least=0, below=1)
    eps: Scalar = searched(1e-4, 1e-8, 1e-16, at_least=0)

    def transformation(self) -> optax.GradientTransformation:
        """Returns Adam as an Optax transformation."""
        return _adam(self.lr, self.beta1, self.beta2, self.eps)


class AdamW(Optimizer):
    """Adam, and beside its step w -= lr weight_decay w for all but the norms' parameters."""

    l2: Scalar = searched(0.0, at_least=0)
    beta1: Scalar | None = searched(0.0, 0.9, at_least=0, below=1)
    beta2: Scalar = searched(0.99, 0.999, 0.9999, at_least=0, below=1)
    eps: Scalar = searched(1e-4, 1e-8, 1e-16, at_least=0)
    weight_decay: Scalar = searched(1e-3, 1e-2, 1e-1, at_least=0)

    def transformation(self) -> optax.GradientTransformation:
        adam = _adam(self.lr, self.beta1, self.beta2, self.eps)

        def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
            updates, state = adam.update(updates, state, params, **extra)
            rate = -self.lr * self.weight_decay
            decayed = optax.tree.add_scale(weights(updates), rate, weights(params))
            return eqx.combine(decayed, updates), state

        return optax.GradientTransformationExtraArgs(adam.init, update)


class Muon(Optimizer):
    """Muon (Jordan et al., 2024): hidden layers' weights step along their orthogonalised momentum.

    The head, biases, norms and embeddings take Adam at `adam_lr`.
    """

    lr: Scalar = searched(0.02, 0.01, 1e-3, 1e-4, at_least=0)
    beta1: Scalar | None = searched(0.9, at_least=0, below=1)
    beta2: Scalar = searched(0.95, at_least=0, below=1)
    eps: Scalar = searched(1e-10, at_least=0)
    momentum: Scalar = searched(0.95, at_least=0, below=1)
    adam_lr: Scalar = searched(1e-3, 3e-4, at_least=0)
    weight_decay: Scalar = searched(0.0, at_least=0)

    def transformation(self) -> optax.GradientTransformation:
        adam = _adam(self.adam_lr, self.beta1, self.beta2, self.eps)
        nesterov = optax.trace(self.momentum, nesterov=True)  # pyright: ignore[reportArgumentType]

        def init(params: Any) -> tuple[Any, Any]:
            matrices, rest = _hidden_weights(params)
            return nesterov.init(matrices), adam.init(rest)

        def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
            matrices, rest = _hidden_weights(updates)
            matrices, trace = nesterov.update(matrices, state[0])
            matrices = jax.tree.map(self._step, matrices, _hidden_weights(params)[0])
            rest, moments = adam.update(rest, state[1], **extra)
            return eqx.combine(matrices, rest), (trace, moments)

        return optax.GradientTransformationExtraArgs(init, update)

    def _step(self, momentum: Array, weight: Array) -> Array:
        x = (1 - self.momentum) * momentum.reshape(len(momentum), -1)
        tall = x.shape[0] > x.shape[1]
        x = (x.T if tall else x) / (jnp.linalg.norm(x) + 1e-7)
        for _ in range(5):  # Newton-Schulz, with the authors' coefficients.
            gram = x @ x.T
            x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
        # The authors take the ratio of the last two axes, which is 1 for a square kernel.
        gain = math.sqrt(max(1, weight.shape[-2] / weight.shape[-1]))
        direction = gain * (x.T if tall else x).reshape(weight.shape)
        return -self.lr * (direction + self.weight_decay * weight)


def _hidden_weights(tree: Any) -> tuple[Any, Any]:
    """The weights of dense and convolutional layers but the head's, and the rest of the tree."""
    leaves, structure = jax.tree.flatten(tree)
    numbered = structure.unflatten(range(len(leaves)))
    hidden = set(jax.tree.leaves([layer.weight for layer in layers_of(numbered)]))
    hidden -= set(jax.tree.leaves(numbered.output_layers()))
    return eqx.partition(tree, jax.tree.map(hidden.__contains__, numbered))


def _adam(
    lr: Scalar, beta1: Scalar | None, beta2: Scalar, eps: Scalar
) -> optax.GradientTransformationExtraArgs:
    """Adam, whose update takes an optional `ages`.

    An age is the steps since a hidden unit's moments were zeroed, this step included. A weight's
    bias correction then uses the lower age of the two units that it connects.
    """
    decay = jnp.zeros_like(beta2) if beta1 is None else beta1
    adam = optax.scale_by_adam(decay, beta2, eps)

    def kept(state: Any) -> Any:
        return state._replace(mu=None) if beta1 is None else state

    def update(updates: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        if beta1 is None:  # The old moment has no weight, so zeros can stand in for it.
            state = state._replace(mu=optax.tree.zeros_like(state.nu))
        with jax.numpy_dtype_promotion("standard"):  # Optax raises beta to an integer count.
            direction, state = adam.update(updates, state)
        if (ages := extra.get("ages")) is not None:
            first = _debiased(state.mu, decay, state.count, ages)
            second = _debiased(state.nu, beta2, state.count, ages)
            direction = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + eps), first, second)
        return optax.tree.scale(-lr, direction), kept(state)

    return optax.GradientTransformationExtraArgs(lambda params: kept(adam.init(params)), update)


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


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "adam": Adam, "adamw": AdamW, "muon": Muon}
SEARCHED = ("sgd", "adam")
"""The optimisers that a search samples from, unless `hp.optimizer` or a preset names others."""
