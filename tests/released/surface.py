"""Describes the public names of a checkout as JSON, and lists how one description breaks another.

    python tests/released/surface.py > tests/released/stored/surface.json

Run that at a release only. Between releases the stored file is what must keep working.
"""

import dataclasses
import importlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path

PACKAGES = ("core", "methods", "streams", "studies", "launch")
_LIBRARIES = ("builtins", "abc", "typing", "equinox")
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def describe(value):
    """What a program that uses `value` can rely on."""
    if inspect.isclass(value):
        return _class(value)
    if inspect.isroutine(value):
        return {"parameters": _parameters(value)}
    if isinstance(value, Mapping | tuple | list) and all(isinstance(it, str) for it in value):
        return {"entries": list(value)}
    return {"value": value} if isinstance(value, str) else {}


def breaks(name, old, new):
    """Each way in which a program written for the description `old` could fail on `new`."""
    for part in old.keys() - new.keys():
        yield f"{name} no longer has {part}"
    if old.get("value") != new.get("value") or old.get("unpacks") != new.get("unpacks"):
        yield f"{name} has another value, or unpacks differently"
    for part in ("entries", "bases", "members"):
        for lost in set(old.get(part, ())) - set(new.get(part, ())):
            yield f"{name} has lost {lost}"
    for added in set(new.get("abstract", ())) - set(old.get("abstract", ())):
        yield f"subclasses of {name} must now define {added}"
    for member in old.get("members", {}).keys() & new.get("members", {}).keys():
        yield from breaks(f"{name}.{member}", old["members"][member], new["members"][member])
    if "parameters" in old and "parameters" in new:
        yield from _call_breaks(name, old["parameters"], new["parameters"])


def _call_breaks(name, old, new):
    old, new = ({it["name"]: it | {"at": at} for at, it in enumerate(each)} for each in (old, new))
    kinds = {it["kind"] for it in new.values()}
    for key, was in old.items():
        now = new.get(key)
        if was["kind"] in _VARIADIC:
            if was["kind"] not in kinds:
                yield f"{name} no longer takes *{key}"
        elif now is None:
            if was["kind"] != "KEYWORD_ONLY" or "VAR_KEYWORD" not in kinds:
                yield f"{name} no longer takes {key}"
        elif was["kind"] in _POSITIONAL and (now["kind"], now["at"]) != (was["kind"], was["at"]):
            yield f"{name} takes {key} at another position"
        elif "default" in was and now.get("default") != was["default"]:
            yield f"{name} has another default for {key}"
    for key, now in new.items():
        if key not in old and "default" not in now and now["kind"] not in _VARIADIC:
            yield f"{name} now requires {key}"


def _parameters(function):
    def entry(parameter):
        found, default = {"name": parameter.name, "kind": parameter.kind.name}, parameter.default
        if default is parameter.empty:
            return found
        plain = isinstance(default, bool | int | float | str | tuple | None)
        return found | {"default": repr(default) if plain else "an object"}

    return [entry(parameter) for parameter in inspect.signature(function).parameters.values()]


def _class(cls):
    ours = [base for base in cls.__mro__ if base.__module__.partition(".")[0] not in _LIBRARIES]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    members = {}
    for name in sorted(name for name in names if name[0] != "_" or name == "__call__"):
        member = getattr(cls, name, None)
        members[name] = describe(member) if inspect.isroutine(member) and callable(member) else {}
    found = {
        "bases": [base.__name__ for base in cls.__mro__[1:] if _is_public(base)],
        "abstract": sorted(getattr(cls, "__abstractmethods__", ())),
        "members": members,
    }
    if issubclass(cls, tuple):
        found |= {"unpacks": list(cls._fields), "parameters": _parameters(cls)}
    elif dataclasses.is_dataclass(cls) or any("__init__" in vars(base) for base in ours):
        found["parameters"] = _parameters(cls.__init__)
    return found


def _is_public(cls):
    package = cls.__module__.partition(".")[0]
    if package not in PACKAGES:
        return cls.__name__ == "Module" or issubclass(cls, BaseException)
    return cls.__name__ in importlib.import_module(package).__all__


def _surface():
    root = Path(importlib.import_module("core").__file__).parents[1]
    found = {"launch.requeue": ["Shard"]}  # Queued Slurm jobs have pickled it.
    for path in sorted(path for package in PACKAGES for path in (root / package).rglob("*.py")):
        if "\n__all__ = " in path.read_text():
            name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            found[name] = importlib.import_module(name).__all__
    return {
        f"{module}:{name}": describe(getattr(importlib.import_module(module), name))
        for module, names in found.items()
        for name in names
    }


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in _surface().items())
    print("{\n" + ",\n".join(lines) + "\n}")
