"""The short sweeps that the check trains, and how far two runs of one may differ.

Each is two tasks of a few steps at small learning rates, so that rounding has no time to grow.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float


class Gap(NamedTuple):
    """Relative differences between two runs of a trial.

    Attributes:
        scores: The largest difference among its losses, returns and counts of resets.
        updates: The difference in the second task's update, as a root mean square over arrays.
    """

    scores: float
    updates: float


TOLERANCES = {"float32": Gap(5e-4, 0.08), "tf32": Gap(3e-3, 0.18), "bfloat16": Gap(6e-3, 0.4)}
"""Three to five times what rounding to each precision does: see `tests.launch.rounding`.

Updates get far more room than the rounding itself. An input near zero can turn a ReLU on in one
run and off in the other, which changes a gradient by a whole term and a loss hardly at all.
"""


@dataclasses.dataclass(frozen=True)
class Case:
    """A sweep of two configs, on as many seeds as there are devices.

    Attributes:
        keys: Those of `launch.run`.
        discrete: Whether it ranks units or samples actions. A lower precision would change such a
            choice now and then on a sound device, so it always runs in float32.
        counted: A column that must be above zero in every trial, or the case has tested nothing.
    """

    name: str
    keys: Mapping[str, Any]
    discrete: bool = False
    counted: str | None = None

    def precision(self, chosen: str) -> str:
        """Returns its precision in a check of the `chosen` one."""
        return "float32" if self.discrete else chosen


_SHORT = {"configs": 2, "tasks": 2, "keep_models": "all", "measures": "none"}
_IMAGES = _SHORT | {"preset": "quick", "steps": 4, "batch_size": 64, "evaluation": 128}
_MLP = _IMAGES | {"streams": "permuted", "widths": [64, 64]}
# With a small epsilon, Adam would turn the rounding of a gradient near zero into a full step.
_ADAM = {"optimizer": "adam", "lr": [2e-3, 1e-3], "beta1": 0.9, "beta2": 0.99, "eps": 1e-2}
_DECAY = {"l2": 1e-3}

MLP = Case("MLP", _MLP | {"methods": "online", "measures": "diagnostics", "hp": _ADAM | _DECAY})
RESNET = Case(
    "ResNet",
    _IMAGES
    | {"model": "resnet18", "widths": [16, 32], "streams": "shuffled", "methods": "online"}
    | {"hp": {"optimizer": "sgd", "lr": [4e-3, 2e-3]} | _DECAY},
)
GPT = Case(
    "GPT",
    _SHORT
    | {"preset": "language-quick", "steps": 4, "evaluation": 8, "methods": "online"}
    | {"hp": _ADAM | _DECAY},
)
RESETS = Case(
    "CBP",
    _MLP
    | {"methods": "cbp"}
    | {"hp": _ADAM | _DECAY | {"decay": 0.9, "maturity": 1, "replacement_rate": 0.007}},
    discrete=True,
    counted="units_reset",
)
PPO = Case(
    "PPO",
    _SHORT
    | {
        "preset": "cartpole-quick",
        "dataset": "CartPole-v1:copies=2:rollout=64:epochs=1:episode_steps=40",
    }
    | {"steps": 4, "methods": "online", "hp": _ADAM},
    discrete=True,
    counted="online_return",
)
CASES = (MLP, RESNET, GPT, RESETS, PPO)


class Outcome(NamedTuple):
    """What a case gave. Trials are in the order of their names.

    Attributes:
        scores: Columns of the results table.
        updates: How each array of the model changed over the second task.
        devices: The number of the device that each trial was on.
    """

    scores: dict[str, Float[np.ndarray, "trials tasks"]]
    updates: dict[str, Float[np.ndarray, "trials size"]]
    devices: list[int]


def gaps(found: Outcome, expected: Outcome) -> list[Gap]:
    """Returns each trial's differences. A value that is not finite differs infinitely."""
    scores = [
        np.abs(found.scores[name] - wanted) / np.maximum(np.abs(wanted), 1)
        for name, wanted in expected.scores.items()
    ]
    updates = [
        np.linalg.norm(found.updates[name] - wanted, axis=1)
        / np.maximum(np.linalg.norm(wanted, axis=1), 1e-6)
        for name, wanted in expected.updates.items()
    ]
    both = np.max(scores, axis=(0, 2)), np.sqrt(np.mean(np.square(updates), axis=0))
    return [Gap(*pair) for pair in np.nan_to_num(both, nan=np.inf, posinf=np.inf).T.tolist()]
