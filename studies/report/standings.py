"""The printed answer to "which method is better?", which is about the user's method if any."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from studies.report.brief import MEAN, TRIED, Brief
from studies.report.costs import RELATIVE
from studies.resampling.contest import Contest
from studies.schema import UNDECIDED
from studies.store.fresh import SEARCH

BASELINE, BEST_OTHER = "baseline", "best other"
ALONE = "There is no other method to compare {} with."

_CLAIMS = {
    "beats": "{who} beat{s} {other}",
    "better": "{who} score{s} better than {other}",
    "worse": "{who} score{s} worse than {other}",
}


def of_focus(brief: Brief, contests: Sequence[Contest]) -> pd.DataFrame:
    """Returns the focus minus the baseline, and minus the best other method, in each setting."""
    focus, frames = brief.focus, []
    for contest in (it for it in contests if focus in it.methods):
        rows = contest.against_baseline
        frames.append(rows[rows["method"] == focus].assign(role=BASELINE))
        if others := [it for it in contest.grid.contenders if it not in (focus, contest.baseline)]:
            frames.append(contest.against_best(str(focus), others).assign(role=BEST_OTHER))
    columns = ["setting", "method", "metric", "against", "role", "difference", "low", "high"]
    frames = [frame[[*columns, "verdict", "about"]] for frame in frames if len(frame)]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def printed(
    brief: Brief, contests: Sequence[Contest], focused: pd.DataFrame, costs: pd.DataFrame
) -> dict[str, Any]:
    """Returns the `short` answer, `summary` and `legend` of a comparison."""
    if len(focused):
        found = _about_focus(brief, contests, focused)
    elif based := [it for it in contests if it.baseline and len(it.grid.contenders) > 1]:
        found = _against_baseline(brief, based, costs)
    else:
        found = _without_baseline(brief, contests)
    if lost := {name for it in contests for name in it.grid.left_out} - {*brief.sweep.controls}:
        found["short"] += f" {brief.who(lost)} could not be compared: see the warnings."
    return found


def claims(brief: Brief, rows: pd.DataFrame, other: str) -> list[str]:
    """Says which methods are better or worse than `other`. Only a new search "beats" it."""
    beats = (rows["verdict"] == "better") & (rows["about"] == SEARCH)
    rows = rows.assign(verdict=rows["verdict"].mask(beats, "beats"))
    return brief.claims(rows, _CLAIMS, other=other)


def _about_focus(brief: Brief, contests: Sequence[Contest], rows: pd.DataFrame) -> dict[str, Any]:
    name, sentences, undecided = brief.labels.method(brief.focus), [], []
    for role, own in rows.groupby("role"):
        rivals = {method for it in contests for method in it.grid.contenders}
        rivals -= {brief.focus, *(it.baseline for it in contests)}
        several = role == BEST_OTHER and len(rivals) > 1
        other = "the best of the others" if several else brief.who(own["against"])
        found = claims(brief, own, other)
        sentences += found
        undecided += [other] * (not found)
    if undecided:
        sentences.append(f"The data cannot tell {name} from {' or '.join(undecided)}.")
    table = brief.differences(rows, f"{_judged(contests)} of {name} minus the other method's")
    return {"short": " ".join(sentences), **table}


def _against_baseline(
    brief: Brief, contests: Sequence[Contest], costs: pd.DataFrame
) -> dict[str, Any]:
    rows = pd.concat(it.against_baseline for it in contests)
    baseline, means = brief.who(rows["against"]), contests[0].family.overall
    if len(means) and means["metric"].nunique() == 1:
        means = means.assign(setting=MEAN)
    else:
        means = rows[:0]
    own, sentences = brief.contenders(rows), claims(brief, rows, baseline)
    if "better" not in set(own["verdict"]):
        sentences.insert(0, _no_winner(brief, contests, own, brief.contenders(means)))
    rows = pd.concat([rows, means]).merge(_relative(costs), how="left")
    meaning = f"{_judged(contests)} minus that of {baseline}"
    return {"short": " ".join(sentences), **brief.estimates(rows, "difference", meaning)}


def _no_winner(
    brief: Brief, contests: Sequence[Contest], rows: pd.DataFrame, means: pd.DataFrame
) -> str:
    """Without a winner in any setting, names the winners on average, or else bounds any gain."""
    baseline, scope = brief.who(rows["against"]), TRIED * (set(rows["about"]) != {SEARCH})
    if len(ahead := means[means["verdict"] == "better"]):
        who, verb = brief.who(ahead["method"]), "score" + "s" * (len(ahead) == 1)
        return f"Averaged over the settings, {who} {verb} better than {baseline}{scope}."
    sentence = (
        f"No method is shown to {'score better than' if scope else 'beat'} {baseline}{scope}."
    )
    grid, bounded = contests[0].grid, means if len(means) else rows
    most = float((grid.sign * bounded[["low", "high"]].to_numpy()).max())
    if most <= 0 or bounded["setting"].nunique() > 1:
        return sentence
    subject = "On average, any" if len(means) else "Any"
    return f"{sentence} {subject} gain is below {grid.shown(most, up=True)} in {grid.measure}."


def _without_baseline(brief: Brief, contests: Sequence[Contest]) -> dict[str, Any]:
    scores = pd.concat(it.scores for it in contests)
    leads = [
        it.against_best(it.leader, [name for name in it.grid.contenders if name != it.leader])
        for it in contests
        if len(it.grid.contenders) > 1
    ]
    short = ALONE.format(brief.who(it.leader for it in contests))
    if leads:
        rows = pd.concat(leads)
        found = claims(brief, rows[rows["verdict"] != UNDECIDED], "every other method")
        short = " ".join(found) or "The data cannot tell which method is best."
    scores = scores.assign(low=scores["ci_low"], high=scores["ci_high"])
    return {"short": short, **brief.estimates(scores, "score", _judged(contests), sign="")}


def _judged(contests: Sequence[Contest]) -> str:
    return " or ".join(sorted({contest.grid.judged for contest in contests}))


def _relative(costs: pd.DataFrame) -> pd.DataFrame:
    """Each method's costs as multiples of the baseline's, where the report has one setting."""
    shown = [name for name in RELATIVE if name in costs and costs["setting"].nunique() == 1]
    cells = {RELATIVE[it]: costs[it].map("{:.2f}x".format, na_action="ignore") for it in shown}
    return costs[["setting", "method"]].assign(**cells)
