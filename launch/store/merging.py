"""Copying the trials of some sweep folders into another."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence

from etils import epath

from core.engine.checkpoint import DamagedCheckpoint
from core.errors import InputError
from launch.planning.experiment import Trial
from launch.store import archive, claims, files, folder, results, rows
from launch.store.archive import Archive
from launch.store.models import Models
from launch.store.results import Results
from studies.store import result_files
from studies.store.corrections import Names, resolved
from studies.store.folder import read_names
from studies.store.manifest import Manifest

_log = logging.getLogger("launch")


def merge(sources: Sequence[epath.Path], out: epath.Path) -> int:
    """Adds what `out` lacks, and counts the finished trials among it. It can be run again."""
    manifest = _final(folder.manifest_of(sources[0]))
    for source in sources[1:]:
        manifest = _joined(folder.manifest_of(source), manifest, source)
    for source in sources:
        Results(source).refresh()  # A damaged file is named before anything is written.
    folder.update_manifest(out, lambda stored: _joined(stored, manifest, out))
    with claims.exclusive(out, "merge"):
        stored, models, added = Results(out), Models(out), 0
        stored.refresh()
        for source in sources:
            models.refresh()
            _copy(source, out, "models", lambda *kept: kept in models.archives)
            names = read_names(source)
            for path in results.paths(source):
                table = names.shown_rows(result_files.read(path)[0].to_pandas())
                added += stored.store(table)
        for source in sources:
            _copy(source, out, "checkpoints", lambda trial, _: trial in stored.trials)
    return added


def _final(manifest: Manifest) -> Manifest:
    """Returns the manifest with its uncorrected trials fixed as such, so none is checked again."""
    return resolved(manifest, manifest.uncorrected)


def _joined(one: Manifest, other: Manifest, where: epath.Path) -> Manifest:
    """Joins two manifests, keeping the larger number of planned trials for each method."""
    one = _final(one)
    for first, second in ((one, other), (other, one)):
        for setting, methods in first.unchecked.items():
            for method in methods.keys() & second.planned.get(setting, {}).keys():
                if second.unchecked.get(setting, {}).get(method) != methods[method]:
                    raise InputError(
                        f"{where} and another of the folders hold {setting}/{method} from "
                        "different releases, whose rules may differ. Run the sweep's command on "
                        "each folder, which checks that, and then merge them."
                    )
    joined = folder.combine(one, other, where)
    planned = {
        setting: {it: max(n, one.planned.get(setting, {}).get(it, 0)) for it, n in counts.items()}
        for setting, counts in joined.planned.items()
    }
    return joined.replace(planned=planned)


def _copy(
    source: epath.Path, out: epath.Path, kind: str, needless: Callable[[Trial, int], bool]
) -> None:
    theirs, ours = read_names(source), read_names(out)
    for path in files.listing(source / kind, archive.NAME):
        try:
            found = Archive.read(path, theirs)
            if all(needless(trial, found.step) for trial in found.trials):
                continue
            trials = [rows.renamed(found.shown(part), ours.stored) for part in found.parts]
            if trials != [part.trials for part in found.parts]:
                _save_renamed(found, trials, out / kind, ours)
            elif archive.broken(copy := out / kind / path.name):
                for name in archive.contents(path):
                    if name != archive.INDEX and not name.endswith("/"):
                        files.write(copy / name, (path / name).read_bytes())
                Archive(copy, found.step, found.parts).commit()
        except (DamagedCheckpoint, OSError) as error:
            _log.warning("Left out %s: %s.", path, error)


def _save_renamed(
    found: Archive, trials: Sequence[Sequence[Trial]], target: epath.Path, names: Names
) -> None:
    """Writes an archive anew, since its name and its digest cover the names of its trials."""
    name = hashlib.sha256(json.dumps(trials).encode()).hexdigest()[:20]
    copy, parts = target / f"{name}-{found.step}", []
    if not archive.broken(copy):
        return
    archive.remove(copy)
    for part, own in zip(found.parts, trials, strict=True):
        parts.append(
            archive.save(copy / part.name, found.step, own, found.load(part), **part.about)
        )
        if (table := found.path / f"{part.name}.parquet").exists():
            shown = found.names.shown_rows(result_files.read(table)[0].to_pandas())
            files.write(copy / table.name, result_files.encode(names.stored_rows(shown)))
    Archive(copy, found.step, parts).commit()
