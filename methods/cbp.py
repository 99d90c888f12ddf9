"""Continual backpropagation (Dohare et al., 2024)."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from core import (
    RESETS_UNITS,
    Feedback,
    Hidden,
    Learner,
    Method,
    Model,
    Step,
    option,
    reset_units,
    searched,
    when,
)


class Ledger(eqx.Module):
    """What CBP knows about one hidden layer.

    Attributes:
        age: The steps since each unit was last replaced.
        utility: The moving average of each unit's contribution, not yet corrected for its age.
        activity: That of its mean activation, which only the adaptable utility keeps up.
        due: The replacements owed, with their fraction.
    """

    age: Int[Array, " units"]
    utility: Float[Array, " units"]
    activity: Float[Array, " units"]
    due: Float[Array, ""]


class CBP(Method):
    """Steadily replaces the least useful units among those older than `maturity`.

    A unit's contribution is mean |h| times its mean absolute outgoing weight. The `adaptable`
    utility centres h on its running mean and divides by the mean absolute incoming weight.
    Adam starts afresh on a replaced unit's weights, bias correction included.
    """

    roles: ClassVar = (RESETS_UNITS,)

    decay: Float[Array, ""] = searched(0.9, 0.99, 0.999, at_least=0, below=1)
    maturity: Int[Array, ""] = searched(100, 1000, 10000, at_least=0)
    replacement_rate: Float[Array, ""] = searched(1e-3, 1e-4, 1e-5, 1e-6, at_least=0, at_most=1)
    utility: str = option("contribution", "adaptable")

    def init(self, model: Model) -> tuple[Ledger, ...]:
        return tuple(
            Ledger(jnp.zeros(size, jnp.int32), jnp.zeros(size), jnp.zeros(size), jnp.zeros(()))
            for size in (units.size for units in model.hidden())
        )

    def before_step(self, learner: Learner, step: Step) -> Learner:
        def replace(learner: Learner) -> Learner:
            chosen = [self._least_useful(ledger) for ledger in learner.memory]
            ledgers = tuple(map(_settle, learner.memory, chosen))
            return reset_units(learner, chosen, step).replace(memory=ledgers)

        owed = jnp.stack([ledger.due for ledger in learner.memory]).max()
        return when(owed >= 1, replace, learner)

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        return {"ages": [ledger.age + 1 for ledger in learner.memory]}

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        ledgers = map(self._record, learner.memory, learner.model.hidden(), feedback.activations)
        return learner.replace(memory=tuple(ledgers))

    def _record(self, ledger: Ledger, units: Hidden, h: Float[Array, "batch ..."]) -> Ledger:
        age, activity = ledger.age + 1, ledger.activity
        gain = units.outgoing_magnitude()
        if self.utility == "adaptable":
            activity = self.decay * activity + (1 - self.decay) * units.mean(h)
            h -= jnp.broadcast_to(jnp.tile(self._corrected(activity, age), units.copies), h.shape)
            gain /= units.incoming_magnitude()
        utility = self.decay * ledger.utility + (1 - self.decay) * units.mean(jnp.abs(h)) * gain
        eligible = (age > self.maturity).sum(dtype=utility.dtype)
        return Ledger(age, utility, activity, ledger.due + self.replacement_rate * eligible)

    def _least_useful(self, ledger: Ledger) -> Bool[Array, " units"]:
        eligible = ledger.age > self.maturity
        utility = jnp.where(eligible, self._corrected(ledger.utility, ledger.age), jnp.inf)
        # A unit's rank is the count of those before it; a tie goes to the lower index.
        mine, other = utility[:, None], utility[None, :]
        earlier = jnp.tri(len(utility), k=-1, dtype=bool)
        rank = jnp.where(earlier, other <= mine, other < mine).sum(1, dtype=utility.dtype)
        return eligible & (rank < jnp.floor(ledger.due))

    def _corrected(self, average: Float[Array, " units"], age: Int[Array, " units"]) -> Array:
        return average / (1 - self.decay ** age.astype(average.dtype))


def _settle(ledger: Ledger, replaced: Bool[Array, " units"]) -> Ledger:
    age, utility, activity = (
        jnp.where(replaced, 0, values) for values in (ledger.age, ledger.utility, ledger.activity)
    )
    return Ledger(age, utility, activity, ledger.due - replaced.sum(dtype=ledger.due.dtype))
