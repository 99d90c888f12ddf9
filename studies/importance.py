"""Which hyperparameters matter? Appendix C of the paper.

PED-ANOVA (Watanabe et al., 2023) asks how differently a hyperparameter is distributed among the
best tenth of the configs than among all. Noise alone gives a hyperparameter with more values a
larger share, so each share is shown with a null control. The best tenth of a small search is two
configs, so the answer rests on a permutation test of all configs, in `studies.resampling.effects`.
"""

import math
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from studies import schema
from studies.figures import bars
from studies.report.brief import Brief, verdict
from studies.report.ranges import Searched
from studies.report.report import Plot, Report, stacked
from studies.resampling import effects
from studies.resampling.effects import SearchedConfigs
from studies.resampling.intervals import LEVEL, spread
from studies.resampling.noise import NOISE_LEVEL, configs_differ
from studies.resampling.online import p_values
from studies.resampling.selection import Draws, settled
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.searches import branches, optimizers
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import NULL_CONTROL, listing

_MATTERS, _MOST_ROWS = "matters", 6

Divergences = dict[str, Float[np.ndarray, " table"]]
"""For each hyperparameter: on the real scores first, then on each shuffle of them."""


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Measures each hyperparameter's importance by PED-ANOVA, and tests whether it matters.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of shuffles of the configs' scores in the null control.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `importance` has each hyperparameter's importance, p-value and verdict, by
            method and over all methods. The figures are `importance` and `importance_by_method`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid in which a method's configs
            differ in an `hp.NAME` column.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("importance", _lacks)
    tables = [_table(grid, Draws(draws, seed), _level(grid, len(grids))) for grid in grids]
    tables = [_judged(*pair, len(grids)) for pair in zip(grids, tables, strict=True)]
    importance = stacked(tables)
    overall = importance[importance["method"] == ALL]
    caption = (
        "Hatched: a hyperparameter that only some methods have. Grey: the mean and the middle 95% "
        f"of the null control. {NULL_CONTROL}"
    )
    findings = {grid.setting: _finding(grid, it) for grid, it in zip(grids, tables, strict=True)}
    return Report(
        name="importance",
        question="Which hyperparameters matter?",
        findings=findings,
        **_printed(Brief(sweep), importance),
        tables={"importance": importance},
        plots={
            "importance": Plot(
                f"PED-ANOVA importance, averaged over the methods that have each. {caption}",
                partial(bars.importance, sweep, overall),
            ),
            "importance_by_method": Plot(
                "The PED-ANOVA importance of each method's hyperparameters. An arrow marks a "
                f"best value at an end of its range. {caption}",
                partial(bars.importance, sweep, importance[importance["method"] != ALL]),
                after="Figure 8",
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


def _level(grid: Grid, settings: int) -> float:
    # With one seed nothing else shows that the configs differ, so this test must be strict.
    return (1 - LEVEL if grid.seeds > 1 else NOISE_LEVEL) / settings


def _searches(grid: Grid) -> dict[str, SearchedConfigs]:
    merit = settled(grid.selection().mean(axis=1))
    return {
        method: SearchedConfigs(
            _hyperparameters(grid, span), branches(grid.configs.iloc[span]), merit[span]
        )
        for method, span in grid.tuned.items()
    }


def _table(grid: Grid, draws: Draws, level: float) -> pd.DataFrame:
    searches = _searches(grid)
    raw: dict[str, Divergences] = {}
    details: dict[tuple[str, str], dict[str, object]] = {}
    for method, search in searches.items():
        values, own = search.values, search.merit
        top = own >= np.sort(own)[-math.ceil(len(own) / 10)]
        tops = np.vstack([top, draws.random.permuted(np.tile(top, (draws.count, 1)), axis=1)])
        raw[method] = {
            name: _divergence(effects.categories(values[name]), tops) for name in values.columns
        }
        best = int(draws.best(own))
        for name in values.columns:
            edge = _edge(grid, method, values[name], best)
            details[method, name] = {"best_value": values[name].iloc[best], "edge": edge}
    shares = {method: _shares(divergences) for method, divergences in raw.items()}
    names = sorted({name for _, name in details})
    having = {name: [method for method in raw if name in raw[method]] for name in names}
    shares[ALL] = {name: np.mean([shares[m][name] for m in having[name]], axis=0) for name in names}
    tested, rows = effects.p_values(searches, level, draws), []
    for method in shares:
        for name in shares[method]:
            share = shares[method][name]
            rows.append(
                {
                    "setting": grid.setting,
                    "method": method,
                    "hyperparameter": name,
                    "importance": share[0],
                    **spread("shuffled", share[1:]),
                    "p_value": tested.get((method, name), 1.0),
                    "method_specific": len(having[name]) < len(grid.tuned),
                    **details.get((method, name), {"best_value": None, "edge": ""}),
                }
            )
    return pd.DataFrame(rows)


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
    """Scales the divergences to sum to 1. If all are 0, as when configs tie, they share equally."""
    total = np.sum(list(raw.values()), axis=0)
    some = total > 1e-20
    return {
        name: np.where(some, raw[name] / np.where(some, total, 1), 1 / len(raw)) for name in raw
    }


def _edge(grid: Grid, method: str, own: pd.Series, best: int) -> str:
    """Whether the best config's value is the "lowest" or "highest" that its optimiser is offered.

    Without a manifest, that is judged by what any method has tried under that optimiser.
    """
    index, name = grid.methods[method].start + best, str(own.name)
    config = grid.configs.iloc[index]
    if own.dtype == object or pd.isna(own.iloc[best]):
        return ""
    if declared := grid.searches.declared(method, name, config):
        return Searched.declared(declared).edge(own.iloc[best])
    optimizer = optimizers(grid.configs)
    tried = grid.configs[schema.HP + name][optimizer == optimizer[index]]
    return Searched.tried(pd.to_numeric(tried, errors="coerce").dropna()).edge(own.iloc[best])


def _ahead(grid: Grid, method: str, name: str, search: SearchedConfigs, level: float) -> bool:
    """Whether the best config beats its optimiser's best at another value, beyond noise."""
    best, scores = int(search.merit.argmax()), grid.selection()[grid.methods[method]]
    values = effects.categories(search.values[name])
    others = np.flatnonzero((search.branches == search.branches[best]) & (values != values[best]))
    if not len(others) or grid.seeds == 1:
        return bool(len(others))
    lead = scores[best] - scores[others[search.merit[others].argmax()]]
    return bool(p_values(lead[:, None])[0] < level)


def _under(search: SearchedConfigs) -> str:
    """As in " with adam", where the search has several optimisers."""
    tried = search.values.get("optimizer", pd.Series())
    return f" with {tried.iloc[search.merit.argmax()]}" if tried.nunique() > 1 else ""


def _span(grid: Grid, name: str, searches: dict[str, SearchedConfigs]) -> float:
    """How far apart a hyperparameter's best and worst values are, as a mean over methods."""
    merit, gaps = grid.merit().mean(axis=1), []
    for method, search in searches.items():
        if name in search.varied:
            values, strata = search.groups(name)
            means = pd.Series(merit[grid.methods[method]]).groupby([strata, values]).mean()
            within = means.groupby(level=0)
            gaps.append((within.max() - within.min()).max())
    return float(np.mean(gaps)) if gaps else np.nan


def _judged(grid: Grid, table: pd.DataFrame, settings: int) -> pd.DataFrame:
    """Adds each hyperparameter's `gap` and `verdict`, and whether to `widen` its range."""
    searches, pairs = _searches(grid), table[["method", "hyperparameter"]].to_numpy()
    matters = table["p_value"] < _level(grid, settings)
    matters &= grid.seeds == 1 or configs_differ(grid, settings)
    found = table.loc[matters & (table["method"] == ALL), "hyperparameter"]
    edges = (table["edge"] != "") & table["hyperparameter"].isin(found)
    return table.assign(
        gap=[_span(grid, name, searches if m == ALL else {m: searches[m]}) for m, name in pairs],
        verdict=np.where(matters, _MATTERS, UNDECIDED),
        widen=[
            edge and _ahead(grid, method, name, searches[method], (1 - LEVEL) / edges.sum())
            for edge, (method, name) in zip(edges, pairs, strict=True)
        ],
    )


def _printed(brief: Brief, table: pd.DataFrame) -> dict[str, Any]:
    focused = brief.focus in set(table["method"])
    rows = table[table["method"] == (brief.focus if focused else ALL)].dropna(subset="gap")
    rows = rows.sort_values(["setting", "p_value", "gap"], ascending=[True, True, False])
    found = rows[rows["verdict"] == _MATTERS]
    score = f"score of {brief.labels.method(brief.focus)}" if focused else "score"
    short = f"The data cannot tell which hyperparameters the {score} depends on."
    advice = "Next: search more configs, or use study=sensitivity search=grid."
    if len(found):
        where = brief.where_each(found, ["hyperparameter"])
        short = f"The {score} depends on {listing(sorted(set(found['hyperparameter'])), 4)}{where}."
        advice = "Next: study=sensitivity shows the score at each value."
    if len(narrow := (own := brief.subjects(table[table["method"] != ALL]))[own["widen"]]):
        names = listing(sorted(set(narrow["hyperparameter"])), 3)
        whose = brief.who(narrow["method"], 2)
        advice = f"Next: widen the range of {names}. The best value is at its edge for {whose}."
    shown = rows.groupby("setting").head(max(2, _MOST_ROWS // rows["setting"].nunique()))
    summary = brief.by_setting(
        {"setting": row["setting"], "Hyperparameter": row["hyperparameter"]}
        | {"Gap": brief.shown(row["gap"], row["setting"]), "Verdict": verdict(row["verdict"])}
        for row in shown.to_dict("records")
    )
    legend = f"The gap in {brief.sweep.measure} between the best and the worst value:"
    return {"short": short, "summary": summary, "legend": legend, "advice": advice}


def _finding(grid: Grid, table: pd.DataFrame) -> str:
    found = table[(table["method"] == ALL) & (table["verdict"] == _MATTERS)].sort_values(
        ["p_value", "importance"], ascending=[True, False]
    )
    if found.empty:
        return (
            "The data cannot tell: no hyperparameter moves the score more than it does when its "
            "values are dealt to the configs at random. Search more configs."
        )
    gaps = (
        f"{grid.shown(gap)} for {name}" for name, gap in found[["hyperparameter", "gap"]].to_numpy()
    )
    finding = (
        f"The score depends on {listing(found['hyperparameter'])}. Under one optimiser, the gap in "
        f"{grid.measure} between the best and the worst value is {listing(gaps)}."
    )
    if grid.searches.adaptive:
        finding += " The search was adaptive, so one of them may only go along with another."
    edges, searches = table[table["widen"] & table["method"].isin(grid.contenders)], _searches(grid)
    edges = edges.assign(under=[_under(searches[method]) for method in edges["method"]])
    widen = [
        f"the {edge} {name} tried{under} for {listing(sorted(rows['method']))}"
        for (name, edge, under), rows in edges.groupby(["hyperparameter", "edge", "under"])
    ]
    return (
        f"{finding} Widen the range: the best config has {'; '.join(widen)}." if widen else finding
    )
