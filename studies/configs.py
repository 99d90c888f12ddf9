"""How many configs does a search need? Sections 4.6 and D.2 of the paper.

The paper's expected best of n configs is the maximum of noisy scores, which grows even where no
config is better. The answer chooses on half of the seeds and scores the choice on the rest.
"""

from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import lines
from studies.report.report import Plot, Report, stacked
from studies.resampling.intervals import LEVEL, Columns, spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.rankings import ranks
from studies.resampling.selection import SHUFFLES, Draws, mean_over, settled
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.wording import count, listing, spoken

__all__ = ["run"]

_TOLERANCE = 0.005


def run(results: Results, *, draws: int = 1000, seed: int = 0, replacement: bool = False) -> Report:
    """The expected best of n configs, drawn from those of the table without `replacement`."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("configs", partial(shortfall, configs=2))
    expected = stacked(_expected_best(grid, Draws(draws, seed), replacement) for grid in grids)
    tables = {"expected_best": expected}
    findings = {
        grid.setting: "The data cannot tell: one seed leaves none to hold out." for grid in grids
    }
    best = {"expected_best": "Expected best accuracy", "gain": "Gain from one more config"}
    plots = {}
    if split := [grid for grid in grids if grid.seeds > 1]:
        held_out = stacked(_held_out(grid, Draws(draws, seed), replacement) for grid in split)
        equal = stacked(_equal_budget(grid, held_out) for grid in split)
        tables |= {"held_out": held_out, "equal_budget": equal}
        findings |= {grid.setting: _finding(grid, held_out, equal, len(grids)) for grid in split}
        plots["held_out"] = Plot(
            "The best of n configs on half of the seeds, scored on the rest. The answer comes "
            "from here. Bands: spread over splits.",
            partial(
                lines.by_method, sweep, held_out, "configs", {"expected_best": "Held-out accuracy"}
            ),
        )
    bands = "Bands: the 2.5th to 97.5th percentile of the best score over searches."
    plots["expected_best"] = Plot(
        f"The paper's Figure 7: the expected best of n configs, averaged over methods. {bands}",
        partial(lines.by_setting, sweep, expected, "configs", best),
    )
    plots["expected_best_by_method"] = Plot(
        f"The paper's Figure 12: the same for each method. {bands}",
        partial(lines.by_method, sweep, expected, "configs", best),
    )
    overall = tables.get("held_out", expected)
    overall = overall[overall["method"] == ALL]
    most = overall.groupby("setting")["configs"].transform("max")
    shown = overall["configs"].isin([1, 2, 5, 10, 20, 50, 100]) | (overall["configs"] == most)
    return Report(
        name="configs",
        question="How many configs does a search need?",
        findings=findings,
        summary=overall.loc[shown, ["setting", "configs", "expected_best", "gain"]],
        tables=tables,
        plots=plots,
        notes=notes,
    )


def _at_most(configs: int, replacement: bool) -> Float[np.ndarray, "n place"]:
    """G: the chance that the best of n configs is among the lowest i of all, for i from 0."""
    place, drawn = np.arange(configs + 1), np.arange(configs)[:, None]
    gone = 0 * drawn if replacement else drawn
    return np.cumprod(np.maximum(place - gone, 0) / (configs - gone), axis=0)


def _expected_best(grid: Grid, draws: Draws, replacement: bool) -> pd.DataFrame:
    scores, columns = grid.scores(), {}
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
    scores = grid.scores()
    selecting, reporting = (mean_over(scores, half) for half in draws.halves(grid.seeds))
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
    """A method that has run out of configs stays at its last value."""
    n = np.arange(max(curve.shape[-1] for curve in curves))
    return np.mean([curve.take(n, axis=-1, mode="clip") for curve in curves], axis=0)


def _table(grid: Grid, columns: dict[str, Columns]) -> pd.DataFrame:
    frames = []
    for method, values in columns.items():
        best = values["expected_best"]
        keys = {"setting": grid.setting, "method": method, "configs": np.arange(1, len(best) + 1)}
        frames.append(pd.DataFrame({**keys, **values, "gain": np.diff(best, append=np.nan)}))
    return pd.concat(frames)


def _equal_budget(grid: Grid, held_out: pd.DataFrame) -> pd.DataFrame:
    """Each method with as many configs as the one that has fewest, and with all of its own."""
    rows = held_out[(held_out["setting"] == grid.setting) & (held_out["method"] != ALL)]
    equal = rows[rows["configs"] == min(grid.budgets.values())]
    full = rows.drop_duplicates("method", keep="last")
    return equal[["setting", "method", "configs", "expected_best", "low", "high"]].assign(
        rank=ranks(settled(equal["expected_best"].to_numpy())),
        all_configs=full["configs"].to_numpy(),
        rank_with_all_configs=ranks(settled(full["expected_best"].to_numpy())),
    )


def _finding(grid: Grid, held_out: pd.DataFrame, equal: pd.DataFrame, settings: int) -> str:
    if not configs_differ(grid, settings):
        return CANNOT_TELL
    rows = held_out[(held_out["setting"] == grid.setting) & (held_out["method"] == ALL)]
    best = rows["expected_best"].to_numpy()
    enough = int(np.argmax(best >= best[-1] - _TOLERANCE)) + 1
    rise = (
        f"Averaged over methods, held-out {spoken(grid.metric)} goes from {best[0]:.4f} with one "
        f"config to {best[-1]:.4f} with {len(best)}."
    )
    if enough == len(best):
        finding = f"{rise} The last one still adds {best[-1] - best[-2]:.4f}: search more configs."
    else:
        finding = f"{rise} A search of {count(enough, 'config')} comes within {_TOLERANCE} of that."
    if len(set(grid.budgets.values())) == 1:
        return finding
    rows = equal[equal["setting"] == grid.setting]
    moved = rows.loc[rows["rank"] != rows["rank_with_all_configs"], "method"]
    change = f"{listing(moved)} change places" if len(moved) else "the methods keep their order"
    return f"{finding} At an equal budget of {count(rows['configs'].iloc[0], 'config')}, {change}."
