"""The user's own classes in a sweep: their digests, and the names that edited methods get."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from etils import epath

from core import Method
from launch.planning import corrections, outputs
from launch.planning.experiment import Experiment
from launch.settings import components, hooks
from launch.settings.components import Component
from launch.settings.digest import digest
from studies.store.corrections import Verdicts
from studies.store.manifest import Manifest
from studies.text.wording import listing


class Identified(NamedTuple):
    """Experiments whose methods have the names that a folder stores them under.

    Attributes:
        code: A digest for each role that has own code, such as `method my_method`.
        renamed: The new name of each method that was edited since the folder first saw it.
        produced: For each role, the digests of what its code produces.
        verdicts: For the folder's unchecked trials, the earlier bug that affects them, or None.
    """

    experiments: list[Experiment]
    code: dict[str, str]
    renamed: dict[str, str]
    produced: dict[str, outputs.Outputs]
    verdicts: Verdicts


def identify(
    experiments: Sequence[Experiment],
    stored: Manifest,
    new_versions: bool = True,
    folder: epath.Path | None = None,
) -> Identified:
    """Digests the user's classes, and gives an edited method or variant the name `NAME@2`.

    Undoing an edit returns to the earlier name and its trials. Without `new_versions`, an edit that
    the manifest has not seen keeps its name, and is then refused like a changed model. Without a
    `folder` to store trials in, none of the user's code is run.
    """
    code, renamed, produced = {}, {}, {}
    for entry in experiments:
        code[f"model of {entry.name}"] = _digest([entry.design.model])
        code[f"shift of {entry.name}"] = _digest([components.shift(entry.setting.shift).cls])
        for measure in entry.measures:
            code |= {f"measure of {name}": _digest([type(measure)]) for name in measure.names}
    methods = {it.method.name: it.method for entry in experiments for it in entry.searches}
    # All before any code runs, which may change a user's globals.
    for method in methods.values():
        hooks.check_names(method)
    digests = {name: _digest(components.parts(method)) for name, method in methods.items()}
    runs, earlier = outputs.Runs(experiments if folder else ()), stored.outputs

    def fits(method: Component[Method], name: str) -> bool:
        known = earlier.get(f"method {name}", {})
        same_code = _same_code(name, method, digests[method.name], stored)
        return same_code and outputs.agree(known, runs.of_method(method, known))

    for name, method in methods.items():
        if digests[name] or method.base:
            kept = next(it for it in _names(method) if fits(method, it))
            if kept != name and (new_versions or kept in stored.methods):
                renamed[name] = kept
        role = f"method {renamed.get(name, name)}"
        code[role], produced[role] = digests[name], runs.of_method(method, earlier.get(role, {}))
    for entry in runs.experiments:
        role = f"shift or model of {entry.name}"
        produced[role] = runs.of_setting(entry, earlier.get(role, {}))
        for measure in entry.measures:
            role = f"measure of {listing(measure.names)} in {entry.name}"
            produced[role] = runs.of_measure(entry, measure, earlier.get(role, {}))
    named = [_with_names(entry, renamed) for entry in experiments]
    verdicts = corrections.verdicts(named, stored, folder) if folder else {}
    code, produced = ({role: it for role, it in each.items() if it} for each in (code, produced))
    return Identified(named, code, renamed, produced, verdicts)


def notes(identified: Identified, stored: Manifest) -> Iterator[str]:
    """Yields notes on the edits that were detected, and on those that could not be detected."""
    for name, kept in identified.renamed.items():
        yield (
            f"{name} has changed since this folder first saw it: in its code, or in a value or "
            f"file that it uses. Its trials are stored as {kept}, beside the earlier ones."
        )
    begun = {*stored.methods, *stored.settings}
    for role in identified.code:
        if role not in stored.code and role.rpartition(" ")[2] in begun:
            yield (
                f"This folder did not record what the {role} holds in a range, a bound method or "
                "the like. If you have edited such a value since, use another folder with out=."
            )


def stored_names(method: Component[Method], manifest: Manifest) -> list[str]:
    """Returns the names under which a folder holds this code of a method, or its only version.

    There are several if what the code reads has changed between launches.
    """
    if f"{method.name}@2" not in manifest.methods:
        return [method.name]
    unused = next(name for name in _names(method) if name not in manifest.methods)
    return with_same_code(method, manifest) or [unused]


def with_same_code(method: Component[Method], manifest: Manifest) -> list[str]:
    """Returns the names of a method's stored versions that have its present code."""
    found = _digest(components.parts(method))
    held = itertools.takewhile(manifest.methods.__contains__, _names(method))
    return [name for name in held if _same_code(name, method, found, manifest)]


def _digest(classes: Sequence[type]) -> str:
    return "+".join(digest(cls) for cls in classes if components.is_own(cls))


def _names(method: Component[Method]) -> Iterator[str]:
    yield method.name
    yield from (f"{method.name}@{number}" for number in itertools.count(2))


def _same_code(name: str, method: Component[Method], found: str, stored: Manifest) -> bool:
    version = stored.methods.get(name, method.version)
    return version == method.version and stored.code.get(f"method {name}", found) == found


def _with_names(entry: Experiment, renamed: Mapping[str, str]) -> Experiment:
    def named(method: Component[Method]) -> Component[Method]:
        if method.name not in renamed:
            return method
        return method._replace(name=renamed[method.name], base=method.base or method.name)

    searches = [search._replace(method=named(search.method)) for search in entry.searches]
    return dataclasses.replace(entry, searches=searches)
