"""The answers of the studies that ask whether something rises or falls over the tasks."""

import pandas as pd

from studies.report.brief import Brief
from studies.resampling.online import PEAK
from studies.schema import UNDECIDED
from studies.table.grid import Grid
from studies.text.wording import capital, listing, number

_CLAIMS = {
    "falls": "{subject} falls for {who}",
    "declines": "{subject} ends worse than at its best for {who}",
    "rises": "{subject} rises for {who}",
}


def short(brief: Brief, falls: pd.DataFrame, subject: str) -> str:
    """Says for which methods `subject` falls, ends worse than at its best, or rises."""
    if "peak_verdict" in falls:
        peaked = (falls["peak_verdict"] == "declines") & (falls["verdict"] == UNDECIDED)
        falls = falls.assign(verdict=falls["verdict"].mask(peaked, "declines"))
    whether = "{measure} changes for {who}"
    return brief.finding(falls, _CLAIMS, whether, subject=capital(subject), measure=subject)


def as_changes(falls: pd.DataFrame, column: str, sign: int = 1) -> pd.DataFrame:
    """Returns the rows with a `change` and its interval. `column` times `sign` is the fall."""
    ends = -sign * falls[["low", "high"]]
    return falls.assign(change=-sign * falls[column], low=ends.min(axis=1), high=ends.max(axis=1))


def in_words(grid: Grid, changes: pd.DataFrame, subject: str) -> str:
    """Says for which of a setting's methods `subject` rises and falls, and by how much."""
    changes = changes[changes["method"].isin(grid.contenders)].sort_values(["change", "method"])

    def sizes(rows: pd.DataFrame, sign: str = "") -> str:
        pairs = zip(rows["method"], rows["change"] if sign else rows["change"].abs(), strict=True)
        return listing((f"by {number(size, 3, sign)} for {method}" for method, size in pairs), 12)

    if grid.seeds == 1:
        return f"{subject} changes {sizes(changes, '+')}. One seed cannot tell that from noise."
    claims = [
        f"{verdict} {sizes(rows)}."
        for verdict in ("falls", "rises")
        if len(rows := changes[changes["verdict"] == verdict])
    ]
    if not claims:
        return f"The data cannot tell for any method whether this changes: {subject.lower()}."
    undecided = sorted(changes.loc[changes["verdict"] == UNDECIDED, "method"])
    rest = f" The data cannot tell for {listing(undecided, 12)}." * bool(undecided)
    return f"{subject} {' It '.join(claims)}{rest}"


def declines(grid: Grid, peaks: pd.DataFrame, subject: str) -> list[str]:
    """Says for which of a setting's methods `subject` ends worse than it once was."""
    rows = peaks[(peaks["peak_verdict"] == "declines") & peaks["method"].isin(grid.contenders)]
    rows = rows.sort_values([PEAK, "method"], ascending=False)
    named = [
        f"by {drop:.3f} for {method} (best at task {task})"
        for method, drop, task in rows[["method", PEAK, "peak_task"]].itertuples(index=False)
    ]
    return [f"{capital(subject)} ends worse than at its best {listing(named, 12)}."] * bool(named)
