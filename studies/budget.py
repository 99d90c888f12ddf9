"""What does a cheaper search lose? Section 5 of the paper leaves this to future work.

Each random split holds half of the seeds out, and searches on the rest: in full, with fewer seeds,
tasks or configs, and as a race. Regret is the held-out score of the full search's choice minus that
of the cheap one's. Cost counts all steps, the winner's held-out trials included, over the whole
table's.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Int

from studies.figures import frontier
from studies.report import amounts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import losses, race
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.selection import Draws, at, larger_half, mean_over
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall

_SHARES = (0.1, 0.25, 0.5)

Searched = tuple[str, int, Int[np.ndarray, " draw"]]
"""A search's name, the steps that it trains, and the config that it chooses on each split."""


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Replays cheaper searches on the table, and measures what they save and what they lose.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random splits of the seeds to replay each search on.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `regret` has each search's cost and regret, and `loss` the verdict on
            whether a race chooses a worse config for each method. The figure is `regret`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid of at least 2 configs by 2
            seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("budget", partial(shortfall, seeds=2, configs=2))
    regrets, lost = zip(
        *(_tables(grid, Draws(draws, seed), len(grids)) for grid in grids), strict=True
    )
    notes += tuple(
        f"{grid.setting}: the tasks differ in length, which the costs take from the column steps."
        for grid in grids
        if len(set(grid.lengths)) > 1 and grid.score_rule != "final"
    )
    table = stacked(regrets)
    overall = table[table["method"] == ALL]
    findings = {
        grid.setting: _finding(grid, overall, rows, len(grids))
        for grid, rows in zip(grids, lost, strict=True)
    }
    return Report(
        name="budget",
        question="What does a cheaper search lose?",
        findings=findings,
        **_printed(Brief(sweep), table, stacked(lost)),
        tables={"regret": table, "loss": stacked(lost)},
        plots={
            "regret": Plot(
                f"Each search's loss in held-out {sweep.measure} against the full search, as a "
                "mean over methods, and its cost as a share of the whole table. Bars: spread over "
                "splits.",
                partial(frontier.by_setting, sweep, overall),
            )
        },
        notes=notes,
    )


def _tables(grid: Grid, draws: Draws, settings: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    places, merit = draws.places(grid.seeds), grid.merit()
    held = places >= larger_half(grid.seeds)
    held_out = mean_over(merit, held.astype(float))
    rows, by_search, lost = [], {}, {}
    for method in grid.tuned:
        searches = list(_searches(grid, method, places, draws))
        (*_, best), (*_, raced) = searches[0], searches[-1]
        full = at(held_out, best)
        lost[method] = HeldOut.stack([HeldOut.of(merit[best] - merit[raced], held)])
        for name, cost, choices in searches:
            share = cost / (grid.budgets[method] * grid.seeds * sum(grid.lengths))
            regret = full - at(held_out, choices)
            rows.append((method, name, share, regret))
            by_search.setdefault(name, []).append((share, regret))
    for name, found in by_search.items():
        shares, each = zip(*found, strict=True)
        rows.append((ALL, name, np.mean(shares), np.mean(each, axis=0)))
    regrets = pd.DataFrame(
        {"setting": grid.setting, "method": method, "search": name, "cost_share": share}
        | spread("regret", regret, main=True)
        for method, name, share, regret in rows
    )
    return regrets, losses.table(grid, "search", ["race"], lost, settings)


def _searches(
    grid: Grid, method: str, places: Int[np.ndarray, "draw seed"], draws: Draws
) -> Iterator[Searched]:
    """The full search, then the cheaper ones, and last the race."""
    span, configs, selecting = grid.methods[method], grid.budgets[method], larger_half(grid.seeds)
    reporting = (grid.seeds - selecting) * sum(grid.lengths)

    def cut(
        name: str, some: int = configs, seeds: int = selecting, tasks: int = grid.tasks
    ) -> Searched:
        scores = mean_over(grid.selection(slice(tasks))[span], (places < seeds).astype(float))
        tried = draws.places(configs) < some
        choices = span.start + draws.best(np.where(tried, scores, -np.inf))
        return name, some * seeds * sum(grid.lengths[:tasks]) + reporting, choices

    yield cut("full")
    for seeds in (2**power for power in range(selecting) if 2**power < selecting):
        yield cut(f"seeds={seeds}", seeds=seeds)
    for share in _SHARES:
        if grid.score_rule != "final" and grid.tasks > 1:
            yield cut(f"tasks={share:.0%}", tasks=math.ceil(share * grid.tasks))
    # A sample of an adaptive search's configs is better than a shorter search would be.
    for share in () if grid.searches.adaptive else _SHARES:
        yield cut(f"configs={share:.0%}", some=math.ceil(share * configs))
    cost = race.steps_trained(configs, grid.seeds, grid.lengths, grid.score_rule)
    yield "race", cost, race.winners(grid, method, np.argsort(places, axis=1), draws)


def _printed(brief: Brief, regrets: pd.DataFrame, lost: pd.DataFrame) -> dict[str, Any]:
    own = regrets.merge(brief.subjects(lost)[["setting", "method"]])
    means = own.groupby(["search", "setting"])[["cost_share", "regret"]].mean()
    shares = means["cost_share"]["race"] / means["cost_share"]["full"]
    ends = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares.min(), shares.max())))
    losing = brief.claims(lost, {losses.LOSES: "It chooses a worse config for {who}"})
    verdict = "The data cannot tell whether it chooses worse configs."
    if (brief.subjects(lost)["verdict"] == losses.ENOUGH).all():
        verdict = "It chooses configs that are about as good."
    return {
        "short": f"A race, which drops poor configs early, takes {ends} of a full search's steps. "
        + "".join(losing or verdict),
        "summary": brief.by_setting(
            {"setting": setting, "Steps taken": f"{share:.0%}"}
            | {"Regret": brief.shown(means["regret"]["race"][setting], str(setting))}
            for setting, share in shares.items()
        ),
        "legend": f"Regret is how much worse the race chooses, in held-out {brief.sweep.measure}:",
        "advice": "Next: keep the full search where a race chooses worse."
        if losing
        else "Next: search=race trains a sweep in this way.",
    }


def _finding(grid: Grid, overall: pd.DataFrame, lost: pd.DataFrame, settings: int) -> str:
    if not configs_differ(grid, settings):
        return CANNOT_TELL
    rows = overall[overall["setting"] == grid.setting].set_index("search")
    cost, regret = rows["cost_share"], rows["regret"]["race"]
    sentences = [
        f"A race takes {cost['race'] / cost['full']:.0%} of the full search's steps. "
        "Averaged over methods, its choice loses "
        f"{grid.shown(regret)} in held-out {grid.measure}."
    ]
    lost = lost[lost["method"].isin(grid.contenders)]
    losing, rest = (lost[(lost["verdict"] == losses.LOSES) == side] for side in (True, False))
    if len(losing):
        sentences.append(f"It loses {amounts.costs(grid, losing)}.")
    if len(rest):
        worst = rest.sort_values(["high", "method"]).iloc[-1]
        whose = f" That bound is set by {worst['method']}." * bool(worst["high"] > grid.tolerance)
        sentences.append(
            f"No {'other ' * bool(len(losing))}method loses more than "
            f"{grid.shown(worst['high'], up=True)} in {grid.measure}.{whose}"
        )
    return " ".join(sentences)
