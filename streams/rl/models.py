"""The usual network of PPO for continuous actions."""

import dataclasses
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from core.errors import InputError
from core.nn.model import Design, Forward, Inputs, Model
from core.nn.models.actor_critic import ActorCritic
from core.nn.units import Hidden, Layer
from core.objectives import Objective
from streams.rl.loss import PPOLoss
from streams.rl.policies import Gaussian


class GaussianActorCritic(Model):
    """An actor and a critic with ReLU, and log deviations that do not depend on the observation.

    The log deviations start at 0. They are trained and penalised as a bias is, and belong to no
    hidden unit, so resets of units leave them alone.
    """

    default_widths: ClassVar = (64, 64)

    networks: ActorCritic
    log_deviation: Float[Array, " size"]

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        size = design.outputs // 2
        self.networks = ActorCritic(dataclasses.replace(design, outputs=size + 1), key=key)
        self.log_deviation = jnp.zeros(size)

    def __call__(self, inputs: Inputs, *, training: bool) -> Forward:
        forward = self.networks(inputs, training=training)
        means, value = forward.outputs[:, :-1], forward.outputs[:, -1:]
        logs = jnp.broadcast_to(self.log_deviation, means.shape)
        return forward._replace(outputs=jnp.concatenate([means, logs, value], axis=1), model=self)

    @classmethod
    def check_objective(cls, objective: Objective) -> None:
        if not (isinstance(objective, PPOLoss) and isinstance(objective.policy, Gaussian)):
            raise InputError(
                "model=gaussian_actor_critic is for environments with continuous actions. Use "
                "model=actor_critic for discrete ones, or model=mlp."
            )

    def output_layers(self) -> tuple[Layer, ...]:
        return self.networks.output_layers()

    def hidden(self) -> tuple[Hidden, ...]:
        return self.networks.hidden()
