"""Makes one row of all the rows of a trial and task: copies, sparse logs and reruns."""

import re

import pandas as pd

from studies import schema
from studies.reading import audit
from studies.reading.columns import guesses, naming
from studies.reading.reading import Reading, text
from studies.text.wording import count

KEY = [*schema.TRIAL, "task"]
CHOICES = ("first", "last", "mean", "tasks")

_STARTED = re.compile(
    r"(datetime )?(start|started|created)( time| at)?|(date|timestamp|date ?time)"
)


def conflict(rows: pd.DataFrame, score: str, reading: Reading) -> str | None:
    """Names two of these rows that disagree about one trial and task, if there are two."""
    # Columns outside the schema, such as a row number or a time, may differ between copies.
    compared = [name for name in rows.columns if name in (score, *schema.SCORES, *schema.COLUMNS)]
    compared += schema.hyperparameters(rows.columns)
    for name in (name for name in compared if name not in KEY):
        distinct = rows[[*KEY, name]].dropna(subset=[] if name == score else [name])
        distinct = distinct.drop_duplicates()
        if clash := audit.first_clash(distinct, KEY, reading):
            row, places = clash
            return f"{places} for one trial and task ({audit.describe(row)}, task {row['task']})."
    return None


def merge(
    table: pd.DataFrame, scored: pd.Series, repeats: str | None, reading: Reading
) -> pd.DataFrame:
    """Returns one row per trial and task. `scored` rows must agree, unless `repeats` chooses.

    Rows without a score only fill in the cells that the scored row leaves empty.
    """
    runs, order = table[scored].copy(), ""
    if repeats in ("first", "last"):
        runs, order = _in_order(runs, reading)
    again = runs.duplicated(KEY, keep="last" if repeats == "last" else "first")
    if again.any() and repeats:
        kept = "Took their mean" if repeats == "mean" else f"Kept the {repeats} of each, {order}"
        reading.notes.append(
            f"Found {count(int(again.sum()), 'repeated row')}, at "
            f"{reading.places(runs.index[again])}. {kept}. A repeat is no new seed."
        )
        if repeats == "mean":
            labels = guesses.key_of(runs)
            for name in runs.select_dtypes(float).columns.difference(labels):
                runs[name] = runs.groupby(KEY)[name].transform("mean")
        runs = runs[~again]
    elif again.any():
        reading.notes.append(
            f"Found {count(int(again.sum()), 'duplicate row')}, counted once: "
            f"{reading.places(runs.index[again])}."
        )
    if not scored.all() and (table.duplicated(KEY, keep=False) & ~scored).any():
        reading.notes.append(
            "Joined the rows of each trial and task, since some have no score. A measure that was "
            "logged several times keeps its last value."
        )
    rows = pd.concat([runs, table[~scored][::-1]])
    merged = rows.groupby(KEY, sort=False, as_index=False).first()
    merged.index = rows.index[~rows.duplicated(KEY)]
    return merged.sort_index()[table.columns]


def _in_order(rows: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, str]:
    """Oldest first, and how that is known. W&B and MLflow export the newest run first."""
    for name in (name for name in rows.columns if _STARTED.fullmatch(naming.words(name))):
        times = rows[name]
        if not pd.api.types.is_numeric_dtype(times):
            times = pd.to_datetime(text(times), format="ISO8601", utc=True, errors="coerce")
        reading.refuse_cells(
            rows[name],
            times.isna() & rows.duplicated(KEY, keep=False),
            "repeats= orders the runs by it. Write it as 2031-03-14 15:00, or map the column to "
            "ignore, to go by the order of the rows.",
        )
        return rows.loc[times.sort_values(kind="stable").index], f"by {name}"
    return rows, f"in the order of the {reading.unit}s"
