"""The sentences that say which method is better, and what stays open."""

from collections.abc import Sequence

import pandas as pd

from studies.labels import Labels
from studies.resampling.contest import Contest
from studies.schema import UNDECIDED
from studies.table.grid import Grid
from studies.wording import count, listing, spoken

_MOST_NAMES = 20


def in_one_setting(contest: Contest) -> str:
    """Names the leader, sets each method against the baseline, and bounds what is undecided."""
    grid, scores = contest.grid, contest.scores.sort_values(["rank", "method"])
    (leader, score, first), last = scores.iloc[0][["method", "score", "p_first"]], scores.iloc[-1]
    result = f"{grid.shown(score)} {grid.criterion} on held-out seeds"
    if len(scores) == 1:
        best = grid.configs["config"].iloc[int(grid.selection().mean(axis=1).argmax())]
        return f"There is only one method, with {result}. Its best config is {best}."
    if (contest.all_pairs["verdict"] == UNDECIDED).all():
        sentences = [
            f"The data cannot tell any two methods apart on {grid.seeds} seeds, allowing for the "
            f"luck of their searches and the number of comparisons. Held-out {grid.criterion} "
            f"runs from {grid.shown(last['score'])} ({last['method']}) to {grid.shown(score)} "
            f"({leader})."
        ]
    else:
        sentences = [
            f"{leader} leads with {result}, and is first in {first:.0%} of splits.",
            _standing(contest, leader),
        ]
    reference = contest.baseline or leader
    rows = contest.judge([(name, reference) for name in contest.methods if name != reference])
    if contest.baseline:
        sentences += _decided(rows, grid)
    return " ".join([*sentences, *_undecided(rows, grid), *settling(rows, grid)])


def in_short(contests: Sequence[Contest], overall: pd.DataFrame, labels: Labels) -> str:
    """Says in a few words who wins in each setting, and over all of them."""
    lines = [labels.merged({it.grid.setting: _winners(it, labels) for it in contests})]
    if len(overall) and overall["metric"].nunique() == 1:
        together = _beating(_best_first(overall, contests[0].grid), labels)
        lines += [f"Averaged over the settings: {together}"] * (together != lines[0])
    return "\n".join(lines)


def _beating(rows: pd.DataFrame, labels: Labels) -> str:
    baseline = labels.method(rows["against"].iloc[0])
    if len(better := rows.loc[rows["verdict"] == "better", "method"]):
        return f"{labels.some(better)} {'beat' if len(better) > 1 else 'beats'} {baseline}."
    return f"No method is shown to beat {baseline}."


def _winners(contest: Contest, labels: Labels) -> str:
    """Names the methods that beat the baseline or, without one, a method that beats all."""
    leader = contest.scores.sort_values(["rank", "method"])["method"].iloc[0]
    if len(contest.methods) == 1:
        return f"{labels.method(leader)} is the only method."
    if contest.baseline:
        return _beating(_best_first(contest.against_baseline, contest.grid), labels)
    own = contest.all_pairs[contest.all_pairs["method"] == leader]
    if (own["verdict"] == "better").all():
        return f"{labels.method(leader)} beats every other method."
    if len(beaten := own.loc[own["verdict"] == "better", "against"]):
        return (
            f"{labels.method(leader)} beats {labels.some(beaten)}, and is within noise of the rest."
        )
    return "The data cannot tell which method is best."


def over_settings(overall: pd.DataFrame, grids: Sequence[Grid]) -> str:
    """Says how each method's mean difference over the settings turns out."""
    sentences = []
    for (metric, _), rows in overall.groupby(["metric", "against"]) if len(overall) else ():
        grid = min((it for it in grids if it.metric == metric), key=lambda it: it.tolerance)
        sentences += [f"These are means over the settings, in {grid.criterion}."]
        sentences += [*_decided(rows, grid), *_undecided(rows, grid)]
    return " ".join(sentences)


def settling(rows: pd.DataFrame, grid: Grid) -> list[str]:
    """Says what would settle the most promising of a contest's open differences."""
    unsettled = rows.dropna(subset="seeds_needed")
    if unsettled.empty:
        return []
    row = _best_first(unsettled, grid).iloc[0]
    size = grid.shown(max(abs(row["difference"]), grid.tolerance))
    configs = f" and {count(row['configs_needed'], 'config')}" if row["draw_error"] else ""
    return [
        f"About {count(row['seeds_needed'], 'seed')}{configs} would settle a difference of {size} "
        f"between {row['method']} and {row['against']}."
    ]


def _standing(contest: Contest, leader: str) -> str:
    pairs = contest.all_pairs
    beaten = sorted(
        pairs.loc[(pairs["method"] == leader) & (pairs["verdict"] == "better"), "against"]
    )
    if not (close := sorted(set(contest.methods) - {leader, *beaten})):
        return "It beats every other method."
    if not beaten:
        return "Its lead over each other method is within noise."
    return f"It beats {listing(beaten)}; its lead over {listing(close)} is within noise."


def _decided(rows: pd.DataFrame, grid: Grid) -> list[str]:
    sentences, baseline = [], rows["against"].iloc[0]
    for verdict in ("better", "worse"):
        if len(found := _best_first(rows[rows["verdict"] == verdict], grid)):
            pairs = zip(found["method"], found["difference"], strict=True)
            named = (f"{method} ({grid.shown(size, '+')})" for method, size in pairs)
            sentences.append(f"{verdict.title()} than {baseline}: {listing(named, _MOST_NAMES)}.")
    if (rows["verdict"] != "better").all():
        sentences.append(f"No method is shown to beat a tuned {baseline}.")
    return sentences


def _undecided(rows: pd.DataFrame, grid: Grid) -> list[str]:
    """The end of each undecided interval that is best for the method."""
    rows, reference = _best_first(rows[rows["verdict"] == UNDECIDED], grid), rows["against"].iloc[0]
    tied = (rows[["low", "high"]].abs() < grid.tolerance * 1e-6).all(axis="columns")
    gains = rows["high"] if grid.sign > 0 else -rows["low"]
    bounded, behind = ~tied & (gains > 0), ~tied & (gains <= 0)
    bounds = [
        f"{grid.shown(gain, up=True)} for {method}"
        for method, gain in zip(rows["method"][bounded], gains[bounded], strict=True)
    ]
    sentences = []
    if tied.any():
        same = listing(rows["method"][tied], _MOST_NAMES)
        sentences.append(f"The same {spoken(grid.metric)} as {reference} on every seed: {same}.")
    if bounds:
        sentences.append(f"Over {reference}, any gain is below {listing(bounds, _MOST_NAMES)}.")
    if behind.any():
        names = listing(rows["method"][behind], _MOST_NAMES)
        sentences.append(f"No better than {reference}, and perhaps worse: {names}.")
    return sentences


def _best_first(rows: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    return rows.sort_values(["difference", "method"], ascending=[grid.sign < 0, True])
