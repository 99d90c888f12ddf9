"""Lines up runs that were scored at different steps, as when a clock triggers the evaluations."""

import numpy as np
import pandas as pd

from studies import schema
from studies.table import audit
from studies.table.reading import Reading
from studies.wording import count

_SHORT = 0.75
"""A run was cut short if it has less than this share of both the usual steps and evaluations."""


def align(table: pd.DataFrame, score: pd.Series, reading: Reading) -> pd.DataFrame:
    """Numbers each run's evaluations in order, in the settings whose runs share few steps."""
    steps = table["task"][score.notna()].groupby(table["setting"]).agg(["min", "max", "nunique"])
    # Tasks are consecutive numbers, and steps are not.
    for setting in steps.index[steps["max"] - steps["min"] >= 2 * steps["nunique"]]:
        within = table["setting"] == setting
        rows = table[within & (score.notna() | table["diverged"])].sort_values("task")
        run = rows.groupby(list(schema.TRIAL)).ngroup()
        shared = 2 * rows["task"].value_counts() > run.nunique()
        if not shared.all() and len(shared) > run.value_counts().max():
            table = pd.concat([table[~within], _by_order(rows, run, reading)]).sort_index()
    return table


def _by_order(rows: pd.DataFrame, run: pd.Series, reading: Reading) -> pd.DataFrame:
    setting = rows["setting"].iloc[0]
    runs = rows.groupby(run).agg(
        rows=("task", "size"), end=("task", "max"), diverged=("diverged", "any")
    )
    sizes = runs[["rows", "end"]]
    short = (sizes < _SHORT * sizes.median()).all(axis="columns")
    fewest = int(runs["rows"][~short].min())
    if (stopped := run.map(short & ~runs["diverged"])).any():
        reading.notes.append(
            f"{setting}: left out {count(run[stopped].nunique(), 'run')} that stopped early, such "
            f"as {audit.describe(rows[stopped].iloc[0])}."
        )
    # Each run keeps its last evaluation, and others at even intervals before it.
    position, length = rows.groupby(run).cumcount(), run.map(runs["rows"]).clip(lower=fewest)
    task = np.ceil((position + 1) * fewest / length).astype(np.int64) - 1
    kept = ~stopped & ~pd.DataFrame({"run": run, "task": task}).duplicated(keep="last")
    if 2 * kept.sum() < len(rows) and rows["score_rule"].iloc[0] != "final":
        reading.refuse(
            f"the runs of {setting} were scored at different steps, from {fewest} to "
            f"{runs['rows'].max()} times, so most rows have no counterpart. Keep the steps that "
            "all share, or add a column score_rule that says final, to compare their last scores."
        )
    ends = runs["end"][~short]
    thinned = f", {fewest} evenly spaced ones of each run" if (length > fewest).any() else ""
    reading.notes.append(
        f"{setting}: the runs were scored at different steps, so their evaluations are matched in "
        f"order{thinned}. The last ones lie between steps {ends.min():,} and {ends.max():,}."
    )
    return rows.assign(task=task)[kept]
