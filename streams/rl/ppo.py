"""PPO as a source of batches: it collects rollouts, and hands the engine their minibatches."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from core.data import Batches, Examples
from core.engine.source import Block, Carry, Source
from core.hyperparameters import option
from core.nn.model import Inputs, apply_model
from streams.rl.environment import Environment, Observations, Outcome
from streams.rl.loss import Targets, advantages
from streams.stream import SAMPLE

PREFIX = "ppo."
Scalar = Float[Array, ""]


class Hyperparameters(eqx.Module):
    """PPO's own hyperparameters. To search one, give it a list: `hp.ppo.clip=[0.1,0.2]`."""

    discount: Scalar = option(0.99, at_least=0, at_most=1)
    gae_lambda: Scalar = option(0.95, at_least=0, at_most=1)
    clip: Scalar = option(0.2, at_least=0)
    entropy: Scalar = option(0.01, at_least=0)
    value_weight: Scalar = option(0.5, at_least=0)
    reward_scale: Scalar = option(1.0, at_least=0)


class Episodes(NamedTuple):
    """The episodes under way: gymnax's state, the unshifted observations and the returns so far."""

    state: PyTree
    observations: Observations
    returns: Float[Array, " copies"]


class State(NamedTuple):
    """What PPO keeps from one update to the next.

    Attributes:
        inputs: The observations of the last rollout, under the task's view.
        targets: What the loss needs for each of its transitions.
        minibatches: The transitions that each update on that rollout takes.
        total: The sum of the mean returns of this task's rollouts.
        rollouts: The number of this task's rollouts in which an episode ended.
    """

    episodes: Episodes
    inputs: Inputs
    targets: Targets
    minibatches: Int[Array, "updates batch"]
    total: Scalar
    rollouts: Scalar


class PPO(Source):
    """Plays `rollout` steps in each copy, then trains on them for `epochs`, and so on.

    One step of the engine is one update on a minibatch. `online_return` is the mean over a task's
    rollouts of the mean return, neither discounted nor scaled, of the episodes that ended in each.
    """

    names: ClassVar = ("online_return",)

    environment: Environment
    rollout: int
    epochs: int
    batch_size: int

    @property
    def transitions(self) -> int:
        """The number of transitions in one rollout."""
        return self.rollout * self.environment.copies

    @property
    def updates(self) -> int:
        """The number of updates on one rollout."""
        return self.epochs * self.transitions // self.batch_size

    def init(self, *, key: PRNGKeyArray) -> State:
        episodes, zeros = self._new_episodes(key), jnp.zeros(self.transitions)
        inputs = jnp.zeros((self.transitions, *episodes.observations.shape[1:]))
        policy = self.environment.policy
        outputs, noise = (jnp.zeros((self.transitions, it)) for it in (policy.outputs, policy.size))
        targets = Targets(policy.act(outputs, noise), *[zeros] * (len(Targets._fields) - 1))
        minibatches = jnp.zeros((self.updates, self.batch_size), jnp.int32)
        return State(episodes, inputs, targets, minibatches, jnp.zeros(()), jnp.zeros(()))

    def train(self, carry: Carry, block: Block) -> Carry:
        def restart(state: State) -> State:
            episodes, zero = self._new_episodes(block.key("episodes", carry)), jnp.zeros(())
            return state._replace(episodes=episodes, total=zero, rollouts=zero)

        def step(carry: Carry, _: None) -> tuple[Carry, None]:
            # All trials of a pack are at one step, so this stays a branch under vmap.
            due = carry.steps % self.updates == 0
            state = jax.lax.cond(due, lambda: self._collect(carry, block), lambda: carry.source)
            carry = carry._replace(source=state)
            return block.update(carry, *self.peek(carry, block)), None

        state = jax.lax.cond(block.starts_task, restart, lambda state: state, carry.source)
        return jax.lax.scan(step, carry._replace(source=state), length=block.length)[0]

    def peek(self, carry: Carry, block: Block) -> tuple[Inputs, Any]:
        state: State = carry.source
        chosen = state.minibatches[carry.steps % self.updates]
        return jax.tree.map(lambda leaf: leaf[chosen], (state.inputs, state.targets))

    def sample(self, state: State, batches: Batches, examples: Examples) -> tuple[Inputs, Any]:
        chosen = state.minibatches.ravel()[: min(SAMPLE, self.transitions)]
        return jax.tree.map(lambda leaf: leaf[chosen], (state.inputs, state.targets))

    def measure(self, state: State) -> Mapping[str, Scalar]:
        return {"online_return": state.total / state.rollouts}

    def _new_episodes(self, key: PRNGKeyArray) -> Episodes:
        observations, state = self.environment.reset(key)
        return Episodes(state, observations, jnp.zeros(self.environment.copies))

    def _collect(self, carry: Carry, block: Block) -> State:
        """Plays one rollout, and prepares the updates on it."""
        given = block.hyperparameters.items()
        hp = Hyperparameters(**{name.removeprefix(PREFIX): value for name, value in given})
        episodes, (inputs, actions, outcome, returns) = self._play(carry, block)
        shape, view = returns.shape, block.batches.view
        played = inputs, actions, outcome.reached
        inputs, actions, reached = (it.reshape(-1, *it.shape[2:]) for it in played)
        outputs = _outputs(jnp.concatenate([inputs, view(reached)]), carry, block)
        values, next_values = outputs[:, -1].reshape(2, *shape)
        steps = hp.reward_scale * outcome.reward, values, next_values
        ends = outcome.terminated, outcome.ended
        advantage = advantages(*steps, *ends, hp.discount, hp.gae_lambda).ravel()
        targets = Targets(
            actions,
            self.environment.policy.log_probability(outputs[: self.transitions], actions),
            (advantage - advantage.mean()) / (advantage.std() + 1e-8),
            (advantages(*steps, *ends, hp.discount, 1.0) + values).ravel(),  # The return.
            *(jnp.full_like(advantage, it) for it in (hp.clip, hp.entropy, hp.value_weight)),
        )
        keys = jax.random.split(block.key("minibatches", carry), self.epochs)
        order = jax.vmap(lambda key: jax.random.permutation(key, self.transitions))(keys)
        finished = outcome.ended.sum(dtype=float)
        mean = jnp.where(outcome.ended, returns, 0).sum() / jnp.maximum(finished, 1)
        total, rollouts = carry.source.total + mean, carry.source.rollouts + jnp.sign(finished)
        minibatches = order.astype(jnp.int32).reshape(self.updates, self.batch_size)
        return State(episodes, inputs, targets, minibatches, total, rollouts)

    def _play(
        self, carry: Carry, block: Block
    ) -> tuple[Episodes, tuple[Inputs, Array, Outcome, Array]]:
        """The episodes afterwards, and each step's input, action, outcome and return so far."""
        environment = self.environment

        def act(episodes: Episodes, draws: tuple[Array, Array]) -> tuple[Episodes, Any]:
            key, noise = draws
            inputs = block.batches.view(episodes.observations)
            actions = environment.policy.act(_outputs(inputs, carry, block), noise)
            observations, state, outcome = environment.step(key, episodes.state, actions)
            returns = episodes.returns + outcome.reward
            episodes = Episodes(state, observations, jnp.where(outcome.ended, 0, returns))
            return episodes, (inputs, actions, outcome, returns)

        keys = jax.random.split(block.key("environment", carry), self.rollout)
        shape = self.rollout, environment.copies
        noise = environment.policy.noise(block.key("actions", carry), shape)
        return jax.lax.scan(act, carry.source.episodes, (keys, noise))


def _outputs(inputs: Inputs, carry: Carry, block: Block) -> Float[Array, "batch outputs"]:
    key = block.key("acting", carry)
    return apply_model(carry.learner.model, inputs, training=False, key=key).outputs
