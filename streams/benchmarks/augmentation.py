"""The usual augmentation of small images."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from core.data import Augmentation
from core.errors import InputError
from streams.shifts import Task

PADDING = 4


class FlipCropRotate(Augmentation):
    """Mirrors half of the images, moves each by up to 4 pixels, and turns it by up to `degrees`.

    Pixels that move in are reflected from the border, and the corners that a turn opens are 0.
    """

    degrees: float = eqx.field(static=True, default=0.0)

    @classmethod
    def of(cls, task: Task, shift: str, degrees: float = 0.0) -> "FlipCropRotate":
        """Returns the augmentation, if the task's inputs are images that are large enough."""
        if len(task.input_shape) != 3 or min(task.input_shape[:2]) <= PADDING:
            raise InputError(
                f"{shift} can only augment images of more than {PADDING} pixels a side. Add "
                f":augment=false to it, as in streams=[{shift}:augment=false]."
            )
        return cls(degrees)

    def __call__(self, inputs: Float[Array, "batch ..."], *, key: PRNGKeyArray) -> Array:
        batch, height, width, channels = inputs.shape
        flip_key, move_key, turn_key = jax.random.split(key, 3)
        flipped = jax.random.bernoulli(flip_key, shape=(batch, 1, 1))
        down, right = jax.random.randint(move_key, (2, batch, 1, 1), -PADDING, PADDING + 1)
        angle = jnp.deg2rad(jax.random.uniform(turn_key, (batch, 1, 1), maxval=self.degrees))
        # The three steps are undone in reverse, which leaves one gather of the nearest pixels.
        middle, centre = (height - 1) / 2, (width - 1) / 2
        y, x = jnp.indices((1, height, width), float)[1:]
        y, x, cos, sin = y - middle, x - centre, jnp.cos(angle), jnp.sin(angle)
        row = jnp.round(cos * y + sin * x + middle).astype(down.dtype)
        column = jnp.round(cos * x - sin * y + centre).astype(down.dtype)
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        row, column = _reflected(row + down, height), _reflected(column + right, width)
        pixels = row * width + jnp.where(flipped, width - 1 - column, column)
        flat = inputs.reshape(batch, -1, channels)
        moved = jnp.take_along_axis(flat, pixels.reshape(batch, -1, 1), axis=1, mode="clip")
        return jnp.where(inside[..., None], moved.reshape(inputs.shape), 0)


def _reflected(position: Int[Array, "..."], size: int) -> Int[Array, "..."]:
    return size - 1 - jnp.abs(size - 1 - jnp.abs(position))
