"""What each method's search drew from, and which values it had pinned."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from studies.table.sweep import Sweep
from studies.text.wording import listing


def table(sweep: Sweep) -> pd.DataFrame:
    """Returns a row for each method and optimiser, which settings share if their spaces agree."""
    present = set(map(tuple, sweep.table[["setting", "method"]].drop_duplicates().to_numpy()))
    found: dict[tuple[str, str, str], list[str]] = {}
    for method in sweep.order:
        for setting, methods in sweep.manifest.spaces.items():
            for space in methods.get(method, ()) if (setting, method) in present else ():
                pinned = {name: it for name, it in space.items() if len(it.get("values", ())) == 1}
                searched = {name: it for name, it in space.items() if name not in pinned}
                found.setdefault((method, _keys(pinned), _keys(searched)), []).append(setting)
    everywhere = {setting for setting, _ in present}
    rows = [
        (method, "all" if set(names) == everywhere else listing(names, len(names)), *cells)
        for (method, *cells), names in found.items()
    ]
    return pd.DataFrame(rows, columns=pd.Index(["method", "settings", "pinned", "searched"]))


def _keys(space: Mapping[str, Mapping[str, Any]]) -> str:
    """The entries as `hp.` keys take them, as in `lr=[0.1,0.01] l2=0`."""
    return " ".join(f"{name}={_values(entry)}" for name, entry in space.items())


def _values(entry: Mapping[str, Any]) -> str:
    listed = entry.get("range") or entry.get("values", ())
    words = [f"{value:.12g}" if isinstance(value, float) else str(value) for value in listed]
    if "range" in entry:
        return ":".join([entry.get("scale", "log"), *words])
    return words[0] if len(words) == 1 else f"[{','.join(words)}]"
