"""Any shift of the inputs as a shift of an environment's observations."""

import math
from typing import Any, ClassVar

import numpy as np

from core.errors import InputError
from core.objectives import Objective
from streams.datasets import Dataset
from streams.rl.loss import PPOLoss
from streams.rl.ppo import PPO
from streams.shifts import Shift, Task

_PLACEHOLDERS = 1024


def placeholder(ppo: PPO) -> Dataset:
    """Returns a data set of zeros, which only tells a shift and a model the observations' shape."""
    inputs = np.zeros((_PLACEHOLDERS, *ppo.environment.shape), np.uint8)
    labels = np.zeros(_PLACEHOLDERS, np.int32)
    return Dataset(ppo.environment.name, inputs, labels, inputs[:0], labels[:0], classes=2)


def on_environment(shift: type[Shift], ppo: PPO) -> type[Shift]:
    """Returns a shift with the same views and protocol, whose batches come from PPO."""
    base: Any = shift

    class OnEnvironment(base):
        metric: ClassVar = "online_return"

        def __call__(self, base: Task, *place: Any) -> Task:
            task = super().__call__(base, *place)
            if not all(getattr(task, name) is getattr(base, name) for name in _FIXED):
                raise InputError(
                    f"{shift.__name__} changes examples or labels, which an environment does not "
                    "have. Use a shift that only sets a view: offset, permuted or stationary."
                )
            return task

        def task_length(self, index: int, tasks: int, steps: int) -> int:
            _check_length(ppo, length := super().task_length(index, tasks, steps))
            return length

        def head_size(self, base: Task) -> int:
            return ppo.environment.actions + 1

        def objective(self, base: Task) -> Objective:
            return PPOLoss()

        def data_source(self) -> PPO:
            return ppo

    OnEnvironment.__name__, OnEnvironment.__module__ = shift.__name__, shift.__module__
    return OnEnvironment


_FIXED = ("train", "targets", "class_mask", "augmentation")


def _check_length(ppo: PPO, steps: int) -> None:
    environment = ppo.environment
    least = ppo.updates * math.ceil(environment.time_limit / ppo.rollout)
    if steps % ppo.updates or steps < least:
        raise InputError(
            f"A task of {steps} steps does not suit {environment.name}. Each rollout gives "
            f"{ppo.updates} updates, and a task needs room for an episode of "
            f"{environment.time_limit} actions. Give steps= a multiple of {ppo.updates}, at least "
            f"{least}."
        )
