"""The stream of an environment that PPO plays, with a shift of its observations in each task."""

import dataclasses
import math
from typing import Any, ClassVar, Self

from core.errors import InputError
from core.hyperparameters import Space, declared
from streams.inputs import Reader
from streams.rl.environment import Environment
from streams.rl.loss import PPOLoss
from streams.rl.ppo import PPO, PREFIX, Hyperparameters
from streams.shifts import Shift
from streams.stream import Stream, StreamKeys

_FOR_DATA_SETS = ("validation", "evaluation", "pool", "scaling", "size", "targets", "transition")
_MOST_TRANSITIONS = 2**24


@dataclasses.dataclass(frozen=True)
class Options:
    """What may follow an environment's name. They shape the program, and so are not searched.

    Attributes:
        copies: The environments that are played side by side.
        rollout: The actions taken in each of them between rounds of updates.
        epochs: The passes over a rollout.
        episode_steps: The time limit; None keeps the environment's own.
    """

    copies: int = 1
    rollout: int = 800
    epochs: int = 5
    episode_steps: int = None  # pyright: ignore[reportAssignmentType]


@dataclasses.dataclass(frozen=True, eq=False)
class EnvironmentStream(Stream):
    """The stream of an environment. PPO makes its batches on the device, so the host has none.

    Attributes:
        environment: The environment's name with its options.
    """

    options: ClassVar = Options
    knows_next_task: ClassVar = False

    ppo: PPO
    environment: str
    shift: Shift
    tasks: int
    steps: int
    batch_size: int

    @classmethod
    def open(cls, keys: StreamKeys, reader: Reader) -> Self:
        name, options = keys.dataset, Options(**keys.options)
        for key in (key for key in _FOR_DATA_SETS if key in keys.given):
            raise InputError(
                f"{key}= is for data sets, and {name} is an environment. Leave it out."
            )
        for key, value in keys.options.items():
            if value < 1:
                raise InputError(f"{name}:{key}={value} is not valid. It must be at least 1.")
        transitions = options.copies * options.rollout
        if options.epochs * transitions > _MOST_TRANSITIONS:
            raise InputError(
                f"copies x rollout x epochs of {name} is more than {_MOST_TRANSITIONS:,}. Lower "
                "one."
            )
        if transitions % keys.batch_size:
            raise InputError(
                f"A rollout of {name} has {transitions} transitions, which batch_size="
                f"{keys.batch_size} does not divide. Change it, or the rollout: {name}:rollout=N."
            )
        environment = Environment(name, options.copies, options.episode_steps)
        ppo = PPO(environment, options.rollout, options.epochs, keys.batch_size)
        return cls(ppo, keys.label, keys.shift, keys.tasks, keys.steps, keys.batch_size)

    @classmethod
    def space(cls) -> Space:
        return {PREFIX + name: entry for name, entry in declared(Hyperparameters).items()}

    @property
    def identity(self) -> dict[str, Any]:
        return {"dataset": self.ppo.environment.name, "environment": self.environment}

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.ppo.environment.shape

    @property
    def outputs(self) -> int:
        return self.ppo.environment.policy.outputs

    @property
    def objective(self) -> PPOLoss:
        return PPOLoss(self.ppo.environment.policy)

    @property
    def source(self) -> PPO:
        return self.ppo

    @property
    def metric(self) -> str:
        return "online_return"

    def check(self) -> None:
        environment, updates = self.ppo.environment, self.ppo.updates
        least = updates * math.ceil(environment.time_limit / self.ppo.rollout)
        for steps in (it for it in self.lengths if it % updates or it < least):
            raise InputError(
                f"A task of {steps} steps does not suit {environment.name}. Each rollout gives "
                f"{updates} updates, and a task needs room for an episode of "
                f"{environment.time_limit} actions. Give steps= a multiple of {updates}, at least "
                f"{least}."
            )
        super().check()
