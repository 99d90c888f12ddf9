"""Reads a sweep folder, local or `gs://`: `manifest.json` and `results/*.parquet`."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from etils import epath

from studies import schema
from studies.errors import InputError

__all__ = ["FORMAT", "finished_trials", "read_manifest", "read_results"]

FORMAT = 1


def read_manifest(folder: epath.PathLike) -> dict[str, Any]:
    """The folder's manifest. One that is missing, damaged or of a newer format is refused."""
    path = epath.Path(folder) / "manifest.json"
    if not path.exists():
        raise InputError(
            f"{folder} is not a sweep folder: it has no manifest.json. "
            "Give the folder that `out=` named, or a results file."
        )
    mend = "Restore it from a copy, or train into a new folder."
    try:
        manifest = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). {mend}") from error
    if not isinstance(manifest, dict) or type(manifest.get("format")) is not int:
        raise InputError(f'{path} is damaged: it has no whole number under "format". {mend}')
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{path} has format {manifest['format']}, and this version reads up to {FORMAT}. "
            "Upgrade plasticity-bench."
        )
    return manifest


def read_results(folder: epath.PathLike, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """The stored rows. A trial that two files hold counts once, from the first file by name.

    A column that is text in one file and a number in another comes back as text.
    """
    return _read(epath.Path(folder) / "results", columns)


def read_races(folder: epath.PathLike) -> pd.DataFrame:
    """The rows that finished races have seen, those of the trials that they dropped included."""
    return _read(epath.Path(folder) / "races", None)


def _read(directory: epath.Path, columns: Sequence[str] | None) -> pd.DataFrame:
    # Not a glob, which would read brackets in the folder's own name as a pattern.
    paths = sorted(directory.iterdir(), key=str) if directory.exists() else []
    # Copying a folder on macOS leaves a hidden `._NAME.parquet` beside each file.
    paths = [path for path in paths if path.suffix == ".parquet" and path.name[0] != "."]
    if not paths:
        return pd.DataFrame(columns=pd.Index(schema.COLUMNS if columns is None else columns))
    wanted = None if columns is None else {*schema.TRIAL, *columns}
    with ThreadPoolExecutor(8) as pool:  # a bucket's latency, not the CPU, is the limit
        parts = list(pool.map(lambda path: _read_file(path, wanted), paths))
    file = pd.Series(np.repeat(np.arange(len(parts)), [len(part) for part in parts]))
    joined = _join(parts)
    parts.clear()  # so that each column is freed as soon as it is converted
    table = joined.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    first = file.groupby([table[name] for name in schema.TRIAL], dropna=False).transform("min")
    if not (first == file).all():
        table = table[first == file].reset_index(drop=True)
    return table.reindex(columns=schema.ordered(table.columns) if columns is None else columns)


def finished_trials(folder: epath.PathLike) -> set[tuple[str, str, str, int]]:
    """The (setting, method, config, seed) of every stored trial."""
    trials = read_results(folder, schema.TRIAL).drop_duplicates()
    return {
        (setting, method, config, int(seed))
        for setting, method, config, seed in trials.itertuples(index=False)
    }


def _read_file(path: epath.Path, wanted: set[str] | None) -> pa.Table:
    mend = "Delete it and run the sweep again: only its trials are trained anew."
    try:
        file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
        names = file.schema_arrow.names
        table = file.read([name for name in names if wanted is None or name in wanted])
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged ({error}). {mend}") from error
    if missing := [name for name in schema.TRIAL if name not in names]:
        raise InputError(f"{path} has no column {missing[0]!r}, so no sweep wrote it. Move it out.")
    return table


def _join(parts: list[pa.Table]) -> pa.Table:
    """Stacks tables whose columns differ in name and in type."""
    types: dict[str, set[pa.DataType]] = {}
    for part in parts:
        for field in part.schema:
            types.setdefault(field.name, set()).add(field.type)

    def shared(field: pa.Field) -> pa.Field:
        found = types[field.name] - {pa.null()}
        numeric = all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in found)
        return field if numeric or len(found) == 1 else field.with_type(pa.large_string())

    parts = [part.cast(pa.schema(map(shared, part.schema))) for part in parts]
    return pa.concat_tables(parts, promote_options="permissive")
