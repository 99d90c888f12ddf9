"""What a model is trained to do: its loss and its other scores, per example."""

import abc
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Shaped

Outputs = Float[Array, "batch ... outputs"]
"""A model's logits or predictions for a batch, shaped `[batch, ..., outputs]`."""
Targets = Shaped[Array, "batch ..."]
"""The labels or target values of a batch, with the batch axis first."""
PerExample = Float[Array, " batch"]


class Objective(eqx.Module):
    """The base class of a loss with any other scores. A shift chooses it in `Shift.objective`.

    Each score gives columns of the results table, such as `test_loss` and `online_loss`.

    Attributes:
        names: The scores' names, which include `loss`.

    Example:
        ```python
        import jax.numpy as jnp
        import core

        class AbsoluteError(core.Objective):
            def scores(self, outputs, targets):
                return {"loss": jnp.abs(outputs - targets).mean(-1)}
        ```
    """

    names: ClassVar[tuple[str, ...]] = ("loss",)

    @abc.abstractmethod
    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        """Scores each example of a batch.

        Args:
            outputs: The model's outputs.
            targets: The batch's targets.

        Returns:
            An array shaped `[batch]` for each of `names`.
        """

    def loss(self, outputs: Outputs, targets: Targets) -> Float[Array, ""]:
        """Computes a batch's mean loss.

        Args:
            outputs: The model's outputs.
            targets: The batch's targets.

        Returns:
            The mean of the score `loss`.
        """
        return self.scores(outputs, targets)["loss"].mean()


class Classification(Objective):
    """Softmax cross-entropy, with accuracy. With a label per token, both are means over tokens."""

    names: ClassVar = ("loss", "accuracy")

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        # A mask rather than a gather, whose gradient would be a scatter.
        chosen = jax.nn.one_hot(targets, outputs.shape[-1], dtype=bool)
        loss = -jnp.where(chosen, jax.nn.log_softmax(outputs), 0).sum(-1)
        correct = outputs.argmax(-1).astype(targets.dtype) == targets
        return {"loss": _per_example(loss), "accuracy": _per_example(correct.astype(outputs.dtype))}


class NextToken(Classification):
    """Cross-entropy in nats per token, and the share of tokens whose own logit alone is largest.

    It makes fewer passes over the logits than `Classification`, and no `argmax`.
    """

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        chosen = jax.nn.one_hot(targets, outputs.shape[-1], dtype=bool)
        own = jnp.where(chosen, outputs, 0).sum(-1)
        correct = own > jnp.where(chosen, -jnp.inf, outputs).max(-1)
        loss = jax.nn.logsumexp(outputs, -1) - own
        return {"loss": _per_example(loss), "accuracy": _per_example(correct.astype(outputs.dtype))}


class Regression(Objective):
    """The squared-error objective, as a mean over the outputs."""

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        return {"loss": _per_example(jnp.square(outputs - targets))}


class Masked(Objective):
    """An objective over some of the classes. The others get no probability and no gradient.

    Attributes:
        unmasked: The objective over all classes.
        class_mask: For each output, whether its class is in use.
    """

    unmasked: Objective
    class_mask: Bool[ArrayLike, " outputs"]

    @property
    def names(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.unmasked.names

    def scores(self, outputs: Outputs, targets: Targets) -> dict[str, PerExample]:
        return self.unmasked.scores(self.hide(outputs), targets)

    def hide(self, outputs: Outputs) -> Outputs:
        """Masks the logits of the classes that are not in use.

        Args:
            outputs: The model's logits.

        Returns:
            The logits, with the lowest finite float in place of the masked ones.
        """
        # Not -inf, which gives NaN in a loss that multiplies by a one-hot label.
        shown = jnp.broadcast_to(self.class_mask, outputs.shape)
        return jnp.where(shown, outputs, jnp.finfo(outputs.dtype).min)


def masked(objective: Objective, class_mask: Bool[ArrayLike, " outputs"] | None) -> Objective:
    """Returns the objective over the classes that a task allows; without a mask, over all."""
    return objective if class_mask is None else Masked(objective, class_mask)


def _per_example(values: Float[Array, "batch ..."]) -> PerExample:
    return values.mean(tuple(range(1, values.ndim))) if values.ndim > 1 else values
