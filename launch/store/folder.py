"""Where a sweep folder is, whether a launch may write there, and changes to its manifest."""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping

import fsspec.config
from etils import epath

from core.errors import InputError
from core.extras import installed
from launch.planning import outputs
from launch.runtime.backend import Packing
from launch.store import archive, claims, files, results
from studies import Reports, __version__
from studies.report import ownership
from studies.report.reports import FOLDER
from studies.store.folder import read_manifest
from studies.store.manifest import Manifest

_SECTIONS = ("settings", "methods", "planned", "costs")
_OF_EVERY_SETTING = ("tasks", "steps", "model", "model_version", "widths", "stem", "initializer")
_SECONDS_TO_APPEAR = 70
"""How long a network file system may go on denying that another host has written a file."""


def locate(out: str) -> epath.Path:
    """Returns the folder that `out` names. Orbax takes absolute paths only."""
    scheme, separator, rest = out.partition("://")
    if not separator:
        return epath.Path(os.path.abspath(os.path.expanduser(out)))
    if scheme != "gs" or not rest.strip("/"):
        raise InputError(f"Cannot use {out}. Give a local path, or gs://BUCKET/FOLDER.")
    if not installed("gcsfs"):
        raise InputError(f'{out} needs the gcs extra. Install it: pip install -e ".[gcs]"')
    # Other launches write there too, so a listing must never come from a cache.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(out)


def manifest_of(folder: epath.Path) -> Manifest:
    """Returns the manifest of a folder that a launch has written."""
    manifest = read_manifest(folder)
    lacking = [f'"{section}"' for section in _SECTIONS if not getattr(manifest, section)]
    for name, identity in manifest.settings.items():
        lacking += [f'"{key}" for {name}' for key in _OF_EVERY_SETTING if key not in identity]
    if lacking:
        raise InputError(
            f"{folder / 'manifest.json'} is damaged: it has no {lacking[0]}. Restore it from a "
            "copy, or choose another folder with out=."
        )
    return manifest


def stored_manifest(folder: epath.Path) -> Manifest:
    """Returns the folder's manifest, or an empty one if a new sweep may begin there."""
    with files.writing(folder):
        if (folder / "manifest.json").exists():
            return manifest_of(folder)
        archives = files.listing(folder / "checkpoints", archive.NAME)
        if results.paths(folder) or any((path / archive.INDEX).exists() for path in archives):
            raise InputError(
                f"{folder} has trials but no manifest.json to say what they mean. "
                "Put the manifest back, or choose another folder with out=."
            )
        ours = {"results": "", "checkpoints": archive.NAME, "running": claims.NAME}
        for part, names in ours.items():
            if (folder / part).is_file() or files.listing(folder / part, f"(?!({names})$)[^.].*"):
                raise InputError(
                    f"{folder} is not a sweep folder, and a sweep would write into its {part}/, "
                    "which holds files of yours. Choose another folder with out=."
                )
        check_report(folder, ())
    return Manifest()


def check_report(folder: epath.Path, studies: Iterable[str], name: str | None = None) -> None:
    """Refuses a report of these studies that would replace a user's file in the named subfolder."""
    with files.writing(folder):
        ownership.check(folder / (name or FOLDER), studies)


def write_report(folder: epath.Path, reports: Reports) -> epath.Path:
    """Writes the report into the subfolder that `report=` names, and returns its page's path."""
    with files.writing(folder):
        sweep = (folder / "manifest.json").exists()
    with claims.exclusive(folder, "report") if sweep else contextlib.nullcontext():
        return reports.write(folder / reports.sweep.analysis.get("report", FOLDER))


def await_manifest(folder: epath.Path) -> None:
    """Waits until the manifest that another host has written can be seen from this one."""
    for _ in range(_SECONDS_TO_APPEAR):
        if (folder / "manifest.json").exists():
            return
        time.sleep(1)
    raise InputError(
        f"The hosts do not share the folder {folder}. Give out=gs://BUCKET/FOLDER, or a folder on "
        "a file system that all of them mount."
    )


def update_manifest(folder: epath.Path, change: Callable[[Manifest], Manifest]) -> None:
    """Makes the folder, or changes its manifest. If nothing changes, nothing is written."""
    stored = stored_manifest(folder)
    if change(stored).entries() != stored.entries():
        with claims.exclusive(folder, "manifest"):  # Another launch may have written meanwhile.
            changed = change(stored_manifest(folder)).replace(version=__version__)
            files.write(folder / "manifest.json", json.dumps(changed.entries(), indent=2).encode())


def write_packing(folder: epath.Path, kind: str, packing: Mapping[str, Packing]) -> None:
    """Adds to the manifest how settings are best packed on a kind of device."""
    choices = {setting: choice._asdict() for setting, choice in packing.items()}
    update_manifest(folder, lambda stored: stored.joined(stored.replace(packing={kind: choices})))


def combine(stored: Manifest, new: Manifest, folder: epath.Path) -> Manifest:
    """Returns the manifest of both sets of trials, or refuses to change what stored ones mean."""
    if stored.launched and stored.paired != new.paired:
        raise InputError(
            f"{folder} holds searches with paired={str(stored.paired).lower()}, whose configs are "
            "drawn in another order. Keep that value, or choose another folder with out=."
        )
    identities = json.loads(json.dumps(new.settings))
    changes = [
        _change(name, key, kept.get(key), identity.get(key))
        for name, kept in stored.settings.items()
        if (identity := identities.get(name))
        for key in {**identity, **kept}
        if kept.get(key) != identity.get(key)
    ] + [
        f"version {stored.methods[name]} of the method {name}, not version {version}"
        for name, version in new.methods.items()
        if stored.methods.get(name, version) != version
    ]
    changes = changes or [
        f"another version of the {name}"
        for name, digest in new.code.items()
        if stored.code.get(name, digest) != digest
    ]
    if changes:
        edited = " After an edit to your own class, giving it another name keeps the other trials."
        if all("the measure of" in change for change in changes):
            edited = " After an edit to a measure, giving its columns other names keeps the trials."
        raise InputError(
            f"{folder} holds trials of {'; '.join(changes[:4])}. Mixing them would change what "
            "they mean: keep what is stored, or choose another folder with out=."
            + edited
            * any("version" in change for change in changes)
        )
    for role, found in new.outputs.items():
        if not outputs.agree(stored.outputs.get(role, {}), found):
            raise InputError(
                f"The {role} does not compute what it did for the trials in {folder}. Its code is "
                "the same, so a file, an environment variable or a package that it reads has "
                "changed. Undo that change, or choose another folder with out=."
            )
    return stored.joined(new)


def _change(setting: str, key: str, stored: object, new: object) -> str:
    cause = " (the data has changed, or its targets=)" if key == "dataset_hash" else ""
    return f"{setting} with {key}={stored}, not {key}={new}{cause}"
