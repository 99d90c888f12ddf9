"""Where a trial's batches come from: a data set that the host indexes, or the device itself."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from equinox.internal import unvmap_any
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from core.data import Batches, Examples, Transition
from core.measures import RunningSums
from core.method import Learner
from core.nn.model import Inputs
from core.objectives import Targets
from core.random import device_key


class Carry(NamedTuple):
    """What passes from one step of a block to the next.

    Attributes:
        sums: The running sums of the task's online scores and step measures.
        steps: The steps done, over all tasks.
        source: The source's own state.
    """

    learner: Learner
    sums: RunningSums
    steps: Int[Array, ""]
    source: PyTree


@dataclasses.dataclass(frozen=True)
class Block:
    """Consecutive steps of one task, as a source sees them.

    Attributes:
        update: Takes one step on a batch of inputs and targets, through all the method's hooks.
        starts_task: Whether the first of the steps is its task's first.
        batches: The host's indices for the steps, and the task's view.
        hyperparameters: This trial's values from its stream's `space`.
    """

    update: Callable[[Carry, Inputs, Targets], Carry]
    starts_task: Bool[Array, ""]
    seed: Int[Array, ""]
    batches: Batches
    examples: Examples
    hyperparameters: Mapping[str, Array]

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.batches.indices)

    def key(self, purpose: str, carry: Carry) -> PRNGKeyArray:
        """Returns a random key that depends on the seed, the step and `purpose` alone."""
        return device_key(self.seed, purpose, carry.steps)

    def inputs(self, indices: Int[Array, " batch"], carry: Carry) -> Inputs:
        """Returns some examples as the task presents them for training."""

        def presented(task: Batches | Transition) -> Inputs:
            if (augment := task.augmentation) is None:
                return self.examples.viewed(indices, task.view)
            key = self.key("augmentation", carry)
            return task.view(augment(self.examples.batch(indices), key=key))

        inputs = presented(self.batches)
        if (transition := self.batches.transition) is None:
            return inputs
        previous = jnp.asarray(transition.previous)[carry.steps - transition.start]
        chosen = jnp.expand_dims(previous, tuple(range(1, inputs.ndim)))
        return jax.lax.cond(
            unvmap_any(previous.any()),
            lambda: jnp.where(chosen, presented(transition), inputs),
            lambda: inputs,
        )


class Source(eqx.Module):
    """Feeds a trial its batches. This one has no state, and gathers the examples of a data set.

    A subclass may make batches on the device instead, as an environment does from the learner's
    actions. Its state belongs to the trial, and is saved with it. Where blocks begin and end
    depends on the hardware, so `train` must go by `carry.steps`, never by a place in the block.

    Attributes:
        names: The columns that `measure` adds to the results table.
    """

    names: ClassVar[tuple[str, ...]] = ()

    def init(self, *, key: PRNGKeyArray) -> PyTree:
        """Returns the state before the first step, as arrays. The key depends on the seed."""
        return None

    def train(self, carry: Carry, block: Block) -> Carry:
        """Calls `block.update` exactly `block.length` times."""

        def step(carry: Carry, batch: tuple[Array, Array]) -> tuple[Carry, None]:
            indices, targets = batch
            return block.update(carry, block.inputs(indices, carry), targets), None

        batches = jnp.asarray(block.batches.indices), jnp.asarray(block.batches.targets)
        return jax.lax.scan(step, carry, batches)[0]

    def peek(self, carry: Carry, block: Block) -> tuple[Inputs, Targets]:
        """Returns a batch without using it up, for hooks that run before a task's first step."""
        indices, targets = jnp.asarray(block.batches.indices), jnp.asarray(block.batches.targets)
        return block.inputs(indices[0], carry), targets[0]

    def sample(self, state: PyTree, batches: Batches, examples: Examples) -> tuple[Inputs, Targets]:
        """Returns the examples that task measures get. The host has chosen `batches`."""
        inputs = examples.viewed(jnp.asarray(batches.indices[0]), batches.view)
        return inputs, jnp.asarray(batches.targets[0])

    def measure(self, state: PyTree) -> Mapping[str, Float[Array, ""]]:
        """Returns a scalar for each of `names`, from the state at a task's end."""
        return {}
