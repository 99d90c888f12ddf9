"""Large pools of real scores, from which searches with a known truth are drawn.

A config's mean over its stored seeds counts as its true score, and a new seed is one of those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from pyarrow import parquet

from studies import schema
from studies.errors import InputError
from studies.resampling import race
from studies.resampling.selection import Draws, larger_half
from studies.store.raced import HELD_OUT, SELECTION
from studies.table.criterion import Criterion
from studies.table.grid import Grid
from studies.table.searches import Searches

HALVES: Sequence[str] = ("early", "late")
COLUMNS = ("table", "config", "seed", "lr", *HALVES)
"""The columns of an external file. `early` and `late` are a run's mean score in each half."""

METRIC = "score"

Scores = Float[np.ndarray, "config seed task"]


@dataclass(frozen=True)
class DrawnSearch:
    """Some configs' scores on new seeds, with each config's true score and its `hp.lr`."""

    scores: Scores
    truth: Float[np.ndarray, " config"]
    rates: Float[np.ndarray, " config"]

    def plus(self, gain: float) -> Self:
        return replace(self, scores=self.scores + gain, truth=self.truth + gain)

    @property
    def chosen(self) -> float:
        """The true score of the config that all seeds choose."""
        return float(self.truth[self.scores.mean(axis=(1, 2)).argmax()])


@dataclass(frozen=True)
class Population:
    """Configs in the order of their learning rates. The median scores 0, and the best 1."""

    scores: Scores

    @classmethod
    def of(cls, scores: Scores) -> Self:
        truth = scores.mean(axis=(1, 2))
        return cls((scores - np.median(truth)) / (truth.max() - np.median(truth) or 1))

    def search(
        self, configs: Int[np.ndarray, " config"], seeds: int, random: np.random.Generator
    ) -> DrawnSearch:
        """Returns those configs on new seeds, with learning rates that no other search shares."""
        drawn = random.integers(self.scores.shape[1], size=(len(configs), seeds))
        truth = self.scores[configs].mean(axis=(1, 2))
        return DrawnSearch(self.scores[configs[:, None], drawn], truth, random.random(len(configs)))

    def draw(self, configs: int, random: np.random.Generator) -> Int[np.ndarray, " config"]:
        return random.integers(len(self.scores), size=configs)

    def expected(self, configs: int, seeds: int, random: np.random.Generator) -> float:
        """Returns the mean true score of a search's choice, made on half of the seeds."""
        found = self.search(self.draw(1000 * configs, random), larger_half(seeds), random)
        best = found.scores.mean(axis=(1, 2)).reshape(-1, configs).argmax(axis=1)
        return float(found.truth.reshape(-1, configs)[np.arange(len(best)), best].mean())


def read(path: str) -> pd.DataFrame | None:
    """Returns a Parquet file that has the columns `COLUMNS`, or None for anything else."""
    try:
        names = parquet.read_schema(path).names
    except (OSError, ValueError):  # The reader of sweeps says what is wrong with it.
        return None
    if not set(COLUMNS) <= set(names):
        return None
    table = pd.read_parquet(path, columns=list(COLUMNS))
    sizes = table.groupby("table").agg({"config": "nunique", "seed": "nunique", "lr": "size"})
    whole = sizes["config"] * sizes["seed"] == sizes["lr"]
    if table.isna().any(axis=None) or not (whole & (sizes["config"] >= 20)).all():
        raise InputError(
            f"Each table of {path} needs at least 20 configs, with one row for each of its seeds "
            "and no empty cell."
        )
    return table


def from_table(table: pd.DataFrame, halves: Sequence[str] = HALVES) -> list[Population]:
    """Returns a population for each `table` of a file with the columns `COLUMNS`."""
    found = []
    for _, rows in table.groupby("table"):
        wide = (rows.pivot(index=["lr", "config"], columns="seed", values=it) for it in halves)
        found.append(Population.of(np.stack([it.to_numpy(float) for it in wide], axis=-1)))
    return found


def from_grids(grids: Sequence[Grid], halves: Sequence[str] = HALVES) -> list[Population]:
    """Returns a population for each setting of a sweep, with the configs of all its methods."""
    found = []
    for grid in grids:
        ordered = grid.oriented(grid.metric)[np.argsort(grid.configs["hp.lr"], kind="stable")]
        tasks = dict(zip(HALVES, np.array_split(ordered, 2, axis=-1), strict=True))
        found.append(Population.of(np.stack([tasks[it].mean(axis=-1) for it in halves], axis=-1)))
    return found


def rows(searches: Mapping[str, DrawnSearch], setting: str = "replay") -> pd.DataFrame:
    """Returns the results table of these searches, by method."""
    parts = []
    for method, search in searches.items():
        config, seed, task = np.indices(search.scores.shape).reshape(3, -1)
        labels = np.array([f"{setting} {number}" for number in range(len(search.scores))])
        columns = {"method": np.full(len(seed), method), "config": labels[config], "seed": seed}
        parts.append(
            columns | {"task": task, METRIC: search.scores.ravel(), "hp.lr": search.rates[config]}
        )
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pd.DataFrame({"setting": setting, **joined, "parameters": np.nan})


def grid(searches: Mapping[str, DrawnSearch], setting: str = "replay") -> Grid:
    """Returns the grid of `rows`, without the audit that would take most of a replay's time."""
    table, shape = rows(searches, setting), next(iter(searches.values())).scores.shape[1:]
    ends = np.cumsum([0, *(len(search.scores) for search in searches.values())]).tolist()
    methods = dict(zip(searches, map(slice, ends, ends[1:]), strict=True))
    index = np.arange(len(table)).reshape(-1, *shape)
    criterion = Criterion(METRIC, "max", METRIC)
    return Grid(setting, criterion, "mean", methods, index, table, Searches())


def race_roles(scores: Scores) -> tuple[Shaped[np.ndarray, "config seed task"], int]:
    """Returns what a race uses each score for, or "" if it never sees it, and the race's winner."""
    configs, seeds, tasks = scores.shape
    roles, alive = np.full(scores.shape, "", object), np.arange(configs)
    for entry in race.rounds(configs, seeds, tasks, "mean"):
        seen = alive[: entry.configs], slice(entry.seeds), slice(entry.tasks)
        roles[seen] = SELECTION
        alive = seen[0][race.ranking(scores[seen], -scores[seen], "mean", Draws(1, 0))]
    roles[alive[0], larger_half(seeds) :] = HELD_OUT
    return roles, alive[0]


def raced(searches: Mapping[str, DrawnSearch]) -> tuple[Grid, dict[str, float]]:
    """Returns the grid that a race of these searches leaves, and its winners' true scores."""
    whole = grid(searches)
    parts, winners = zip(*(race_roles(it.scores) for it in searches.values()), strict=True)
    roles = np.concatenate(parts, axis=None)
    table = whole.table.assign(**{schema.RACE: roles})
    index = np.flatnonzero(roles == HELD_OUT).reshape(len(searches), -1, whole.tasks)
    methods = {method: slice(place, place + 1) for place, method in enumerate(searches)}
    selection = Searches(selection=table[roles == SELECTION])
    truth = {m: float(searches[m].truth[it]) for m, it in zip(searches, winners, strict=True)}
    return replace(whole, methods=methods, rows=index, table=table, searches=selection), truth
