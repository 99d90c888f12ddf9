"""Writing the sweep folder: its manifest and its results. `studies.folder` reads them."""

import collections
import hashlib
import importlib.metadata
import importlib.util
import io
import json
import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import fsspec.config
import pandas as pd
import pyarrow as pa
from etils import epath

from core.errors import InputError
from launch.planning import shards
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware
from launch.settings import spaces
from launch.store import claims, files, rows
from studies.folder import FORMAT, finished_trials, read_manifest

_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "grain", "orbax-checkpoint", "numpy")
_SECTIONS = ("settings", "methods", "planned", "costs")


def locate(out: str) -> epath.Path:
    """The folder that `out` names. Orbax takes absolute paths only."""
    scheme, separator, rest = out.partition("://")
    if not separator:
        return epath.Path(os.path.abspath(os.path.expanduser(out)))
    if scheme != "gs" or not rest.strip("/"):
        raise InputError(f"Cannot use {out}. Give a local path, or gs://BUCKET/FOLDER.")
    if importlib.util.find_spec("gcsfs") is None:
        raise InputError(f'{out} needs the gcs extra. Install it: pip install -e ".[gcs]"')
    # Other launches write there too, so a listing must never come from a cache.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(out)


def describe(
    specs: Sequence[PackSpec], hardware: Hardware | None, stored: Iterable[Trial] = ()
) -> dict[str, Any]:
    """The manifest of these packs, and of `stored` trials of the same settings and methods."""
    trials = {trial for spec in specs for trial in spec.trials}.union(stored)
    counts = collections.Counter((trial.setting, trial.method) for trial in trials)
    planned, costs = collections.defaultdict(dict), collections.defaultdict(dict)
    for spec in specs:
        setting, method = spec.experiment.name, spec.method.name
        planned[setting][method] = counts[setting, method]
        costs[setting][method] = shards.cost(spec)
    experiments = dict.fromkeys(spec.experiment for spec in specs)
    return {
        "format": FORMAT,
        "paired": specs[0].experiment.setting.paired,
        "settings": {spec.experiment.name: dict(spec.experiment.identity) for spec in specs},
        "methods": {spec.method.name: spec.method.version for spec in specs},
        "planned": dict(planned),
        "costs": dict(costs),
        "spaces": {
            entry.name: {it.method.name: spaces.describe(it.space) for it in entry.searches}
            for entry in experiments
        },
        "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "device": str(hardware or ""),
        "precision": specs[0].experiment.identity["precision"],
    }


def manifest_of(folder: epath.Path) -> dict[str, Any]:
    """The manifest of a folder that a launch has written."""
    manifest = read_manifest(folder)
    for section in _SECTIONS:
        if not isinstance(manifest.get(section), dict):
            raise InputError(
                f'{folder / "manifest.json"} is damaged: it has no "{section}". Restore it from a '
                "copy, or choose another folder with out=."
            )
    return manifest


def paired(folder: epath.Path) -> bool:
    """Whether a folder's searches are paired. They are in a new one, and not in a released one."""
    with files.writing(folder):
        stored = (folder / "manifest.json").exists()
    return manifest_of(folder).get("paired", False) if stored else True


def merged_manifest(folder: epath.Path, manifest: dict[str, Any]) -> dict[str, Any]:
    """What `write_manifest` would write. It refuses if a stored trial would change its meaning."""
    with files.writing(folder):
        if (folder / "manifest.json").exists():
            return combine(manifest_of(folder), manifest, folder)
        if result_files(folder) or any(
            (path / "index.json").exists() for path in files.listing(folder / "checkpoints")
        ):
            raise InputError(
                f"{folder} has trials but no manifest.json to say what they mean. "
                "Put the manifest back, or choose another folder with out=."
            )
    return manifest


def write_manifest(folder: epath.Path, manifest: dict[str, Any]) -> None:
    """Makes the folder, or adds to its manifest."""
    path = folder / "manifest.json"
    if path.exists() and merged_manifest(folder, manifest) == manifest_of(folder):
        return
    with claims.exclusive(folder, "manifest"):
        files.write(path, json.dumps(merged_manifest(folder, manifest), indent=2).encode())


def combine(stored: dict[str, Any], new: dict[str, Any], folder: object) -> dict[str, Any]:
    """The manifest of both sets of trials."""
    if (kept := stored.get("paired", False)) != new.get("paired", False):
        raise InputError(
            f"{folder} holds searches with paired={str(kept).lower()}, whose configs are drawn in "
            "another order. Keep that value, or choose another folder with out=."
        )
    changes = [
        _change(name, key, stored["settings"][name].get(key), value)
        for name, identity in new["settings"].items()
        for key, value in json.loads(json.dumps(identity)).items()
        if name in stored["settings"] and stored["settings"][name].get(key) != value
    ] + [
        f"version {stored['methods'][name]} of the method {name}, not version {version}"
        for name, version in new["methods"].items()
        if stored["methods"].get(name, version) != version
    ]
    if changes:
        edited = " After an edit to your own class, giving it another name keeps the other trials."
        raise InputError(
            f"{folder} holds trials of {'; '.join(changes[:4])}. Mixing them would change what "
            "they mean: keep what is stored, or choose another folder with out=."
            + edited
            * any("version" in change for change in changes)
        )
    merged = stored | new | {key: stored[key] | new[key] for key in ("settings", "methods")}
    for key in ("planned", "costs", "spaces"):
        old, added = stored.get(key, {}), new.get(key, {})
        merged[key] = {name: old.get(name, {}) | added.get(name, {}) for name in old | added}
    devices = f"{stored.get('device', '')}; {new.get('device', '')}".split("; ")
    return merged | {"device": "; ".join(dict.fromkeys(filter(None, devices)))}


def _change(setting: str, key: str, stored: object, new: object) -> str:
    cause = " (the data has changed)" if key == "dataset_hash" else ""
    return f"{setting} with {key}={stored}, not {key}={new}{cause}"


class Results:
    """An index of `results/`: the trials that are stored."""

    def __init__(self, folder: epath.Path) -> None:
        self._folder = folder
        self._read: set[str] = set()
        self.trials: set[Trial] = set()

    def refresh(self) -> None:
        """Takes in the files that have appeared since the last time."""
        new = [path for path in result_files(self._folder) if path.name not in self._read]
        try:
            self.trials.update(trial for path in new for trial in _trials(path))
        except (OSError, KeyError, pa.ArrowException):
            # The full reader names the file that is damaged, and the way out.
            self.trials.update(Trial(*trial) for trial in finished_trials(self._folder))
        self._read.update(path.name for path in new)

    def store(self, table: pd.DataFrame, stored: Collection[Trial]) -> int:
        """Writes the trials that are not `stored` to a file of their own, and counts them."""
        owners = rows.trials(table)
        if new := [trial for trial in dict.fromkeys(owners) if trial not in stored]:
            name = f"{hashlib.sha256(json.dumps(new).encode()).hexdigest()[:20]}.parquet"
            content = table[[trial not in stored for trial in owners]].to_parquet(index=False)
            files.write(self._folder / "results" / name, content)
            self._read.add(name)
            self.trials.update(new)
        return len(new)


def result_files(folder: epath.Path) -> list[epath.Path]:
    """The files in `results/`."""
    return [path for path in files.listing(folder / "results") if path.suffix == ".parquet"]


def _trials(path: epath.Path) -> list[Trial]:
    table = pd.read_parquet(io.BytesIO(path.read_bytes()), columns=list(Trial._fields))
    return rows.trials(table.drop_duplicates())
