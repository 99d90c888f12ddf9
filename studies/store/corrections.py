"""Separates the trials that an earlier release trained with a bug from the correct ones.

Such trials are shown as `METHOD@uncorrected`, and the correct ones as `METHOD`. No stored file is
changed: there the earlier trials keep the plain name, and the correct ones are `METHOD@corrected`.
"""

import dataclasses
from collections.abc import Iterator
from typing import TypeVar

import pandas as pd

from studies.store.manifest import ByMethod, Manifest
from studies.text.wording import listing

T = TypeVar("T")

UNCORRECTED, _CORRECTED = "@uncorrected", "@corrected"

FAULTS = {
    "snr": "SNR differed from its authors' code",
    "dense": "core.Dense mixed the axes of an input that had more or fewer than two",
    "rms_norm": "penalties shrank the scale of RMSNorm",
    "reset": "a reset zeroed or missed a part of the optimiser's state",
    "data": "your data was read differently, or has changed since",
    "copies": "what the shift does before a task did not reach the method's copies of the model",
}

Verdicts = ByMethod[str | None]
"""By setting and method, the key in `FAULTS` of the bug that affects the stored trials, or None."""


@dataclasses.dataclass(frozen=True)
class Names:
    """Translates between the methods' names in a folder's files, and those that are shown."""

    renamed: ByMethod[bool]

    def shown(self, setting: str, method: str) -> str:
        """Returns the name to show for a name in the files."""
        return self._moved(setting, method, _CORRECTED, UNCORRECTED)

    def stored(self, setting: str, method: str) -> str:
        """Returns the name in the files for a name that is shown."""
        return self._moved(setting, method, UNCORRECTED, _CORRECTED)

    def shown_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns rows of the files under the names to show."""
        return self._rows(rows, _CORRECTED, UNCORRECTED)

    def stored_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns rows under the names that the files give them."""
        return self._rows(rows, UNCORRECTED, _CORRECTED)

    def _moved(self, setting: str, method: str, dropped: str, added: str) -> str:
        if (plain := method.removesuffix(dropped)) not in self.renamed.get(setting, ()):
            return method
        return method + added if plain == method else plain

    def _rows(self, rows: pd.DataFrame, dropped: str, added: str) -> pd.DataFrame:
        if not self.renamed or rows.empty:
            return rows
        pairs = zip(rows["setting"].tolist(), rows["method"].tolist(), strict=True)
        return rows.assign(method=[self._moved(*pair, dropped, added) for pair in pairs])


def marked(manifest: Manifest, setting: str, method: str, fault: str | None) -> Manifest:
    """Returns the manifest with a method's trials marked as affected by `fault`, or as correct."""
    name, was_apart = method + UNCORRECTED, method in manifest.renamed.get(setting, {})
    if not (fault or was_apart):
        return manifest
    changes = {
        "uncorrected": with_entry(manifest.uncorrected, setting, method, fault),
        "renamed": with_entry(manifest.renamed, setting, method, True if fault else None),
        # What was planned is to train under the plain name.
        "planned": with_entry(manifest.planned, setting, name, 0 if fault else None),
        "origins": {**manifest.origins, name: manifest.origins.get(method, method)},
        "methods": {**manifest.methods, name: manifest.methods.get(method, "")},
    }
    old, new = (method, name) if fault else (name, method)
    for field in () if fault and was_apart else ("costs", "spaces", "flops"):
        table = getattr(manifest, field)
        moved = with_entry(table, setting, new, table.get(setting, {}).get(old))
        changes[field] = with_entry(moved, setting, old, None)
    return manifest.replace(**changes)


def resolved(manifest: Manifest, verdicts: Verdicts) -> Manifest:
    """Returns the manifest with the unchecked trials that have a verdict cleared or set apart."""
    for setting, faults in verdicts.items():
        for method in (it for it in faults if it in manifest.unchecked.get(setting, {})):
            unchecked = with_entry(manifest.unchecked, setting, method, None)
            manifest = marked(
                manifest.replace(unchecked=unchecked), setting, method, faults[method]
            )
    return manifest


def with_entry(table: ByMethod[T], setting: str, method: str, value: T | None) -> ByMethod[T]:
    """Returns a copy of a table with one entry set, or removed if the value is None."""
    methods = {**table.get(setting, {}), method: value}
    kept = {name: it for name, it in methods.items() if it is not None}
    return {name: it for name, it in {**table, setting: kept}.items() if it}


def notes(manifest: Manifest) -> Iterator[str]:
    """Yields a note on the trials that lack a correction, and on those that may."""
    for setting, methods in manifest.uncorrected.items():
        for fault in dict.fromkeys(methods.values()):
            names = [name + UNCORRECTED for name, it in methods.items() if it == fault]
            yield (
                f"In {setting}, the trials of {listing(names)} come from an earlier release: "
                f"{FAULTS.get(fault, 'its rule was corrected')}. The sweep's command trains the "
                "right ones beside them, under the plain name."
            )
    unchecked = manifest.unchecked
    if names := [f"{setting}/{method}" for setting in unchecked for method in unchecked[setting]]:
        yield (
            f"Whether a correction affects the trials of {listing(names)}, from an earlier "
            "release, depends on your own code or data. To check that, run the sweep's command "
            "once: it reuses those that are sound, under their plain names."
        )
