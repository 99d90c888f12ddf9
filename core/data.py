"""Data as the engine takes it: examples that stay on the device, and blocks that index them."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from equinox.internal import unvmap_any
from jaxtyping import Array, Float, Int, Shaped

Inputs = Float[Array, "batch ..."]
SPLITS = ("train", "validation", "test")


class View(eqx.Module):
    """How a task presents standardised inputs. Its leaves are arrays, so tasks share a program."""

    @abc.abstractmethod
    def __call__(self, inputs: Inputs) -> Inputs: ...


class Reorder(View):
    """Shows at each position of the flattened input the element that `order` names."""

    order: Int[np.ndarray, " features"]

    def __call__(self, inputs: Inputs) -> Inputs:
        def reorder(flat: Inputs) -> Inputs:
            # A gather of whole columns would have XLA transpose the batch, in both branches.
            order = jnp.broadcast_to(self.order, flat.shape)
            return jnp.take_along_axis(flat, order, axis=1, mode="promise_in_bounds")

        # Shifts that leave the inputs alone share the program without paying for the gather.
        moved = (self.order != jnp.arange(len(self.order), dtype=self.order.dtype)).any()
        flat = inputs.reshape(len(inputs), -1)
        flat = jax.lax.cond(unvmap_any(moved), reorder, lambda flat: flat, flat)
        return flat.reshape(inputs.shape)


class Examples(eqx.Module):
    """Every input of a data set, flattened and in its stored type, and how to standardise it."""

    inputs: Shaped[np.ndarray | Array, "examples features"]
    centre: Float[np.ndarray | Array, " features"]
    scale: Float[np.ndarray | Array, " features"]
    shape: tuple[int, ...] = eqx.field(static=True)

    def batch(self, indices: Int[Array, " batch"], view: View) -> Inputs:
        """Some examples, standardised and as a task presents them."""
        rows = jnp.asarray(self.inputs).at[indices].get(mode="promise_in_bounds")
        standard = (rows.astype(self.centre.dtype) - self.centre[None]) * self.scale[None]
        return view(standard.reshape(len(indices), *self.shape))


class Batches(eqx.Module):
    """Consecutive batches of one task and seed."""

    view: View
    indices: Int[np.ndarray, "steps batch"]
    targets: Shaped[np.ndarray, "steps batch ..."]


class EvalSet(eqx.Module):
    """The examples that a task ends with.

    Attributes:
        batches: Those that are scored; there may be none.
        splits: For each of them an index into `SPLITS`, or -1 for padding.
        sample: One batch of training examples, for diagnostics.
    """

    batches: Batches
    splits: Int[np.ndarray, "steps batch"]
    sample: Batches

    @property
    def examined(self) -> tuple[str, ...]:
        """The splits that have examples here."""
        return tuple(split for index, split in enumerate(SPLITS) if index in self.splits)
