"""The error from sampling configs: how far a tuned score would move in a new random search.

The code calls this error `luck`, and estimates it by a bootstrap of the configs tried. A bootstrap
never finds a better config than the search has, which understates the error. Resampling only 70% as
many configs makes up for that (`python -m studies.calibration`).
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies import schema
from studies.resampling.intervals import LEVEL
from studies.resampling.selection import Draws, at
from studies.table.grid import Grid
from studies.table.searches import Codes, Searches, codes, joined

FREEDOM = {"independent": 3, "paired": 10, "none": 10}
"""The degrees of freedom that we assume for the error from sampling configs, by the kind of search.

Between independent searches, that error is estimated from the best three or four configs of each.
"""

FEWEST_CONFIGS = 20
"""A smaller search misses the best tenth of its space more than one time in eight."""

_REDRAWN = 0.7
_REDRAWS = 2000


@dataclass(frozen=True)
class Pool:
    """The configs that one method tried.

    Attributes:
        merit: Their scores, up to a constant, with higher better.
        codes: A number for each value of each hyperparameter, the same in all of a setting's pools.
        complete: Whether they are the method's whole space, so that they have no sampling error.
        declared: Whether the manifest or the user says that they are complete.
        selection: The scores that choose among them, if those are of another measure than `merit`.
    """

    merit: Float[np.ndarray, " config"]
    codes: Codes
    complete: bool
    declared: bool = False
    selection: Float[np.ndarray, " config"] | None = None

    def tuned(self, searches: Int[np.ndarray, "search config"]) -> Float[np.ndarray, " search"]:
        """Returns the merit of the config that each search, a sample of these configs, chooses."""
        scores = self.merit if self.selection is None else self.selection
        return at(self.merit[searches], scores[searches].argmax(axis=1))


def tried(grid: Grid) -> dict[str, pd.DataFrame]:
    """Returns each method's configs with their `merit`, including those that a race dropped.

    If the race was on another measure, the merit of those is unknown, and they are left out.
    """
    configs = grid.configs.assign(merit=grid.merit().mean(axis=1))
    found = {method: configs.iloc[span] for method, span in grid.methods.items()}
    if (selection := grid.searches.selection) is not None and grid.criterion.selects_on_metric:
        for method, rows in selection.groupby("method"):
            if method in found:
                found[str(method)] = _before_selection(grid, rows, found[str(method)])
    return found


def pools(grid: Grid) -> dict[str, Pool]:
    """Returns the configs that each method tried."""
    configs, searches = tried(grid), grid.searches
    everything = pd.concat(configs.values())
    values = codes(everything, schema.hyperparameters(everything.columns) or ["config"])
    parts = np.split(values, np.cumsum([len(own) for own in configs.values()])[:-1])
    complete = searches.complete(configs)
    selection = None if grid.criterion.selects_on_metric else grid.selection().mean(axis=1)
    return {
        method: Pool(
            own["merit"].to_numpy(),
            part,
            complete[method],
            bool(searches.known_complete(method, own)),
            None if selection is None else selection[grid.methods[method]],
        )
        for (method, own), part in zip(configs.items(), parts, strict=True)
    }


def limitation(first: Pool, second: Pool, searches: Searches) -> str:
    """Returns why a difference holds only for the configs tried, or "" if it holds for a search.

    A search that missed a good region looks both worse and steadier than it is. Two large searches
    of about one size run that risk alike, and whole spaces do not run it at all.
    """
    fewer, more = sorted(len(pool.merit) for pool in (first, second))
    if searches.selection is not None:
        return "most configs were dropped after a short look"
    if searches.adaptive:
        return "the search was adaptive"
    if fewer == 1:
        return "a method has a single config"
    if first.declared and second.declared:
        return ""
    if fewer < FEWEST_CONFIGS:
        return f"a method has under {FEWEST_CONFIGS} configs"
    if first.complete != second.complete or (more > 2 * fewer and not first.complete):
        return "one method was searched much more fully than another"
    return ""


def luck(pool: Pool, draws: Draws) -> float:
    """Returns the standard deviation of a method's tuned score over searches."""
    return _spread(_redrawn(pool, draws))


def luck_between(first: Pool, second: Pool, draws: Draws) -> tuple[float, str]:
    """Returns a difference's error from sampling configs, and `none`, `paired` or `independent`."""
    if first.complete and second.complete:
        return 0.0, "none"
    if first.complete or second.complete or (shared := _shared_values(first, second)) is None:
        return _spread(_redrawn(first, draws) - _redrawn(second, draws)), "independent"
    # Both methods draw the same shared values, and each adds values of its own to them.
    drawn = draws.random.choice(shared[0], (_REDRAWS, math.ceil(_REDRAWN * len(first.merit))))
    counts = np.bincount(shared[0])
    starts, best = np.cumsum(counts) - counts, []
    for pool, groups in zip((first, second), shared, strict=True):
        members = starts[drawn] + draws.random.integers(counts[drawn])
        best.append(pool.tuned(np.argsort(groups, kind="stable")[members]))
    return _spread(best[0] - best[1]), "paired"


def _redrawn(pool: Pool, draws: Draws) -> Float[np.ndarray, " redraw"]:
    if pool.complete:
        return np.zeros(_REDRAWS)
    shape = _REDRAWS, math.ceil(_REDRAWN * len(pool.merit))
    return pool.tuned(draws.random.choice(len(pool.merit), shape))


def _spread(redrawn: Float[np.ndarray, " redraw"]) -> float:
    """Returns the standard deviation, winsorised so that rare diverged searches cannot swamp it."""
    ends = np.quantile(redrawn, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(np.clip(redrawn, *ends).std().round(12))


def _shared_values(first: Pool, second: Pool) -> list[Int[np.ndarray, " config"]] | None:
    """Numbers both pools' configs by the hyperparameters whose draws they have in common."""
    size, groups = len(first.merit), np.zeros(2 * len(first.merit), int)
    if size != len(second.merit):
        return None
    for column in np.vstack([first.codes, second.codes]).T:
        finer = joined(groups, column)
        if finer.any() and np.array_equal(np.sort(finer[:size]), np.sort(finer[size:])):
            groups = finer
    return [groups[:size], groups[size:]] if groups.any() else None


def _before_selection(grid: Grid, rows: pd.DataFrame, winners: pd.DataFrame) -> pd.DataFrame:
    """A method's configs, each with its gap to the winner on the seeds and tasks that both had."""
    values = grid.sign * rows.pivot(index="config", columns=["task", "seed"], values=grid.metric)
    values = values.replace([np.inf, -np.inf], np.nan)
    if grid.score_rule == "final":
        values = values[rows["task"].max()]
    winner = values.reindex(winners["config"]).iloc[-1]
    gaps = (values - winner).mean(axis="columns").clip(upper=0)
    gaps = gaps.fillna(gaps.min()).fillna(0)
    configs = rows.drop_duplicates("config")[list(grid.configs.columns)]
    return configs.assign(merit=configs["config"].map(gaps)).sort_values("merit")
