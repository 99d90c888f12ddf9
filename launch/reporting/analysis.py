"""`results=`: a report on a table or a sweep folder, or on the part of it that other keys pick."""

import dataclasses
import hashlib
import re
from typing import Any

import pandas as pd
from etils import epath

import studies
from core.errors import InputError, unknown
from launch.planning import own_code
from launch.planning.request import Request
from launch.reporting import report
from launch.settings import components
from launch.settings.keys import Keys
from launch.store import folder
from streams import datasets
from studies.reading import audit
from studies.report.reports import FOLDER
from studies.store import raced
from studies.store.manifest import ByMethod, Manifest
from studies.text.wording import listing

_OF_SETTINGS = {"streams": "shift", "dataset": "dataset", "model": "model"}
_FILTERS = ("methods", "seeds", *_OF_SETTINGS)
_OF_READING = ("results", "columns", "repeats", "study", "out", "file", "search")
_LONGEST_NAME = 60


def analyse(keys: Keys, request: Request) -> pd.DataFrame:
    """Reports on `results=`, trains nothing, and returns the rows that were used."""
    usable = (*_OF_READING, *_FILTERS, *keys.analysis)
    idle = [name for name in keys.given if name not in usable]
    if idle := idle + [f"search={keys.search}"] * keys.in_rounds:
        raise InputError(
            f"results= trains nothing, so {listing(idle)} would have no effect. Leave that out. "
            f"The keys that pick a part of the table are {listing(_FILTERS)}."
        )
    source = folder.locate(str(keys.results))
    whole = studies.load(source, columns=keys.columns, repeats=keys.repeats, **keys.analysis)
    if keys.methods:
        named = tuple(name for entry in keys.methods for name in _stored_as(entry, whole))
        keys = dataclasses.replace(keys, methods=named)
    table = _picked(whole, keys) if keys.given.keys() & _FILTERS else whole
    if request.reported and not request.explicit and raced.pairs(table):
        request = Request.of(None, "comparison")  # As after the launch that raced.
    if request.reported:
        default = source if "manifest" in table.attrs else _default_out(source)
        out = folder.locate(keys.out) if keys.out else default
        # The report on the whole table is in that folder, and a paper may input its files.
        part = len(table) < len(whole) and out == default
        name = keys.report or (_name_of_part(keys) if part else None)
        folder.check_report(out, request.reported, name)
        report.answer(request, table, out, search=keys.search, report=name)
    return table


def _name_of_part(keys: Keys) -> str:
    """As in `report-online-cbp-4-seeds`. A digest keeps apart the names that had to be altered."""
    words = [FOLDER]
    for key in (key for key in _FILTERS if key in keys.given):
        entries = given if isinstance(given := keys.given[key], tuple) else (given,)
        words += [*(_label(key, entry) for entry in entries), *["seeds"] * (key == "seeds")]
    name = "-".join(words)
    if len(name) <= _LONGEST_NAME and all(re.fullmatch(r"[a-z\d_]+", word) for word in words):
        return name
    plain = re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:_LONGEST_NAME]
    return f"{plain}-{hashlib.sha256(repr(words).encode()).hexdigest()[:6]}"


def _default_out(source: epath.Path) -> epath.Path:
    fixed = epath.Path(re.split(r"[^/]*[*?{]", str(source))[0])  # What precedes any wildcard.
    return folder.locate(f"runs/{fixed.name.split('.')[0] or 'results'}")


def _picked(whole: pd.DataFrame, keys: Keys) -> pd.DataFrame:
    attrs, table, picks = dict(whole.attrs), whole, []
    whole.attrs, manifest = {}, Manifest.of(attrs.get("manifest", {}))
    for key in (key for key in _OF_SETTINGS if key in keys.given):
        if not manifest.settings:
            raise InputError(
                f"{key}= picks the settings of a sweep folder, and results={keys.results} is none. "
                "Leave the key out, or filter the table first."
            )
        labels = {n: it[_OF_SETTINGS[key]] for n, it in manifest.settings.items()}
        table = _among(table, table["setting"].map(labels), key, keys.given[key], picks)
    if keys.methods:
        table = _among(table, table["method"], "methods", keys.methods, picks)
    if keys.seeds:
        seeds = sorted(table["seed"].unique())
        if len(seeds) < keys.seeds:
            raise InputError(f"seeds={keys.seeds}, but the table has {len(seeds)}. Lower it.")
        table = table[table["seed"].isin(seeds[: keys.seeds])]
        picks.append(f"the first {keys.seeds} seeds")
    stale = audit.unfinished(whole, manifest)
    notes = [note for note in attrs["notes"] if note not in stale]
    if manifest.planned:
        manifest = manifest.replace(planned=_planned(manifest.planned, whole, table))
        attrs["manifest"] = manifest.entries()
    table = table.reset_index(drop=True)
    notes.append(f"Only a part of the table is used: {'; '.join(picks)}.")
    table.attrs = attrs | {"notes": [*notes, *audit.unfinished(table, manifest)]}
    return table


def _among(
    table: pd.DataFrame, labels: pd.Series, key: str, given: Any, picks: list[str]
) -> pd.DataFrame:
    present = list(labels.dropna().unique())
    entries = given if isinstance(given, tuple) else (given,)
    wanted = [str(entry) if str(entry) in present else _label(key, entry) for entry in entries]
    for name in (name for name in wanted if name not in present):
        raise unknown(f"value of {key} in this table", name, present)
    picks.append(f"{key} {listing(wanted, most=len(wanted))}")
    table = table[labels.isin(wanted)]
    if key != "methods":
        return table
    # The report lists the methods in the order of their rows.
    return table.sort_values("method", key=lambda names: names.map(wanted.index), kind="stable")


def _stored_as(entry: Any, table: pd.DataFrame) -> list[str]:
    """Returns the names in the table that a method has. A class means its present code."""
    if _is_name(entry) or (table["method"] == str(entry)).any():
        return [str(entry)]
    method, manifest = components.method(entry), Manifest.of(table.attrs.get("manifest", {}))
    if method.name not in manifest.methods:
        return [method.name]
    if not (names := own_code.with_same_code(method, manifest)):
        raise InputError(
            f"{method.name} has changed since it was trained in this folder. Train it without "
            f"results=, or pick a stored version by its name in the table, such as {method.name}."
        )
    return names


def _is_name(entry: Any) -> bool:
    return isinstance(entry, str | int | float) and not {":", "="} & set(str(entry))


def _label(key: str, entry: Any) -> str:
    """The name in the table of what was given as a class, an address or a path."""
    if key == "dataset":
        return datasets.label(entry)
    if key == "methods" or _is_name(entry):  # `_stored_as` has named the methods.
        return str(entry)
    return {"streams": components.shift, "model": components.model}[key](entry).name


def _planned(planned: ByMethod[int], whole: pd.DataFrame, part: pd.DataFrame) -> ByMethod[int]:
    """The plan without the trials that were not picked, and in the order of the rows that were."""
    before, after = (
        table[list(studies.schema.TRIAL)].drop_duplicates().groupby(["setting", "method"]).size()
        for table in (whole, part)
    )
    kept: dict[str, Any] = {}
    for setting, method in part[["setting", "method"]].drop_duplicates().to_numpy():
        if method in planned.get(setting, {}):
            left_out = int(before[setting, method] - after[setting, method])
            kept.setdefault(setting, {})[method] = planned[setting][method] - left_out
    return kept
