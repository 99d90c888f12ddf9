"""Copying the trials of some sweep folders into another."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from etils import epath

from core.engine.checkpoint import DamagedCheckpoint
from launch.planning.experiment import Trial
from launch.store import archive, claims, files, folder, results
from launch.store.archive import Archive
from launch.store.models import Models
from launch.store.results import Results
from studies import result_files

_log = logging.getLogger("launch")


def merge(sources: Sequence[epath.Path], out: epath.Path) -> int:
    """Adds what `out` lacks, and counts the finished trials among it. It can be run again."""
    manifest = folder.manifest_of(sources[0])
    for source in sources[1:]:
        manifest = _joined(folder.manifest_of(source), manifest, source)
    if (out / "manifest.json").exists():
        manifest = _joined(folder.manifest_of(out), manifest, out)
    for source in sources:
        Results(source).refresh()  # A damaged file is named before anything is written.
    folder.write_manifest(out, manifest)
    with claims.exclusive(out, "merge"):
        stored, models, added = Results(out), Models(out), 0
        stored.refresh()
        for source in sources:
            models.refresh()
            _copy(source / "models", out / "models", lambda *kept: kept in models.archives)
            for path in results.paths(source):
                table = result_files.read(path)[0].to_pandas()
                added += stored.store(table, stored.trials)
        for source in sources:
            _copy(
                source / "checkpoints", out / "checkpoints", lambda trial, _: trial in stored.trials
            )
    return added


def _joined(one: dict[str, Any], other: dict[str, Any], where: epath.Path) -> dict[str, Any]:
    """Both manifests. Neither is the later word, so the larger plan of each method stands."""
    joined = folder.combine(one, other, where)
    for setting, methods in one["planned"].items():
        for method, count in methods.items():
            joined["planned"][setting][method] = max(count, joined["planned"][setting][method])
    return joined


def _copy(source: epath.Path, target: epath.Path, needless: Callable[[Trial, int], bool]) -> None:
    for path in files.listing(source, archive.NAME):
        copy = target / path.name
        try:
            found = Archive.read(path)
            if all(needless(trial, found.step) for trial in found.trials) or not archive.broken(
                copy
            ):
                continue
            for name in archive.contents(path):
                if name != archive.INDEX and not name.endswith("/"):
                    files.write(copy / name, (path / name).read_bytes())
            Archive(copy, found.step, found.parts).commit()
        except (DamagedCheckpoint, OSError) as error:
            _log.warning("Left out %s: %s.", path, error)
