"""Continual backpropagation (Dohare et al., 2024)."""

from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

import core
from core import Feedback, Hidden, Learner, Method, Model, Step, option, searched


class CBPState(eqx.Module):
    """CBP's state for one hidden layer.

    Attributes:
        age: The steps since each unit was last replaced.
        utility: The moving average of each unit's contribution, not yet corrected for its age.
        activity: The moving average of its mean activation, for the adaptable utility alone.
        due: The number of units to replace. It grows by a fraction at each step.
    """

    age: Int[Array, " units"]
    utility: Float[Array, " units"]
    activity: Float[Array, " units"]
    due: Float[Array, ""]

    @classmethod
    def empty(cls, size: int) -> "CBPState":
        """Returns the state of that many new units."""
        return cls(jnp.zeros(size, jnp.int32), jnp.zeros(size), jnp.zeros(size), jnp.zeros(()))


Memory = tuple[CBPState, ...]


class CBP(Method):
    """Continual backpropagation (Dohare et al., 2024): keeps replacing the least useful units.

    A unit's utility is a moving average of its mean absolute activation times its mean absolute
    outgoing weight. Adam starts afresh on a replaced unit's weights, bias correction included.

    Attributes:
        decay: The decay of the utility's moving average.
        maturity: The steps for which a new unit cannot be replaced.
        replacement_rate: The share of a layer's mature units that is replaced per step.
        utility: `contribution` is the utility above. `adaptable` centres the activation on its
            running mean, and divides by the mean absolute incoming weight.
    """

    roles: ClassVar = (core.RESETS_UNITS,)

    decay: Float[Array, ""] = searched(0.9, 0.99, 0.999, at_least=0, below=1)
    maturity: Int[Array, ""] = searched(100, 1000, 10000, at_least=0)
    replacement_rate: Float[Array, ""] = searched(1e-3, 1e-4, 1e-5, 1e-6, at_least=0, at_most=1)
    utility: str = option("contribution", "adaptable")

    def init(self, model: Model) -> Memory:
        return tuple(CBPState.empty(units.size) for units in model.hidden())

    def before_step(self, learner: Learner, step: Step) -> Learner:
        def replace(learner: Learner) -> Learner:
            chosen, memory = self.select(learner.memory)
            return core.reset_units(learner, chosen, step).replace(memory=memory)

        return core.when(self.is_due(learner.memory), replace, learner, in_place=True)

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        return {"ages": self.ages(learner.memory)}

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        states = map(self.record, learner.memory, learner.model.hidden(), feedback.activations)
        return learner.replace(memory=tuple(states))

    def is_due(self, memory: Memory) -> Bool[Array, ""]:
        """Returns whether some layer has a whole unit to replace."""
        return jnp.stack([state.due for state in memory]).max() >= 1

    def select(self, memory: Memory) -> tuple[list[Bool[Array, " units"]], Memory]:
        """Returns the units to replace in each layer, and the state once they are replaced."""
        chosen = [self._least_useful(state) for state in memory]
        return chosen, tuple(map(_after_replacing, memory, chosen))

    def ages(self, memory: Memory) -> list[Int[Array, " units"]]:
        """Returns each unit's steps, this one included, for Adam's bias correction."""
        return [state.age + 1 for state in memory]

    def record(self, state: CBPState, units: Hidden, h: Float[Array, "batch ..."]) -> CBPState:
        """Returns a layer's state after a step with the activations `h`."""
        age, activity = state.age + 1, state.activity
        gain = units.outgoing_magnitude()
        if self.utility == "adaptable":
            activity = self.decay * activity + (1 - self.decay) * units.mean(h)
            h -= jnp.broadcast_to(jnp.tile(self._corrected(activity, age), units.copies), h.shape)
            gain /= units.incoming_magnitude()
        utility = self.decay * state.utility + (1 - self.decay) * units.mean(jnp.abs(h)) * gain
        eligible = (age > self.maturity).sum(dtype=utility.dtype)
        return CBPState(age, utility, activity, state.due + self.replacement_rate * eligible)

    def _least_useful(self, state: CBPState) -> Bool[Array, " units"]:
        eligible = state.age > self.maturity
        utility = jnp.where(eligible, self._corrected(state.utility, state.age), jnp.inf)
        # A unit's rank is the count of those before it; a tie goes to the lower index.
        mine, other = utility[:, None], utility[None, :]
        earlier = jnp.tri(len(utility), k=-1, dtype=bool)
        rank = jnp.where(earlier, other <= mine, other < mine).sum(1, dtype=utility.dtype)
        return eligible & (rank < jnp.floor(state.due))

    def _corrected(self, average: Float[Array, " units"], age: Int[Array, " units"]) -> Array:
        return average / (1 - self.decay ** age.astype(average.dtype))


def _after_replacing(state: CBPState, replaced: Bool[Array, " units"]) -> CBPState:
    age, utility, activity = (
        jnp.where(replaced, 0, values) for values in (state.age, state.utility, state.activity)
    )
    return CBPState(age, utility, activity, state.due - replaced.sum(dtype=state.due.dtype))
