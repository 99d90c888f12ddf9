"""Which chosen configs lie at the edge of a searched range, and the key that widens it.

A baseline whose best learning rate is the highest one tried may be undertuned, which makes every
other method look better than it is.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from studies import schema
from studies.report.brief import Brief
from studies.report.ranges import HIGHEST, Searched
from studies.report.report import Report, stacked
from studies.resampling import search
from studies.table.grid import Grid
from studies.table.searches import optimizers
from studies.text.wording import listing

_COLUMNS = ["setting", "method", "hyperparameter", "value", "edge", "lead", "rising", "key"]
_MOST_KEYS = 3
_TREND_LEVEL = 0.01

Tried = dict[str, pd.DataFrame]
"""Each method's configs, with their scores in the column `merit`, where higher is better."""


def added(report: Report, brief: Brief) -> Report:
    """Adds the table `edges` to a comparison, with findings and advice on what to widen."""
    sweep, findings, tables, keys = brief.sweep, dict(report.findings), [], {}
    for grid in sweep.grids:
        if grid.setting in findings and len(found := _table(grid)):
            baseline = sweep.baseline(grid)
            rising = _rising(found[found["method"].isin(grid.contenders)], baseline)
            sentences = _in_words(rising, baseline)
            advised = rising["method"].isin([baseline, brief.focus])
            # With another search space for the baseline, the shipped rows would not be comparable.
            if "leaderboard" in report.tables:
                advised &= rising["key"].str.startswith(f"hp.{_prefix(str(brief.focus))}")
            for row in rising[advised].itertuples():
                keys.setdefault(str(row.key).partition("=")[0], (row.method, row.key))
            findings[grid.setting] = " ".join([findings[grid.setting], *sentences])
            tables.append(found)
    if not tables:
        return report
    advice = report.advice
    if keys:
        methods, wider = zip(*list(keys.values())[:_MOST_KEYS], strict=True)
        advice = (
            f"{brief.who(methods)} may be undertuned. Add {shlex.join(wider)}\n{advice}".strip()
        )
    named = {**report.tables, "edges": stacked(tables)}
    return replace(report, findings=findings, tables=named, advice=advice)


def _table(grid: Grid) -> pd.DataFrame:
    """Returns a row for each hyperparameter in which a method's best config lies at an edge.

    `lead` is that config's score over the best of its optimiser's configs away from that edge.
    The score is `rising` if the lead exceeds the tolerance and can be put down to that
    hyperparameter, which is always assumed of the learning rate.
    """
    chosen, tried, rows = grid.selection().mean(axis=1), search.tried(grid), []
    for method, span in grid.methods.items():
        label = grid.configs["config"].iloc[span.start + int(chosen[span].argmax())]
        rows += _rows(grid, method, tried, label)
    return pd.DataFrame(rows, columns=pd.Index(_COLUMNS))


def _rising(edges: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    """The edges at which the score is still rising, with learning rates first."""
    own, rate = edges["method"] == baseline, edges["hyperparameter"] == "lr"
    rising = edges["rising"] | (own & rate & (edges["lead"] > 0))
    return edges.assign(rate=rate)[rising].sort_values(
        ["rate", "lead", "method"], ascending=[False, False, True]
    )


def _in_words(edges: pd.DataFrame, baseline: str | None) -> list[str]:
    """Names these edges, with the baseline's first."""
    sentences = []
    if len(found := edges[edges["method"] == baseline]):
        ends = listing(
            f"the {row.edge} {row.hyperparameter} ({row.value:g})" for row in found.itertuples()
        )
        sentences.append(
            f"The baseline may be undertuned: the best config of {baseline} is at the edge of its "
            f"range, with {ends}. Widen it with {' '.join(map(shlex.quote, found['key']))}."
        )
    others = edges[edges["method"] != baseline].groupby(
        ["key", "edge", "hyperparameter"], sort=False
    )
    named = [
        f"the {edge} {name} for {listing(sorted(rows['method']))} "
        f"(widen with {shlex.quote(str(key))})"
        for (key, edge, name), rows in others
    ]
    if named:
        more = f" The table edges has {len(named) - _MOST_KEYS} more." * (len(named) > _MOST_KEYS)
        sentences.append(
            f"Best configs at the edge of their range have {'; '.join(named[:_MOST_KEYS])}.{more}"
        )
    return sentences


def _rows(grid: Grid, method: str, tried: Tried, label: str) -> Iterator[tuple[object, ...]]:
    configs = tried[method]
    if not (best := configs["config"] == label).any():
        return
    winner, optimizer = configs[best].iloc[0], optimizers(configs)
    alike = configs[optimizer == optimizer[best.to_numpy()][0]]
    for column in schema.hyperparameters(configs.columns):
        values = pd.to_numeric(alike[column], errors="coerce").dropna()
        if winner.name not in values.index or values.nunique() < 2 or values.dtype == bool:
            continue
        name, value = column.removeprefix(schema.HP), values[winner.name]
        entry = grid.searches.declared(method, name, winner)
        searched = Searched.declared(entry) if entry else Searched.tried(values)
        if edge := searched.edge(value):
            away = alike.loc[values.index[values.map(searched.edge) != edge]]
            lead = winner["merit"] - away["merit"].max()
            rising = lead > grid.tolerance and (
                name == "lr"
                or _has_twin(winner, away, column)
                or _trend(values if edge == HIGHEST else -values, alike["merit"])
            )
            key = f"hp.{_owner(grid, tried, method, name, winner)}{name}={searched.widened(edge)}"
            yield grid.setting, method, name, value, edge, lead, rising, key


def _has_twin(winner: pd.Series, configs: pd.DataFrame, column: str) -> bool:
    """Whether one of the configs differs from the winner in that column alone, as in a grid."""
    rest = [name for name in schema.hyperparameters(winner.dropna().index) if name != column]
    return bool((configs[rest] == winner[rest]).all(axis="columns").any())


def _trend(values: pd.Series, merit: pd.Series) -> bool:
    """Whether the configs' merit rises with the values, by Spearman's test."""
    r, freedom = values.rank().corr(merit[values.index].rank()), len(values) - 2
    t = r * np.sqrt(freedom / max(1 - r**2, 1e-12))
    return bool(special.stdtr(freedom, -t) < _TREND_LEVEL)


def _owner(grid: Grid, tried: Tried, method: str, name: str, config: pd.Series) -> str:
    """Returns the prefix of the key that replaces a hyperparameter's values, as in `adam.`.

    Values that methods share are widened for all of them, which keeps their searches paired.
    """
    searches, optimizer = grid.searches, config.get(f"{schema.HP}optimizer")
    own = _prefix(method)
    common = f"{optimizer}." if isinstance(optimizer, str) else ""
    if "." in name:
        return ""
    if not (entry := searches.declared(method, name, config)):
        values = {frozenset(configs[schema.HP + name].dropna()) for configs in tried.values()}
        return common if len(values) == 1 else own
    others = [searches.declared(it, name, config) for it in searches.spaces if it != method]
    shared = bool(others) and all(it == entry for it in others)
    by_optimizer = any(space.get(name, entry) != entry for space in searches.spaces[method])
    return common if common and (shared or by_optimizer) else own


def _prefix(method: str) -> str:
    """Returns the start of a method's own keys: `cbp.`, also for `cbp@2` and `cbp:decay=0.9`."""
    return f"{re.split('[:@]', method)[0]}."
