"""Which hyperparameters matter? Appendix C of the paper.

PED-ANOVA (Watanabe et al., 2023) asks how differently a hyperparameter is distributed among the
best tenth of the configs than among all. Noise alone gives a hyperparameter with more values a
larger share, so each stands beside what shuffled scores give.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from studies import schema
from studies.figures import bars
from studies.report.report import Plot, Report, stacked
from studies.resampling.intervals import LEVEL, spread
from studies.resampling.noise import NOISE_LEVEL, configs_differ
from studies.resampling.selection import Draws, settled
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.wording import listing

__all__ = ["run"]

_MOST_VALUES, _BINS = 12, 5

Divergences = dict[str, Float[np.ndarray, " table"]]
"""For each hyperparameter: on the real scores first, then on each shuffle of them."""


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """PED-ANOVA for each method, against `draws` shuffles of its configs' scores."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("importance", _lacks)
    tables = [_table(grid, Draws(draws, seed)) for grid in grids]
    importance = stacked(tables)
    overall = importance[importance["method"] == ALL]
    caption = (
        "Hatched: a hyperparameter that only some methods have. Grey: the mean of shuffled scores, "
        "and their 2.5th to 97.5th percentile."
    )
    largest = overall.sort_values(["setting", "importance"], ascending=[True, False])
    columns = ["setting", "hyperparameter", "importance", "shuffled", "p_value"]
    return Report(
        name="importance",
        question="Which hyperparameters matter?",
        findings={
            grid.setting: _finding(grid, table, len(grids))
            for grid, table in zip(grids, tables, strict=True)
        },
        summary=largest.groupby("setting").head(4)[columns],
        tables={"importance": importance},
        plots={
            "importance": Plot(
                f"PED-ANOVA importance, averaged over the methods that have each. {caption}",
                partial(bars.importance, sweep, overall),
            ),
            "importance_by_method": Plot(
                f"The paper's Figure 8: the same for each method. {caption} An arrow marks a best "
                "value that is the lowest or the highest tried.",
                partial(bars.importance, sweep, importance[importance["method"] != ALL]),
            ),
        },
        notes=notes,
    )


def _lacks(grid: Grid) -> str | None:
    searched = (_hyperparameters(grid, span) for span in grid.methods.values())
    if not any((values.nunique() > 1).any() for values in searched):
        return "`hp.NAME` columns whose values differ between a method's configs"
    return shortfall(grid, configs=2)


def _hyperparameters(grid: Grid, span: slice) -> pd.DataFrame:
    """The hyperparameters that one method has, as numbers wherever they all are."""
    configs = grid.configs.iloc[span]
    columns = {}
    for name in schema.hyperparameters(configs.columns):
        if (values := configs[name]).notna().any():
            numbers = pd.to_numeric(values, errors="coerce")
            numeric = numbers.count() == values.count() and values.dtype != bool
            columns[name.removeprefix(schema.HP)] = numbers if numeric else values.astype(object)
    return pd.DataFrame(columns)


def _table(grid: Grid, draws: Draws) -> pd.DataFrame:
    scores = settled(grid.scores().mean(axis=1))
    raw: dict[str, Divergences] = {}
    details: dict[tuple[str, str], dict[str, object]] = {}
    for method, span in grid.tuned.items():
        values, own = _hyperparameters(grid, span), scores[span]
        top = own >= np.sort(own)[-math.ceil(len(own) / 10)]
        tops = np.vstack([top, draws.random.permuted(np.tile(top, (draws.count, 1)), axis=1)])
        raw[method] = {
            name: _divergence(_categories(values[name]), tops) for name in values.columns
        }
        best = int(draws.best(own))
        details |= {(method, name): _best_value(values[name], best) for name in values.columns}
    shares = {method: _shares(divergences) for method, divergences in raw.items()}
    names = sorted({name for _, name in details})
    having = {name: [method for method in raw if name in raw[method]] for name in names}
    for each in (raw, shares):
        each[ALL] = {name: np.mean([each[m][name] for m in having[name]], axis=0) for name in names}
    rows = []
    for method, divergences in raw.items():
        for name, p_value in _p_values(divergences).items():
            share = shares[method][name]
            rows.append(
                {
                    "setting": grid.setting,
                    "method": method,
                    "hyperparameter": name,
                    "importance": share[0],
                    **spread("shuffled", share[1:]),
                    "p_value": p_value,
                    "method_specific": len(having[name]) < len(grid.tuned),
                    **details.get((method, name), {"best_value": None, "edge": ""}),
                }
            )
    return pd.DataFrame(rows)


def _categories(values: pd.Series) -> Int[np.ndarray, " config"]:
    """A code per value, and -1 where the config has none. A continuous range is cut into fifths."""
    if values.dtype != object and values.nunique() > _MOST_VALUES:
        return pd.factorize(np.ceil(values.rank().to_numpy() * _BINS / values.count()))[0]
    return pd.factorize(values)[0]


def _divergence(
    codes: Int[np.ndarray, " config"], top: Bool[np.ndarray, "table config"]
) -> Float[np.ndarray, " table"]:
    """PED-ANOVA's unnormalised importance, for each choice of the top configs."""
    indicator = (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
    among_top, among_all = top @ indicator, indicator.sum(axis=0)
    overall = _smoothed(among_all)
    pearson = (np.square(_smoothed(among_top) - overall) / overall).sum(axis=-1)
    # (|T|/N)² α²/β, where α and β are the shares of T and of all configs that have a value.
    return pearson * among_top.sum(axis=-1) ** 2 / (len(codes) * among_all.sum())


def _smoothed(counts: Float[np.ndarray, "*table value"]) -> Float[np.ndarray, "*table value"]:
    values, total = counts.shape[-1], counts.sum(axis=-1, keepdims=True)
    prior = 1 / ((counts > 0).sum(axis=-1, keepdims=True) + 1)
    return ((counts + total * prior) / (1 + values * prior) + 1 / values) / (total + 1)


def _shares(raw: Divergences) -> Divergences:
    """Where nothing diverges at all, as when all configs tie, the shares are equal."""
    total = np.sum(list(raw.values()), axis=0)
    some = total > 1e-20
    return {
        name: np.where(some, raw[name] / np.where(some, total, 1), 1 / len(raw)) for name in raw
    }


def _p_values(raw: Divergences) -> dict[str, float]:
    """How often a shuffle makes any hyperparameter stand out as far as this one does."""
    standing = {
        name: ((values - values.mean()) / max(values.std(), 1e-12)).round(6)
        for name, values in raw.items()
    }
    furthest = np.max(list(standing.values()), axis=0) if raw else 0
    return {name: float(np.mean(furthest >= values[0])) for name, values in standing.items()}


def _best_value(values: pd.Series, best: int) -> dict[str, object]:
    """The best config's value, and whether a wider range might hold a better one."""
    value, edge = values.iloc[best], ""
    # Two values are both edges, and there is nothing to try below a strength of zero.
    if values.dtype != object and values.nunique() > 2 and value != 0:
        edge = {values.min(): "lowest", values.max(): "highest"}.get(value, "")
    return {"best_value": value, "edge": edge}


def _finding(grid: Grid, table: pd.DataFrame, settings: int) -> str:
    overall = table[table["method"] == ALL].sort_values("importance", ascending=False)
    # With one seed nothing else shows that the configs differ, so this test must be strict.
    found = overall[overall["p_value"] < (1 - LEVEL if grid.seeds > 1 else NOISE_LEVEL)]
    if found.empty or (grid.seeds > 1 and not configs_differ(grid, settings)):
        return (
            "The data cannot tell: no hyperparameter sets the best configs apart more than it does "
            "with shuffled scores. Search more configs."
        )
    shares = (
        f"{row['hyperparameter']} ({row['importance']:.0%} of the importance)"
        for row in found.to_dict("records")
    )
    finding = f"Beyond noise, the best configs are set apart by {listing(shares)}."
    edges = table[(table["edge"] != "") & table["hyperparameter"].isin(found["hyperparameter"])]
    widen = [
        f"the {edge} {name} tried for {listing(sorted(rows['method']))}"
        for (name, edge), rows in edges.groupby(["hyperparameter", "edge"])
    ]
    return (
        f"{finding} Widen the range: the best config has {'; '.join(widen)}." if widen else finding
    )
