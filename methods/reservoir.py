"""The replay buffer of `replay` and `der`: a reservoir sample of the stream (Vitter, 1985)."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from core import Example, Forward, InputError, Masked, Model, Step

LARGEST = 2**24
"""The most examples in a buffer. Up to here, float32 counts them exactly."""


class Rows(eqx.Module):
    """Examples as their task presented them, after its augmentation and its view.

    Attributes:
        class_mask: The outputs that each example's task used.
        outputs: What the network gave when each example arrived, if the method keeps that.
    """

    inputs: Shaped[Array, "rows ..."]
    targets: Shaped[Array, "rows ..."]
    class_mask: Bool[Array, "rows outputs"]
    outputs: Float[Array, "rows ... outputs"] | None = None

    @classmethod
    def empty(cls, size: int, example: Example, *, outputs: bool = False) -> "Rows":
        """Returns a buffer with room for `size` examples, and for their `outputs` if asked."""
        if example.targets is None:
            raise InputError(
                "replay and der train again on stored labels or values, and this setting's "
                "objective has neither. In RL, a target holds only for the policy that collected "
                "it, so leave these methods out. With an objective of your own, derive it from "
                "core.Classification or core.Regression."
            )
        class_mask = jnp.zeros(example.outputs.shape[-1], bool)
        row = cls(example.inputs, example.targets, class_mask, example.outputs if outputs else None)
        return jax.tree.map(lambda leaf: jnp.zeros((size, *leaf.shape), leaf.dtype), row)

    def __len__(self) -> int:
        return len(self.inputs)

    def losses(
        self, outputs: Float[Array, "rows ... outputs"], step: Step
    ) -> Float[Array, " rows"]:
        """Returns each row's loss. Under class masks, it spans its own and this task's classes."""
        objective = step.objective
        if isinstance(objective, Masked):
            shown = self.shown(outputs) | jnp.broadcast_to(objective.class_mask, outputs.shape)
            objective = Masked(objective.unmasked, shown)
        return objective.scores(outputs, self.targets)["loss"]

    def shown(self, outputs: Float[Array, "rows ... outputs"]) -> Bool[Array, "rows ... outputs"]:
        """Returns `class_mask` in the shape of `outputs`."""
        mask = jnp.expand_dims(self.class_mask, range(1, outputs.ndim - 1))
        return jnp.broadcast_to(mask, outputs.shape)


def draw(buffer: Rows, step: Step, size: int, purpose: str) -> tuple[Rows, Bool[Array, " rows"]]:
    """Draws `size` stored examples without replacement, or all of them if there are fewer.

    Returns:
        The rows, and a mask of those that are stored examples. The others are padding that
            repeats the step's inputs, so that the model never meets an empty slot.
    """
    batch = len(step.inputs)
    # The buffer is full after that many steps, and the examples of a long trial overflow int32.
    seen = jnp.minimum(step.count, -(-len(buffer) // batch)) * batch
    filled = jnp.arange(len(buffer), dtype=seen.dtype) < seen
    lots = jnp.where(filled, jax.random.uniform(step.key(purpose), filled.shape, jnp.float32), -1)
    lots, slots = jax.lax.top_k(lots, min(size, len(buffer)))
    real, repeats = lots >= 0, jnp.arange(len(slots)) % batch

    def pick(stored: Array, new: Array) -> Array:
        counts = jnp.expand_dims(real, range(1, stored.ndim))
        return jnp.where(counts, stored.at[slots].get(mode="promise_in_bounds"), new[repeats])

    return jax.tree.map(pick, buffer, _arriving(buffer, step, None)), real


def offer(
    buffer: Rows, step: Step, outputs: Float[Array, "batch ... outputs"], loss: Float[Array, ""]
) -> Rows:
    """Returns the buffer after each example of the step's batch has been offered to it in turn.

    Nothing is stored if the step's `loss` is NaN, when the trial has diverged anyway. That test
    orders the write after the step's draws, without which XLA copies the buffer at every step.
    """
    slots = slots_of(step, len(buffer))
    order = jnp.arange(len(slots), dtype=slots.dtype)
    # Of the examples that draw one slot, the last stays. A scatter alone leaves the order open.
    last = jnp.full(len(buffer) + 1, -1, slots.dtype).at[slots].max(order)
    stays = last[slots] == order
    slots = jnp.where(stays & ~jnp.isnan(loss), slots, len(buffer))
    new = _arriving(buffer, step, jax.lax.stop_gradient(outputs))
    return jax.tree.map(lambda stored, rows: stored.at[slots].set(rows, mode="drop"), buffer, new)


def slots_of(step: Step, size: int) -> Int[Array, " batch"]:
    """Returns the slot that each example of the batch takes, or `size` if it is not kept.

    The stream's first `size` examples fill the buffer. After them, the n-th is kept with
    probability size / n, in a uniformly random slot.
    """
    batch = len(step.inputs)
    earlier = step.count.astype(jnp.float32) * batch + jnp.arange(batch, dtype=jnp.float32)
    # A uniform float has 23 bits, too few for the probabilities late in a long trial.
    bits = jax.random.bits(step.key("reservoir: keep"), (batch,), jnp.uint32)
    kept = bits.astype(jnp.float32) * (earlier + 1) < size * 2.0**32
    random = jax.random.randint(step.key("reservoir: slot"), (batch,), 0, size, jnp.int32)
    return jnp.where(earlier < size, earlier.astype(jnp.int32), jnp.where(kept, random, size))


def joint_forward(model: Model, step: Step, *drawn: Rows) -> tuple[Forward, list[Array]]:
    """Passes the step's batch and the drawn rows through the model as one batch.

    Returns:
        The part of the pass that belongs to the step's batch, and the outputs for each draw.
    """
    parts = [step.inputs, *(rows.inputs.astype(step.inputs.dtype) for rows in drawn)]
    joint = step.forward(model, jnp.concatenate(parts))
    ends = list(itertools.accumulate(map(len, parts)))
    own = jax.tree.map(lambda leaf: leaf[: ends[0]], joint._replace(model=None))
    return own._replace(model=joint.model), jnp.split(joint.outputs, ends[:-1])[1:]


def _arriving(buffer: Rows, step: Step, outputs: Array | None) -> Rows:
    """The step's batch, with the buffer's fields and types. Without `outputs`, they are zeros."""
    batch, objective = len(step.inputs), step.objective
    shown = objective.class_mask if isinstance(objective, Masked) else True
    class_mask = jnp.broadcast_to(shown, (batch, buffer.class_mask.shape[1]))
    if buffer.outputs is None:
        outputs = None
    elif outputs is None:
        outputs = jnp.zeros((batch, *buffer.outputs.shape[1:]))
    rows = Rows(step.inputs, step.targets, class_mask, outputs)
    return jax.tree.map(lambda new, stored: new.astype(stored.dtype), rows, buffer)
