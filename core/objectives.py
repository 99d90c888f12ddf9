"""What a model is trained to do: its loss and its other scores, per example."""

import abc
import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

Outputs = Float[Array, "batch outputs"]
Targets = Shaped[Array, "batch ..."]
PerExample = Float[Array, " batch"]


class Objective(abc.ABC):
    """A loss, and whatever else is scored beside it."""

    names: ClassVar[tuple[str, ...]]

    @abc.abstractmethod
    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        """Each of `names`, which include `loss`."""

    def loss(self, outputs: Outputs, targets: Targets) -> Float[Array, ""]:
        """The batch's mean loss."""
        return self.scores(outputs, targets)["loss"].mean()


@dataclasses.dataclass(frozen=True)
class Classification(Objective):
    """Softmax cross-entropy, with accuracy."""

    names: ClassVar = ("loss", "accuracy")

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        # A mask rather than a gather, whose gradient would be a scatter.
        chosen = jax.nn.one_hot(targets, outputs.shape[-1], dtype=bool)
        loss = -jnp.where(chosen, jax.nn.log_softmax(outputs), 0).sum(-1)
        correct = outputs.argmax(-1).astype(targets.dtype) == targets
        return {"loss": loss, "accuracy": correct.astype(outputs.dtype)}


@dataclasses.dataclass(frozen=True)
class Regression(Objective):
    """The mean squared error over the outputs."""

    names: ClassVar = ("loss",)

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        return {"loss": jnp.square(outputs - targets).mean(-1)}
