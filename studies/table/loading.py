"""`load`: the one way in for results, from this project or from anywhere else."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from studies import folder, schema
from studies.errors import InputError
from studies.table import audit, cells, raced
from studies.table.files import check_rows, read_file
from studies.table.headers import Headers, says_percent
from studies.table.reading import Reading
from studies.wording import listing

Source = str | os.PathLike[str] | pd.DataFrame

_KEYS = (*schema.TRIAL, "task", "score_rule")
_DEFAULTS = {"setting": "results", "task": 0, "score_rule": "mean"}


def load(
    source: Source,
    columns: Mapping[str, str] | None = None,
    *,
    metric: str | None = None,
    goal: str | None = None,
    select_on: str | None = None,
    baseline: str | None = None,
    repeats: str | None = None,
) -> pd.DataFrame:
    """Reads and audits results, and returns them in the columns of `studies.schema`.

    `source` is a sweep folder, a file (delimited text, Parquet or xlsx; gzipped or not) or a
    DataFrame. `columns` maps its column names to ours. What the reader had to decide is listed in
    the table's `attrs["notes"]`, and repeated in every report. A sweep folder's manifest is in
    `attrs["manifest"]`.
    """
    given = {"metric": metric, "goal": goal, "select_on": select_on, "baseline": baseline}
    analysis = dict(source.attrs.get("analysis", {})) if isinstance(source, pd.DataFrame) else {}
    analysis |= {key: value for key, value in given.items() if value is not None}
    headers = Headers(columns, analysis.get("metric"))
    if isinstance(source, pd.DataFrame):
        reading = Reading("The DataFrame", notes=list(source.attrs.get("notes", [])))
        manifest = source.attrs.get("manifest")
        indexed = [name for name in source.index.names if name and name not in source.columns]
        frames = [(source.reset_index(indexed) if indexed else source).reset_index(drop=True)]
    elif isinstance(source, str | os.PathLike):
        path = epath.Path(os.path.expanduser(source))
        reading, manifest = Reading(os.fspath(source)), None
        if not _exists(path):
            raise InputError(f"{path} does not exist. Give a sweep folder or a results file.")
        if path.is_dir():
            manifest = folder.read_manifest(path)
            frames = [raced.with_races(folder.read_results(path), path)]
        else:
            frames = read_file(path, headers, reading)
    else:
        raise InputError(
            f"Cannot load results from a {type(source).__name__}. Give a sweep folder, a file or "
            "a pandas DataFrame."
        )
    check_rows(sum(map(len, frames)), reading)
    table = _joined(frames, headers, reading)
    if "metric" in analysis:
        analysis["metric"] = headers.metric_in(table, reading)
    table = _audited(table, analysis.get("metric"), repeats, reading)
    table.attrs = {"notes": list(dict.fromkeys(reading.notes)), "analysis": analysis}
    if manifest is not None:
        table.attrs["manifest"] = manifest
    return table


def _exists(path: epath.Path) -> bool:
    try:
        return path.exists()
    except ImportError as error:
        raise InputError(
            f"Cannot open {path}: {error}. For gs://, install the gcs extra."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot open {path} ({error}). Check your access to it.") from error


def _joined(frames: list[pd.DataFrame], headers: Headers, reading: Reading) -> pd.DataFrame:
    """The frames as one, under our names and with our types."""
    headers.check(
        list(dict.fromkeys(str(name) for part in frames for name in part.columns)), reading
    )
    parts = [_named(frame, headers, reading) for frame in frames]
    parts = [part for part in parts if len(part)]
    if not parts:
        reading.refuse("it holds no results yet. Train some trials, or give another table.")
    table = parts[0] if len(parts) == 1 else pd.concat(parts)
    for name in (name for name in _KEYS if name in table):
        problem = "The tables pasted into this file must all have that column, or none of them."
        reading.refuse_cells(table[name], table[name].isna(), problem)
    if "diverged" in table:
        table["diverged"] = table["diverged"].eq(True)
    for name in table.columns[table.dtypes == np.dtype(object)].difference(list(_KEYS)):
        table[name] = cells.numbers_or_text(table[name])  # text in one part, numbers in another
    return table


def _named(frame: pd.DataFrame, headers: Headers, reading: Reading) -> pd.DataFrame:
    theirs = [str(name) for name in frame.columns]
    ours = headers.rename(theirs, reading)
    percent = {name for name, header in zip(ours, theirs, strict=True) if says_percent(header)}
    # A column without a name is the index that pandas or R wrote.
    named = [bool(name) and not name.startswith(("Unnamed: ", "__index_level_")) for name in ours]
    frame = frame.set_axis(ours, axis="columns").loc[:, named]
    frame.attrs = {}
    if "method" not in frame:
        return frame
    return cells.typed(_without_remarks(frame, reading), percent, reading)


def _without_remarks(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """Drops the rows with at most one cell filled: blank ones, titles and footnotes."""
    seeds = frame["seed"]
    if pd.api.types.is_integer_dtype(seeds) and not seeds.hasnans:
        return frame
    suspects = frame[_blank(seeds) | _blank(frame["method"])]
    filled = pd.DataFrame({name: ~_blank(suspects[name]) for name in suspects}).sum(axis="columns")
    if len(remarks := filled.index[filled == 1]):
        reading.notes.append(
            f"Skipped what is no row of the table: {reading.unit} {listing(remarks)}."
        )
    return frame.drop(index=filled.index[filled <= 1]) if (filled <= 1).any() else frame


def _blank(column: pd.Series) -> pd.Series:
    return column.isna() | (column.astype(str).str.strip() == "")


def _audited(
    table: pd.DataFrame, metric: str | None, repeats: str | None, reading: Reading
) -> pd.DataFrame:
    flagged = "diverged" in table
    table = table.assign(**{name: value for name, value in _DEFAULTS.items() if name not in table})
    if table["seed"].dtype != np.int64:
        table["seed"] = table["seed"].astype(str)
    if "config" not in table:
        table["config"] = _config_labels(table)
    cells.scale_percentages(table, reading)
    table = table.reindex(columns=schema.ordered(table.columns))
    if not flagged:
        table["diverged"] = False
    audit.check_spelling(table, reading)
    if repeats in ("first", "last"):
        table = table.drop_duplicates([*schema.TRIAL, "task"], keep=repeats)
    table = audit.drop_repeats(table, reading)
    audit.check_constants(table, reading)
    audit.score_divergence(table, flagged, reading)
    if not flagged:
        audit.flag_divergence(table, metric)
    table["task"] -= table["task"].groupby(table["setting"]).transform("min")
    return table.reset_index(drop=True)


def _config_labels(table: pd.DataFrame) -> pd.Series:
    names = schema.hyperparameters(table.columns)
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
