"""Reads a sweep folder, local or `gs://`: `manifest.json` and `results/*.parquet`."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
from etils import epath

from studies import schema
from studies.errors import InputError
from studies.store import atomic, corrections, earlier, result_files
from studies.store.manifest import FORMAT, Manifest
from studies.text.wording import listing


def read_manifest(folder: epath.PathLike) -> Manifest:
    """Returns the folder's manifest. One that is missing, damaged or too new is refused."""
    path = epath.Path(folder) / "manifest.json"
    if not path.exists():
        raise InputError(
            f"{folder} is not a sweep folder: it has no manifest.json. "
            "Give the folder that `out=` named, or a results file."
        )
    mend = "If it is a sweep's, mend it or restore it from a copy. Otherwise choose another folder."
    try:
        entries = json.loads(path.read_bytes())
        if not isinstance(entries, dict) or type(entries.get("format")) is not int:
            raise ValueError('it has no whole number under "format"')
        if entries["format"] <= FORMAT:
            return (
                Manifest.of(entries) if entries["format"] == FORMAT else earlier.manifest(entries)
            )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). {mend}") from error
    raise InputError(
        f"{path} has format {entries['format']}, and this version reads up to {FORMAT}. "
        f"Upgrade plasticity-bench to {entries.get('version', 'the release that wrote it')}."
    )


def read_names(folder: epath.PathLike) -> corrections.Names:
    """Returns how the methods' names in a folder's files differ from those that are shown."""
    begun = (epath.Path(folder) / "manifest.json").exists()
    return corrections.Names(read_manifest(folder).renamed if begun else {})


def read_results(folder: epath.PathLike, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Returns the stored rows, verified. Tables that a user has saved beside them are left out.

    A trial that two files hold counts once, from the first file by name. A column that is text in
    one file and a number in another comes back as text.
    """
    return _read(_files(epath.Path(folder), "results")[0], columns, read_names(folder))


def read_races(folder: epath.PathLike) -> pd.DataFrame:
    """Returns the rows that finished races have seen, those of the trials they dropped included."""
    return _read(_files(epath.Path(folder), "races")[0], None, read_names(folder))


def read_paused(folder: epath.PathLike) -> pd.DataFrame:
    """Returns the rows that checkpoints hold: each trial's finished tasks, as of its last save."""
    root, parts = epath.Path(folder) / "checkpoints", []
    names = filter(re.compile(r"[0-9a-f]{20}-\d+").fullmatch, atomic.names(root))
    for name in sorted(names, key=lambda name: -int(name.partition("-")[2])):
        entries = atomic.names(root / name)
        tables = filter(re.compile(r"\d+\.parquet").fullmatch, entries)
        for table in tables if "index.json" in entries else ():
            with contextlib.suppress(InputError):  # A launch may delete it meanwhile.
                parts.append(result_files.read(root / name / table)[0])
    return _first_of_each(parts, None, read_names(folder))


def notes(folder: epath.PathLike, manifest: Manifest | None = None) -> list[str]:
    """Returns what to know before trusting a folder's trials, or those of a launch's `manifest`."""
    manifest = manifest or read_manifest(folder)
    names = [
        f"{part}/{path.name}"
        for part in ("results", "races")
        for path in _files(epath.Path(folder), part)[1]
    ]
    left_out = [f"Left out {listing(names)}, which no launch wrote."] if names else []
    return [*left_out, *corrections.notes(manifest), *_never_due(manifest)]


def _never_due(manifest: Manifest) -> Iterator[str]:
    places: dict[tuple[str, str], list[str]] = {}
    for setting, methods in manifest.never_due.items():
        for method, reasons in methods.items():
            places.setdefault((method, listing(reasons)), []).append(setting)
    for (method, reasons), settings in places.items():
        yield (
            f"Trials end before {method} first acts with {reasons} in {listing(settings)}, so "
            "they say nothing about that method. Train for longer, or let it act sooner."
        )


def _files(folder: epath.Path, part: str) -> tuple[list[epath.Path], list[epath.Path]]:
    """The Parquet files in a subfolder that count, and the others."""
    # Copying a folder on macOS leaves a hidden `._NAME.parquet` beside each file.
    names = [n for n in atomic.names(folder / part) if n.endswith(".parquet") and n[0] != "."]
    paths = list(map((folder / part).joinpath, names))
    foreign = [path for path in paths if not result_files.is_ours(path)]
    # In a folder that was put together by hand, every table counts.
    if foreign and (folder / "manifest.json").exists() and read_manifest(folder).launched:
        return list(filter(result_files.is_ours, paths)), foreign
    return paths, []


def _read(
    paths: Sequence[epath.Path], columns: Sequence[str] | None, names: corrections.Names
) -> pd.DataFrame:
    with ThreadPoolExecutor(8) as pool:  # a bucket's latency, not the CPU, is the limit
        parts = list(pool.map(lambda path: result_files.read(path, columns)[0], paths))
    return _first_of_each(parts, columns, names)


def _first_of_each(
    parts: list[pa.Table], columns: Sequence[str] | None, names: corrections.Names
) -> pd.DataFrame:
    """One table, with each trial's rows from the first part that has any."""
    if not parts:
        return pd.DataFrame(columns=pd.Index(schema.COLUMNS if columns is None else columns))
    file = pd.Series(np.repeat(np.arange(len(parts)), [len(part) for part in parts]))
    joined = _join(parts)
    parts.clear()  # so that each column is freed as soon as it is converted
    table = joined.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    first = file.groupby([table[name] for name in schema.TRIAL], dropna=False).transform("min")
    if not (first == file).all():
        table = table[first == file].reset_index(drop=True)
    table = names.shown_rows(table)
    return table.reindex(columns=schema.ordered(table.columns) if columns is None else [*columns])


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
