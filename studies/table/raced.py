"""The rows of a race. Only its winners' held-out trials are free of selection."""

import itertools
from typing import Any

import pandas as pd
from etils import epath

from studies import folder, schema

SELECTION, HELD_OUT = "selection", "held_out"
STAGED_NOTE = (
    "a few configs have more seeds than the search, so methods are compared on those later seeds, "
    "and configs on the search's."
)
NOTE = (
    "this was a race, so only each method's winner is used, on the seeds that selection never saw."
)


def with_races(results: pd.DataFrame, path: epath.Path) -> pd.DataFrame:
    """A folder's rows, with a race's in their place until its whole grid has been trained."""
    races = folder.read_races(path)
    if races.empty:
        return results
    done = set(results[list(schema.TRIAL)].drop_duplicates().itertuples(index=False, name=None))
    raced: list[Any] = [
        pair
        for pair, rows in races.groupby(["setting", "method"])
        if not done.issuperset(itertools.product(*(rows[name].unique() for name in schema.TRIAL)))
    ]
    if not raced:
        return results
    parts = results[~_among(results, raced)], races[_among(races, raced)]
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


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


def _among(table: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.Series:
    found = pd.MultiIndex.from_frame(table[["setting", "method"]]).isin(pairs)
    return pd.Series(found, table.index)
