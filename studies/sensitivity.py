"""How much does the score depend on each hyperparameter, when the others are tuned?

For each value, the best config that has it is chosen on some seeds and scored on the rest. In a
random search a value can look bad because of what was drawn beside it. There a hyperparameter
counts only if its values also order the configs more than chance would.
"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import special

from studies import schema
from studies.figures.sensitivity import by_hyperparameter
from studies.report.brief import Brief, verdict
from studies.report.report import Plot, Report, stacked
from studies.resampling import held_out, search
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import LEVEL, Limits
from studies.resampling.noise import configs_differ
from studies.resampling.paired import Estimate, holm
from studies.resampling.selection import Draws, larger_half
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.searches import branches
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import listing, spoken

_MOST_VALUES, _BINS = 8, 4
_FEW_CONFIGS, _MOST_ROWS = 3, 6
_SENSITIVE, _FLAT = "sensitive", "flat"


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Scores each value of each hyperparameter, with the others tuned on other seeds.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has the score at each value, and `effects` the gap between the best
            and the worst value, with a verdict. The figures `curves`, `curves_2` and so on show
            three hyperparameters each.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid with 2 seeds in which a
            method's configs differ in an `hp.NAME` column.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("sensitivity", _lacks)
    curves, effects = zip(
        *(_tables(it, Draws(draws, seed), len(grids)) for it in grids), strict=True
    )
    tables = {"effects": stacked(effects), "curves": stacked(curves)}
    by_setting = dict(zip((grid.setting for grid in grids), effects, strict=True))
    return Report(
        name="sensitivity",
        question="How much does the score depend on each hyperparameter?",
        findings={grid.setting: _finding(grid, by_setting[grid.setting]) for grid in grids},
        **_printed(Brief(sweep), tables["effects"]),
        tables=tables,
        plots=_plots(sweep, tables),
        notes=notes,
    )


def _varied(configs: pd.DataFrame) -> list[str]:
    return [name for name in schema.hyperparameters(configs.columns) if configs[name].nunique() > 1]


def _lacks(grid: Grid) -> str | None:
    if not any(_varied(grid.configs.iloc[span]) for span in grid.methods.values()):
        return "an `hp.NAME` column with at least 2 values for one method"
    return shortfall(grid, seeds=2)


def _tables(grid: Grid, draws: Draws, settings: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    selection, merit, pools = grid.selection(), grid.merit(), search.pools(grid)
    splits = held_out.splits(grid.seeds, larger_half(grid.seeds), draws)
    curves, effects = [], []
    for method, span in grid.methods.items():
        configs = grid.configs.iloc[span]
        for name in (varied := _varied(configs)):
            group, values = _groups(configs[name])
            members = [span.start + np.flatnonzero(group == index) for index in range(len(values))]
            tuned = HeldOut.stack(
                [held_out.chosen(selection[m], merit[m], splits) for m in members]
            )
            keys = {"setting": grid.setting, "method": method, "metric": grid.metric}
            keys["hyperparameter"] = name.removeprefix(schema.HP)
            drawn = len(varied) > 1 and not pools[method].complete
            counts = np.array(list(map(len, members)))
            sizes = {"value": values, "configs": counts, "untuned": drawn & (counts < _FEW_CONFIGS)}
            scores = Estimate.of(tuned).interval("score", grid.sign, Limits.of(grid.metric))
            curves.append(pd.DataFrame(keys | sizes | scores | {"drawn": drawn}))
            effect = _effect(tuned, values)
            if drawn:
                chance = _p_ordered(merit[span].mean(axis=1), group, branches(configs))
                effect["p_value"] = max(effect["p_value"], chance)
            effects.append(keys | effect | {"drawn": drawn})
    table = pd.DataFrame(effects)
    table["p_holm"] = holm(table["p_value"].to_numpy())
    flat = np.where(table.pop("bound") <= grid.tolerance, _FLAT, UNDECIDED)
    found = (table["p_holm"] < (1 - LEVEL) / settings) & (table["loss"] > grid.tolerance)
    told = np.where(found, _SENSITIVE, flat) if configs_differ(grid, settings) else UNDECIDED
    return pd.concat(curves), table.assign(verdict=told)


def _groups(values: pd.Series) -> tuple[Int[np.ndarray, " config"], list[str]]:
    """Each config's group, or -1 if it has no value. Draws from a range go into a few bins."""
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_VALUES:
        bins = pd.qcut(values.rank(method="dense"), _BINS, labels=False, duplicates="drop")
        codes = pd.factorize(bins, sort=True)[0]
        medians = [values[codes == index].median() for index in range(codes.max() + 1)]
        return codes, [f"{median:.3g}" for median in medians]
    codes, distinct = pd.factorize(values, sort=True)
    return codes, [
        f"{value:.10g}" if isinstance(value, float) else str(value) for value in distinct
    ]


def _effect(tuned: HeldOut, values: list[str]) -> dict[str, float | str]:
    """The best value against the worst. Any pair might have come out so, which the test allows."""
    first, second = np.triu_indices(len(values), 1)
    pairs = Estimate.of(tuned[first] - tuned[second])
    ends = pairs.interval("difference")
    return {
        "best": values[int(tuned.mean.argmax())],
        "worst": values[int(tuned.mean.argmin())],
        "loss": float(np.ptp(tuned.mean)),
        "bound": float(np.abs([ends["low"], ends["high"]]).max()),
        "p_value": min(1.0, float(pairs.p_value.min()) * len(first)),
    }


def _p_ordered(
    merit: Float[np.ndarray, " config"],
    group: Int[np.ndarray, " config"],
    branch: Int[np.ndarray, " config"],
) -> float:
    """Tests whether the groups differ in their configs' ranks under each optimiser (an F test)."""
    rows = pd.DataFrame({"merit": merit, "group": group, "branch": branch})[group >= 0]
    if rows.groupby("branch")["group"].nunique().max() == 1:  # This is the optimiser itself.
        rows = rows.assign(branch=0)
    ranks = rows.groupby("branch")["merit"].rank(pct=True)
    ranks -= ranks.groupby(rows["branch"]).transform("mean")
    within = ((ranks - ranks.groupby(rows["group"]).transform("mean")) ** 2).sum()
    between = (ranks**2).sum() - within
    groups = rows["group"].nunique()
    freedom = groups - 1, len(rows) - groups - rows["branch"].nunique() + 1
    if freedom[1] < 1 or between <= 1e-12:
        return 1.0
    # No ranking is rarer than one among all the ways to deal the values to the configs.
    sizes = rows["group"].value_counts().to_numpy()
    rarest = np.exp(
        special.gammaln([groups + 1, *(sizes + 1)]).sum() - special.gammaln(len(rows) + 1)
    )
    ratio = between / freedom[0] / max(within / freedom[1], 1e-12)
    return float(min(1, max(special.fdtrc(*freedom, ratio), rarest)))


def _finding(grid: Grid, effects: pd.DataFrame) -> str:
    sentences, control = [], effects["method"].isin(grid.controls)
    effects = effects if control.all() else effects[~control]
    sensitive = effects[effects["verdict"] == _SENSITIVE].sort_values(
        ["loss", "method"], ascending=[False, True]
    )
    for name, rows in sensitive.groupby("hyperparameter", sort=False):
        named = (
            f"{row['method']} loses {grid.shown(row['loss'])} at {name}={row['worst']} against "
            f"{name}={row['best']}"
            for row in rows.to_dict("records")
        )
        sentences.append(
            f"The score depends on {name}. In held-out {grid.measure}, with the other "
            f"hyperparameters tuned, {listing(named, 4)}."
        )
    flat = effects[effects["verdict"] == _FLAT].sort_values(["hyperparameter", "method"])
    if len(flat):
        named = (
            f"{name} for {listing(r['method'], 4)}" for name, r in flat.groupby("hyperparameter")
        )
        sentences.append(
            f"All values are within {grid.tolerance:g} of each other in {grid.measure}: "
            f"{'; '.join(named)}."
        )
    if len(rest := effects[effects["verdict"] == UNDECIDED]):
        whom = "the others" if sentences else "any hyperparameter"
        more = "configs, or search=grid" if rest["drawn"].any() else "seeds"
        sentences.append(f"The data cannot tell for {whom}: add {more}.")
    return " ".join(sentences)


def _printed(brief: Brief, effects: pd.DataFrame) -> dict[str, Any]:
    rows = brief.subjects(effects)
    rows = rows.sort_values(["setting", "p_value", "loss"], ascending=[True, True, False])
    found, undecided = (rows[rows["verdict"] == it] for it in (_SENSITIVE, UNDECIDED))
    several = rows["method"].nunique() > 1
    score = "score" if several else f"score of {brief.who(rows['method'])}"
    short = f"The data cannot tell which hyperparameters the {score} depends on."
    if len(found):
        names = listing(sorted(set(found["hyperparameter"])), 4)
        whose = " for some methods" * several
        if several and found["hyperparameter"].nunique() == 1:
            whose = f" for {brief.who(found['method'], 3)}"
        where = brief.where_each(found, ["method", "hyperparameter"])
        short = f"The {score} depends on {names}{whose}{where}."
    elif undecided.empty:
        short = f"The {score} is about the same at every value that was tried."
    advice = "Next: study=comparison sets the tuned methods against each other."
    if len(undecided):
        step = "use search=grid" if undecided["drawn"].any() else "add seeds"
        advice = f"Next: for a clearer answer, {step}."
    shown = rows.groupby("setting").head(max(2, _MOST_ROWS // rows["setting"].nunique()))
    summary = brief.by_setting(
        {"setting": row["setting"]}
        | ({"Method": brief.labels.method(row["method"])} if several else {})
        | {"Hyperparameter": row["hyperparameter"], "Best": row["best"], "Worst": row["worst"]}
        | {"Gap": brief.shown(row["loss"], row["setting"]), "Verdict": verdict(row["verdict"])}
        for row in shown.to_dict("records")
    )
    legend = f"The clearest gaps in {brief.sweep.measure} between two values"
    legend += " (other values were drawn at random):" if shown["drawn"].any() else ":"
    return {"short": short, "summary": summary, "legend": legend, "advice": advice}


def _plots(sweep: Sweep, tables: dict[str, pd.DataFrame]) -> dict[str, Plot]:
    """Three hyperparameters to a figure, those with the clearest effects first."""
    order = (
        tables["effects"].groupby("hyperparameter").agg(p=("p_value", "min"), loss=("loss", "mean"))
    )
    names = list(order.sort_values(["p", "loss"], ascending=[True, False]).index)
    plots = {}
    hollow = f" Hollow: under {_FEW_CONFIGS} configs had this value, too few to tune the others."
    hollow *= bool(tables["curves"]["untuned"].any())
    unjoined = (
        " No line joins the points of a random search: each also reflects the values that were "
        "drawn beside it."
    ) * bool(tables["curves"]["drawn"].any())
    for number, start in enumerate(range(0, len(names), 3), 1):
        shown = names[start : start + 3]
        plots["curves" if number == 1 else f"curves_{number}"] = Plot(
            f"Held-out {sweep.measure} against {listing(map(spoken, shown))}, with the other "
            f"hyperparameters tuned on other seeds. Over {_MOST_VALUES} values are grouped at "
            f"their medians. Intervals: 95% over seeds alone.{hollow}{unjoined}",
            partial(by_hyperparameter, sweep, tables["curves"], shown),
        )
    return plots
