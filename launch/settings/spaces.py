"""A method's search space, as a preset and the `hp` keys leave it."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from core import Method, Uniform
from core.errors import InputError, unknown
from core.hyperparameters import Hyperparameter, Range, Space
from core.optimizers import OPTIMIZERS, PREFIX, SEARCHED, space_of
from core.schedule import Schedule
from launch.settings.components import Component
from methods import METHODS

Spaces = dict[str, Space]
"""One space for each shared optimiser that is searched. A method with its own has one, at ""."""

_OPTIMIZER = Hyperparameter(SEARCHED, str, choices=tuple(OPTIMIZERS))


def check_names(hp: Iterable[str], methods: Iterable[Component[Method]]) -> None:
    """Refuses an `hp` key that none of the methods has."""
    plain, owned = {}, set()
    for method in methods:
        _check_fields(method)
        for optimizer in [""] if method.cls.defines("optimizer") else OPTIMIZERS:
            names = [*["optimizer"] * bool(optimizer), *_declared(optimizer), *method.cls.space()]
            plain |= dict.fromkeys(key for name in names for key in _spellings(name))
            owned |= {f"{owner}.{name}" for owner in _owners(method, optimizer) for name in names}
    for key in hp:
        if key not in plain and key not in owned:
            if PREFIX + key in plain:
                raise InputError(f"hp.{key} is none of these methods'. Write hp.{PREFIX}{key}.")
            valid = plain if "." not in key or key.startswith(PREFIX) else sorted(owned)
            raise unknown("hyperparameter for these methods", key, valid)


def of(method: Component[Method], preset: Mapping[str, Any], hp: Mapping[str, Any]) -> Spaces:
    """Returns a method's spaces, with the values of the preset and then of `hp` in place."""

    def settled(space: Space, optimizer: str) -> Space:
        def keys(name: str) -> list[str]:
            owned = [f"{owner}.{name}" for owner in _owners(method, optimizer)]
            return [*(f"{base}.{name}" for base in _bases(method, name)), *_spellings(name), *owned]

        return _settled(space, keys, _inherited(preset, optimizer), method.cls.fixed, hp)

    _check_fields(method)
    if method.cls.defines("optimizer"):
        return {"": settled({**method.cls.space(), **_declared("")}, "")}
    searched: Any = settled({"optimizer": _OPTIMIZER}, "")["optimizer"].values
    return {
        name: {
            "optimizer": _OPTIMIZER.replace("optimizer", name),
            **settled({**_declared(name), **method.cls.space()}, name),
        }
        for name in OPTIMIZERS
        if name in searched
    }


def shared(optimizer: str, preset: Mapping[str, Any], hp: Mapping[str, Any]) -> Space:
    """Returns a shared optimiser's space before any method narrows or replaces a part of it."""
    sources = _inherited(preset, optimizer), hp
    return _settled(_declared(optimizer), lambda name: [name, f"{optimizer}.{name}"], *sources)


def of_source(space: Space, preset: Mapping[str, Any], hp: Mapping[str, Any]) -> Space:
    """Returns the space of a source of batches, with the values of the preset and of `hp`."""
    given = {**preset, **hp}
    return {key: it.replace(key, given[key]) if key in given else it for key, it in space.items()}


def size(space: Space) -> float:
    """Counts the configs in a space. A range has infinitely many."""
    return math.prod(
        math.inf if isinstance(entry.values, Range) else len(entry.values)
        for entry in space.values()
    )


def describe(spaces: Spaces) -> list[dict[str, Any]]:
    """Returns the spaces as JSON, from which studies tell a full grid and the edge of a range."""

    def entry(found: Hyperparameter) -> dict[str, Any]:
        drawn = found.values
        ranged = isinstance(drawn, Range)
        values = {"range": [drawn.low, drawn.high]} if ranged else {"values": list(drawn)}
        scale = {"scale": "linear"} if isinstance(drawn, Uniform) else {}
        limits = {"at_least": found.at_least, "at_most": found.at_most, "below": found.below}
        return values | scale | {name: at for name, at in limits.items() if math.isfinite(at)}

    return [{name: entry(found) for name, found in space.items()} for space in spaces.values()]


def _declared(optimizer: str) -> Space:
    """Returns a shared optimiser's space with the schedule's, or for "" the schedule's alone."""
    return (space_of(OPTIMIZERS[optimizer]) if optimizer else {}) | space_of(Schedule)


def _settled(space: Space, keys: Callable[[str], list[str]], *sources: Mapping[str, Any]) -> Space:
    """The space with the sources' values in place. Later sources win, and then later keys."""
    found = {}
    for name, entry in space.items():
        given = [(key, source[key]) for source in sources for key in keys(name) if key in source]
        for key, value in given:
            entry = entry.replace(key, value)
        if given or entry.listed:
            found[name] = entry
    return found


def _spellings(name: str) -> list[str]:
    """Returns the keys that set a hyperparameter: a combination's `redo.period` and `period`."""
    return [name] if name.startswith(PREFIX) else [name.rpartition(".")[2], name]


def _inherited(preset: Mapping[str, Any], optimizer: str) -> Mapping[str, Any]:
    """AdamW searches what a preset gives Adam."""
    if optimizer != "adamw":
        return preset
    adam = {key: values for key, values in preset.items() if key.startswith("adam.")}
    return {key.replace("adam", "adamw", 1): values for key, values in adam.items()} | {**preset}


def _check_fields(method: Component[Method]) -> None:
    if method.cls.defines("optimizer"):
        return
    common = {"optimizer": None} | {name: None for key in OPTIMIZERS for name in _declared(key)}
    for name in method.cls.fixed.keys() - common.keys():
        raise unknown(f"name in {method.cls.__name__}.fixed", name, common)
    for name in method.cls.space().keys() & common.keys():
        raise InputError(
            f"{method.cls.__name__}.{name} has the name of a hyperparameter of the shared "
            "optimisers. Rename the field."
        )


def _bases(method: Component[Method], name: str) -> list[str]:
    """The built-in methods from which a user's subclass has this hyperparameter unchanged."""
    own = method.cls.space().get(name)
    if own is None or method.cls.__module__.startswith("methods."):
        return []
    return [
        base
        for base, cls in METHODS.items()
        if issubclass(method.cls, cls) and cls.space().get(name) == own
    ]


def _owners(method: Component[Method], optimizer: str) -> list[str]:
    """Returns the `OWNER`s whose `OWNER.NAME` keys apply, from most general to most specific."""
    return [owner for owner in (optimizer, *method.name.split("+"), method.name) if owner]
