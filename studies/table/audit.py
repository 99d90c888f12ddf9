"""Checks a typed table's rows against each other: repeats, conflicts and divergence."""

import re
import unicodedata

import numpy as np
import pandas as pd

from studies import schema
from studies.table.reading import Reading
from studies.wording import count, listing

_KEY = [*schema.TRIAL, "task"]


def check_spelling(table: pd.DataFrame, reading: Reading) -> None:
    """Points out names that differ only in case or punctuation, as in files pasted together."""
    for column in ("setting", "method"):
        names = pd.Series(sorted(table[column].unique()))
        alike = names[names.map(_letters).duplicated(keep=False)]
        if len(alike):
            reading.notes.append(
                f"The {column}s {listing(map(repr, alike))} are spelt almost alike, and are "
                "kept apart. If they are the same, give them one name."
            )


def drop_repeats(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Counts a repeated row once, and refuses two rows that disagree about one trial and task."""
    repeated = table.duplicated(_KEY, keep=False)
    if not repeated.any():
        return table
    # Columns outside the schema, such as a row number or a time, may differ between repeats.
    compared = [
        name for name in table.columns if name in schema.COLUMNS or name.startswith(schema.HP)
    ]
    distinct = table.loc[repeated, compared].drop_duplicates()
    if (clash := _first_clash(distinct, _KEY, reading)) is not None:
        row, places = clash
        others = [name for name in table.columns if name not in compared]
        hint = f" If {listing(others)} tells them apart, map it with columns=." if others else ""
        reading.refuse(
            f"{places} for one trial and task ({_describe(row)}, task {row['task']}). Remove the "
            f"wrong one, or add the column that tells them apart.{hint}"
        )
    again = table.duplicated(_KEY)
    reading.notes.append(
        f"Found {count(int(again.sum()), 'duplicate row')}, counted once: {reading.unit} "
        f"{listing(table.index[again])}."
    )
    return table[~again]


def check_constants(table: pd.DataFrame, reading: Reading) -> None:
    """A config has one value of each hyperparameter, and a setting has one score rule."""
    config = ["setting", "method", "config"]
    for key, values in (
        (config, schema.hyperparameters(table.columns)),
        (["setting"], ["score_rule"]),
    ):
        if (clash := _first_clash(table[key + values].drop_duplicates(), key, reading)) is not None:
            row, places = clash
            reading.refuse(
                f"{places} for {key[-1]} {row[key[-1]]!r}. Correct one, or give each its own "
                f"{key[-1]} name."
            )


def score_divergence(table: pd.DataFrame, flagged: bool, reading: Reading) -> None:
    """Scores diverged rows that have no accuracy as 0, since the chance level is unknown.

    Unless the table has `flagged` divergence itself, a trial has diverged from the task where its
    metric turns NaN for good.
    """
    lost = {name: _lost(table, name) for name in schema.ACCURACIES}
    if not flagged:
        tested = table["test_accuracy"].notna().groupby(table["setting"]).transform("any")
        metric_lost = lost["test_accuracy"].where(tested, lost["online_accuracy"])
        if metric_lost.any():
            scored = table["test_accuracy"].where(tested, table["online_accuracy"]).notna()
            trial = [table[name] for name in schema.TRIAL]
            last_scored = table["task"].where(scored, -1).groupby(trial).transform("max")
            table["diverged"] = metric_lost & (table["task"] > last_scored)
    zeroed = pd.Series(False, table.index)
    for name, rows in lost.items():
        if (rows := rows & table["diverged"]).any():
            table[name] = table[name].mask(rows, 0.0)
            zeroed |= rows
    if zeroed.any():
        trials = table[zeroed].drop_duplicates(list(schema.TRIAL))
        reading.notes.append(
            f"Accuracy turns NaN in {count(len(trials), 'trial')}, scored as diverged: 0 from that "
            f"task on, since the chance level is unknown. The first is "
            f"{_describe(trials.iloc[0])}, at {reading.place(trials.index[0])}."
        )


def flag_divergence(table: pd.DataFrame, metric: str | None) -> None:
    """Flags the rows from which a trial's loss or return stays NaN or infinite."""
    measures = [metric] if metric else [*schema.METRICS, *schema.LOSSES, "online_return"]
    name = next((name for name in measures if name in table and table[name].notna().any()), None)
    if name is not None and name not in schema.ACCURACIES:
        scored = table["task"].where(np.isfinite(table[name]), -1)
        last = scored.groupby([table[key] for key in schema.TRIAL]).transform("max")
        table["diverged"] = (_lost(table, name) | np.isinf(table[name])) & (table["task"] > last)


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def _lost(table: pd.DataFrame, name: str) -> pd.Series:
    """Rows without a measure that their method and their task otherwise have."""
    taken = table[name].notna()
    if taken.all() or not taken.any():
        return pd.Series(False, table.index)
    by_method = taken.groupby([table["setting"], table["method"]]).transform("any")
    by_task = taken.groupby([table["setting"], table["task"]]).transform("any")
    return ~taken & by_task & (by_method | table["diverged"])


def _first_clash(
    distinct: pd.DataFrame, key: list[str], reading: Reading
) -> tuple[pd.Series, str] | None:
    """The first two of these distinct rows that share `key`, and how they differ."""
    again = distinct.duplicated(key).to_numpy()
    if not again.any():
        return None
    second = distinct.iloc[int(again.argmax())]
    first = distinct.iloc[int(np.argmax((distinct[key] == second[key]).all(axis="columns")))]
    name = next(name for name in distinct.columns if str(first[name]) != str(second[name]))
    places = f"{reading.place(first.name)} and {reading.place(second.name)}"
    return second, f"{places} give {name} different values, {first[name]} and {second[name]},"


def _describe(row: pd.Series) -> str:
    return f"{row['setting']}, method {row['method']}, config {row['config']}, seed {row['seed']}"
