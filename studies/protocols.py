"""Does a ranking of methods carry over to new seeds? Sections 3.3, 4.1 and D.3 of the paper.

Half of the seeds are held out, and rank the methods by their best config. Each protocol tunes and
ranks the methods on the other half:

1. selects on validation accuracy, and reports the test accuracy of the same seeds;
2. selects on half of those seeds, and reports on the rest;
3. selects on the first fifth of the tasks, and reports on the others.
"""

import math
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import dots
from studies.report import verdicts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest, contests
from studies.resampling.intervals import LEVEL, probability, spread
from studies.resampling.rankings import kendall_tau
from studies.resampling.selection import SHUFFLES, Draws, larger_half, mean_over
from studies.store.fresh import CONFIG
from studies.table.criterion import Analysis, validation_columns
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import NULL_CONTROL, listing

Scores = Float[np.ndarray, "*table config seed"]
Outcome = tuple[Float[np.ndarray, " draw"], Float[np.ndarray, " draw"]]
"""Kendall's tau against the held-out ranking, and whether the two are the same."""


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Compares each tuning protocol's ranking of the methods with the ranking on held-out seeds.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random splits of the seeds.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `agreement` has, for each protocol that the results allow, Kendall's tau and
            the chance that the two rankings are the same. The figures are `agreement` and
            `exact_match`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid with 2 methods, 2 seeds and
            what one protocol needs: validation scores, 3 seeds or 2 tasks.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("protocols", _lacks)
    tables, findings = [], {}
    for contest, *_ in contests(sweep, grids, draws, seed):
        grid, random = contest.grid, Draws(draws, seed)
        measures = _measures(grid)
        real = _outcomes(grid, measures[None], random)
        shuffled = random.shuffled(measures, min(SHUFFLES, draws))
        chance = _outcomes(grid, shuffled, Draws(len(shuffled), seed))
        ranked = verdicts.any_differ(contest)
        rows = pd.concat(_row(grid, it, real, chance[it], ranked) for it in real)
        tables.append(rows)
        left_out = [f"Protocol {number} needs {need}." for number, need in _unmet(grid).items()]
        findings[grid.setting] = " ".join([_finding(contest, rows), *left_out])
    agreement = stacked(tables)
    return Report(
        name="protocols",
        question="Does the ranking of methods carry over to new seeds, and under which protocol?",
        findings=findings,
        **_printed(Brief(sweep), agreement),
        tables={"agreement": agreement},
        plots={
            "agreement": Plot(
                "How well each protocol's ranking of the methods agrees with their ranking on "
                f"held-out seeds. Bars: spread over splits of the seeds. {NULL_CONTROL}",
                partial(
                    dots.protocols,
                    sweep,
                    agreement,
                    "kendall_tau",
                    "Kendall's tau with held-out ranking",
                ),
                after="Figure 3",
            ),
            "exact_match": Plot(
                "How often a protocol's ranking of the methods is exactly their ranking on "
                f"held-out seeds. Bars: resampling error. {NULL_CONTROL}",
                partial(
                    dots.protocols, sweep, agreement, "p_exact", "P(ranking is the held-out one)"
                ),
                after="Figure 13",
            ),
        },
        notes=notes,
    )


def _lacks(grid: Grid) -> str | None:
    needs = [f"for Protocol {number}, {need}" for number, need in _unmet(grid).items()]
    return shortfall(grid, seeds=2, methods=2) or ("; or ".join(needs) if len(needs) == 3 else None)


def _unmet(grid: Grid) -> dict[int, str]:
    """What the grid lacks, for each of the three protocols that it does not allow."""
    column = None if _validation(grid) else f"a `{validation_columns(grid.metric)[0]}` column"
    needs = {1: column, 2: shortfall(grid, seeds=3), 3: shortfall(grid, tasks=2)}
    return {number: need for number, need in needs.items() if need}


def _validation(grid: Grid) -> str | None:
    return next(filter(grid.has, validation_columns(grid.metric)), None)


def _measures(grid: Grid) -> Float[np.ndarray, "config seed 5"]:
    """The metric on all tasks and on the late ones, then what Protocols 1 to 3 select on."""
    early = math.ceil(grid.tasks / 5)
    reported = [grid.merit(), grid.merit(slice(min(early, grid.tasks - 1), None))]
    validation = grid.summed_up(grid.oriented(_validation(grid) or grid.metric))
    return np.stack(
        [*reported, validation, grid.selection(), grid.selection(slice(early))], axis=-1
    )


def _outcomes(
    grid: Grid, measures: Float[np.ndarray, "table config seed 5"], draws: Draws
) -> dict[int, Outcome]:
    """Returns each protocol's outcome on each split, given one table for all or one per split."""
    test, late, validation, selection, early = np.moveaxis(measures, -1, 0)
    places = draws.places(grid.seeds).reshape(len(measures), -1, grid.seeds)
    working = places < larger_half(grid.seeds)
    selecting = places < larger_half(larger_half(grid.seeds))

    def on(scores: Scores, seeds: np.ndarray) -> Float[np.ndarray, "draw config"]:
        return mean_over(scores, seeds.astype(float)).reshape(draws.count, -1)

    held_out = on(test, ~working)
    truth = np.take_along_axis(held_out, draws.select(grid.methods, held_out), axis=-1)
    protocols = {
        1: ((validation, working), (test, working)),
        2: ((selection, selecting), (test, working & ~selecting)),
        3: ((early, working), (late, working)),
    }
    outcomes, unmet = {}, _unmet(grid)
    for number, (select, report) in protocols.items():
        if number not in unmet:
            chosen = draws.select(grid.methods, on(*select))
            scores = np.take_along_axis(on(*report), chosen, axis=-1)
            same = (draws.order(scores) == draws.order(truth)).all(axis=-1)
            outcomes[number] = kendall_tau(scores, truth), same
    return outcomes


def _row(
    grid: Grid, protocol: int, outcomes: dict[int, Outcome], shuffled: Outcome, ranked: bool
) -> pd.DataFrame:
    real = outcomes[protocol]
    behind = [it for it, (tau, _) in outcomes.items() if ranked and np.mean(real[0] > tau) >= LEVEL]
    row = {
        "setting": grid.setting,
        "protocol": protocol,
        **spread("kendall_tau", real[0], main=True),
        **probability("p_exact", real[1]),
        "kendall_tau_shuffled": shuffled[0].mean(),
        "p_exact_shuffled": shuffled[1].mean(),
        "methods_differ": ranked,
        "better_than": listing(behind),
    }
    return pd.DataFrame([row])


def _printed(brief: Brief, agreement: pd.DataFrame) -> dict[str, Any]:
    ranked = agreement[agreement["methods_differ"]]
    short = "The data cannot tell the methods apart, so there is no ranking to carry over."
    advice = "Next: study=comparison says how to settle the differences."
    if len(ranked):
        taus = (f"{tau:z.2f}" for tau in ranked["kendall_tau"].agg(["min", "max"]))
        ends, where = " to ".join(dict.fromkeys(taus)), brief.where(set(ranked["setting"]))
        short = f"The ranking agrees with that on new seeds at a Kendall's tau of {ends}{where}."
        leads = ranked[ranked["better_than"] != ""].groupby(["protocol", "better_than"])["setting"]
        for (first, others), settings in leads:
            short += f" Protocol {first} does better than {others}{brief.where(set(settings))}."
        short += " No protocol is shown to be better." * (
            not len(leads) and ranked["protocol"].nunique() > 1
        )
        advice = "Next: study=comparison ranks the methods under Protocol 2."
    table = brief.by_setting(
        {"setting": setting}
        | {
            dots.PROTOCOLS[it]: f"{tau:z.2f}"
            for it, tau in zip(own["protocol"], own["kendall_tau"], strict=True)
        }
        for setting, own in agreement.groupby("setting")
    )
    legend = "Kendall's tau (1 is the same order, 0 unrelated), under each protocol:"
    return {"short": short, "summary": table, "legend": legend, "advice": advice}


def _finding(contest: Contest, rows: pd.DataFrame) -> str:
    if not rows["methods_differ"].any():
        return (
            f"The data cannot tell: on these {contest.grid.seeds} seeds no tuned method is shown "
            "to differ from another, so there is no ranking to carry over."
        )
    agreements = listing(
        f"{row['kendall_tau']:z.2f} under Protocol {row['protocol']} (the same ranking in "
        f"{row['p_exact']:.0%} of splits)"
        for row in rows.to_dict("records")
    )
    finding = f"Kendall's tau with the ranking on held-out seeds is {agreements}."
    if (contest.all_pairs["about"] == CONFIG).any():
        finding += " That is a ranking of the configs tried, which a new search may change."
    if len(rows) == 1:
        return finding
    ahead = [
        f"Protocol {first} does better than Protocol {others}"
        for first, others in rows[["protocol", "better_than"]].to_numpy()
        if others
    ]
    if ahead:
        return f"{finding} In at least {LEVEL:.0%} of splits, {'; '.join(ahead)}."
    return f"{finding} Which protocol is better stays open: none is ahead in {LEVEL:.0%} of splits."
