"""Where weights start. One initialiser serves a model's start, its resets and its perturbations."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Parameters = tuple[Float[Array, "outputs inputs *kernel"], Float[Array, " outputs"]]
Initializer = Callable[[PRNGKeyArray, tuple[int, ...]], Parameters]
"""From a key and a weight's shape to that weight and its bias."""


def lecun_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    """Truncated normal weights of variance 1 / fan-in, and zero biases."""
    draw = jax.nn.initializers.lecun_normal(in_axis=1, out_axis=0)
    return draw(key, shape), jnp.zeros(shape[0])


def uniform(key: PRNGKeyArray, shape: tuple[int, ...]) -> Parameters:
    """Weights and biases uniform in ±1 / √fan-in, the default of Equinox and PyTorch."""
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    weight_key, bias_key = jax.random.split(key)
    return (
        jax.random.uniform(weight_key, shape, minval=-bound, maxval=bound),
        jax.random.uniform(bias_key, shape[:1], minval=-bound, maxval=bound),
    )


INITIALIZERS: dict[str, Initializer] = {"lecun_normal": lecun_normal, "uniform": uniform}
