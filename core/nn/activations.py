"""Nonlinearities, which may give more than one output per unit."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@dataclasses.dataclass(frozen=True)
class Activation:
    """A nonlinearity: elementwise functions whose results are concatenated along the channels.

    Attributes:
        branches: The functions. ReLU has one. CReLU has two, and so doubles the channels.
    """

    branches: tuple[Callable[[Array], Array], ...]

    @property
    def copies(self) -> int:
        """How many outputs each unit has."""
        return len(self.branches)

    def __call__(self, z: Float[Array, "*batch units"]) -> Float[Array, "*batch outputs"]:
        """Applies the nonlinearity.

        Args:
            z: Pre-activations, shaped `[..., units]`.

        Returns:
            Activations shaped `[..., copies * units]`, one branch after another.
        """
        return jnp.concatenate([branch(z) for branch in self.branches], axis=-1)


def _leaky_relu(z: Array) -> Array:
    return jnp.where(z > 0, z, 0.1 * z)


RELU = Activation((jax.nn.relu,))
LEAKY_RELU = Activation((_leaky_relu,))
