"""How many tasks does it take to choose a config? Section 4.5 of the paper.

A config is chosen on the first n tasks of each bootstrap sample of the seeds. The paper judges that
choice on the same seeds, and table `held_out` on those that the sample left out. How often the very
best config is found says little where several are nearly as good, so the answer rests on the score
that an early choice loses on held-out seeds.
"""

from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import lines
from studies.report import amounts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import losses
from studies.resampling.held_out import HeldOut, chosen, splits
from studies.resampling.intervals import Columns, probability, spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.selection import Draws, Weights, at, larger_half, mean_over
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import NULL_CONTROL, count

_SHUFFLED_TABLES, _DRAWS_PER_TABLE = 40, 5

Outcomes = dict[str, Float[np.ndarray, "draw n"]]


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Finds how few tasks choose a config as well as all tasks do.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of bootstrap samples of the seeds.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `loss` has the held-out score that is lost by choosing on the first n tasks.
            `selection` has how often that choice is the best config on the same seeds, as in the
            paper, and `held_out` on other seeds. The figures are `held_out` and `selection`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid of at least 2 configs by 2
            seeds, with 2 tasks.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("tasks", partial(shortfall, tasks=2, seeds=2, configs=2))
    pairs = [_tables(grid, Draws(draws, seed)) for grid in grids]
    selection, held_out = map(stacked, zip(*pairs, strict=True))
    choice = {"p_best_rest": "P(best on the remaining tasks)", "p_best_all": "P(best on all tasks)"}
    lost = {grid.setting: _losses(grid, Draws(draws, seed), len(grids)) for grid in grids}
    findings = {grid.setting: _finding(grid, lost[grid.setting], len(grids)) for grid in grids}
    loss, reason = stacked(lost.values()), "waiting for all would gain under {tolerance}"
    return Report(
        name="tasks",
        question="How many tasks does it take to choose a config?",
        findings=findings,
        **amounts.of_losses(Brief(sweep), loss, "task", reason),
        advice="Next: study=budget shows what a cheaper search would save.",
        tables={"selection": selection, "held_out": held_out, "loss": loss},
        plots={
            "held_out": Plot(
                "How good a config chosen on the first n tasks is on held-out seeds, as a mean "
                "over methods. Intervals: resampling error of probabilities, spread over splits "
                f"of the regret. {NULL_CONTROL}",
                partial(
                    lines.by_setting,
                    sweep,
                    held_out,
                    "tasks",
                    choice | {"regret": f"Regret in {sweep.measure}"},
                ),
            ),
            "selection": Plot(
                "How often the first n tasks choose the best config, judged on the seeds that "
                "chose it, which flatters even the null control. Intervals: resampling error. "
                f"{NULL_CONTROL}",
                partial(lines.by_setting, sweep, selection, "tasks", choice),
                after="Figure 6",
            ),
        },
        notes=notes,
    )


def _tables(grid: Grid, draws: Draws) -> tuple[pd.DataFrame, pd.DataFrame]:
    weights = draws.with_replacement(grid.seeds)
    # Only samples that leave a seed out can be judged on it, so `held_out` gets its own samples.
    partial_weights = draws.with_replacement(grid.seeds, leave_some_out=True)
    few = Draws(_SHUFFLED_TABLES * _DRAWS_PER_TABLE, int(draws.random.integers(2**32)))
    few_weights = few.with_replacement(grid.seeds).reshape(_SHUFFLED_TABLES, -1, grid.seeds)
    values = np.stack([grid.oriented(grid.criterion.selector), grid.oriented(grid.metric)], axis=-2)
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
    # Shuffled scores say nothing about other seeds, so there the chance of a hit is 1 / configs.
    blind = {method: 1 / configs for method, configs in grid.budgets.items()}
    blind[ALL] = float(np.mean([blind[method] for method in grid.tuned]))
    shuffled = {m: {name: hits.mean(axis=0) for name, hits in chance[m].items()} for m in chance}
    guessed = {m: {name: line * 0 + blind[m] for name, line in shuffled[m].items()} for m in chance}
    return _table(grid, same, shuffled), _table(grid, held_out, guessed)


def _outcomes(
    values: Float[np.ndarray, "*table config seed 2 task"],
    choosing: Weights,
    judging: Weights,
    *,
    rule: str,
    draws: Draws,
) -> Outcomes:
    """Whether the choice on the first n tasks is the best on the rest and on all; its regret."""
    selection, values = np.moveaxis(values, (-2, -1), (0, 1))
    tasks = len(values)
    seen, totals = (np.ascontiguousarray(each.cumsum(axis=0)) for each in (selection, values))
    truth = mean_over(values[-1] if rule == "final" else totals[-1] / tasks, judging)
    best = draws.best(truth)
    on_rest, on_all, scores = [], [], []
    for n in range(1, tasks + 1):
        first = selection[n - 1] if rule == "final" else seen[n - 1] / n
        choice = draws.best(mean_over(first, choosing))
        on_all.append(choice == best)
        scores.append(at(truth, choice))
        if n == tasks:
            on_rest.append(np.full(choice.shape, np.nan))
        elif rule == "final":
            on_rest.append(choice == best)
        else:
            rest = (totals[-1] - totals[n - 1]) / (tasks - n)
            on_rest.append(choice == draws.best(mean_over(rest, judging)))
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


def _losses(grid: Grid, draws: Draws, settings: int) -> pd.DataFrame:
    # Every count up to ten, and then a dozen more that grow in equal ratios.
    ladder = {
        *range(1, 11),
        *np.geomspace(10, max(grid.tasks, 10), 14).round().astype(int).tolist(),
    }
    fewer = sorted(tasks for tasks in ladder if tasks < grid.tasks)
    values, merit = grid.oriented(grid.criterion.selector), grid.merit()
    selections = [grid.summed_up(values[..., :tasks]) for tasks in (grid.tasks, *fewer)]
    halves, lost = splits(grid.seeds, larger_half(grid.seeds), draws), {}
    for method, span in sorted(grid.tuned.items()):
        scores = HeldOut.stack([chosen(each[span], merit[span], halves) for each in selections])
        lost[method] = scores[:1] - scores[1:]
    return losses.table(grid, "tasks", fewer, lost, settings)


def _finding(grid: Grid, lost: pd.DataFrame, settings: int) -> str:
    if not configs_differ(grid, settings):
        return CANNOT_TELL
    return amounts.in_words(
        grid,
        lost,
        "tasks",
        lambda n: f"choosing after {count(n, 'task')} of {grid.tasks}",
        "waiting for all tasks",
    )
