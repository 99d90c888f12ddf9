"""The race's rule, which `search=race` trains by and the `budget` study replays.

All configs start on one seed and half of the tasks. Each later round keeps the best two fifths, on
twice the seeds and all tasks, until the larger half of the seeds is in use. The winner is then
scored on the other half, which selection has never seen.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from studies.resampling.selection import Draws, larger_half, settled
from studies.store.fresh import SEARCH_SEEDS, SELECTING
from studies.table.grid import Grid

_KEPT = 2 / 5
_FINALISTS = 4


class Round(NamedTuple):
    """One round of a race: the numbers of configs that are ranked, and of seeds and tasks used."""

    configs: int
    seeds: int
    tasks: int


def rounds(configs: int, seeds: int, tasks: int, score_rule: str) -> list[Round]:
    """The rounds of selection. They depend on the counts alone, so all methods get one budget."""
    first = tasks if score_rule == "final" else larger_half(tasks)
    found, selecting = [Round(configs, 1, first)], larger_half(seeds)
    while (last := found[-1])[1:] != (selecting, tasks):
        kept = max(2, math.ceil(round(last.configs * _KEPT, 9)))
        found.append(Round(kept, min(2 * last.seeds, selecting), tasks))
    return found if configs > 1 else []


def short_rounds(configs: int, seeds: int, tasks: int, score_rule: str) -> list[Round]:
    """The rounds of a search that `search=settle` repeats: the race's first, then the best four."""
    if not (first := rounds(configs, seeds, tasks, score_rule)[:1]):
        return []
    return [*first, Round(min(configs, _FINALISTS), larger_half(seeds), tasks)]


def steps_trained(configs: int, seeds: int, lengths: Sequence[int], score_rule: str) -> int:
    """Returns the steps of all of a race's trials, the winner's held-out ones included."""
    selection = _selection_steps(rounds(configs, seeds, len(lengths), score_rule), lengths)
    return selection + (seeds - larger_half(seeds)) * sum(lengths)


def settling_costs(
    configs: int, seeds: int, lengths: Sequence[int], score_rule: str
) -> list[float]:
    """Returns the costs of the race, a fresh seed and a repeated search, as shares of the grid."""
    trial, rest = sum(lengths), (len(lengths), score_rule)
    first = _selection_steps(rounds(configs, seeds, *rest), lengths)
    again = _selection_steps(short_rounds(configs, SEARCH_SEEDS, *rest), lengths)
    again += (SEARCH_SEEDS - SELECTING) * trial
    return [steps / (configs * seeds * trial) for steps in (first, trial, again)]


def _selection_steps(schedule: Sequence[Round], lengths: Sequence[int]) -> int:
    """Returns the steps of all trials in these rounds, given each task's length."""
    total, before = 0, 0
    for entry in schedule:
        reached = entry.seeds * sum(lengths[: entry.tasks])
        total += entry.configs * (reached - before)
        before = reached
    return total


def ranking(
    accuracy: Float[np.ndarray, "*draw config seed task"],
    loss: Float[np.ndarray, "*draw config seed task"],
    score_rule: str,
    draws: Draws,
) -> Int[np.ndarray, "*draw config"]:
    """Orders the configs from best to worst.

    `accuracy` may be any score of which more is better, and one that is missing comes last. Ties
    are common on one seed: `loss` breaks them, or else they are broken at random.
    """
    window = slice(-1, None) if score_rule == "final" else slice(None)
    score, error = (settled(values[..., window].mean(axis=(-2, -1))) for values in (accuracy, loss))
    keys = [np.nan_to_num(key, nan=np.inf) for key in (error, -score)]
    return np.lexsort([draws.random.random(score.shape), *keys])


def winners(
    grid: Grid, method: str, order: Int[np.ndarray, "draw seed"], draws: Draws
) -> Int[np.ndarray, " draw"]:
    """The config that a race picks when it takes the seeds in each of these orders."""
    span = grid.methods[method]
    alive = np.tile(np.arange(span.start, span.stop), (len(order), 1))
    selector, loss = grid.criterion.selector, grid.criterion.tie_break
    measures = grid.oriented(selector), grid.values(loss if loss in grid.table else selector)
    schedule = rounds(grid.budgets[method], grid.seeds, grid.tasks, grid.score_rule)
    return survivors(schedule, measures, alive, order, grid.score_rule, draws)


def survivors(
    schedule: Sequence[Round],
    measures: Sequence[Float[np.ndarray, "config seed task"]],
    alive: Int[np.ndarray, "draw entrant"],
    order: Int[np.ndarray, "draw place"],
    score_rule: str,
    draws: Draws,
) -> Int[np.ndarray, " draw"]:
    """Replays the rounds for each set of configs and order of seeds, and returns the winners.

    `measures` are the score and the loss that `ranking` takes, for all configs and seeds.
    """
    for entry in schedule:
        alive = alive[:, : entry.configs]
        seen = (_scores(values, entry, score_rule) for values in measures)
        accuracy, loss = (it[alive[..., None], order[:, None, : entry.seeds]] for it in seen)
        alive = np.take_along_axis(alive, ranking(accuracy, loss, score_rule, draws), axis=-1)
    return alive[:, 0]


def _scores(
    values: Float[np.ndarray, "config seed task"], entry: Round, score_rule: str
) -> Float[np.ndarray, "config seed 1"]:
    """Reduces each trial's tasks to one score, before the scores are copied for every replay."""
    window = values[..., : entry.tasks]
    return window[..., -1:] if score_rule == "final" else window.mean(axis=-1, keepdims=True)
