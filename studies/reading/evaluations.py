"""Lines up runs that were scored at different steps, or whose logs give no steps at all."""

import numpy as np
import pandas as pd

from studies import schema
from studies.reading import audit
from studies.reading.reading import Reading
from studies.text.wording import count, listing

_SHORT = 0.75
"""A run stopped early if it has less than this share of the steps that are compared."""
_NEAR = 0.1
"""Methods are compared at steps that differ by at most this share of their training."""


def align(table: pd.DataFrame, score: pd.Series, reading: Reading) -> pd.DataFrame:
    """Matches evaluations by their nearest steps, in the settings whose runs share few steps."""
    steps = table["task"][score.notna()].groupby(table["setting"]).agg(["min", "max", "nunique"])
    # Tasks are consecutive numbers, and steps are not.
    for setting in steps.index[steps["max"] - steps["min"] >= 2 * steps["nunique"]]:
        within = table["setting"] == setting
        rows = table[within & (score.notna() | table["diverged"])].sort_values("task")
        run = rows.groupby(list(schema.TRIAL)).ngroup()
        shared = 2 * rows["task"].value_counts() > run.nunique()
        if not shared.all() and len(shared) > run.value_counts().max():
            table = pd.concat([table[~within], _nearest(rows, run, reading)])
    return table if table.index.is_monotonic_increasing else table.sort_index(kind="stable")


def _nearest(rows: pd.DataFrame, run: pd.Series, reading: Reading) -> pd.DataFrame:
    """Each run's evaluations that lie nearest to some steps which every method has reached."""
    setting, step = rows["setting"].iloc[0], rows["task"]
    healthy = ~rows["diverged"].groupby(run).transform("any")
    healthy |= not healthy.any()
    runs = step[healthy].groupby([rows["method"], run]).max().groupby("method")
    ends = runs.median()[runs.size() >= min(2, runs.size().max())]  # A lone run may be a stray.
    stopped = healthy & (step.groupby(run).transform("max") < _SHORT * ends.min())
    if stopped.any():
        reading.notes.append(
            f"{setting}: left out {count(run[stopped].nunique(), 'run')} that stopped early, such "
            f"as {audit.describe(rows[stopped].iloc[0])}."
        )
    # The run that was scored least often gives the steps, up to the shortest method's end.
    early = step[healthy & ~stopped & (step <= ends.min())]
    points = early[run == run[early.index].value_counts().idxmin()].to_numpy(float)
    gap = np.diff(points).mean() if len(points) > 1 else ends.min()
    points = np.append(points[points < ends.min() - gap / 2], ends.min())
    wanted = pd.MultiIndex.from_product([points, run[~stopped].unique()], names=["step", "run"])
    logged = pd.DataFrame({"step": step.astype(float), "run": run, "row": rows.index})
    found = pd.merge_asof(wanted.to_frame(False), logged, "step", by="run", direction="nearest")
    matched, task = rows.loc[found["row"]], np.searchsorted(points, found["step"])

    usual = matched["task"].where(healthy[found["row"]]).groupby([task, matched["method"]]).median()
    apart = usual.groupby(level=0).agg(np.ptp) > _NEAR * ends.min()
    if (apart := apart[-1:] if rows["score_rule"].iloc[0] == "final" else apart).any():
        where = (f"{name} at {at:,.0f}" for name, at in usual[apart.idxmax()].items())
        reading.refuse(
            f"the methods of {setting} were scored at steps too far apart to compare: "
            f"{listing(where)}. Score them at the same steps, or keep only steps that they share."
        )
    longer = ends.index[ends > (1 + _NEAR) * ends.min()]
    reading.notes.append(
        f"{setting}: the runs were scored at different steps, so each gives its "
        f"{count(len(points), 'score')} nearest to the same steps, up to step {ends.min():,.0f}."
        + (f" The later scores of {listing(longer)} are left out." if len(longer) else "")
    )
    return matched.assign(task=task)


def by_rows(table: pd.DataFrame, score: str, reading: Reading) -> pd.DataFrame:
    """Treats each run's rows as its tasks. Longer runs are cut to the shortest's number of parts.

    A part's score is the mean of its rows, or its last row's under `final`, so that every run keeps
    its score.
    """
    parts = []
    for setting, rows in table[table[score].notna() | table[audit.WRITTEN_NAN]].groupby("setting"):
        runs = rows.groupby(list(schema.TRIAL))
        lengths, fewest = runs.size(), int(runs.size().min())
        usual = lengths.groupby("method").median()
        if lengths.max() > 2 * fewest or usual.max() > (1 + _NEAR) * usual.min():
            reading.refuse(
                f"the runs of {setting} have from {fewest:,} to {lengths.max():,} rows, which does "
                "not show whether they trained equally long. Map a column of steps to task. If "
                "they did, repeats=mean or repeats=last scores each run as a whole."
            )
        for _, own in runs:
            edges = np.arange(fewest + 1) * len(own) / fewest
            part = own.iloc[np.ceil(edges[1:]).astype(int) - 1].assign(task=range(fewest))
            if len(own) > fewest and own["score_rule"].iloc[0] != "final":
                sums = np.interp(
                    edges, range(len(own) + 1), np.append(0, np.cumsum(own[score].array))
                )
                part[score] = np.diff(sums) * fewest / len(own)
            parts.append(part)
        cut = f", cut into {fewest:,} equal parts" if lengths.max() > fewest else ""
        reading.notes.append(f"{setting}: took each run's rows in order for its tasks{cut}.")
    return pd.concat(parts).sort_index()
