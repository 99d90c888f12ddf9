"""Finds a user's file that hides one of this project's packages, whose names are common words."""

import importlib.util
import pathlib
import sys

_PACKAGES = ("core", "methods", "streams", "studies")


def message() -> str | None:
    """Returns what to rename, if `import` would find something else than one of our packages."""
    root = pathlib.Path(__file__).resolve().parents[2]
    for name in _PACKAGES:
        if name in sys.modules:
            found = getattr(sys.modules[name], "__file__", None)
        else:
            found = getattr(importlib.util.find_spec(name), "origin", None)
        if found and pathlib.Path(found).resolve() != root / name / "__init__.py":
            own = pathlib.Path(found)
            own = own.parent if own.name == "__init__.py" else own
            return (
                f"{own} hides the package {name!r} of plasticity-bench. Rename it, for example to "
                f"my_{own.name}, or run from another folder."
            )
    return None
