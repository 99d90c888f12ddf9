"""A permutation test of whether a hyperparameter moves the score.

Values are permuted only among configs of one optimiser, so that Adam's betas get no credit for
Adam, and a learning rate counts as another value under another optimiser. Paired searches give all
methods the same values, so their configs are permuted alike and do not count as separate evidence.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from studies.resampling.selection import Draws
from studies.table.grid import ALL
from studies.table.searches import joined

_DEALS = 2000
_FAR = 20
"""No score counts as further below the median than this many times the best is above it."""
_MOST_VALUES, _BINS = 12, 5

Codes = Int[np.ndarray, " config"]


@dataclass(frozen=True)
class SearchedConfigs:
    """One method's configs.

    Attributes:
        values: A column for each hyperparameter that the method has.
        branches: Equal where configs have one optimiser and the same hyperparameters.
        merit: Their scores, with higher better.
    """

    values: pd.DataFrame
    branches: Codes
    merit: Float[np.ndarray, " config"]

    @cached_property
    def varied(self) -> dict[str, Codes]:
        """The `categories` of each hyperparameter that has several values."""
        found = {str(name): categories(self.values[name]) for name in self.values}
        return {name: codes for name, codes in found.items() if codes.max() > 0}

    def groups(self, name: str) -> tuple[Codes, Codes]:
        """Numbers the configs by their value, and by the group within which values are permuted."""
        codes = self.varied[name]
        nested = joined(self.branches, codes)
        # What is constant in every branch is the optimiser itself.
        if nested.max() == self.branches.max():
            return codes + 1, np.zeros_like(codes)
        return nested, self.branches


def categories(values: pd.Series) -> Codes:
    """Returns a code per value, and -1 where a config has none. A range is cut into fifths."""
    if values.dtype != object and values.nunique() > _MOST_VALUES:
        return pd.factorize(np.ceil(values.rank().to_numpy() * _BINS / values.count()))[0]
    return pd.factorize(values)[0]


def p_values(
    searches: Mapping[str, SearchedConfigs], level: float, draws: Draws
) -> dict[tuple[str, str], float]:
    """Tests each method's hyperparameters, and under `ALL` those of the methods together.

    The p-values allow for the number of hyperparameters. A strong one hides the others, so once
    one passes `level`, the others are tested among configs that agree in it.
    """
    names = sorted({name for search in searches.values() for name in search.varied})
    found = _tested(searches, names, None, draws)
    together = {name: found[ALL, name] for name in names}
    strongest = min(together, key=together.__getitem__)
    if together[strongest][0] < level:
        others = _tested(searches, [name for name in names if name != strongest], strongest, draws)
        found |= {key: min(found[key], test) for key, test in others.items()}
    return {key: p_value for key, (p_value, _) in found.items()}


def _tested(
    searches: Mapping[str, SearchedConfigs], names: list[str], given: str | None, draws: Draws
) -> dict[tuple[str, str], tuple[float, float]]:
    """Returns each p-value with a tie-breaker, which is lower for the stronger effect."""
    spreads: dict[str, dict[str, Float[np.ndarray, " deal"]]] = {}
    for name in names:
        having = {method: search for method, search in searches.items() if name in search.varied}
        units = _units(having)
        keys = draws.random.random((_DEALS, 1 + max(map(np.max, units.values()))))
        for method, search in having.items():
            spread = _spread(search, name, given, units[method], keys)
            spreads.setdefault(method, {})[name] = spread
            spreads.setdefault(ALL, {})[name] = spreads.get(ALL, {}).get(name, 0) + spread
    found = {}
    for method, by_name in spreads.items():
        roots = np.cbrt(list(by_name.values())).round(
            9
        )  # This makes a sum of squares about normal.
        standing = (roots - roots.mean(axis=1, keepdims=True)).round(9)
        standing /= np.maximum(roots.std(axis=1, keepdims=True), 1e-6)
        for name, real in zip(by_name, standing[:, 0], strict=True):
            found[method, name] = float(np.mean(standing.max(axis=0) >= real)), -real
    return found


def _units(searches: Mapping[str, SearchedConfigs]) -> dict[str, Codes]:
    """Numbers the configs so that those with the same shared values have one number."""
    shared = sorted(set.intersection(*(set(search.varied) for search in searches.values())))
    rows = pd.concat({m: it.values[shared].astype(object).map(str) for m, it in searches.items()})
    repeat = rows.groupby([rows.index.get_level_values(0), *shared]).cumcount()
    numbers = rows.groupby([*shared, repeat], sort=False).ngroup()
    return {method: np.asarray(numbers.loc[method]) for method in searches}


def _spread(
    search: SearchedConfigs,
    name: str,
    given: str | None,
    units: Codes,
    keys: Float[np.ndarray, "deal unit"],
) -> Float[np.ndarray, " deal"]:
    """Returns the between-values sum of squares: as observed, and then after each permutation."""
    values, strata = search.groups(name)
    if given in search.varied:
        strata = joined(strata, search.groups(str(given))[0])
    scores = _standardised(search.merit)
    centred = scores - np.bincount(strata, scores)[strata] / np.bincount(strata)[strata]
    places = np.lexsort([units, strata])
    dealt = np.vstack([places, np.argsort(strata + keys[:, units], axis=1)])
    members = np.eye(values.max() + 1)[values[places]]
    return (np.square(centred[dealt] @ members) / np.maximum(members.sum(axis=0), 1)).sum(axis=1)


def _standardised(merit: Float[np.ndarray, " config"]) -> Float[np.ndarray, " config"]:
    """Scores of unit variance, which a loss that has blown up does not swamp."""
    middle = np.median(merit)
    floor = middle - _FAR * (merit.max() - middle) if merit.max() > middle else -np.inf
    clipped = np.maximum(merit, floor)
    return (clipped - middle) / (clipped.std() or 1)
