"""The user's own classes in a sweep: their digests, and the names that edited methods get."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from core import Method
from core.combination import Combination
from launch.planning.experiment import Experiment
from launch.settings import components
from launch.settings.components import Component
from launch.settings.digest import Digest, digest
from studies.wording import listing

_BUILT_IN = ("core", "methods", "streams")


class Identified(NamedTuple):
    """Experiments whose methods have the names that a folder stores them under.

    Attributes:
        code: A digest for each role that has own code, such as `method my_method`.
        renamed: The new name of each method that was edited since the folder first saw it.
    """

    experiments: list[Experiment]
    code: dict[str, Digest]
    renamed: dict[str, str]


def identify(
    experiments: Sequence[Experiment], stored: Mapping[str, Any], new_versions: bool = True
) -> Identified:
    """Digests the user's classes, and gives an edited method or variant the name `NAME@2`.

    Undoing an edit returns to the earlier name and its trials. Without `new_versions`, an edit that
    the manifest has not seen keeps its name, and is then refused like a changed model.
    """
    code, renamed = {}, {}
    for entry in experiments:
        code[f"model of {entry.name}"] = _digest([entry.design.model])
        code[f"shift of {entry.name}"] = _digest([components.shift(entry.setting.shift).cls])
    methods = {it.method.name: it.method for entry in experiments for it in entry.searches}
    for name, method in methods.items():
        found, kept = _digest(parts(method)), name
        if found or method.base:
            kept = _stored_name(method, found, stored)
        if kept != name and (new_versions or kept in stored["methods"]):
            renamed[name] = kept
        code[f"method {renamed.get(name, name)}"] = found
    own = {role: found for role, found in code.items() if found}
    return Identified([_with_names(entry, renamed) for entry in experiments], own, renamed)


def notes(identified: Identified, stored: Mapping[str, Any]) -> Iterator[str]:
    """Yields what the user should know about edits: those seen, and those that cannot be."""
    for name, kept in identified.renamed.items():
        yield (
            f"{name} differs from the {name} that this folder began with. Its trials are stored "
            f"as {kept}, beside the earlier ones."
        )
    begun = {*stored.get("methods", ()), *stored.get("settings", ())}
    for role, (_, unseen) in identified.code.items():
        if unseen and role not in stored.get("code", ()) and role.rpartition(" ")[2] in begun:
            yield (
                f"The release that began this folder did not record what the {role} holds in a "
                f"{listing(unseen)}. If you have edited that since, use another folder with out=."
            )


def stored_name(method: Component[Method], manifest: Mapping[str, Any]) -> str:
    """Returns the name under which a folder holds this version of a method, or its only one."""
    if f"{method.name}@2" not in manifest["methods"]:
        return method.name
    return _stored_name(method, _digest(parts(method)), manifest)


def parts(method: Component[Method]) -> list[type]:
    """Returns the classes that a method is made of: several, if it is a combination."""
    combined = issubclass(method.cls, Combination)
    return [cls for _, cls in method.cls.kinds] if combined else [method.cls]  # pyright: ignore


def is_own(cls: type) -> bool:
    """Returns whether a class is the user's, and not built in."""
    return cls.__module__.partition(".")[0] not in _BUILT_IN


def _digest(classes: Sequence[type]) -> Digest | None:
    if not (own := [digest(cls) for cls in classes if is_own(cls)]):
        return None
    unseen = sorted({name for part in own for name in part.unseen})
    return Digest("+".join(part.value for part in own), unseen)


def _stored_name(method: Component[Method], found: Digest | None, stored: Mapping[str, Any]) -> str:
    def fits(name: str) -> bool:
        version = stored.get("methods", {}).get(name, method.version)
        code = stored.get("code", {}).get(f"method {name}")
        return version == method.version and code in (None, found and found.value)

    later = (f"{method.name}@{number}" for number in itertools.count(2))
    return next(filter(fits, itertools.chain([method.name], later)))


def _with_names(entry: Experiment, renamed: Mapping[str, str]) -> Experiment:
    def named(method: Component[Method]) -> Component[Method]:
        if method.name not in renamed:
            return method
        return method._replace(name=renamed[method.name], base=method.base or method.name)

    searches = [search._replace(method=named(search.method)) for search in entry.searches]
    return dataclasses.replace(entry, searches=searches)
