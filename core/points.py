"""The learning curve within a task: the online scores, averaged over equal parts of its steps.

With `points=10`, the column `online_loss@3/10` is the mean loss over the third tenth of a task.
The sums of all parts are one array in the step's carry, so a block of steps may span parts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from core.method import Step


def columns(scores: Sequence[str], points: int) -> list[str]:
    """Returns the columns of these scores, such as `online_loss`, score by score."""
    return [f"{score}@{part + 1}/{points}" for score in scores for part in range(points)]


def sum_names(scores: Sequence[str], points: int) -> dict[str, str]:
    """Returns the name of each score's running sums, which differs with the number of `points`."""
    return {score: f"{score}_in_{points}_parts" for score in scores if points}


def terms(
    scores: Mapping[str, Float[Array, ""]], step: Step, points: int
) -> dict[str, Float[Array, " points"]]:
    """Returns what a step adds to the sums: each score in the step's own part, and 0 elsewhere."""
    if not points:
        return {}
    edges, done = _edges(step.task_steps, points), step.count - step.task_start
    inside = (edges[:-1] <= done) & (done < edges[1:])
    names = sum_names(list(scores), points)
    return {names[name]: jnp.where(inside, score, 0) for name, score in scores.items()}


def means(
    per_step: Mapping[str, Any], scores: Sequence[str], steps: int, points: int
) -> dict[str, Float[np.ndarray, " trials"]]:
    """Turns the parts' sums, which were divided by a whole task's steps, into their columns."""
    found = dict(per_step)
    for score, name in sum_names(scores, points).items():
        parts = found.pop(name) * steps / np.diff(_edges(steps, points))
        found |= dict(zip(columns([score], points), parts.T, strict=True))
    return found


def _edges(steps: int | Int[Array, ""], points: int) -> Any:
    """The steps done before each part, and after the last: ⌊k·steps/points⌋, without overflow."""
    parts = np.arange(points + 1, dtype=np.int32)
    return parts * (steps // points) + parts * (steps % points) // points
