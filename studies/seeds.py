"""How many seeds does it take to choose a config? Sections 4.4 and D.1 of the paper.

Configs are ranked on n seeds, and that ranking is compared with a reference. The paper's reference
is the ranking on all seeds, which include the n and so inflate the agreement. The `held_out` tables
rank on other seeds, but that reference is noisy too. So the answer compares the held-out score of a
config chosen on n seeds with that of a config chosen on three quarters of the seeds.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.figures import lines
from studies.report import amounts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import held_out, losses
from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import Columns, probability, spread
from studies.resampling.noise import CANNOT_TELL, configs_differ
from studies.resampling.rankings import kendall_tau
from studies.resampling.selection import SHUFFLES, Draws, at, larger_half, settled
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import NULL_CONTROL, count

_TOP = 3

Outcomes = dict[str, Float[np.ndarray, "draw n"]]


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Finds how few seeds choose a config as well as most of the table's seeds do.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random orders of the seeds. A choice on n seeds uses the first n.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report with these tables.

            - `loss`: the held-out score that is lost by choosing on n seeds. It takes 3 seeds.
            - `selection`: how well n seeds agree with all seeds on the ranking of configs.
            - `methods`: the same for the ranking of methods.
            - `held_out` and `held_out_methods`: both agreements, with held-out seeds instead.

            The figures are `held_out`, `selection`, `rankings`, `selection_by_method` and
            `rankings_by_method`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid of at least 2 configs by 2
            seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("seeds", partial(shortfall, seeds=2, configs=2))
    tables = {}
    for configs, methods, apart in (
        ("selection", "methods", False),
        ("held_out", "held_out_methods", True),
    ):
        pairs = [_tables(grid, Draws(draws, seed), apart) for grid in grids]
        tables[configs], tables[methods] = map(stacked, zip(*pairs, strict=True))
    lost = {
        grid.setting: _losses(grid, Draws(draws, seed), len(grids))
        for grid in grids
        if grid.seeds > 2
    }
    if lost:
        tables["loss"] = stacked(lost.values())
    findings = {
        grid.setting: _finding(grid, lost.get(grid.setting), tables["held_out"], len(grids))
        for grid in grids
    }
    brief = Brief(sweep)
    return Report(
        name="seeds",
        question="How many seeds does it take to choose a config?",
        findings=findings,
        **_printed(brief, tables),
        tables=tables,
        plots=_plots(sweep, tables),
        notes=notes,
    )


def _tables(grid: Grid, draws: Draws, apart: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The agreement of config rankings, per method, and that of method rankings."""
    scores = np.stack([grid.selection(), grid.merit()], axis=-1)
    order = draws.places(grid.seeds)
    real, ranking = _outcomes(grid, scores.swapaxes(0, 1)[order], draws, apart)
    shuffled = draws.shuffled(scores, min(SHUFFLES, draws.count)).swapaxes(1, 2)
    shuffled = np.take_along_axis(shuffled, order[: len(shuffled), :, None, None], axis=1)
    chance, chance_ranking = _outcomes(grid, shuffled, draws, apart)
    keys = {"setting": grid.setting}
    configs = pd.concat(
        pd.DataFrame({**keys, "method": method, **_columns(real[method], chance[method])})
        for method in real
    )
    return configs, pd.DataFrame({**keys, **_columns(ranking, chance_ranking)})


def _outcomes(
    grid: Grid, scores: Float[np.ndarray, "draw seed config 2"], draws: Draws, apart: bool
) -> tuple[dict[str, Outcomes], Outcomes]:
    """Returns the outcomes of selecting on the first n seeds, for each method and across them."""
    most = larger_half(grid.seeds) if apart else grid.seeds
    by_method, seen_best, true_best = {}, [], []
    for method, span in grid.methods.items():
        selection, merit = np.moveaxis(scores[:, :, span], -1, 0)
        seen = settled(selection[:, :most].cumsum(axis=1) / np.arange(1, most + 1)[:, None])
        truth = settled(merit[:, most * apart :].mean(axis=1))[:, None]
        by_method[method] = dict(_agreement(seen, truth, draws))
        by_method[method]["score"] *= grid.sign
        seen_best.append(seen.max(axis=-1))
        true_best.append(truth.max(axis=-1))
    # A method with one config has nothing to choose, and would only raise the mean.
    tuned = [by_method[method] for method in grid.tuned]
    by_method[ALL] = {name: np.mean([each[name] for each in tuned], axis=0) for name in tuned[0]}
    seen, truth = np.stack(seen_best, axis=-1), np.stack(true_best, axis=-1)
    same = (draws.order(seen) == draws.order(truth)).all(axis=-1)
    return by_method, {"p_exact": same, "kendall_tau": kendall_tau(seen, truth)}


def _agreement(
    seen: Float[np.ndarray, "draw n config"],
    truth: Float[np.ndarray, "draw 1 config"],
    draws: Draws,
) -> Iterator[tuple[str, Float[np.ndarray, "draw n"]]]:
    order, true_order = draws.order(seen), draws.order(truth)
    chosen, best = order[..., :1], true_order[..., :1]
    yield "p_best", (chosen == best).any(axis=-1)
    yield "p_chosen_in_top3", (chosen == true_order[..., :_TOP]).any(axis=-1)
    yield "p_best_in_top3", (best == order[..., :_TOP]).any(axis=-1)
    yield "p_exact", (order == true_order).all(axis=-1)
    yield "kendall_tau", kendall_tau(seen, truth)
    score = at(truth, chosen[..., 0])
    yield "score", score.copy()
    yield "regret", truth.max(axis=-1) - score


def _columns(real: Outcomes, shuffled: Outcomes) -> Columns:
    """The values first, then their bounds and the null control."""
    details: Columns = {}
    for name, values in real.items():
        details |= probability(name, values) if name.startswith("p_") else spread(name, values)
        if name not in ("score", "regret"):
            details[f"{name}_shuffled"] = shuffled[name].mean(axis=0)
    seeds = np.arange(1, len(details["p_exact"]) + 1)
    return {"seeds": seeds, **{name: details[name] for name in real}, **details}


def _most(grid: Grid) -> int:
    """Returns the number of seeds behind the reference choice: about three quarters of all."""
    return min(math.ceil(0.75 * grid.seeds), grid.seeds - 1)


def _losses(grid: Grid, draws: Draws, settings: int) -> pd.DataFrame:
    most, selection, merit = _most(grid), grid.selection(), grid.merit()
    ladder = sorted({step * 2**power for step in (1, 3) for power in range(most.bit_length())})
    fewer = [seeds for seeds in ladder if 3 * seeds <= 2 * most]
    splits = [held_out.splits(grid.seeds, seeds, draws) for seeds in (most, *fewer)]
    lost = {}
    for method, span in sorted(grid.tuned.items()):
        scores = HeldOut.stack([held_out.chosen(selection[span], merit[span], it) for it in splits])
        lost[method] = scores[:1] - scores[1:]
    return losses.table(grid, "seeds", fewer, lost, settings)


def _printed(brief: Brief, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    if "loss" in tables:
        found = amounts.of_losses(
            brief, tables["loss"], "seed", "more would gain under {tolerance}"
        )
        return found | {"advice": "Next: study=comparison says which method is better."}
    rows = tables["held_out"][tables["held_out"]["method"] == ALL].to_dict("records")
    chance = "Chance that 1 seed chooses the other's best config"
    return {
        "short": "The data cannot tell: this question takes at least 3 seeds.",
        "summary": brief.by_setting(
            {"setting": it["setting"], chance: f"{it['p_best']:.0%}"} for it in rows
        ),
        "advice": "Next: train more seeds, as with seeds=8.",
    }


def _finding(grid: Grid, lost: pd.DataFrame | None, ranked: pd.DataFrame, settings: int) -> str:
    if not configs_differ(grid, settings):
        return CANNOT_TELL
    ranked = ranked[ranked["setting"] == grid.setting]
    if lost is None:
        finding = (
            "The data cannot tell whether a second seed would choose better: that takes three."
        )
        return f"{finding} {_hits(grid, ranked, 1)}"
    finding = amounts.in_words(
        grid,
        lost,
        "seeds",
        lambda n: f"choosing on {count(n, 'seed')}",
        f"choosing on {_most(grid)} seeds",
    )
    enough = losses.least_enough(lost, "seeds")
    seeds = max(enough.values()) if len(enough) == len(grid.tuned) else lost["seeds"].max()
    return f"{finding} {_hits(grid, ranked, seeds)}"


def _hits(grid: Grid, ranked: pd.DataFrame, seeds: int) -> str:
    """The paper's question: how often that many seeds choose one of the best configs."""
    budgets = [grid.budgets[method] for method in grid.tuned]
    # Among a handful of configs, nearly any choice is in the top 3.
    top = _TOP if np.median(budgets) >= 2 * _TOP else 1
    column, goal = (
        ("p_best", "the best config") if top == 1 else ("p_chosen_in_top3", "a top-3 config")
    )
    hits = ranked[ranked["seeds"] == seeds].set_index("method")[column]
    chance = np.mean([min(1, top / configs) for configs in budgets])
    least = str(hits[sorted(set(grid.tuned) - set(grid.controls) or grid.tuned)].idxmin())
    outlier = f" For {least} it is {hits[least]:.0%}." * bool(hits[least] < hits[ALL] - 0.1)
    return (
        f"Averaged over methods, {count(seeds, 'seed')} {'chooses' if seeds == 1 else 'choose'} "
        f"{goal} {hits[ALL]:.0%} of the time.{outlier} A blind choice would do so {chance:.0%} of "
        "the time."
    )


def _plots(sweep: Sweep, tables: dict[str, pd.DataFrame]) -> dict[str, Plot]:
    choice = {
        "p_best": "P(best config is chosen)",
        "p_chosen_in_top3": "P(chosen is in true top 3)",
        "p_best_in_top3": "P(best is in chosen top 3)",
    }
    honest = {**dict(list(choice.items())[:2]), "regret": f"Regret in {sweep.measure}"}
    score = {"score": f"True {sweep.measure} of the choice"}
    methods = {"p_exact": "P(method ranking is exact)", "kendall_tau": "Kendall's tau of methods"}
    configs = {"p_exact": "P(config ranking is exact)", "kendall_tau": "Kendall's tau of configs"}
    selection = tables["selection"]
    overall = selection.loc[
        selection["method"] == ALL, ["setting", "seeds", "score", "score_low", "score_high"]
    ]
    rankings = tables["methods"].merge(overall)
    bands = (
        "Intervals: resampling error of probabilities, spread over splits otherwise. "
        + NULL_CONTROL
    )
    return {
        "held_out": Plot(
            "How good a config chosen on n seeds is on the held-out half of the seeds, as a mean "
            "over methods. " + bands,
            partial(lines.by_setting, sweep, tables["held_out"], "seeds", honest),
        ),
        "selection": Plot(
            "How often n seeds choose the config that all seeds choose, as a mean over "
            "methods. All seeds include the n, so even the null control rises to 1. "
            f"{bands}",
            partial(lines.by_setting, sweep, selection, "seeds", choice),
            after="Figure 5",
        ),
        "rankings": Plot(
            f"The ranking of methods on n seeds against that on all seeds. {bands}",
            partial(lines.by_setting, sweep, rankings, "seeds", methods | score),
            after="Figure 9",
        ),
        "selection_by_method": Plot(
            f"For each method, how often n seeds choose the config that all seeds choose. {bands}",
            partial(lines.by_method, sweep, selection, "seeds", choice),
            after="Figure 10",
        ),
        "rankings_by_method": Plot(
            f"Each method's ranking of its configs on n seeds against that on all seeds. {bands}",
            partial(lines.by_method, sweep, selection, "seeds", configs | score),
            after="Figure 11",
        ),
    }
