"""Refuses a table whose columns leave its meaning open, and proposes the keys that settle it."""

import json
import shlex
from typing import NoReturn

import pandas as pd

from studies import schema
from studies.reading import paths
from studies.reading.columns import guesses, naming
from studies.reading.columns.headers import Headers, fold, known, nearest
from studies.reading.reading import PART, Reading, text
from studies.text.wording import listing

_MEASURES = (*schema.ACCURACIES, *schema.LOSSES)
_KEYS = """\
  columns={NAME: ROLE}     a column is the method, seed, setting, config, task (or step), hp.NAME,
                           test_accuracy, or to ignore
  metric=NAME goal=max     a column is the score, and its max or min is best
  repeats=last             a run was repeated, and its first, last or mean score counts
  repeats=tasks            a run's rows are its scores in the order of training
  results=DIR/{seed}.csv   a path template takes labels from the files' names
For a column per run or task, lists in cells, a row per measure or an accuracy matrix, see
"Other shapes" in docs/tables.md."""


def find_metric(table: pd.DataFrame, headers: Headers, reading: Reading) -> str | None:
    """The column that `metric=` names, by our name or by its own, with or without a prefix."""
    if (metric := headers.metric) is None:
        return None
    if schema.is_retained(metric) and (metric not in table or table[metric].isna().all()):
        reading.refuse(f"metric={metric} has no values in it. {_to_record(metric, table)}")
    plain = naming.bare(metric)
    wanted = [headers.ours(metric), metric, known(plain)]
    wanted += [name for name in table.columns if fold(naming.bare(name)) == fold(plain)]
    name = next((name for name in (*wanted, naming.role(metric)) if name in table), None)
    labels = guesses.key_of(table)
    scored = name is not None and text(table[name].dropna().head(100_000)).str.match(r"\W*\d").any()
    if scored and name not in labels:
        return name
    numeric = [n for n in table.columns if n not in labels and guesses.is_numeric(table[n])]
    reading.refuse(f"metric={metric} is none of its numeric columns. {nearest(metric, numeric)}")


def _to_record(metric: str, table: pd.DataFrame) -> str:
    loss = metric.replace("accuracy", "loss")
    if loss in table and table[loss].notna().any():
        return f"Regression has no accuracy, so use metric={loss}."
    return (
        "It is recorded in training, so run the sweep with measures=[retention] and another out=."
    )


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
    """Refuses a table without a score, or whose labels seem to be in other columns or in paths.

    A table may lack a method, config, seed or setting column only if it has one of each.
    """
    lacking = [name for name in schema.TRIAL if name not in table]
    if "config" in lacking and schema.hyperparameters(table.columns):
        lacking.remove("config")
    settled = bool(metric) or any(name in table for name in schema.METRICS)
    others = [name for name in table.columns if not known(name) and name != metric]
    if settled and not (lacking and (others or reading.files)):
        return
    _, labelled = paths.propose_template(table, reading)
    guess = guesses.mapping(labelled, metric)
    found = {ours for theirs, ours in guess.items() if text(labelled[theirs]).nunique() > 1}
    found |= {*labelled.columns} | {*guess.values()} & {"method", "seed"}
    found |= {"config"} if schema.hyperparameters(found) else set()
    lacking = [name for name in lacking if name in found]
    if not settled and ({*guess.values()} & {*schema.METRICS} or not {*table} & {*schema.SCORES}):
        lacking.append("the score")
    if lacking:
        refuse(f"found no column for {listing(lacking)}.", table, metric, headers, reading)


def hides_runs(table: pd.DataFrame, metric: str | None) -> bool:
    """Whether an unmapped column shows that rows which look repeated are different results."""
    axes = [
        name for name in table.columns if naming.is_axis(name) and text(table[name]).nunique() > 1
    ]
    return bool(axes or {*guesses.mapping(table, metric).values()} - {"task", *_MEASURES})


def refuse(
    problem: str, table: pd.DataFrame, metric: str | None, headers: Headers, reading: Reading
) -> NoReturn:
    """Shows the table's columns, the keys that say how to read them, and a guess at those keys."""
    template, labelled = paths.propose_template(table, reading)
    guess = guesses.mapping(labelled, metric)
    guessed = labelled.rename(columns=guess)
    keys = {
        "results": template,
        "columns": guess and json.dumps(headers.mapping | guess, ensure_ascii=False),
        **({} if metric else _score_keys(guessed)),
    }
    if reading.files and "seed" in guessed and "task" not in guessed:
        repeated = guessed[guesses.key_of(guessed)].assign(file=table.index // PART).duplicated()
        keys["repeats"] = "tasks" if repeated.mean() > 0.5 else None
    proposed = shlex.join(f"{key}={value}" for key, value in keys.items() if value)
    names = listing((repr(name[:40]) for name in table.columns), most=24)
    reading.refuse(
        f"{problem} Its columns are {names}. These keys say how to read them:\n{_KEYS}"
        + (f"\nCheck this guess: {proposed}" if proposed else "")
    )


def _score_keys(table: pd.DataFrame) -> dict[str, str | None]:
    """The `metric=` and `goal=` that a table needs, once it has the guessed names."""
    if {*table} & {*schema.SCORES}:
        return {}
    names = [
        name for name in table.columns if naming.goal(name) and guesses.is_numeric(table[name])
    ]
    names.sort(key=lambda name: (not name.startswith("validation_"), name in _MEASURES))
    metric = names[0] if names and not naming.are_numbered(names) else "YOUR_SCORE_COLUMN"
    vague = naming.words(metric).startswith(("value", "objective", "metric", "result", "your"))
    return {"metric": metric, "goal": "MAX_OR_MIN" if vague else naming.goal(metric)}
