"""Refuses a table whose columns leave its meaning open, and proposes the keys that settle it."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import NoReturn

import pandas as pd

from studies import schema
from studies.table.columns import guesses, naming, shapes
from studies.table.columns.headers import IGNORE, Headers, fold, known, nearest
from studies.table.reading import Reading, blank, text
from studies.wording import listing


def find_metric(table: pd.DataFrame, headers: Headers, reading: Reading) -> str | None:
    """The column that `metric=` names, by our name or by its own, with or without a prefix."""
    if (metric := headers.metric) is None:
        return None
    plain = naming.bare(metric)
    wanted = [headers.ours(metric), metric, known(plain)]
    wanted += [name for name in table.columns if fold(naming.bare(name)) == fold(plain)]
    name = next((name for name in (*wanted, naming.role(metric)) if name in table), None)
    labels = guesses.key_of(table)
    if name is not None and name not in labels:
        shapes.check_cells(table, [name], reading)
        if text(table[name].dropna().head(100_000)).str.match(r"\W*\d").any():
            return name
    numeric = [
        name for name in table.columns if name not in labels and guesses.is_numeric(table[name])
    ]
    reading.refuse(f"metric={metric} is none of its numeric columns. {nearest(metric, numeric)}")


def check_accuracies(table: pd.DataFrame, headers: Headers, reading: Reading) -> None:
    """Refuses a loss or a return that `columns=` calls an accuracy."""
    for theirs, ours in headers.mapping.items():
        if ours not in schema.ACCURACIES or ours not in table or "acc" in fold(theirs):
            continue
        values = pd.to_numeric(text(table[ours]).str.replace(",", "."), errors="coerce")
        unbounded = any(word in fold(theirs) for word in ("return", "reward"))
        goal = naming.goal(theirs)
        if goal == "min" or (unbounded and ((values < 0) | (values > 1)).any()):
            reading.refuse(
                f"columns= maps {theirs!r} to {ours}, but it is no accuracy, and would be ranked "
                "or scaled as one. Take it out of columns=, and give "
                f"{shlex.quote(f'metric={theirs}')} goal={goal or 'max'}."
            )


def check_columns(
    table: pd.DataFrame, metric: str | None, headers: Headers, reading: Reading
) -> None:
    """Refuses a table without a score, or whose labels seem to stand under other names.

    A table may lack a method, config, seed or setting column only if it has one of each.
    """
    scores = [name for name in ([metric] if metric else schema.SCORES) if name in table]
    shapes.check_cells(table, scores, reading)
    lacking = [name for name in schema.TRIAL if name not in table]
    if "config" in lacking and schema.hyperparameters(table.columns):
        lacking.remove("config")
    settled = bool(metric) or any(name in table for name in schema.METRICS)
    others = [name for name in table.columns if not known(name) and name != metric]
    if settled and not (lacking and others):
        return
    guess = guesses.mapping(table, metric)
    varied = {ours for theirs, ours in guess.items() if text(table[theirs]).nunique() > 1}
    varied |= {"config"} if schema.hyperparameters(varied) else set()
    varied |= {name for name in ("method", "seed") if name in map(naming.role, others)}
    lacking = [name for name in lacking if name in varied]
    outcomes = [name for name in others if naming.goal(name) and guesses.is_numeric(table[name])]
    if not settled and (not scores or set(guess.values()) & {*schema.METRICS}):
        if not set(guess.values()) & {*schema.METRICS}:
            shapes.check_cells(table, [name for name in others if naming.goal(name)], reading)
        shapes.check_cells(table, [] if outcomes else list(table.columns), reading)
        accuracies = [theirs for theirs, ours in guess.items() if ours in schema.METRICS]
        if not any(re.fullmatch(r"\D+", name) and " - " not in name for name in accuracies):
            shapes.check_wide(table, reading)
        lacking.append("the score")
    if lacking:
        shapes.check_rows(table, reading)
        keys = [] if "the score" not in lacking else _score_keys(table, guess, outcomes)
        _refuse(f"found no column for {listing(lacking)}.", table, guess, keys, headers, reading)


def check_repeats(
    table: pd.DataFrame, metric: str | None, problem: str, headers: Headers, reading: Reading
) -> None:
    """Refuses rows of one trial and task if another column shows them to be different runs."""
    shapes.check_rows(table, reading)
    guess = guesses.mapping(table, metric)
    key = guesses.key_of(table)
    finer = [name for name in guess if guess[name] not in (*schema.ACCURACIES, *schema.LOSSES)]
    before = table.duplicated(key).sum() if key else len(table) - 1
    if finer and table.duplicated([*key, *finer]).sum() < before:
        _refuse(problem, table, guess, [], headers, reading)


def _score_keys(table: pd.DataFrame, guess: dict[str, str], outcomes: Sequence[str]) -> list[str]:
    """The `metric=` and `goal=` that a table needs beside the guessed mapping."""
    names = {*table, *guess.values()}
    if names & {*schema.SCORES}:
        return []
    held_out = [name for name in ("validation_accuracy", "validation_loss") if name in names]
    ours = [name for name in (*schema.ACCURACIES, *schema.LOSSES) if name in names]
    theirs = [name for name in outcomes if name not in guess and not blank(table[name]).all()]
    metric = next(iter([*held_out, *theirs, *ours]), "YOUR_SCORE_COLUMN")
    vague = naming.words(metric).startswith(("value", "objective", "metric", "result", "your"))
    return [f"metric={metric}", f"goal={'MAX_OR_MIN' if vague else naming.goal(metric)}"]


def _refuse(
    problem: str,
    table: pd.DataFrame,
    guess: dict[str, str],
    keys: list[str],
    headers: Headers,
    reading: Reading,
) -> NoReturn:
    if mapping := headers.mapping | guess:
        keys = [f"columns={json.dumps(mapping, ensure_ascii=False)}", *keys]
    if "metric=YOUR_SCORE_COLUMN" in keys:
        problem += ' If it has a column per run or method, see "Other shapes" in docs/tables.md.'
    names = listing((repr(name[:40]) for name in table.columns), most=16)
    reading.refuse(
        f"{problem} Its columns are {names}. Map its names to ours (or to {IGNORE}), and name a "
        f"score that is no accuracy with metric=, checking this guess: {shlex.join(keys)}"
    )
