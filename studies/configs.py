"""How many configs does a search need? Sections 4.6 and D.2 of the paper.

The paper's expected best of n configs is the maximum of noisy scores, which grows even where no
config is better. Table `held_out` chooses on half of the seeds and scores the choice on the rest.

Both curves level off as n nears the number of configs tried, whether or not better ones exist. So
the answer counts the configs that are about as good as the chosen one, and gives a number only if
there are several. That count needs a standard error within the tolerance, or noise could make
configs look equally good.
"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import lines
from studies.report import amounts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.held_out import chosen, splits
from studies.resampling.intervals import LEVEL, Columns, spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.rankings import ranks
from studies.resampling.selection import SHUFFLES, Draws, larger_half, mean_over, settled
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import NULL_CONTROL, count, listing

_PLATEAU = 5
"""This many configs near the best suggest that a larger search would find nothing much better."""
_RISK = 1 - LEVEL


def run(
    results: Results,
    *,
    draws: int = 1000,
    seed: int = 0,
    replacement: bool = False,
    **analysis: Unpack[Analysis],
) -> Report:
    """Estimates the best score among n configs, and how many configs a search needs.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random splits of the seeds.
        seed: The seed of the resampling.
        replacement: Whether the n configs are sampled from those of the table with replacement.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report with these tables. With one seed, it has only the first.

            - `expected_best`: the expected best score of n configs, as in the paper.
            - `held_out`: the score of the best of n configs on held-out seeds.
            - `equal_budget`: the methods' ranks when all have the same number of configs.
            - `shortfall`: the chance that n configs include none about as good as the best.

            The figures are `expected_best`, `expected_best_by_method` and, given 2 seeds,
            `held_out`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid with at least 2 configs of a
            method.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("configs", partial(shortfall, configs=2))
    expected = stacked(_expected_best(grid, Draws(draws, seed), replacement) for grid in grids)
    tables = {"expected_best": expected}
    findings = {grid.setting: _on_one_seed(grid, expected) for grid in grids if grid.seeds == 1}
    best = {"expected_best": f"Expected best {sweep.measure}", "gain": "Gain from one more config"}
    plots = {}
    if split := [grid for grid in grids if grid.seeds > 1]:
        held_out = stacked(_held_out(grid, Draws(draws, seed), replacement) for grid in split)
        equal = stacked(_equal_budget(grid, held_out) for grid in split)
        short = stacked(_shortfall(grid, Draws(draws, seed), len(grids)) for grid in split)
        tables |= {"held_out": held_out, "equal_budget": equal, "shortfall": short}
        for grid in split:
            own = (table[table["setting"] == grid.setting] for table in (held_out, short, equal))
            differ = configs_differ(grid, len(grids))
            findings[grid.setting] = _finding(grid, *own) if differ else CANNOT_TELL
        axis = {"expected_best": f"Held-out {sweep.measure}"}
        plots["held_out"] = Plot(
            "The best of n configs, chosen on half of the seeds and scored on the rest. Intervals: "
            "spread over splits of the seeds.",
            partial(lines.by_method, sweep, held_out, "configs", axis),
        )
    findings |= {grid.setting: _adaptive(grid) for grid in grids if grid.searches.adaptive}
    bands = f"Intervals: the middle 95% of searches. {NULL_CONTROL}"
    plots["expected_best"] = Plot(
        "The expected best score of n configs, and what one more config adds, as a "
        f"mean over methods. {bands}",
        partial(lines.by_setting, sweep, expected, "configs", best),
        after="Figure 7",
    )
    plots["expected_best_by_method"] = Plot(
        f"Each method's expected best score of n configs, and what one more config adds. {bands}",
        partial(lines.by_method, sweep, expected, "configs", best),
        after="Figure 12",
    )
    return Report(
        name="configs",
        question="How many configs does a search need?",
        findings={grid.setting: findings[grid.setting] for grid in grids},
        **_printed(Brief(sweep), grids, tables),
        tables=tables,
        plots=plots,
        notes=notes,
    )


def _at_most(configs: int, replacement: bool) -> Float[np.ndarray, "n place"]:
    """Returns the chance that the best of n configs is among the lowest i of all, for i from 0."""
    place, drawn = np.arange(configs + 1), np.arange(configs)[:, None]
    gone = 0 * drawn if replacement else drawn
    return np.cumprod(np.maximum(place - gone, 0) / (configs - gone), axis=0)


def _expected_best(grid: Grid, draws: Draws, replacement: bool) -> pd.DataFrame:
    scores, columns = grid.merit(), {}
    for method, span in grid.methods.items():
        ascending = np.sort(scores[span].mean(axis=1))
        at_most = _at_most(len(ascending), replacement)
        shuffled = np.sort(draws.shuffled(scores[span], SHUFFLES).mean(axis=-1)).mean(axis=0)
        low, high = (
            ascending[(at_most[:, 1:] >= share - 1e-12).argmax(axis=1)]
            for share in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
        )
        columns[method] = {
            "expected_best": np.diff(at_most) @ ascending,
            "low": low,
            "high": high,
            "expected_best_shuffled": np.diff(at_most) @ shuffled,
        }
    means = {
        name: _mean_over_methods([c[name] for c in columns.values()])
        for name in next(iter(columns.values()))
    }
    return _table(grid, {**columns, ALL: means})


def _held_out(grid: Grid, draws: Draws, replacement: bool) -> pd.DataFrame:
    scores = grid.merit()
    selecting, reporting = map(mean_over, (grid.selection(), scores), draws.halves(grid.seeds))
    curves, blind = {}, {}
    for method, span in grid.methods.items():
        ascending = draws.order(selecting[:, span])[:, ::-1]
        reported = np.take_along_axis(reporting[:, span], ascending, axis=1)
        curves[method] = reported @ np.diff(_at_most(grid.budgets[method], replacement)).T
        blind[method] = scores[span].mean()
    curves[ALL], blind[ALL] = (
        _mean_over_methods(list(curves.values())),
        np.mean(list(blind.values())),
    )
    columns = {
        method: spread("expected_best", curve, main=True)
        | {"expected_best_shuffled": blind[method]}
        for method, curve in curves.items()
    }
    return _table(grid, columns)


def _mean_over_methods(curves: list[Float[np.ndarray, "*draw n"]]) -> Float[np.ndarray, "*draw n"]:
    """Averages the curves. A method with fewer configs stays at its last value."""
    n = np.arange(max(curve.shape[-1] for curve in curves))
    return np.mean([curve.take(n, axis=-1, mode="clip") for curve in curves], axis=0)


def _table(grid: Grid, columns: dict[str, Columns]) -> pd.DataFrame:
    """Returns the curves in the metric's units. A `gain` is positive where the score improves."""
    frames, ends = [], {"low": "high", "high": "low"} if grid.sign < 0 else {}
    for method, merits in columns.items():
        best = merits["expected_best"]
        values = {name: grid.sign * merits[ends.get(name, name)] for name in merits}
        keys = {"setting": grid.setting, "method": method, "configs": np.arange(1, len(best) + 1)}
        frames.append(pd.DataFrame({**keys, **values, "gain": np.diff(best, append=np.nan)}))
    return pd.concat(frames)


def _shortfall(grid: Grid, draws: Draws, settings: int) -> pd.DataFrame:
    """The chance that a new search of n configs has none that is about as good as our choice."""
    selection, merit = grid.selection(), grid.merit()
    halves, frames = splits(grid.seeds, larger_half(grid.seeds), draws), []
    for method, span in grid.tuned.items():
        tuned, size = chosen(selection[span], merit[span], halves).mean, grid.budgets[method]
        near, error = _near_best(merit[span], float(tuned), grid.tolerance)
        whole = bool(grid.searches.known_complete(method, grid.configs.iloc[span]))
        # In a random search, the best config is always near itself, so it does not count.
        fresh = (1 - (near - 1) / (size - 1)) ** np.arange(1, size + 1)
        columns = {
            "configs": np.arange(1, size + 1),
            "p_short": _at_most(size, False)[:, size - near] if whole else fresh,
            "near_best": near,
            "conclusive": (whole or near >= _PLATEAU) and not grid.searches.adaptive,
            "seed_error": error,
        }
        frames.append(pd.DataFrame({"setting": grid.setting, "method": method, **columns}))
    table = pd.concat(frames)
    safe = table["conclusive"] & (table["p_short"] <= _RISK)
    return table.assign(enough=safe & configs_differ(grid, settings))


def _near_best(
    scores: Float[np.ndarray, "config seed"], tuned: float, tolerance: float
) -> tuple[int, float]:
    """Counts the configs within the tolerance of a tuned score by at least a standard error.

    Also returns that error, which leaves out the effect that a seed has on all configs alike. If it
    exceeds the tolerance, only the best config counts.
    """
    gaps = tuned - scores.mean(axis=1)
    best = scores[np.argsort(gaps)[: max(int((gaps <= tolerance).sum()), _PLATEAU)]]
    variance = (best - best.mean(axis=0)).var(axis=1, ddof=1).sum() / (len(best) - 1)
    error = float(np.sqrt(variance / scores.shape[1]))
    near = int((gaps + error <= tolerance).sum()) if error <= tolerance else 1
    return max(near, 1), error


def _equal_budget(grid: Grid, held_out: pd.DataFrame) -> pd.DataFrame:
    """Each method with as many configs as the one that has fewest, and with all of its own."""
    rows = held_out[(held_out["setting"] == grid.setting) & (held_out["method"] != ALL)]
    equal = rows[rows["configs"] == min(grid.budgets.values())]
    full = rows.drop_duplicates("method", keep="last")
    return equal[["setting", "method", "configs", "expected_best", "low", "high"]].assign(
        rank=ranks(settled(grid.sign * equal["expected_best"].to_numpy())),
        all_configs=full["configs"].to_numpy(),
        rank_with_all_configs=ranks(settled(grid.sign * full["expected_best"].to_numpy())),
    )


def _rise(grid: Grid, table: pd.DataFrame) -> str:
    best = table.loc[(table["setting"] == grid.setting) & (table["method"] == ALL), "expected_best"]
    return (
        f"{grid.judged} goes from {grid.shown(best.iloc[0])} with one config to "
        f"{grid.shown(best.iloc[-1])} with {len(best)} configs"
    )


def _best_config(grid: Grid) -> str:
    best = int(grid.selection().mean(axis=1).argmax())
    method = next(name for name, span in grid.methods.items() if best < span.stop)
    owner = f" of {method}" if len(grid.methods) > 1 else ""
    return f"The best config is {grid.configs['config'].iloc[best]}{owner}."


def _on_one_seed(grid: Grid, expected: pd.DataFrame) -> str:
    return (
        f"Averaged over methods, the best {_rise(grid, expected)}. {_best_config(grid)} The search "
        "has one seed, so its best scores are somewhat lucky, and the data cannot tell how many "
        "configs would do."
    )


def _adaptive(grid: Grid) -> str:
    return (
        "The data cannot tell: an adaptive search chose its later configs by earlier scores, so a "
        "sample of them is better than a shorter search would be. The curves describe only the "
        f"configs tried. {_best_config(grid)}"
    )


def _printed(brief: Brief, grids: list[Grid], tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    keys = ["setting", "method"]
    needed = pd.DataFrame(
        [(it.setting, name) for it in grids for name in it.tuned], columns=pd.Index(keys)
    )
    least = tables.get("shortfall", needed.assign(configs=0, enough=False)).query("enough")
    needed = needed.join(least.groupby(keys)["configs"].min().rename("needed"), on=keys)
    beside = {}
    for grid in grids:
        curves = tables["held_out" if grid.seeds > 1 else "expected_best"].merge(
            brief.subjects(needed)[keys]
        )
        best = curves[curves["setting"] == grid.setting].groupby("method")["expected_best"]
        gain = grid.sign * (best.last() - best.first()).mean()
        beside[grid.setting] = {"Gain from tuning": brief.shown(gain, grid.setting)}
    reason = f"{LEVEL:.0%} of such searches end within {{tolerance}} of the best config"
    more = 2 * max(max(grid.budgets.values()) for grid in grids)
    advice = "Next: study=importance says which hyperparameters matter."
    if brief.subjects(needed)["needed"].hasnans:
        advice = f"Next: a larger random search (configs={more}) or more seeds may tell."
    return amounts.printed(brief, needed, "config", reason, beside) | {
        "legend": f"Gains are in {brief.sweep.measure}, over one random config:",
        "advice": advice,
    }


def _finding(grid: Grid, held_out: pd.DataFrame, short: pd.DataFrame, equal: pd.DataFrame) -> str:
    sentences = [f"Averaged over methods, held-out {_rise(grid, held_out)}."]
    short = short if (control := short["method"].isin(grid.controls)).all() else short[~control]
    safe = short[short["enough"]].drop_duplicates("method")
    if len(safe):
        most = safe.sort_values(["configs", "p_short"]).iloc[-1]
        whom = (
            "every method"
            if len(safe) == short["method"].nunique()
            else listing(safe["method"], 12)
        )
        sentences.append(
            f"A search of {count(most['configs'], 'config')} is enough for {whom}: its chance of "
            f"ending more than {grid.tolerance:g} short of the best config is at "
            f"most {_RISK:.0%}."
        )
        if safe["configs"].nunique() > 1:
            sentences.append(
                f"{most['method']} needs the most configs, and some methods "
                f"only {safe['configs'].min()}."
            )
    rest = short[~short["method"].isin(safe["method"])].drop_duplicates("method", keep="last")
    if len(noisy := rest[rest["seed_error"] > grid.tolerance]):
        error = grid.shown(noisy["seed_error"].max())
        sentences.append(
            f"There are too few seeds to tell for {listing(noisy['method'], 12)}: the best "
            f"configs' scores have a standard error of up to {error}, which hides "
            f"differences of {grid.tolerance:g}."
        )
    if len(rest := rest[rest["seed_error"] <= grid.tolerance]):
        fewest = rest.sort_values(["p_short", "method"]).iloc[-1]
        half = short[
            (short["method"] == fewest["method"]) & (2 * short["configs"] >= fewest["configs"])
        ]
        sentences.append(
            f"The pool is too small to tell for {listing(rest['method'], 12)}: search more "
            f"configs. For {fewest['method']}, {fewest['near_best']} of {fewest['configs']} "
            f"configs came within {grid.tolerance:g} of the best{_risk(half.iloc[0])}."
        )
    if len({grid.budgets[name] for name in grid.contenders}) > 1:
        moved = equal.loc[equal["rank"] != equal["rank_with_all_configs"], "method"]
        change = f"{listing(moved)} change places" if len(moved) else "the methods keep their order"
        budget = count(equal["configs"].iloc[0], "config")
        sentences.append(f"At an equal budget of {budget}, {change}.")
    return " ".join(sentences)


def _risk(row: pd.Series) -> str:
    if row["near_best"] == 1:
        return ", so that a new search may well end elsewhere"
    search = count(row["configs"], "config")
    return f", so that a search of {search} falls short {row['p_short']:.0%} of the time"
