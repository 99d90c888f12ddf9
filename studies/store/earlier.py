"""Reads the folders of releases 0.1.0 and 0.2.0, which both wrote format 1. It writes nothing.

Release 0.1.0 did not pair searches, and kept neither checksums nor a record of its report's files.
Both releases trained by some rules that have been corrected since.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from etils import epath

from studies.store import corrections
from studies.store.manifest import Manifest

_FIRST, _SECOND = "0.1.0", "0.2.0"

_RETURNING = {"hare_tortoise", "injection", "trac"}
_RESETTING = {"cbp", "injection", "redo", "regrama", "reset_head", "snr"}
_FIRST_DATA = (
    *("sample", "sums", "cifar10", "cifar100", "mnist", "fashion_mnist", "emnist"),
    "mini_imagenet",
)

_FIRST_TITLE = b"<title>plasticity-bench report</title>"
_FIRST_REPORT = {
    "budget": ("regret", "regret"),
    "comparison": (
        "scores|differences|pairs|rank_agreement|best_configs|curves",
        "scores|differences|rank_agreement|ranks|curves",
    ),
    "configs": ("expected_best|held_out|equal_budget", "held_out|expected_best(_by_method)?"),
    "crelu": ("scores|differences", "scores"),
    "diagnostics": ("changes|curves", r"accuracy|units|ranks|norms|own_\d+"),
    "forgetting": ("forgetting|windows|curves", "curves|windows"),
    "generalization": ("correlation|points", "accuracy(_by_method)?|correlation|loss"),
    "importance": ("importance", "importance(_by_method)?"),
    "plasticity": ("loss|curves", "curves"),
    "protocols": ("agreement", "agreement|exact_match"),
    "seeds": (
        "selection|(held_out_)?methods|held_out",
        "held_out|(selection|rankings)(_by_method)?",
    ),
    "tasks": ("selection|held_out", "held_out|selection"),
    "utility": ("correlations|curves", "curves"),
}
"""For each study, the names of the tables and of the figures in a report of release 0.1.0."""


def manifest(entries: Mapping[str, Any]) -> Manifest:
    """Returns a manifest of format 1, with the trials that a since corrected bug affects marked."""
    # The second release began a manifest with `format` and `paired`, and appended to the first's.
    version = _SECOND if entries.get("paired") or list(entries)[1:2] == ["paired"] else _FIRST
    result = stored = Manifest.of({"paired": False, **entries})
    if not stored.launched:
        return stored
    for setting, methods in stored.planned.items():
        for method in methods:
            parts, identity = _parts(stored, method), stored.settings.get(setting, {})
            fault = _certain_fault(parts, identity)
            if not fault and (faults := _possible_faults(stored, setting, method, version)):
                unchecked = corrections.with_entry(result.unchecked, setting, method, faults)
                result = result.replace(unchecked=unchecked)
                if version == _FIRST and parts.keys() & _RESETTING and _has_own(parts):
                    fault = "reset"  # It is likely, so it counts until a launch has checked.
            result = corrections.marked(result, setting, method, fault)
    # The plain names of the first SNR are free for its second version.
    freed = {name for name in stored.methods if _parts(stored, name).get("snr") == "1"}
    methods = {name: it for name, it in result.methods.items() if name not in freed}
    # An environment had the hash of a data set of zeros.
    settings = {
        name: {key: it[key] for key in it if key != "dataset_hash" or "environment" not in it}
        for name, it in stored.settings.items()
    }
    return result.replace(version=version, methods=methods, settings=settings)


def verify_without_checksum(path: epath.Path, trials: Sequence[Sequence[Any]]) -> None:
    """Accepts a results file of release 0.1.0, whose name is a digest of its trials or its race.

    Raises:
        OSError: It is damaged.
    """
    if len(path.stem) != 20:
        raise OSError("it has lost its checksum")
    named = [trials, trials[0][:2]] if trials else []
    if path.stem not in (hashlib.sha256(json.dumps(it).encode()).hexdigest()[:20] for it in named):
        raise OSError("it does not hold the trials that it is named after")


def report_files(root: epath.Path) -> Iterator[str]:
    """Yields the files of a report of release 0.1.0, which is known by the title of its page."""
    page = root / "index.html"
    if not page.is_file() or _FIRST_TITLE not in page.read_bytes()[:1000]:
        return
    yield page.name
    for study, (tables, figures) in _FIRST_REPORT.items():
        known = rf"[a-z]+/(({tables})\.csv|({figures})\.(png|pdf))|comparison/scores\.tex"
        paths = (root / study).iterdir() if (root / study).is_dir() else ()
        names = (f"{study}/{path.name}" for path in paths if path.is_file())
        yield from (name for name in names if re.fullmatch(known, name))


def _parts(stored: Manifest, method: str) -> dict[str, str]:
    """The version of each part of a method. That of a user's class ends in a dash and a digest."""
    names = stored.origins.get(method, method).split("+")
    versions = str(stored.methods.get(method, "")).partition(" of ")[0].split("+")
    return dict(zip(names, versions, strict=False))


def _has_own(parts: Mapping[str, str]) -> bool:
    return any("-" in version for version in parts.values())


def _zeroes_head(identity: Mapping[str, Any]) -> bool:
    return (identity.get("shift"), identity.get("shift_version")) == ("class_pairs", 1)


def _certain_fault(parts: Mapping[str, str], identity: Mapping[str, Any]) -> str | None:
    built_in = {name for name, version in parts.items() if "-" not in version}
    if parts.get("snr") == "1":
        return "snr"
    if _zeroes_head(identity) and built_in & _RETURNING:
        return "copies"
    if built_in & _RESETTING and any(it.startswith("upgd_") and "feature" in it for it in built_in):
        return "reset"
    return None


def _possible_faults(stored: Manifest, setting: str, method: str, version: str) -> list[str]:
    """What a launch has to check, if the trials depend on code or data of the user's."""
    parts, identity = _parts(stored, method), stored.settings.get(setting, {})
    own_shift, own_model = ("-" in str(identity.get(f"{it}_version")) for it in ("shift", "model"))
    own_optimizer = "optimizer" not in (stored.spaces.get(setting, {}).get(method) or [{}])[0]
    if not (
        (_has_own(parts) and (own_optimizer or own_shift or _zeroes_head(identity)))
        or (own_shift and parts.keys() & _RETURNING)
        or (version == _FIRST and (own_model or identity.get("dataset") not in _FIRST_DATA))
    ):
        return []
    if version == _SECOND:
        return ["copies", "reset"]
    # Where the second release has read a setting's data since, it has recorded the spaces.
    data = [] if setting in stored.spaces else ["data"]
    return ["copies", "reset", "reset_to_zero", "dense", "rms_norm", *data]
