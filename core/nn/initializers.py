"""Where weights start. One initialiser serves a model's start, its resets and its perturbations."""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Parameters = tuple[Float[Array, "outputs inputs *kernel"], Float[Array, " outputs"]]


@dataclasses.dataclass(frozen=True)
class Initializer:
    """Draws a weight of some shape, and its bias. The weight's variance is `gain` / fan-in."""

    draw: Callable[[PRNGKeyArray, tuple[int, ...]], Parameters]
    gain: float

    def __call__(self, key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
        return self.draw(key, shape)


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


lecun_normal = Initializer(_lecun_normal, gain=1)
"""Truncated normal weights, and zero biases."""

uniform = Initializer(_uniform, gain=1 / 3)
"""Weights and biases uniform in ±1 / √fan-in, the default of Equinox and PyTorch."""

INITIALIZERS = {"lecun_normal": lecun_normal, "uniform": uniform}
