"""The comparison after `search=settle`: its sentences, tables and figure.

A sentence about two chosen configs never says that one method beats another. Two searches of one
method end in configs that differ, and enough seeds tell those apart.
"""

import itertools
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from studies import schema
from studies.figures import lines, narrowing
from studies.report import latex, leaderboard, standings
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.report.verdicts import SETTLED
from studies.resampling import online, sequential
from studies.resampling.sequential import Comparison
from studies.resampling.stopping import BETTER, EQUIVALENT, MOST_REPEATS, OPEN, WORSE
from studies.store import fresh
from studies.store.fresh import CONFIG, SEARCH, Plan
from studies.table.sweep import Sweep
from studies.text.wording import capital, count, listing

_SUMMARY = ["setting", "method", "about", "verdict", "difference", "low", "high", "repeats"]
_MOST_NAMES = 20
_CAPTION = (
    "Each method minus the baseline, after each number of fresh seeds or of repeated searches. "
    "Bars: 95% confidence sequences, which hold at all looks and for all comparisons at once."
)


def report(brief: Brief, draws: int, seed: int) -> Report | None:
    """Returns the answer of `search=settle`, if the table has one under these keywords."""
    sweep = brief.sweep
    found = [
        it
        for it in sequential.comparisons(sweep.table, sweep.manifest.plans)
        if _fits(it.plan, sweep.analysis)
    ]
    begun = {(it.setting, it.method) for it in found if it.about == CONFIG and it.repeats}
    if not (found := [it for it in found if (it.setting, it.method) in begun]):
        return None
    settings = {name: list(its) for name, its in itertools.groupby(found, lambda it: it.setting)}
    tables = {
        "settled": pd.DataFrame(it.row() | {"cost_share": it.cost_share} for it in found),
        "chosen_configs": pd.DataFrame(_chosen(it) for it in found if it.about == CONFIG),
        "looks": pd.DataFrame(it.row(repeats) for it in found for repeats in it.looks),
        "repeats": pd.concat(map(_repeats, found), ignore_index=True),
    }
    drawn = sorted(
        (it for it in found if it.repeats),
        key=lambda it: (it.method != brief.focus, it.method in sweep.controls),
    )
    plots = {"settled": Plot(_CAPTION, partial(narrowing.intervals, sweep, drawn))}
    if curves := list(_curves(found, sweep, draws, seed)):
        tables["curves"] = stacked(curves)
        metrics = capital(listing(sorted({sweep.quantity(it.plan.metric) for it in found})))
        plots["curves"] = Plot(
            f"{metrics} over tasks. {online.HELD_OUT} Intervals: 95% over the seeds that all "
            "methods have.",
            partial(lines.by_method, sweep, tables["curves"], "task", {"accuracy": metrics}),
        )
    # A method's verdict about a new search, where it has one, replaces that about its config.
    last = {(it.setting, it.method): it for it in sorted(drawn, key=lambda it: it.about == SEARCH)}
    verdicts = pd.DataFrame(last[key].row() for key in sorted(last))
    judged, baselines = _judged(found, sweep), {it.plan.baseline for it in found}
    chosen = tables["chosen_configs"]
    of_baselines = chosen.assign(method=chosen["baseline"], config=chosen["baseline_config"])
    beside: dict[str, Any] = {"Repeats": [_repeated(last[key]) for key in sorted(last)]}
    if len(board := leaderboard.table(sweep, found)) and board["shipped"].any():
        beside["Place"] = leaderboard.places(board).reindex(sorted(last), fill_value="").to_numpy()
    margins = {it.plan.margin for it in found}
    margin = f", at a margin of {margins.pop():g}" if len(margins) == 1 else ""
    answer = Report(
        name="comparison",
        question="Which method is better?",
        findings={name: _finding(its, brief) for name, its in settings.items()},
        short=_in_short(brief, verdicts, found),
        **brief.estimates(
            verdicts.assign(**beside),
            "difference",
            f"{judged} minus that of {brief.who(baselines)}{margin}",
        ),
        latex={
            "settled": latex.settled(sweep, verdicts, found, judged),
            "chosen_configs": latex.configs(
                sweep,
                "chosen_configs",
                pd.concat([of_baselines, chosen]),
                "as its search chose them",
            ),
        },
        tables=tables,
        plots=plots,
        notes=(*sweep.notes, *_notes(found, sweep)),
        advice=_advice(brief, found, verdicts),
    )
    return leaderboard.added(answer, sweep, board) if len(board) else answer


def summary(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Returns the verdicts as a table for a terminal."""
    return pd.DataFrame(it.row() for it in comparisons).filter(_SUMMARY)


def sentence(alike: Sequence[Comparison]) -> str:
    """Words the verdict that these comparisons share, with the subject that it holds for."""
    first, plan = alike[0], alike[0].plan
    methods, baseline = listing((it.method for it in alike), _MOST_NAMES), plan.baseline
    several, within = len(alike) > 1, f"within {plan.margin:g} of"
    if first.about == CONFIG:
        subject = f"The chosen config{'s' * several} of {methods}"
        other, repeats = f"that of {baseline}", count(first.repeats, "fresh seed")
    else:
        own, baseline_size = (count(size, "config") for size in plan.configs)
        subject = f"{'Searches' if several else 'A search'} of {own} of {methods}"
        other = f"one of {f'{baseline_size} of ' * (own != baseline_size)}{baseline}"
        repeats = f"{first.repeats:,} repeated searches"
    if first.tied:
        return (
            f"{subject} scored exactly as {other} in all {repeats}. That gives no interval, and so "
            "no guarantee."
        )
    if first.verdict == OPEN:
        return f"{subject} cannot be told from {other} after {repeats}."
    verb = "are" if several else "is"
    if first.about == SEARCH and first.verdict == BETTER:
        return f"{subject} beat{'s' * (not several)} {other}."
    relation = {BETTER: "better than", WORSE: "worse than", EQUIVALENT: within}[first.verdict]
    return f"{subject} {verb} {relation} {other}."


def _fits(plan: Plan, analysis: Mapping[str, Any]) -> bool:
    """Whether no keyword asks for another judgement than the one that the launch trained for."""
    planned = {"metric": plan.metric, "goal": plan.goal, "baseline": plan.baseline, "search": None}
    planned["select_on"] = "test" if plan.selector == plan.metric else "validation"
    return all(analysis.get(key) in (None, value) for key, value in planned.items())


def _sentences(found: Sequence[Comparison]) -> list[str]:
    """One sentence for each kind of answer: those about searches first, and the best first."""
    groups: dict[tuple[Any, ...], list[Comparison]] = {}
    for it in found:
        rank = (BETTER, EQUIVALENT, WORSE, OPEN).index(it.verdict)
        sizes = tuple(it.plan.configs) if it.about == SEARCH else ()
        worded = it.plan.baseline, it.plan.margin, sizes, it.repeats * (it.verdict == OPEN)
        groups.setdefault((it.about == CONFIG, rank, it.tied, *worded), []).append(it)
    return [sentence(groups[key]) for key in sorted(groups)]


def _untested(found: Sequence[Comparison]) -> list[Comparison]:
    return [it for it in found if it.plan.winners is None]


def _judged(found: Sequence[Comparison], sweep: Sweep) -> str:
    return listing(
        sorted({it.criterion.described(sweep.manifest.is_text(it.setting)) for it in found})
    )


def _repeated(comparison: Comparison) -> str:
    return f"{comparison.repeats} {'searches' if comparison.about == SEARCH else 'seeds'}"


def _finding(found: Sequence[Comparison], brief: Brief) -> str:
    focused = [it for it in found if it.method == brief.focus]
    controls = [it for it in found if it.method in brief.sweep.controls]
    others = [it for it in found if it not in (*focused, *controls)]
    sentences = [sentence for some in (focused, others, controls) for sentence in _sentences(some)]
    if untested := [it.method for it in _untested([*focused, *others])]:
        verb = "were" if len(untested) > 1 else "was"
        sentences.append(f"{listing(untested, _MOST_NAMES)} {verb} not tested for a new search.")
    return " ".join([*sentences, f"Scores are {_judged(found, brief.sweep)}."])


def _in_short(brief: Brief, verdicts: pd.DataFrame, found: Sequence[Comparison]) -> str:
    baseline = brief.who(it.plan.baseline for it in found)
    margins = {it.plan.margin for it in found}
    margin = f"{margins.pop():g}" if len(margins) == 1 else "the setting's margin"
    within = {EQUIVALENT: "{who} score{s} within {margin} of {other}"}
    sentences = standings.claims(brief, verdicts, baseline)
    sentences += brief.claims(verdicts, within, margin=margin, other=baseline)
    who = brief.who(brief.subjects(verdicts)["method"])
    return " ".join(sentences) or f"The data cannot tell {who} from {baseline}."


def _advice(brief: Brief, found: Sequence[Comparison], rows: pd.DataFrame) -> str:
    subjects = set(brief.subjects(rows)["method"])
    own = [it for it in found if it.method in subjects]
    if any(it.unfinished for it in found):
        return "Next: some comparisons have repeats left. Run the command with search=settle."
    if spent := [it for it in own if it.verdict == OPEN and not it.tied]:
        more = 2 * max(it.plan.max_repeats for it in spent)
        return (
            f"Next: to go on with what is open, run the same command with max_repeats={more}."
            f"{_outlook(spent)}"
        )
    if any(it.verdict == BETTER for it in _untested(own)):
        return "Next: a better config is not tested for a new search. Add confirm=better."
    if len(others := rows[~rows["method"].isin([*subjects, *brief.sweep.controls])]):
        best = (found[0].plan.sign * others.groupby("method")["difference"].mean()).idxmax()
        return (
            f"Next: {brief.labels.method(best)} has the best score of the others. To settle "
            f"{brief.who(subjects)} against it, launch with {shlex.quote(f'baseline={best}')}"
        )
    return SETTLED


def _outlook(spent: Sequence[Comparison]) -> str:
    """Says how many repeats the open comparisons may take, if they have an interval to go by."""
    if any(math.isinf(it.looks[it.repeats].high) for it in spent):
        return ""
    needed = [it.repeats_needed or math.inf for it in spent]
    ends = dict.fromkeys(
        f"about {end:,}" if math.isfinite(end) else f"over {MOST_REPEATS:,}"
        for end in (min(needed), max(needed))
    )
    return f" At the present mean and spread, settling takes {' to '.join(ends)} repeats."


def _notes(found: Sequence[Comparison], sweep: Sweep) -> Iterator[str]:
    moved = {(it.plan.first_margin, it.plan.margin) for it in found}
    for first, margin in sorted(pair for pair in moved if pair[0] != pair[1]):
        yield f"The margin was {first:g} before any result was seen, and is now {margin:g}."
    compared = {(it.setting, name) for it in found for name in (it.method, it.plan.baseline)}
    table = sweep.table[~sweep.table["method"].isin(sweep.controls)]
    reported = (table["seed"] >= fresh.FIRST_SEED) & ~fresh.selects(table["seed"])
    lost = table[reported & table["diverged"]].drop_duplicates(list(schema.TRIAL))
    sizes = lost.groupby(["setting", "method"]).size().to_dict()
    if named := [f"{sizes[it]:,} of {'/'.join(it)}" for it in sorted(compared) if it in sizes]:
        yield f"Trials that diverged on fresh seeds count, with a poor score: {listing(named)}."
    present = table[["setting", "method"]].drop_duplicates().itertuples(index=False)
    if others := sorted(f"{it[0]}/{it[1]}" for it in present if tuple(it) not in compared):
        yield (
            f"Left out {listing(others)}, which search=settle has not compared. With search=random "
            "beside results=, the whole table is judged on the seeds that it has."
        )


def _chosen(comparison: Comparison) -> dict[str, object]:
    plan, scores = comparison.plan, comparison.scores[: comparison.repeats]
    score, baseline_score = scores.mean(axis=0)
    return {
        "setting": comparison.setting,
        "method": comparison.method,
        "config": plan.chosen[0],
        "score": score,
        "baseline": plan.baseline,
        "baseline_config": plan.chosen[1],
        "baseline_score": baseline_score,
        "metric": plan.metric,
        "margin": plan.margin,
        "comparisons": plan.comparisons,
    }


def _repeats(comparison: Comparison) -> pd.DataFrame:
    """The two configs and their scores in each repeat that the verdict rests on."""
    plan, repeats = comparison.plan, comparison.repeats
    configs = [plan.chosen] * repeats if comparison.about == CONFIG else plan.winners or []
    return pd.DataFrame(
        {
            "setting": comparison.setting,
            "method": comparison.method,
            "about": comparison.about,
            "repeat": range(repeats),
            "config": [own for own, _ in configs[:repeats]],
            "score": comparison.scores[:repeats, 0],
            "baseline_config": [other for _, other in configs[:repeats]],
            "baseline_score": comparison.scores[:repeats, 1],
        }
    )


def _curves(
    found: Sequence[Comparison], sweep: Sweep, draws: int, seed: int
) -> Iterator[pd.DataFrame]:
    """Each method's metric over tasks, as every other study of this table estimates it."""
    criteria = {it.setting: it.criterion for it in found}
    for grid in sweep.grids:
        if grid.setting in criteria and min(grid.seeds, grid.tasks) > 1:
            judged = grid.judged_by(criteria[grid.setting])
            if judged.has(judged.metric):
                yield online.ChosenConfigs.of(judged, draws, seed).of_metric()
