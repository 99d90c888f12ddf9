"""Checks a typed table's rows against each other: spelling, constants and divergence."""

import re
import unicodedata

import numpy as np
import pandas as pd

from studies import schema
from studies.reading.reading import Reading, text
from studies.store import raced
from studies.store.manifest import Manifest
from studies.text.wording import count, listing

_SUMMARY = r"mean|avg|average|median|std(ev|err)?|sd|sem?|min|max|sum|total|all|overall"

WRITTEN_NAN = "score is written as NaN"
"""A column, while a table is read, that tells a NaN in a text file from an empty cell."""


def drop_summaries(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Leaves out the rows whose seed is `mean` or the like, and a last row of totals."""
    summary = pd.Series(False, table.index)
    if "seed" in table and not pd.api.types.is_numeric_dtype(table["seed"]):
        summary = text(table["seed"]).str.fullmatch(_SUMMARY, case=False)
    if "method" in table:
        summary.iloc[-1] |= str(table["method"].iloc[-1]).strip().lower() == "total"
    if summary.all() or not summary.any():
        return table
    reading.notes.append(
        f"Skipped the rows that sum up other rows: {reading.places(table.index[summary])}."
    )
    return table[~summary]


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


def check_constants(table: pd.DataFrame, reading: Reading) -> None:
    """A config has one value of each hyperparameter, and a setting has one score rule."""
    config = ["setting", "method", "config"]
    for key, values in (
        (config, schema.hyperparameters(table.columns)),
        (["setting"], ["score_rule"]),
    ):
        if (clash := first_clash(table[key + values].drop_duplicates(), key, reading)) is not None:
            row, places = clash
            reading.refuse(
                f"{places} for {key[-1]} {row[key[-1]]!r}. Correct one, or give each its own "
                f"{key[-1]} name."
            )


def scores(table: pd.DataFrame, metric: str | None) -> pd.Series:
    """Each row's score: the metric, or else the first of `schema.SCORES` that its setting has."""
    names = [name for name in ([metric] if metric else schema.SCORES) if name in table]
    score = table[names[0]]
    for name in names[1:]:
        if score.hasnans:
            score = score.where(
                score.notna().groupby(table["setting"]).transform("any"), table[name]
            )
    return score


def find_divergence(
    table: pd.DataFrame, score: pd.Series, sparse: bool, reading: Reading
) -> pd.Series:
    """The rows from which a trial's score stays NaN or infinite.

    An empty cell counts as NaN, as pandas writes it so, but not in a `sparse` log, and not in a
    trial that has no score at all: that one may still be running.
    """
    finite = pd.Series(np.isfinite(score), table.index)
    if finite.all():
        return ~finite
    trial = [table[name] for name in schema.TRIAL]
    last = table["task"].where(finite, -1).groupby(trial).transform("max")
    written = table[WRITTEN_NAN] | np.isinf(score)
    lost = _lost(table, score.notna(), written)
    lost |= np.isinf(score)
    if (~finite).groupby(trial).any().mean() <= 0.5:  # Then scores are not just taken rarely.
        alone = ~table.duplicated(["setting", "task"], keep=False)  # as at a step of its own
        lost |= ~finite & alone
    doubtful = ((last < 0) & reading.text) | sparse
    if (unscored := lost & (last < 0) & doubtful & ~written).any():
        reading.notes.append(
            f"Left out {count(int(unscored.sum()), 'row')} of trials with no score at all, at "
            f"{reading.places(table.index[unscored])}. If they diverged, write NaN there."
        )
    return lost & (table["task"] > last) & (written | ~doubtful)


def zero_lost_accuracies(table: pd.DataFrame, reading: Reading) -> None:
    """Scores diverged rows that have no accuracy as 0, since the chance level is unknown."""
    lost = {
        name: _lost(table, table[name].notna(), table["diverged"]) for name in schema.ACCURACIES
    }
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
            f"{describe(trials.iloc[0])}, at {reading.place(trials.index[0])}."
        )


def unfinished(table: pd.DataFrame, manifest: Manifest) -> list[str]:
    """Returns a note if a whole sweep's rows lack trials that its manifest plans."""
    if not manifest.planned:
        return []
    trials = table[list(schema.TRIAL)].drop_duplicates()
    done = trials.groupby(["setting", "method"]).size().to_dict()
    races = raced.pairs(table)
    short = [
        f"{setting}/{method} has {done.get((setting, method), 0):,} of {wanted:,}"
        for setting, methods in manifest.planned.items()
        for method, wanted in methods.items()
        if done.get((setting, method), 0) < wanted and (setting, method) not in races
    ]
    if not short:
        return []
    return [
        f"Planned trials are missing from this table: {listing(short, most=24)}. If the sweep "
        "is unfinished, run its command again to train the rest."
    ]


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]|\.$", "", unicodedata.normalize("NFKC", name).casefold())


def _lost(table: pd.DataFrame, taken: pd.Series, diverged: pd.Series) -> pd.Series:
    """Rows without a measure that their method and their task otherwise have."""
    if taken.all() or not taken.any():
        return pd.Series(False, table.index)
    by_method = taken.groupby([table["setting"], table["method"]]).transform("any")
    by_task = taken.groupby([table["setting"], table["task"]]).transform("any")
    return ~taken & by_task & (by_method | diverged)


def first_clash(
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


def describe(row: pd.Series) -> str:
    return f"{row['setting']}, method {row['method']}, config {row['config']}, seed {row['seed']}"
