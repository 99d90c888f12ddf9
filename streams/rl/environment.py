"""Gymnax's environments, several copies at a time."""

import contextlib
import functools
import importlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from core.errors import InputError, unknown
from core.extras import install_command, installed
from streams.rl.policies import Actions, Categorical, Gaussian, Policy

Observations = Float[Array, "copies ..."]


class Outcome(NamedTuple):
    """What one action gives, in each copy.

    Attributes:
        terminated: Whether the episode came to a natural end, after which no reward follows.
        ended: Whether the episode terminated or reached its time limit.
        reached: The observation that the action led to, even if a new episode then began.
    """

    reward: Float[Array, "... copies"]
    terminated: Bool[Array, "... copies"]
    ended: Bool[Array, "... copies"]
    reached: Float[Array, "..."]


class Environment(eqx.Module):
    """Copies of one environment. Each starts a new episode as soon as one ends.

    Attributes:
        name: As gymnax has it: `CartPole-v1`, `Breakout-MinAtar`.
        episode_steps: The time limit; None keeps the environment's own.
    """

    name: str
    copies: int = 1
    episode_steps: int | None = None

    @property
    def policy(self) -> Policy:
        """The distributions that suit its actions."""
        space = _action_space(self.name)
        return (
            Categorical(int(space.n)) if hasattr(space, "n") else Gaussian(math.prod(space.shape))
        )

    @property
    def time_limit(self) -> int:
        """The most steps that an episode has."""
        return int(self._gymnax[1].max_steps_in_episode)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one observation: (features,) or (height, width, channels)."""
        return _shape(self)

    def reset(self, key: PRNGKeyArray) -> tuple[Observations, PyTree]:
        """Starts an episode in each copy, and returns the observations and the state."""
        environment, params = self._gymnax
        with _lenient():
            reset = jax.vmap(environment.reset, (0, None))
            observations, state = reset(jax.random.split(key, self.copies), params)
        # Gymnax starts some fields as Python numbers, whose weak types would not last a loop.
        return _floats(observations), jax.tree.map(lambda it: it.astype(it.dtype), state)

    def step(
        self, key: PRNGKeyArray, state: PyTree, actions: Actions
    ) -> tuple[Observations, PyTree, Outcome]:
        """Takes one action in each copy, and returns the next observations and state."""
        (environment, params), space = self._gymnax, _action_space(self.name)
        with _lenient():
            if isinstance(self.policy, Gaussian):
                actions = jnp.clip(actions.reshape(-1, *space.shape), space.low, space.high)
            step = jax.vmap(environment.step, (0, 0, 0, None))
            result = step(jax.random.split(key, self.copies), state, actions, params)
        observations, after, reward, *flags, info = result
        terminated, truncated = (flag.astype(bool).reshape(self.copies) for flag in flags)
        reward, reached = reward.astype(float).reshape(self.copies), info["final_observation"]
        after = jax.tree.map(lambda new, old: new.astype(old.dtype), after, state)
        outcome = Outcome(reward, terminated, terminated | truncated, _floats(reached))
        return _floats(observations), after, outcome

    @property
    def _gymnax(self) -> tuple[Any, Any]:
        return _make(self.name, self.episode_steps)


@functools.cache
def _make(name: str, episode_steps: int | None) -> tuple[Any, Any]:
    if not installed("gymnax"):
        raise InputError(f"{name} needs the rl extra. Install it: {install_command('rl')}")
    gymnax = importlib.import_module("gymnax")
    if name not in gymnax.registered_envs:
        raise unknown("environment", name, gymnax.registered_envs)
    with jax.ensure_compile_time_eval(), _lenient():  # The first call may come inside a trace.
        environment, params = gymnax.make(name)
    if episode_steps is not None:
        params = params.replace(max_steps_in_episode=episode_steps)
    return environment, params


@functools.cache
def _action_space(name: str) -> Any:
    environment, params = _make(name, None)
    with jax.ensure_compile_time_eval(), _lenient():
        return environment.action_space(params)


@functools.cache
def _shape(environment: Environment) -> tuple[int, ...]:
    return jax.eval_shape(lambda: environment.reset(jax.random.key(0)))[0].shape[1:]


@contextlib.contextmanager
def _lenient() -> Iterator[None]:
    """Gymnax relies on JAX's default promotion of types and ranks."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def _floats(observations: Array) -> Observations:
    """Casts to floats, and adds a last axis to a scalar observation or a grid without channels."""
    return jnp.asarray(observations[..., None] if observations.ndim % 2 else observations, float)
