"""How many tasks does it take to choose a config? Section 4.5 of the paper.

Each draw resamples the seeds with replacement and chooses on the first n tasks. The paper takes the
truth from the same seeds; the answer takes it from those that the draw left out.
"""

from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import lines
from studies.report.report import Plot, Report, stacked
from studies.resampling.intervals import Columns, probability, spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.selection import Draws, Weights, at, mean_over
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.wording import count, spoken

__all__ = ["run"]

_TOLERANCE = 0.05
_SHUFFLED_TABLES, _DRAWS_PER_TABLE = 40, 5

Outcomes = dict[str, Float[np.ndarray, "draw n"]]


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """`selection` has the paper's truth, and `held_out` ours."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("tasks", partial(shortfall, tasks=2, seeds=2, configs=2))
    pairs = [_tables(grid, Draws(draws, seed)) for grid in grids]
    selection, held_out = map(stacked, zip(*pairs, strict=True))
    overall = held_out[held_out["method"] == ALL]
    milestones = overall.groupby("setting")["tasks"].transform(_milestones).astype(bool)
    choice = {"p_best_rest": "P(best on the remaining tasks)", "p_best_all": "P(best on all tasks)"}
    return Report(
        name="tasks",
        question="How many tasks does it take to choose a config?",
        findings={grid.setting: _finding(grid, overall, len(grids)) for grid in grids},
        summary=overall.loc[
            milestones, ["setting", "tasks", "p_best_rest", "p_best_all", "regret"]
        ],
        tables={"selection": selection, "held_out": held_out},
        plots={
            "held_out": Plot(
                "Choosing on the first n tasks, judged on the seeds that the draw left out; the "
                "mean over methods. The answer comes from here. Bands: resampling error of "
                "probabilities, spread over splits of the regret.",
                partial(
                    lines.by_setting,
                    sweep,
                    held_out,
                    "tasks",
                    choice | {"regret": "Regret in accuracy"},
                ),
            ),
            "selection": Plot(
                "The paper's Figure 6: the same, judged on the seeds that chose, which flatters "
                "even shuffled scores. Bands: resampling error.",
                partial(lines.by_setting, sweep, selection, "tasks", choice),
            ),
        },
        notes=notes,
    )


def _tables(grid: Grid, draws: Draws) -> tuple[pd.DataFrame, pd.DataFrame]:
    weights = draws.with_replacement(grid.seeds)
    # Only draws that leave a seed out have a held-out truth, so that table gets its own.
    partial_weights = draws.with_replacement(grid.seeds, leave_some_out=True)
    few = Draws(_SHUFFLED_TABLES * _DRAWS_PER_TABLE, int(draws.random.integers(2**32)))
    few_weights = few.with_replacement(grid.seeds).reshape(_SHUFFLED_TABLES, -1, grid.seeds)
    values = grid.values()
    same, held_out, chance = {}, {}, {}
    for method, span in grid.methods.items():
        replay = partial(_outcomes, rule=grid.score_rule, draws=draws)
        same[method] = replay(values[span], weights, weights)
        held_out[method] = replay(values[span], partial_weights, (partial_weights == 0) * 1.0)
        chance[method] = replay(
            few.shuffled(values[span], _SHUFFLED_TABLES), few_weights, few_weights
        )
    for outcomes in (same, held_out, chance):
        tuned = [outcomes[method] for method in grid.tuned]
        outcomes[ALL] = {name: np.mean([each[name] for each in tuned], axis=0) for name in tuned[0]}
    # Shuffled scores say nothing about other seeds, so there a hit is one config in so many.
    blind = {method: 1 / configs for method, configs in grid.budgets.items()}
    blind[ALL] = float(np.mean([blind[method] for method in grid.tuned]))
    shuffled = {m: {name: hits.mean(axis=0) for name, hits in chance[m].items()} for m in chance}
    guessed = {m: {name: line * 0 + blind[m] for name, line in shuffled[m].items()} for m in chance}
    return _table(grid, same, shuffled), _table(grid, held_out, guessed)


def _outcomes(
    values: Float[np.ndarray, "*table config seed task"],
    choosing: Weights,
    judging: Weights,
    *,
    rule: str,
    draws: Draws,
) -> Outcomes:
    """Whether the choice on the first n tasks is the best on the rest and on all; its regret."""
    values = np.moveaxis(values, -1, 0)
    tasks = len(values)
    totals = np.ascontiguousarray(values.cumsum(axis=0))
    truth = mean_over(values[-1] if rule == "final" else totals[-1] / tasks, judging)
    best = draws.best(truth)
    on_rest, on_all, scores = [], [], []
    for n in range(1, tasks + 1):
        first = values[n - 1] if rule == "final" else totals[n - 1] / n
        chosen = draws.best(mean_over(first, choosing))
        on_all.append(chosen == best)
        scores.append(at(truth, chosen))
        if n == tasks:
            on_rest.append(np.full(chosen.shape, np.nan))
        elif rule == "final":
            on_rest.append(chosen == best)
        else:
            rest = (totals[-1] - totals[n - 1]) / (tasks - n)
            on_rest.append(chosen == draws.best(mean_over(rest, judging)))
    regret = truth.max(axis=-1) - np.array(scores)
    outcomes = {"p_best_rest": on_rest, "p_best_all": on_all, "regret": regret}
    return {name: np.array(rows, float).reshape(tasks, -1).T for name, rows in outcomes.items()}


def _table(grid: Grid, outcomes: dict[str, Outcomes], shuffled: dict[str, Columns]) -> pd.DataFrame:
    frames = []
    for method, draws in outcomes.items():
        details = spread("regret", draws["regret"])
        for name in ("p_best_rest", "p_best_all"):
            details |= probability(name, draws[name]) | {f"{name}_shuffled": shuffled[method][name]}
        keys = {"setting": grid.setting, "method": method, "tasks": np.arange(1, grid.tasks + 1)}
        frames.append(pd.DataFrame({**keys, **{name: details[name] for name in draws}, **details}))
    return pd.concat(frames)


def _milestones(tasks: pd.Series) -> pd.Series:
    return tasks.isin(np.ceil(np.array([0.01, 0.2, 0.5, 1]) * tasks.max()))


def _finding(grid: Grid, overall: pd.DataFrame, settings: int) -> str:
    if not configs_differ(grid, settings):
        return CANNOT_TELL
    rows = overall[overall["setting"] == grid.setting]
    full = rows.iloc[-1]
    too_few = rows.loc[rows["p_best_all"] < full["p_best_all"] - _TOLERANCE, "tasks"]
    enough = rows.iloc[too_few.max() if len(too_few) else 0]
    with_all = f"{full['p_best_all']:.0%} of the time (chance: {full['p_best_all_shuffled']:.0%})"
    if enough["tasks"] == grid.tasks:
        return (
            f"It takes all {grid.tasks} tasks. They choose the config that is best on held-out "
            f"seeds {with_all}, and one task fewer {rows['p_best_all'].iloc[-2]:.0%}."
        )
    return (
        f"Choosing after {count(enough['tasks'], 'task')} of {grid.tasks} is about as good as "
        f"waiting. It finds the config that is best on held-out seeds {enough['p_best_all']:.0%} "
        f"of the time, and all tasks find it {with_all}. Its regret in {spoken(grid.metric)} is "
        f"{enough['regret']:.4f}, against {full['regret']:.4f}."
    )
