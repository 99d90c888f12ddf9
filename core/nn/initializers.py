"""Weight initialisers. A model's one initialiser also serves its resets and perturbations."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Parameters = tuple[Float[Array, "outputs inputs *kernel"], Float[Array, " outputs"]]


@dataclasses.dataclass(frozen=True)
class Initializer:
    """Draws a weight of some shape, and its bias. The weight's variance is `gain` / fan-in.

    The weights of a model's `output_layers()` are then multiplied by `head_scale`.
    """

    draw: Callable[[PRNGKeyArray, tuple[int, ...]], Parameters]
    gain: float
    head_scale: float = 1.0

    def __call__(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
        return self.draw(key, shape)

    def variance(self, shape: tuple[int, ...]) -> float:
        """Returns the variance of a weight of that shape, outside the head."""
        return self.gain / math.prod(shape[1:])


class _FanAverage(Initializer):
    """An initialiser whose variance is `gain` over the mean of fan-in and fan-out."""

    def variance(self, shape: tuple[int, ...]) -> float:
        return 2 * self.gain / ((shape[0] + shape[1]) * math.prod(shape[2:]))


class _Fixed(Initializer):
    """An initialiser whose variance is `gain`, whatever the shape."""

    def variance(self, shape: tuple[int, ...]) -> float:
        return self.gain


def _lecun_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    draw = jax.nn.initializers.lecun_normal(in_axis=1, out_axis=0)
    return draw(key, shape), jnp.zeros(shape[0])


def _uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    weight_key, bias_key = jax.random.split(key)
    return (
        jax.random.uniform(weight_key, shape, minval=-bound, maxval=bound),
        jax.random.uniform(bias_key, shape[:1], minval=-bound, maxval=bound),
    )


def _he_uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    draw = jax.nn.initializers.he_uniform(in_axis=1, out_axis=0)
    return draw(key, shape), jnp.zeros(shape[0])


def _he_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    draw = jax.nn.initializers.variance_scaling(2, "fan_in", "normal", in_axis=1, out_axis=0)
    return draw(key, shape), jnp.zeros(shape[0])


def _glorot_uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    draw = jax.nn.initializers.glorot_uniform(in_axis=1, out_axis=0)
    return draw(key, shape), jnp.zeros(shape[0])


def _small_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    return 0.02 * jax.random.normal(key, shape), jnp.zeros(shape[0])


lecun_normal = Initializer(_lecun_normal, gain=1)
"""Truncated normal weights, and zero biases."""

uniform = Initializer(_uniform, gain=1 / 3)
"""Weights and biases uniform in ±1 / √fan-in, the default of Equinox and PyTorch."""

he_uniform = Initializer(_he_uniform, gain=2, head_scale=math.sqrt(0.5))
"""Weights uniform in ±√(6 / fan-in), or ±√(3 / fan-in) in the head, and zero biases."""

he_normal = Initializer(_he_normal, gain=2)
"""Normal weights, and zero biases."""

glorot_uniform = _FanAverage(_glorot_uniform, gain=1)
"""Weights uniform in ±√(6 / (fan-in + fan-out)), and zero biases."""

small_normal = _Fixed(_small_normal, gain=0.02**2)
"""Normal weights with deviation 0.02, and zero biases, as in GPT-2."""

INITIALIZERS = {
    "lecun_normal": lecun_normal,
    "uniform": uniform,
    "he_uniform": he_uniform,
    "he_normal": he_normal,
    "glorot_uniform": glorot_uniform,
    "small_normal": small_normal,
}
