"""Clipping, warm-up, decay and restarts, which apply alike to every method and optimiser."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from core.boundary import restart_optimizer, restart_schedule
from core.hyperparameters import unlisted
from core.method import Step

_DROPS = (0.3, 0.6, 0.8)


class Schedule(eqx.Module):
    """What is done around an optimiser's update. A field that is None switches that feature off.

    The learning rate follows the step count alone, so a method that gives the optimiser a fresh
    state does not get another schedule. It spans the whole trial, or each task if `restart` is
    set or the shift restarts schedules.

    Attributes:
        clip: The largest norm of the whole gradient, penalties included.
        warmup: The share of the span over which the learning rate rises from 0.
        decay: `linear` and `cosine` then bring it to 0 at the span's end. `steps` divides it by 5
            after 30%, 60% and 80% of the span.
        floor: The share of the learning rate at which `linear` and `cosine` end, in place of 0.
        restart: Whether each task starts with a fresh optimiser state.
    """

    clip: Float[Array, ""] | None = unlisted(0.0, at_least=0)
    warmup: Float[Array, ""] | None = unlisted(0.0, at_least=0, below=1)
    decay: str = unlisted("none", "linear", "cosine", "steps")
    floor: Float[Array, ""] | None = unlisted(0.0, at_least=0, at_most=1)
    restart: bool = unlisted(False)

    def clipped(self, gradients: Any) -> Any:
        """Returns the gradients that the optimiser is to see."""
        if self.clip is None:
            return gradients
        scale = self.clip / jnp.maximum(optax.tree.norm(gradients), self.clip)
        return optax.tree.scale(scale, gradients)

    def scaled(self, updates: Any, step: Step) -> Any:
        """Returns the optimiser's updates at this step's share of the learning rate."""
        if self.warmup is None and self.decay == "none":
            return updates
        return optax.tree.scale(self._share(self._progress(step)), updates)

    def _progress(self, step: Step) -> Float[Array, ""]:
        each_task = self.restart or {restart_schedule, restart_optimizer} & {*step.before_task}
        done = step.count - step.task_start if each_task else step.count
        span = step.task_steps if each_task else step.total_steps
        return done.astype(float) / jnp.asarray(span).astype(float)

    def _share(self, progress: Float[Array, ""]) -> Float[Array, ""]:
        rise, rest = 1.0, progress
        if self.warmup is not None:
            rise = jnp.minimum(progress / self.warmup, 1)
            rest = jnp.maximum(progress - self.warmup, 0) / (1 - self.warmup)
        fall = {
            "none": jnp.ones(()),
            "linear": 1 - rest,
            "cosine": (1 + jnp.cos(jnp.pi * rest)) / 2,
            "steps": 0.2 ** (progress >= jnp.array(_DROPS)).sum(dtype=float),
        }
        if self.floor is None or self.decay == "steps":
            return rise * fall[self.decay]
        return rise * (self.floor + (1 - self.floor) * fall[self.decay])
