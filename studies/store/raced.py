"""The rows of a race. Only its winners' held-out trials are free of selection."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from studies import schema
from studies.store import folder, fresh

SELECTION, HELD_OUT = "selection", "held_out"
REPEAT_SELECTION, REPEAT_HELD_OUT = "repeat_selection", "repeat_held_out"
STAGED_NOTE = (
    "a few configs have more seeds than the search, so methods are compared on those later seeds, "
    "and configs on the search's."
)
NOTE = (
    "this was a race, so only each method's winner is used, on the seeds that selection never saw."
)


def with_races(results: pd.DataFrame, path: epath.Path) -> pd.DataFrame:
    """A folder's rows, with a race's in their place until its whole grid has been trained.

    The trials that `search=settle` added are kept in either case, and marked.
    """
    races = folder.read_races(path)
    # In a folder that was put together by hand, a large seed means nothing.
    ours = folder.read_manifest(path).launched
    if not ours or not (added := results["seed"] >= fresh.FIRST_SEED).any():
        return _raced(results, races)
    parts = _raced(results[~added], races), as_repeats(results[added])
    table = pd.concat([part for part in parts if len(part)], ignore_index=True)
    return table.drop_duplicates([*schema.TRIAL, "task"], ignore_index=True)


def as_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Marks rows of `search=settle` that belong to no grid."""
    roles = np.where(fresh.selects(rows["seed"]), REPEAT_SELECTION, REPEAT_HELD_OUT)
    return rows.assign(**{schema.RACE: roles})


def without_repeats(rows: pd.DataFrame) -> pd.DataFrame:
    """Returns the rows that `as_repeats` has not marked."""
    if schema.RACE not in rows:
        return rows
    return rows[~rows[schema.RACE].isin([REPEAT_SELECTION, REPEAT_HELD_OUT])]


def for_grids(rows: pd.DataFrame) -> pd.DataFrame:
    """One setting's rows, with only those fresh seeds that all of its chosen configs have."""
    rows = without_repeats(rows)
    if (seeds := _fresh_seeds(rows)).empty:
        return rows
    return rows.drop(seeds.index[seeds > seeds.groupby(rows["method"]).max().min()])


def notes(rows: pd.DataFrame) -> list[str]:
    """Returns the note on one setting's raced rows, or none after `search=settle`."""
    return [NOTE] if _fresh_seeds(rows).empty else []


def pairs(table: pd.DataFrame) -> set[tuple[str, str]]:
    """The (setting, method) pairs that were raced."""
    if schema.RACE not in table:
        return set()
    raced = table.loc[table[schema.RACE].isin([SELECTION, HELD_OUT]), ["setting", "method"]]
    return set(map(tuple, raced.drop_duplicates().to_numpy()))


def later_seeds(rows: pd.DataFrame) -> pd.Series | None:
    """Marks the rows of seeds that only each method's best few configs were given after a search.

    Returns None if one setting's `rows` are not of that kind.
    """
    trials = rows[["method", "config", "seed"]].drop_duplicates()
    configs = trials.groupby("method")["config"].nunique()
    holders = trials["seed"].value_counts()
    searched = holders.index[holders == configs.sum()]
    finalists = trials[~trials["seed"].isin(searched)].groupby("method")["config"].nunique()
    tuned = configs.index[configs > 1]
    if searched.empty or tuned.empty or len(finalists) < len(configs):
        return None
    return ~rows["seed"].isin(searched) if (2 * finalists[tuned] <= configs[tuned]).all() else None


def _raced(results: pd.DataFrame, races: pd.DataFrame) -> pd.DataFrame:
    if races.empty:
        return results
    done = set(results[list(schema.TRIAL)].drop_duplicates().itertuples(index=False, name=None))
    raced: list[Any] = [
        pair
        for pair, rows in races.groupby(["setting", "method"])
        if not done.issuperset(_whole_grid(rows))
    ]
    if not raced:
        return results
    parts = results[~_among(results, raced)], races[_among(races, raced)]
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def _whole_grid(race: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Yields the trials of the full grid that replaces a race. Fresh seeds count as one seed."""
    *names, seeds = (race[name].unique() for name in schema.TRIAL)
    own = seeds[seeds < fresh.FIRST_SEED]
    return itertools.product(*names, own if len(own) == len(seeds) else range(len(own) + 1))


def _fresh_seeds(rows: pd.DataFrame) -> pd.Series:
    """The seeds of the rows in which `search=settle` scored the chosen configs."""
    if schema.RACE not in rows:
        return pd.Series()
    seeds = pd.Series(pd.to_numeric(rows["seed"][rows[schema.RACE] == HELD_OUT], errors="coerce"))
    return seeds[seeds >= fresh.FIRST_SEED]


def _among(table: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.Series:
    found = pd.MultiIndex.from_frame(table[["setting", "method"]]).isin(pairs)
    return pd.Series(found, table.index)
