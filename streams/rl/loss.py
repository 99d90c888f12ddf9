"""PPO's advantages and its loss (Schulman et al., 2016 and 2017)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from core.objectives import Objective, Outputs, PerExample
from streams.rl.policies import Actions, Policy

PerStep = Float[Array, "time copies"]


class Targets(NamedTuple):
    """What the loss needs for each transition of a batch. Methods see it as `step.targets`.

    Attributes:
        log_probability: The action's log probability under the policy that took it.
        value: The critic's target, which is the discounted return.
        clip: The clipping range of the probability ratio. Like the next two, it differs by config.
        entropy: The weight of the entropy bonus.
        value_weight: The weight of the critic's squared error.
    """

    action: Actions
    log_probability: PerExample
    advantage: PerExample
    value: PerExample
    clip: PerExample
    entropy: PerExample
    value_weight: PerExample


class PPOLoss(Objective):
    """The clipped policy loss, plus the weighted squared error of the value, minus the entropy."""

    policy: Policy

    def scores(self, outputs: Outputs, targets: Any) -> dict[str, PerExample]:
        now = self.policy.log_probability(outputs, targets.action)
        ratio = jnp.exp(now - targets.log_probability)
        clipped = jnp.clip(ratio, 1 - targets.clip, 1 + targets.clip)
        gain = jnp.minimum(ratio * targets.advantage, clipped * targets.advantage)
        entropy = self.policy.entropy(outputs)
        error = jnp.square(outputs[:, -1] - targets.value)
        return {"loss": targets.value_weight * error - gain - targets.entropy * entropy}


def advantages(
    rewards: PerStep,
    values: PerStep,
    next_values: PerStep,
    terminated: Bool[Array, "time copies"],
    ended: Bool[Array, "time copies"],
    discount: Float[Array, ""],
    gae_lambda: Float[Array, ""] | float,
) -> PerStep:
    """Returns the generalised advantage estimate of each step.

    `next_values` are those of the observations that the steps reached. They count at a time limit
    and at the rollout's end, but not where an episode `terminated`.
    """
    errors = rewards + discount * jnp.where(terminated, 0, next_values) - values

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, ended = step
        advantage = error + discount * gae_lambda * jnp.where(ended, 0, later)
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]
