"""The long answer, which says which method is better, and what stays open.

Only a verdict about a new search may say that a method "beats" another.
"""

import shlex
from collections.abc import Iterator, Sequence

import pandas as pd

from studies.report.brief import TRIED, only_uncorrected
from studies.resampling.contest import Contest
from studies.schema import UNDECIDED
from studies.store.fresh import CONFIG, SEARCH
from studies.table.grid import Grid
from studies.table.sweep import Sweep
from studies.text.wording import listing

SETTLED = "Next: study=diagnostics shows what happens inside the networks."
"""The advice where no comparison is left open."""

_MOST_NAMES = 20
_JUDGING = ("metric", "goal", "select_on", "baseline")


def in_one_setting(contest: Contest, focused: pd.DataFrame) -> str:
    """Names the best score, and sets each method against the baseline.

    `focused` has the rows of `standings.of_focus`, whose sentences come first.
    """
    grid = contest.grid
    own = focused[focused["setting"] == grid.setting] if len(focused) else focused
    sentences = [difference(grid, row) for _, row in own.iterrows()]
    sentences.append(_ranking(contest))
    if lost := [name for name in grid.left_out if name not in grid.controls]:
        sentences.append(f"{listing(lost)} could not be compared: see the warnings.")
    scores = contest.scores.set_index("method")["score"]
    sentences += [f"The control {it} scores {grid.shown(scores[it])}." for it in grid.controls]
    return " ".join(sentences)


def difference(grid: Grid, row: pd.Series) -> str:
    """Words one row of differences: its verdict, and then its size."""
    method, other, about = row["method"], row["against"], scope(row["about"])
    other = f"the best of the others ({other})" if row.get("role") == "best other" else other
    claim = f"{method} is {row['verdict']} than {other}{about}."
    if row["verdict"] == UNDECIDED:
        claim = f"The data cannot tell {method} from {other}"
        claim += ", allowing for the number of tests." if only_uncorrected(row.to_dict()) else "."
    size, low, high = (grid.shown(row[name], "+") for name in ("difference", "low", "high"))
    return f"{claim} The difference in {grid.judged} is {size} (95% interval {low} to {high})."


def _ranking(contest: Contest) -> str:
    grid, leader = contest.grid, contest.leader
    scores = contest.scores.set_index("method")["score"][grid.contenders]
    if len(scores) == 1:
        span = grid.methods[leader]
        best = grid.configs["config"].iloc[
            span.start + grid.selection()[span].mean(axis=1).argmax()
        ]
        subject = f"Only {leader} can be scored" if grid.left_out else "There is only one method"
        return (
            f"{subject}. Its held-out {grid.judged} is {grid.shown(scores[leader])}, and its best "
            f"config is {best}."
        )
    if not any_differ(contest):
        last = (grid.sign * scores).sort_index().idxmin()
        sentences = [
            f"The data cannot tell any two methods apart on {grid.seeds} seeds. Held-out "
            f"{grid.judged} runs from {grid.shown(scores[last])} for {last} to "
            f"{grid.shown(scores[leader])} for {leader}."
        ]
    else:
        sentences = [
            f"{leader} has the best held-out {grid.judged}, {grid.shown(scores[leader])}.",
            *_standing(contest),
        ]
    rows = against_reference(contest)
    if contest.baseline:
        sentences += _decided(rows, grid)
    return " ".join([*sentences, *_undecided(rows, grid), *limits(contest, rows)])


def any_differ(contest: Contest) -> bool:
    """Whether some two methods are told apart, neither of which is a control."""
    pairs = contest.all_pairs
    own = pairs[["method", "against"]].isin(contest.grid.contenders).all(axis="columns")
    return bool((pairs.loc[own, "verdict"] != UNDECIDED).any())


def over_settings(overall: pd.DataFrame, grids: Sequence[Grid]) -> str:
    """Says how each method's mean difference over the settings turns out."""
    sentences = []
    for (metric, _), rows in overall.groupby(["metric", "against"]) if len(overall) else ():
        grid = min((it for it in grids if it.metric == metric), key=lambda it: it.tolerance)
        if len(own := rows[~rows["method"].isin(grid.controls)]):
            sentences += ["These are means over the settings."]
            sentences += [*_decided(own, grid), *_undecided(own, grid)]
    return " ".join(sentences)


def against_reference(contest: Contest) -> pd.DataFrame:
    """Returns each contender minus the baseline or, without one, minus the leader."""
    reference = contest.baseline or contest.leader
    return contest.judge(
        [(name, reference) for name in contest.grid.contenders if name != reference]
    )


def scope(about: object) -> str:
    """Returns the words that confine a claim to the configs tried, where it needs them."""
    return TRIED if about == CONFIG else ""


def limits(contest: Contest, rows: pd.DataFrame) -> list[str]:
    """Says why some of these differences are not about a new search, and that some stay open."""
    pairs = zip(rows["method"], rows["against"], strict=True)
    reasons = sorted({*map(contest.tuned.limitation, pairs)} - {""})
    sentences = []
    if reasons:
        what = "This" if (rows["about"] == CONFIG).all() else f"What holds{TRIED}"
        sentences.append(f"{what} is not tested for a new search, since {listing(reasons)}.")
    if _unsettled(rows, contest.grid):
        sentences.append(
            "To train until that is settled, use search=settle. Adding seeds and looking again "
            "would make false verdicts more likely."
        )
    return sentences


def advice(sweep: Sweep, contests: Sequence[Contest], rows: Sequence[pd.DataFrame]) -> str:
    """Returns the command that would settle what each contest's `rows` leave open."""
    grids = [it.grid for it, own in zip(contests, rows, strict=True) if _unsettled(own, it.grid)]
    if not grids:
        return SETTLED
    if not (command := sweep.manifest.command):
        margin = min(grid.tolerance for grid in grids)
        return (
            "Next: launch with search=settle, or train the chosen configs on new seeds until "
            f"studies.settle(differences, margin={margin:g}) gives a verdict."
        )
    given = shlex.split(command)
    judged = {key: sweep.analysis[key] for key in _JUDGING if key in sweep.analysis}
    words = [word for word in given if word.partition("=")[0] not in ("search", "study", *judged)]
    words += [f"{key}={value}" for key, value in judged.items()]
    if "search=grid" in given:
        words.append(f"configs={max(max(grid.budgets.values()) for grid in grids)}")
    if not contests[0].baseline:
        words.append(f"baseline={contests[0].leader}")
    settling = shlex.join([*words, "search=settle"])
    return f"Next, to settle this (keep your out= and data=):\n{settling}"


def _unsettled(rows: pd.DataFrame, grid: Grid) -> bool:
    """Whether a difference that may matter is open, or a gain is not tested for a new search."""
    wide = rows[["low", "high"]].abs().max(axis="columns") > grid.tolerance
    return bool((wide & ((rows["verdict"] == UNDECIDED) | (rows["about"] == CONFIG))).any())


def _by_subject(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields the rows about a search, and then those about the configs tried, if there are any."""
    for about in (SEARCH, CONFIG):
        if len(found := rows[rows["about"] == about]):
            yield about, found


def _none_wins(rows: pd.DataFrame, baseline: str) -> str:
    if (rows["about"] == SEARCH).all():
        return f"No method is shown to beat {baseline}."
    return f"No method is shown to do better than {baseline}{TRIED}."


def _standing(contest: Contest) -> list[str]:
    """Says which methods the leader is better than, and which it cannot be told from."""
    leader, others = contest.leader, sorted(set(contest.grid.contenders) - {contest.leader})
    rows = contest.judge([(leader, name) for name in others])
    ahead, sentences = rows["verdict"] == "better", []
    everyone = "every other method" + " that could be compared" * bool(contest.grid.left_out)
    for about, found in _by_subject(rows[ahead]):
        whom = everyone if len(found) == len(rows) else listing(found["against"], _MOST_NAMES)
        sentences.append(
            f"It beats {whom}." if about == SEARCH else f"It does better than {whom}{TRIED}."
        )
    if not ahead.all():
        sentences.append(
            f"The data cannot tell it from {listing(rows['against'][~ahead], _MOST_NAMES)}."
        )
    return sentences


def _decided(rows: pd.DataFrame, grid: Grid) -> list[str]:
    sentences, baseline = [], rows["against"].iloc[0]
    for verdict in ("better", "worse"):
        for about, found in _by_subject(_best_first(rows[rows["verdict"] == verdict], grid)):
            pairs = zip(found["method"], found["difference"], strict=True)
            named = listing((f"{m} by {grid.shown(abs(size))}" for m, size in pairs), _MOST_NAMES)
            sentences.append(
                f"{verdict.title()} than {baseline} in {grid.measure}{scope(about)}: {named}."
            )
    if (rows["verdict"] != "better").all():
        tuned = "a tuned " * bool((rows["about"] == SEARCH).all())
        sentences.append(_none_wins(rows, tuned + baseline))
    return sentences


def _undecided(rows: pd.DataFrame, grid: Grid) -> list[str]:
    """Returns sentences that bound each undecided method's gain by the end of its interval."""
    rows, reference = _best_first(rows[rows["verdict"] == UNDECIDED], grid), rows["against"].iloc[0]
    tied = (rows[["low", "high"]].abs() < grid.tolerance * 1e-6).all(axis="columns")
    rows = rows.assign(gain=rows["high"] if grid.sign > 0 else -rows["low"])
    sentences = []
    if tied.any():
        same = listing(rows["method"][tied], _MOST_NAMES)
        sentences.append(f"The same {grid.measure} as {reference} on every seed: {same}.")
    for about, found in _by_subject(rows[~tied & (rows["gain"] > 0)]):
        pairs = zip(found["method"], found["gain"], strict=True)
        bounds = listing((f"{grid.shown(gain, up=True)} for {m}" for m, gain in pairs), _MOST_NAMES)
        sentences.append(
            f"Against {reference}{scope(about)}, any gain in {grid.measure} is below {bounds}."
        )
    for about, found in _by_subject(rows[~tied & (rows["gain"] <= 0)]):
        names = listing(found["method"], _MOST_NAMES)
        sentences.append(f"No better than {reference}{scope(about)}: {names}.")
    return sentences


def _best_first(rows: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    return rows.sort_values(["difference", "method"], ascending=[grid.sign < 0, True])
