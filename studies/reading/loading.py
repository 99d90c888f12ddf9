"""`load`: the one way in for results, from this project or from anywhere else."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from studies import schema
from studies.errors import InputError, suggestion
from studies.reading import audit, evaluations, proposal, sources
from studies.reading import repeats as repeated
from studies.reading.columns import cells, guesses, naming, trackers
from studies.reading.columns.headers import Headers, nearest
from studies.reading.reading import Reading, text
from studies.reading.sources import Source
from studies.store.manifest import Manifest

_DEFAULTS = {"setting": "results", "method": "method", "seed": 0, "task": 0, "score_rule": "mean"}
_ASSUMED = {
    "method": "There is no method column, so all rows count as one method.",
    "seed": "There is no seed column, so each config counts as run once.",
}
_ADAPTIVE = (
    "A tuner chose these configs, perhaps by earlier scores, so they count as an adaptive search "
    "unless search=random or search=grid says otherwise."
)


def load(
    source: Source,
    columns: Mapping[str, str] | None = None,
    *,
    metric: str | None = None,
    goal: str | None = None,
    select_on: str | None = None,
    baseline: str | None = None,
    labels: Mapping[str, str] | None = None,
    repeats: str | None = None,
    paused: bool = False,
    focus: str | None = None,
    colors: Mapping[str, str] | None = None,
    math_labels: bool | None = None,
    report: str | None = None,
) -> pd.DataFrame:
    """Reads and checks results, from a sweep of this project or from anywhere else.

    Args:
        source: A sweep folder; a file of delimited text, JSON, Parquet or xlsx; a folder or glob of
            such files; a path template such as `runs/{method}/seed_{seed}.csv`; or a DataFrame.
        columns: Maps the table's column names to those of `studies.schema`, or to `ignore`.
        metric: The numeric column that the studies rank by, if it is not the test accuracy.
        goal: Whether the best value of the metric is its `max` or its `min`.
        select_on: Whether configs are chosen on `test` or on `validation` scores.
        baseline: The method that differences are taken from.
        labels: The names that figures and LaTeX tables show, as in `{"my_method": "Ours"}`.
        repeats: Which score counts if the table holds a run twice: `first`, `last` or `mean`. With
            `tasks`, a run's rows are its scores in the order of training.
        paused: Whether to add the finished tasks of a sweep folder's unfinished trials.
        focus: The method that the answers are about.
        colors: The colours of methods in figures, as in `{"my_method": "crimson"}`.
        math_labels: Whether figures and LaTeX tables typeset `$...$` in `labels`.
        report: The folder that `Reports.write` writes to by default.

    Returns:
        The results table, with one row per trial and task. `attrs["notes"]` lists what had to be
            assumed or left out, and every report repeats it. `attrs["analysis"]` holds `metric`,
            `goal` and so on for the studies, and `attrs["manifest"]` the entries of a sweep
            folder's `manifest.json`.

    Raises:
        InputError: The source cannot be read, its rows contradict each other, or the meaning of its
            columns is unclear.

    Example:
        ```python
        import studies

        results = studies.load("runs/demo")
        own = studies.load("scores.csv", {"algo": "method", "lr": "hp.lr"}, metric="reward")
        ```
    """
    if repeats not in (None, *repeated.CHOICES):
        raise InputError(f"repeats={repeats} is not valid. {suggestion(repeats, repeated.CHOICES)}")
    given: dict[str, Any] = {
        "metric": metric,
        "goal": goal,
        "select_on": select_on,
        "baseline": baseline,
    }
    given |= {"focus": focus, "colors": colors, "math_labels": math_labels, "report": report}
    analysis = dict(source.attrs.get("analysis", {})) if isinstance(source, pd.DataFrame) else {}
    if metric not in (None, analysis.get("metric", metric)):
        analysis.pop("goal", None)  # It was the other metric's.
    analysis |= {key: value for key, value in given.items() if value is not None}
    if labels is not None:
        analysis["labels"] = {**analysis.get("labels", {}), **_checked_labels(labels)}
    headers = Headers(columns, str(analysis["metric"]) if "metric" in analysis else None)

    table, reading, manifest = sources.gather(source, headers, paused)
    if paused and (manifest is None or isinstance(source, pd.DataFrame)):
        reading.refuse("paused=True reads the checkpoints of a sweep folder, and this is none.")
    if tracker := trackers.recognise(table):
        table = trackers.rename(table, tracker, headers.metric, reading)
    if trackers.is_adaptive(table, tracker):
        analysis.setdefault("search", "adaptive")
        reading.notes.append(_ADAPTIVE)
    if tracker == trackers.OPTUNA and "value" in table:
        headers.metric = headers.metric or ("value" if "goal" in analysis else None)
    if tracker == trackers.OPTUNA and "seed" not in table:
        repeats = repeats or "mean"  # its samplers may draw a config again
    table = audit.drop_summaries(trackers.drop_unfinished(table, reading), reading)
    if metric := proposal.find_metric(table, headers, reading):
        analysis["metric"] = metric
    proposal.check_accuracies(table, headers, reading)
    proposal.check_columns(table, metric, headers, reading)

    table = _audited(_with_steps_as_tasks(table, reading), metric, repeats, headers, reading)
    reading.notes += _unused_labels(table, analysis["labels"]) if labels else []
    if manifest is not None and not isinstance(source, pd.DataFrame):  # That may be filtered.
        reading.notes += audit.unfinished(table, Manifest.of(manifest))
    table.attrs = {"notes": list(dict.fromkeys(reading.notes)), "analysis": analysis}
    if manifest is not None:
        table.attrs["manifest"] = manifest
    return table


def _checked_labels(labels: object) -> dict[str, str]:
    if not isinstance(labels, Mapping) or not all(
        isinstance(label, str | int | float) and str(label).strip() for label in labels.values()
    ):
        raise InputError(
            f"labels is {labels!r}. It must map names in the table to the text to show, as in "
            "labels={my_method: Ours}."
        )
    return {str(name): str(label) for name, label in labels.items()}


def _unused_labels(table: pd.DataFrame, labels: Mapping[str, str]) -> list[str]:
    """A note for each label that names no method, no setting and no part of a setting's name."""
    names = sorted({*table["method"].unique(), *table["setting"].unique()})
    parts = {part for name in names for part in re.split(r"[-:@]", name)}
    return [
        f"labels= names {name!r}, which the table lacks. {nearest(name, names)}"
        for name in labels
        if name not in {*names, *parts}
    ]


def _with_steps_as_tasks(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """A table with a score rule but no tasks applies that rule to each run's steps."""
    if "task" in table or "score_rule" not in table:
        return table
    steps, key = [name for name in table.columns if naming.is_step(name)], guesses.key_of(table)
    if len(steps) != 1 or (key and not table.duplicated(key).any()):
        return table
    reading.notes.append(f"Took {steps[0]} for the order of each run's evaluations.")
    return table.rename(columns={steps[0]: "task"})


def _audited(
    raw: pd.DataFrame, metric: str | None, repeats: str | None, headers: Headers, reading: Reading
) -> pd.DataFrame:
    table = cells.typed(raw, metric, reading)
    table = table.assign(**{name: value for name, value in _DEFAULTS.items() if name not in table})
    reading.notes += [note for name, note in _ASSUMED.items() if name not in raw]
    steps = [n for n, ours in headers.mapping.items() if ours == "task" and naming.is_step(n)]
    if steps and "score_rule" not in raw:
        reading.notes.append(
            f"A run's score is its mean over every {steps[0]}. For its last score instead, add a "
            "column score_rule that says final."
        )
    if "config" not in table:
        table["config"] = _config_labels(table)
    cells.scale_percentages(table, reading)
    audit.check_spelling(table, reading)
    first = metric or next(name for name in schema.SCORES if name in raw)
    written = reading.text and text(raw[first]).str.contains("(?i)nan|inf|#num")
    table[audit.WRITTEN_NAN] = written

    sparse = False
    if repeats == "tasks":
        if "task" in raw:
            reading.refuse("repeats=tasks orders rows that have no task, and these have one.")
        table = evaluations.by_rows(table, first, reading)
    if (twice := table.duplicated(repeated.KEY, keep=False)).any():
        scored = audit.scores(table, metric).notna()
        # Unscored rows in most trials are a sparse log. In a few, a NaN is a run that diverged.
        logged = (twice & ~scored).groupby([table[name] for name in schema.TRIAL]).any()
        sparse = bool(logged.mean() > 0.5)
        scored |= table[audit.WRITTEN_NAN] & (not sparse)
        if problem := repeated.conflict(table[twice & scored], first, reading):
            rows = table.loc[scored, raw.columns]
            if repeats is None or proposal.hides_runs(rows, metric):
                proposal.refuse(problem, rows, metric, headers, reading)
        table = repeated.merge(table, scored, repeats, reading)
    audit.check_constants(table, reading)

    score = audit.scores(table, metric)
    if "diverged" not in table:
        table["diverged"] = audit.find_divergence(table, score, sparse, reading)
    table = evaluations.align(table.drop(columns=audit.WRITTEN_NAN), score, reading)
    table = table.reindex(columns=schema.ordered(table.columns))
    audit.zero_lost_accuracies(table, reading)
    table["task"] -= table["task"].groupby(table["setting"]).transform("min")
    return table.reset_index(drop=True)


def _config_labels(table: pd.DataFrame) -> pd.Series:
    names = schema.hyperparameters(table.columns)
    if not names:
        return pd.Series("default", table.index)
    config = table.groupby(names, dropna=False, sort=False).ngroup()

    def label(values: tuple[Any, ...]) -> str:
        return " ".join(
            f"{name.removeprefix(schema.HP)}={str(value).removesuffix('.0')}"
            for name, value in zip(names, values, strict=True)
            if not pd.isna(value)
        )

    distinct = table.loc[~config.duplicated(), names]
    labels = [label(values) or "default" for values in distinct.itertuples(index=False)]
    return config.map(dict(zip(config[distinct.index], labels, strict=True)))
