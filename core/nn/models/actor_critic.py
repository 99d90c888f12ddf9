"""An actor and a critic that share no weights, for reinforcement learning."""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from core.errors import InputError
from core.nn.activations import LEAKY_RELU
from core.nn.model import Design, Forward, Inputs, Model
from core.nn.models.mlp import MLP
from core.nn.units import Hidden, Layer


class ActorCritic(Model):
    """Two MLPs with leaky ReLU. The critic gives the last output, and the actor the others."""

    default_widths: ClassVar = (256, 256, 256)
    default_activation: ClassVar = LEAKY_RELU

    actor: MLP
    critic: MLP

    def __init__(self, design: Design, *, key: PRNGKeyArray) -> None:
        if design.outputs < 2:
            raise InputError("model=actor_critic needs at least two outputs. Use model=mlp.")
        keys = jax.random.split(key)
        self.actor = MLP(dataclasses.replace(design, outputs=design.outputs - 1), key=keys[0])
        self.critic = MLP(dataclasses.replace(design, outputs=1), key=keys[1])

    def __call__(self, inputs: Inputs, *, training: bool) -> Forward:
        policy, value = (
            network(inputs, training=training) for network in (self.actor, self.critic)
        )
        outputs = jnp.concatenate([policy.outputs, value.outputs], axis=1)
        activations = policy.activations + value.activations
        return Forward(outputs, activations, self, features=policy.activations[-1])

    def output_layers(self) -> tuple[Layer, ...]:
        return self.actor.output_layers() + self.critic.output_layers()

    def hidden(self) -> tuple[Hidden, ...]:
        return self.actor.hidden() + self.critic.hidden()
