"""Replays `search=settle` on stored scores, with the rounds and the stopping rule of a launch.

A table's seeds stand for all seeds: a fresh one is drawn from them with replacement. The true
difference between two configs is then that of their means in the table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies.checks.scores import Real
from studies.resampling import race, stopping
from studies.resampling.selection import Draws
from studies.resampling.stopping import BETTER, EQUIVALENT, MAX_REPEATS, WORSE
from studies.store import fresh
from studies.table.grid import Grid

_CONFIGS, _SEEDS = 20, 8
_BASELINE, _CONTROLS = "online", ("crelu_matched", "full_reset")
_SHARED = ["hp.optimizer", "hp.lr", "hp.l2", "hp.beta1", "hp.beta2", "hp.eps"]
_ARLBENCH_MARGIN, _POOL = 0.1, 1000

Curves = Float[np.ndarray, "config seed task"]


class Replays(NamedTuple):
    """The differences that each run would see if it never stopped, and what they cost.

    Attributes:
        truth: The mean that each run's differences are drawn around, where that is known.
        first: The share of the grid that is trained before the repeats.
        each: The share of the grid that is trained for each repeat.
    """

    differences: Float[np.ndarray, "run repeat"]
    truth: Float[np.ndarray, "run 1"]
    first: float
    each: float

    def around(self, mean: float) -> "Replays":
        """Returns the runs with that true difference."""
        return self._replace(differences=self.differences - self.truth + mean)

    def plus(self, gain: float) -> "Replays":
        """Returns the runs with a gain added to every score of the method."""
        return self._replace(differences=self.differences + gain)

    def outcomes(self, margin: float, comparisons: int = 1) -> pd.DataFrame:
        """Returns each run's `verdict` and `cost`."""
        rule = {"margin": margin, "comparisons": comparisons, "max_repeats": MAX_REPEATS}
        ends = [stopping.follow(run, **rule).popitem() for run in self.differences]
        costs = [self.first + repeats * self.each for repeats, _ in ends]
        return pd.DataFrame({"verdict": [look.verdict for _, look in ends], "cost": costs})


@dataclass(frozen=True)
class Pools:
    """The configs that a method and the baseline draw from. Both get the same indices.

    Attributes:
        shared_seeds: Whether a seed means the same for both. If not, each draws its own.
    """

    method: Curves
    baseline: Curves
    score_rule: str
    draws: Draws
    shared_seeds: bool = False

    def configs(self, runs: int) -> Replays:
        """Replays the question about the chosen configs."""
        tasks, total = self.method.shape[2], len(self.method)
        alive = self.draws.random.random((runs, total)).argsort(axis=1)[:, :_CONFIGS]
        chosen = self._winners(race.rounds(_CONFIGS, _SEEDS, tasks, self.score_rule), alive)
        first, each, _ = race.settling_costs(_CONFIGS, _SEEDS, [1] * tasks, self.score_rule)
        truth = (chosen[0] - chosen[1]).mean(axis=1, keepdims=True)
        return Replays(self._differences(chosen, MAX_REPEATS), truth, first, each)

    def searches(self, runs: int) -> Replays:
        """Replays the question about new searches. Its `truth` holds if both pools are the same."""
        tasks, total = self.method.shape[2], len(self.method)
        alive = self.draws.random.integers(total, size=(runs * MAX_REPEATS, _CONFIGS))
        schedule = race.short_rounds(_CONFIGS, fresh.SEARCH_SEEDS, tasks, self.score_rule)
        held_out = fresh.SEARCH_SEEDS - fresh.SELECTING
        differences = self._differences(self._winners(schedule, alive), held_out).mean(axis=1)
        each = race.settling_costs(_CONFIGS, _SEEDS, [1] * tasks, self.score_rule)[2]
        return Replays(differences.reshape(runs, -1), np.zeros((runs, 1)), 0, each)

    def _winners(
        self, schedule: Sequence[race.Round], alive: Int[np.ndarray, "run config"]
    ) -> list[Float[np.ndarray, "run seed"]]:
        """Each side's winner, as its score on every stored seed."""
        found, rule = [], self.score_rule
        orders = self._seeds(len(alive), schedule[-1].seeds)
        for curves, order in zip((self.method, self.baseline), orders, strict=True):
            winners = race.survivors(schedule, (curves, -curves), alive, order, rule, self.draws)
            found.append((curves[..., -1] if rule == "final" else curves.mean(axis=-1))[winners])
        return found

    def _differences(
        self, scores: Sequence[Float[np.ndarray, "run seed"]], count: int
    ) -> Float[np.ndarray, "run count"]:
        sides = zip(scores, self._seeds(len(scores[0]), count), strict=True)
        return np.subtract(*(np.take_along_axis(own, seeds, axis=1) for own, seeds in sides))

    def _seeds(self, runs: int, count: int) -> Int[np.ndarray, "2 run count"]:
        seeds = self.draws.random.integers(self.method.shape[1], size=(2, runs, count))
        return seeds[[0, 0]] if self.shared_seeds else seeds


def rates(
    grids: Sequence[Grid], arlbench: pd.DataFrame | None, runs: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Returns how often `search=settle` errs, how often it finds a gain, and at what cost.

    Args:
        grids: The settings of a sweep like `preset=small`.
        arlbench: Returns by `table`, `config` and `seed`, in each half of a run: `early`, `late`.
        runs: The least number of replays behind a figure that is averaged over tables.

    Returns:
        Text in the columns `Check`, `Configs` and `Method`.
    """
    draws, rows = Draws(1, seed), []
    if arlbench is not None:
        rows += _on_arlbench(list(arlbench_pools(arlbench, draws)), runs)
    lucky = [_with_luck(grid, name, draws) for grid in grids for name in grid.tuned]
    rows += _gain("small sweep, paired gain of 0.02", _both(lucky, runs), 0.02, 0.005)
    pairs = [
        _against_baseline(grid, name, draws)
        for grid in grids
        for name in grid.tuned
        if _BASELINE in grid.methods and name not in (_BASELINE, *_CONTROLS)
        if grid.budgets[name] == grid.budgets[_BASELINE] >= _CONFIGS
    ]
    sides = _both(pairs, runs) if pairs else ()
    for margin, together in ((0.01, 1), (0.005, 1), (0.01, len(pairs))) if pairs else ():
        found = [_outcomes(side, margin, together) for side in sides]
        how = "corrected for all" if together > 1 else "each alone"
        check = f"small sweep, {len(pairs)} real pairs {how}, margin {margin}: settled, at cost"
        rows.append([check, *_at_cost(found, BETTER, WORSE, EQUIVALENT)])
    return pd.DataFrame(rows, columns=pd.Index(["Check", "Configs", "Method"]))


def arlbench_pools(arlbench: pd.DataFrame, draws: Draws) -> Iterator[Pools]:
    """Yields each table against itself, scaled so that its median config is 0 and its best 1."""
    for _, rows in arlbench.sort_values(["config", "seed"]).groupby("table"):
        curves = rows[["early", "late"]].to_numpy(float).reshape(rows["config"].nunique(), -1, 2)
        median, best = np.quantile(curves.mean(axis=(1, 2)), [0.5, 1])
        scaled = (curves - median) / (best - median)
        yield Pools(scaled, scaled, "mean", draws)


def _on_arlbench(pools: Sequence[Pools], runs: int) -> list[list[str]]:
    margin, least = _ARLBENCH_MARGIN, -(-runs // len(pools))
    # The worst table's rate is the largest of several, and so needs more runs than a mean.
    sides = (
        [it.configs(max(least, runs * 3 // 4)) for it in pools],
        [it.searches(max(least, runs * 3 // 20)) for it in pools],
    )
    nulls = [[it.around(0).outcomes(margin) for it in side] for side in sides]
    wrong = [[_share(table, BETTER, WORSE) for table in side] for side in nulls]
    at_margin = [_outcomes([it.around(margin) for it in side], margin) for side in sides]
    return [
        ["ARLBench, no difference: better or worse", *(f"{np.mean(it):.1%}" for it in wrong)],
        ["the same, on the worst table", *(f"{max(it):.1%}" for it in wrong)],
        ["the same: equivalent, at cost", *_at_cost(list(map(pd.concat, nulls)), EQUIVALENT)],
        [
            f"ARLBench, a difference of the margin, {margin}: equivalent or worse",
            *(f"{_share(it, EQUIVALENT, WORSE):.1%}" for it in at_margin),
        ],
        *_gain("ARLBench, gain of 0.25", sides, 0.25, margin),
    ]


def _gain(
    name: str, sides: Sequence[Sequence[Replays]], gain: float, margin: float
) -> list[list[str]]:
    """Returns how often a gain is found: as the exact true difference, and added to the method.

    In the second case, the two chosen configs differ by the gain plus a random amount.
    """
    exact = [_outcomes([it.around(gain) for it in side], margin) for side in sides]
    added = _outcomes([it.plus(gain) for it in sides[0]], margin)
    return [
        [f"{name}: found, at cost", *_at_cost(exact, BETTER)],
        ["the same, if the configs differ by that plus their luck", *_at_cost([added], BETTER), ""],
    ]


def _with_luck(grid: Grid, method: str, draws: Draws) -> Pools:
    """Returns one method for both sides, with a random offset per config as in `tables.paired`."""
    curves = grid.oriented(grid.metric)[grid.methods[method]]
    curves = curves[draws.random.integers(len(curves), size=_POOL)]
    luck = (Real(grid, method, draws.random).gaps(_POOL)[..., None] for _ in range(2))
    return Pools(curves + next(luck), curves + next(luck), grid.score_rule, draws)


def _against_baseline(grid: Grid, method: str, draws: Draws) -> Pools:
    """A method's configs and the baseline's, matched by the values that they share."""

    def curves(name: str) -> Curves:
        configs = grid.configs.iloc[grid.methods[name]].filter(_SHARED)
        return grid.oriented(grid.metric)[configs.sort_values(list(configs.columns)).index]

    return Pools(curves(method), curves(_BASELINE), grid.score_rule, draws, shared_seeds=True)


def _both(pools: Sequence[Pools], runs: int) -> tuple[list[Replays], list[Replays]]:
    each = -(-runs // len(pools))
    return [it.configs(each) for it in pools], [it.searches(each) for it in pools]


def _outcomes(replays: Sequence[Replays], margin: float, comparisons: int = 1) -> pd.DataFrame:
    return pd.concat(it.outcomes(margin, comparisons) for it in replays)


def _share(outcomes: pd.DataFrame, *verdicts: str) -> float:
    return float(outcomes["verdict"].isin(verdicts).mean())


def _at_cost(sides: Sequence[pd.DataFrame], *verdicts: str) -> list[str]:
    return [f"{_share(it, *verdicts):.1%}, {it['cost'].mean():.1%}" for it in sides]
