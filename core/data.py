"""Data as the engine takes it: examples that stay on the device, and blocks that index them."""

import abc
import dataclasses
from collections.abc import Callable
from typing import TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from equinox.internal import unvmap_any
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped

from core import tuning
from core.nn.model import Inputs

Tree = TypeVar("Tree")

SPLITS = ("train", "validation", "test")
OWN_TASK = "task"
"""Names the evaluation set of the task that has just been trained."""
REORDER_SCOPE = "reorder"
"""Names the branch of `Reorder` in a compiled program."""


class View(eqx.Module):
    """A transformation of a task's inputs on the device, in training and in scoring alike.

    A shift sets it as `Task.view`. Keep what changes from task to task in array fields, so that all
    tasks share one compiled program.

    Example:
        ```python
        import numpy as np
        import core

        class Scaled(core.View):
            factor: np.ndarray

            def __call__(self, inputs):
                return self.factor * inputs

        view = Scaled(np.asarray(2, np.float32))
        ```
    """

    @abc.abstractmethod
    def __call__(self, inputs: Inputs) -> Inputs:
        """Transforms a batch.

        Args:
            inputs: Standardised inputs, shaped `[batch, *input_shape]`.

        Returns:
            Inputs of the same shape.
        """


class Augmentation(eqx.Module):
    """A random transformation of a task's training batches, applied before the task's `View`.

    A shift sets it as `Task.augmentation`. It is not applied in scoring.
    """

    @abc.abstractmethod
    def __call__(self, inputs: Inputs, *, key: PRNGKeyArray) -> Inputs:
        """Transforms a batch at random.

        Args:
            inputs: Standardised inputs, shaped `[batch, *input_shape]`.
            key: A random key that depends on the seed and the step.

        Returns:
            Inputs of the same shape.
        """


class Unchanged(View):
    """The view that leaves the inputs as they are."""

    def __call__(self, inputs: Inputs) -> Inputs:
        return inputs


class Reorder(View):
    """Permutes the flattened inputs: position i gets the element `order[i]`."""

    order: Int[np.ndarray, " features"]

    def __call__(self, inputs: Inputs) -> Inputs:
        def by_elements(flat: Inputs) -> Inputs:
            # A gather of whole columns would have a CPU transpose the batch, in both branches.
            order = jnp.broadcast_to(self.order, flat.shape)
            return jnp.take_along_axis(flat, order, axis=1, mode="promise_in_bounds")

        def by_rows(flat: Inputs) -> Inputs:
            return jnp.asarray(flat.T).at[self.order].get(mode="promise_in_bounds").T

        flat, how = inputs.reshape(len(inputs), -1), tuning.current().reorder
        if how == "always":
            return by_elements(flat).reshape(inputs.shape)
        # Shifts that leave the inputs alone share the program without paying for the gather.
        moved = (self.order != jnp.arange(len(self.order), dtype=self.order.dtype)).any()
        gather = by_rows if how == "rows" else by_elements
        with jax.named_scope(REORDER_SCOPE):
            flat = jax.lax.cond(unvmap_any(moved), gather, lambda flat: flat, flat)
        return flat.reshape(inputs.shape)


class Examples(eqx.Module):
    """Every input of a data set, flattened and in its stored type.

    Attributes:
        centre: Subtracted from each input. None for tokens, which are not standardised.
        scale: Multiplies each centred input. None for tokens.
        shape: The shape of one input.
    """

    inputs: Shaped[np.ndarray | Array, "examples features"]
    centre: Float[np.ndarray | Array, " features"] | None
    scale: Float[np.ndarray | Array, " features"] | None
    shape: tuple[int, ...] = eqx.field(static=True)

    @property
    def dtype(self) -> np.dtype:
        """The type of the inputs in a batch."""
        return (self.inputs if self.centre is None else self.centre).dtype

    def batch(self, indices: Int[Array, " batch"]) -> Inputs:
        """Returns some examples, standardised."""
        rows = jnp.asarray(self.inputs).at[indices].get(mode="promise_in_bounds")
        if self.centre is not None and self.scale is not None:
            rows = (rows.astype(self.centre.dtype) - self.centre[None]) * self.scale[None]
        return rows.reshape(len(indices), *self.shape)

    def viewed(self, indices: Int[Array, " batch"], view: View) -> Inputs:
        """Returns `view(self.batch(indices))`. Pixels are reordered while they are still bytes."""
        if type(view) is not Reorder or self.centre is None or self.scale is None:
            return view(self.batch(indices))
        rows = view(jnp.asarray(self.inputs).at[indices].get(mode="promise_in_bounds"))
        both = jnp.stack([self.centre, self.scale], axis=1)
        centre, scale = both.at[view.order].get(mode="promise_in_bounds").T
        rows = (rows.astype(centre.dtype) - centre[None]) * scale[None]
        return rows.reshape(len(indices), *self.shape)


class TokenExamples(Examples):
    """Keeps no inputs on the device. Each example comes as its tokens, in place of an index."""

    def batch(self, indices: Int[Array, "batch tokens"]) -> Inputs:
        return jnp.asarray(indices)


class TrainingSet(eqx.Module):
    """All of a task's training examples, in batches. A chunk is the examples of one age.

    Attributes:
        ages: How many tasks ago each example arrived.
        shares: For each example, one over the size of its chunk; 0 for padding.
        examples: The data set that `indices` refer to. The engine fills it in on the device.
        view: The task's view, which the engine fills in too.
    """

    indices: Int[np.ndarray, "batches batch ..."]
    targets: Shaped[np.ndarray, "batches batch ..."]
    ages: Int[np.ndarray, "batches batch"]
    shares: Float[np.ndarray, "batches batch"]
    examples: Examples | None = None
    view: View | None = None

    def total(self, term: Callable[[Inputs, Array, Array, Array], Tree], zeros: Tree) -> Tree:
        """Returns the sum over the batches of `term(inputs, targets, ages, shares)`."""
        examples, view = cast(Examples, self.examples), cast(View, self.view)

        def add(total: Tree, batch: tuple[Array, Array, Array, Array]) -> tuple[Tree, None]:
            def more() -> Tree:
                return optax.tree.add(total, term(view(examples.batch(batch[0])), *batch[1:]))

            return jax.lax.cond(unvmap_any(batch[3].any()), more, lambda: total), None

        batches = jax.tree.map(jnp.asarray, (self.indices, self.targets, self.ages, self.shares))
        return jax.lax.scan(add, zeros, batches)[0]


class Transition(eqx.Module):
    """Says which examples of some batches still belong to the previous task.

    Attributes:
        view: The previous task's view.
        augmentation: The previous task's augmentation.
        class_mask: The outputs that either task uses, if the current task has a mask.
        previous: For each example, whether it is of the previous task.
        start: The steps done before the first of the batches, over all tasks.
        stop: The steps done when the transition is over.
    """

    view: View
    augmentation: Augmentation | None
    class_mask: Bool[np.ndarray, " outputs"] | None
    previous: Bool[np.ndarray, "steps batch"]
    start: Int[np.ndarray, ""]
    stop: Int[np.ndarray, ""]


class Batches(eqx.Module):
    """Consecutive batches of one task and seed. `training_set` is set if the method reads it."""

    view: View
    indices: Int[np.ndarray, "steps batch ..."]
    targets: Shaped[np.ndarray, "steps batch ..."]
    class_mask: Bool[np.ndarray, " outputs"] | None = None
    augmentation: Augmentation | None = None
    training_set: TrainingSet | None = None
    transition: Transition | None = None

    def mask_at(self, count: Int[Array, ""]) -> Bool[np.ndarray | Array, " outputs"] | None:
        """Returns the outputs that are in use once `count` steps are done."""
        if self.class_mask is None or (over := self.transition) is None:
            return self.class_mask
        return jnp.where(count < over.stop, cast(Array, over.class_mask), self.class_mask)


class EvalSet(eqx.Module):
    """Examples on which a model is scored, under one view.

    Attributes:
        splits: For each example an index into `SPLITS`, or -1 for padding.
    """

    batches: Batches
    splits: Int[np.ndarray, "steps batch"]

    @property
    def scored_splits(self) -> tuple[str, ...]:
        """The splits that have examples here."""
        return tuple(split for index, split in enumerate(SPLITS) if index in self.splits)

    def resized(self, count: int) -> "EvalSet":
        """Returns the first `count` batches, with padding in place of any that are missing."""

        def resize(array: np.ndarray, fill: int = 0) -> np.ndarray:
            rows = [(0, max(count - len(array), 0))] + [(0, 0)] * (array.ndim - 1)
            return np.pad(array[:count], rows, constant_values=fill)

        indices, targets = resize(self.batches.indices), resize(self.batches.targets)
        batches = dataclasses.replace(self.batches, indices=indices, targets=targets)
        return EvalSet(batches, resize(self.splits, -1))


class Evaluation(eqx.Module):
    """What one seed's models are measured on at a task's end.

    Attributes:
        sets: By name. The set `OWN_TASK` gives columns such as `test_loss`, and any other puts its
            name in front: `NAME_test_loss`.
        sample: One batch of training examples, for task measures.
        next_sample: One batch of the next task. None at the last task, or if no measure needs it.
    """

    sets: dict[str, EvalSet]
    sample: Batches
    next_sample: Batches | None = None


def column(name: str, score: str) -> str:
    """Returns the column of a score, such as `test_loss`, on the evaluation set of that name."""
    return score if name == OWN_TASK else f"{name}_{score}"
