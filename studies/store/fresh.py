"""The trials that `search=settle` adds to a race, and the manifest's record of how to judge them.

Their seeds lie beyond those of any grid, so no search in the folder selects on a reported seed.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies import schema

CONFIG, SEARCH = "config", "search"
"""What a comparison is about: the two chosen configs, or a new search of each method."""

FIRST_SEED, FIRST_SEARCH_SEED = 1_000_000, 2_000_000
SEARCH_SEEDS, SELECTING = 4, 2
"""A repeated search has four seeds of its own. Two select, and two score the winner."""

Pair = tuple[str, str]
"""A setting and a method."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """How one method is compared with the baseline. It is fixed before the first difference.

    Lists of two give the method's value, then the baseline's.

    Attributes:
        first_margin: The margin of the folder's first launch, which a later one may have changed.
        comparisons: How many comparisons share the error rate.
        worst: The worst score of any task when the plan was made. A diverged trial scores worse.
        configs: How many configs a search has.
        chosen: The configs that won the race.
        costs: What the race, one fresh seed and one repeated search cost, as shares of the grid.
        winners: The configs that won each repeated search so far, or None if none is asked for.
    """

    baseline: str
    metric: str
    goal: str
    selector: str
    margin: float
    first_margin: float
    comparisons: int
    max_repeats: int
    worst: float
    configs: Sequence[int]
    chosen: Sequence[str]
    costs: Sequence[float]
    winners: Sequence[Sequence[str]] | None = None

    @property
    def sign(self) -> int:
        """What the metric is multiplied by so that higher is better."""
        return 1 if self.goal == "max" else -1


def search_seeds(repeat: int) -> range:
    """Returns the seeds of a repeated search, those that select first."""
    first = FIRST_SEARCH_SEED + SEARCH_SEEDS * repeat
    return range(first, first + SEARCH_SEEDS)


def selects(seeds: pd.Series) -> pd.Series:
    """Marks the seeds on which repeated searches choose their winners."""
    return (seeds >= FIRST_SEARCH_SEED) & ((seeds - FIRST_SEARCH_SEED) % SEARCH_SEEDS < SELECTING)


def scores(
    table: pd.DataFrame, pair: Pair, plan: Plan, about: str
) -> Float[np.ndarray, "repeat 2"]:
    """Returns the method's and the baseline's score in each repeat, up to the first unfinished."""
    setting, method = pair
    if about == CONFIG:
        repeats = [(plan.chosen, [FIRST_SEED + index]) for index in range(plan.max_repeats)]
    else:
        winners = enumerate(plan.winners or ())
        repeats = [(configs, search_seeds(index)[SELECTING:]) for index, configs in winners]
    trials = [
        (name, config, seed)
        for configs, seeds in repeats
        for name, config in zip((method, plan.baseline), configs, strict=True)
        for seed in seeds
    ]
    rows = _scored(table[(table["setting"] == setting) & (table["seed"] >= FIRST_SEED)], plan)
    if rows.empty or not trials:
        return np.empty((0, 2))
    sign = plan.sign
    merit = sign * rows.reindex(columns=[plan.metric])[plan.metric].astype(float)
    lost = np.isinf(merit) | (merit.isna() & rows["diverged"].astype(bool))
    by_task = rows.assign(merit=merit.mask(lost, -np.inf)).pivot(
        index=["method", "config", "seed"], columns="task", values="merit"
    )
    values = by_task.reindex(trials).to_numpy().reshape(len(repeats), 2, -1, by_task.shape[1])
    unfinished = np.isnan(values).all(axis=-1).reshape(len(values), -1).any(axis=-1)
    values = values[unfinished.cumsum() == 0]
    worst = values.min(
        axis=(1, 2, 3), keepdims=True, where=np.isfinite(values), initial=sign * plan.worst
    )
    # Worse by the margin, so that a method that always diverges cannot come out `equivalent`.
    return sign * np.nanmean(np.maximum(values, worst - plan.first_margin), axis=-1).mean(axis=-1)


def _scored(rows: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    """The rows of the tasks that count in a trial's score."""
    if schema.is_retained(plan.metric):
        return rows[rows["task"] == rows["task"].max()]
    if schema.SCORED in rows:
        rows = rows[rows[schema.SCORED] != 0]
    return rows[(rows["score_rule"] != "final") | (rows["task"] == rows["task"].max())]
