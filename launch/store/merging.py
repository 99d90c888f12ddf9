"""Copying the trials of some sweep folders into another."""

import io
import logging
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from etils import epath

from core.engine.checkpoint import DamagedCheckpoint
from launch.planning.experiment import Trial
from launch.store import archive, claims, files, folder
from launch.store.archive import Archive
from launch.store.models import Models
from studies.folder import read_results

_log = logging.getLogger("launch")


def merge(sources: Sequence[epath.Path], out: epath.Path) -> int:
    """Adds what `out` lacks, and counts the finished trials among it. It can be run again."""
    manifest = folder.manifest_of(sources[0])
    for source in sources[1:]:
        manifest = _joined(folder.manifest_of(source), manifest, source)
    if (out / "manifest.json").exists():
        manifest = _joined(folder.manifest_of(out), manifest, out)
    for source in sources:
        read_results(source)  # A damaged file is named before anything is written.
    folder.write_manifest(out, manifest)
    with claims.exclusive(out, "merge"):
        results, models, added = folder.Results(out), Models(out), 0
        results.refresh()
        for source in sources:
            models.refresh()
            _copy(source / "models", out / "models", models.archives)
            for path in folder.result_files(source):
                table = pd.read_parquet(io.BytesIO(path.read_bytes()))
                added += results.store(table, frozenset(results.trials))
        for source in sources:
            _copy(source / "checkpoints", out / "checkpoints", results.trials)
    return added


def _joined(one: dict[str, Any], other: dict[str, Any], where: epath.Path) -> dict[str, Any]:
    """Both manifests. Neither is the later word, so the larger plan of each method stands."""
    joined = folder.combine(one, other, where)
    for setting, methods in one["planned"].items():
        for method, count in methods.items():
            joined["planned"][setting][method] = max(count, joined["planned"][setting][method])
    return joined


def _copy(source: epath.Path, target: epath.Path, needless: Collection[Trial]) -> None:
    for path in files.listing(source):
        copy = target / path.name
        try:
            found = Archive.read(path)
            if all(trial in needless for trial in found.trials) or not archive.broken(copy):
                continue
            for entry in files.listing(path):
                if entry.name != archive.INDEX:
                    files.copy(entry, copy / entry.name)
            Archive(copy, found.step, found.parts).commit()
        except (DamagedCheckpoint, OSError) as error:
            _log.warning("Left out %s: %s.", path, error)
