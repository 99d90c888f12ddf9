"""Writing the sweep folder: its manifest and its results. `studies.folder` reads them."""

import collections
import importlib.metadata
import json
import os
import uuid
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

from core.errors import InputError
from launch.backend import Hardware
from launch.experiment import Experiment
from launch.plan import Job
from studies.folder import FORMAT, read_manifest

_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "grain", "orbax-checkpoint", "numpy")


def locate(out: str) -> epath.Path:
    """The folder that `out` names. Orbax takes absolute paths only."""
    return epath.Path(out if "://" in out else os.path.abspath(out))


def describe(experiments: Sequence[Experiment], hardware: Hardware) -> dict[str, Any]:
    """The manifest of a folder that holds these experiments alone."""
    return {
        "format": FORMAT,
        "settings": {experiment.name: dict(experiment.identity) for experiment in experiments},
        "methods": {
            method.name: method.version
            for experiment in experiments
            for method, _ in experiment.searches
        },
        "planned": {
            experiment.name: dict(collections.Counter(t.method for t in experiment.trials()))
            for experiment in experiments
        },
        "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "device": str(hardware),
        "precision": experiments[0].identity["precision"],
    }


def enrol(folder: epath.Path, manifest: dict[str, Any]) -> None:
    """Makes the folder, or adds to its manifest, unless a stored trial would change its meaning."""
    path = folder / "manifest.json"
    try:
        if path.exists():
            manifest = combine(read_manifest(folder), manifest, folder)
        elif (folder / "results").exists() and any((folder / "results").glob("*.parquet")):
            raise InputError(
                f"{folder} has results but no manifest.json to say what they mean. "
                "Put the manifest back, or choose another folder with out=."
            )
        for name in ("results", "checkpoints"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        write(path, json.dumps(manifest, indent=2).encode())
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Choose another folder with out=."
        ) from error


def combine(stored: dict[str, Any], new: dict[str, Any], folder: epath.Path) -> dict[str, Any]:
    """The manifest of both sets of trials."""
    changes = [
        f"{name} with {key}={stored['settings'][name].get(key)}, not {key}={value}"
        for name, identity in new["settings"].items()
        for key, value in identity.items()
        if name in stored["settings"] and stored["settings"][name].get(key) != value
    ] + [
        f"version {stored['methods'][name]} of the method {name}, not version {version}"
        for name, version in new["methods"].items()
        if stored["methods"].get(name, version) != version
    ]
    if changes:
        raise InputError(
            f"{folder} holds trials of {changes[0]}. Mixing them would change what they mean: "
            "keep the stored value, or choose another folder with out=."
        )
    planned = {
        name: stored["planned"].get(name, {}) | new["planned"].get(name, {})
        for name in stored["planned"] | new["planned"]
    }
    merged = {key: stored[key] | new[key] for key in ("settings", "methods")}
    return stored | new | merged | {"planned": planned}


def store(folder: epath.Path, job: Job, rows: pd.DataFrame) -> None:
    """Writes a finished pack's rows to a file of their own."""
    write(folder / "results" / f"{job.name}.parquet", rows.to_parquet(index=False))


def write(path: epath.Path, content: bytes) -> None:
    """Writes a file that appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
