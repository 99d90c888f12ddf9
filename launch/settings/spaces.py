"""A method's search space, as a preset and the `hp` keys leave it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from core import LogUniform, Method
from core.errors import InputError, unknown
from core.hyperparameters import Hyperparameter, Space, declared
from core.optimizers import OPTIMIZERS
from launch.settings.components import Component
from methods import METHODS

Spaces = dict[str, Space]
"""One space for each shared optimiser that is searched. A method with its own has one, at ""."""

_OPTIMIZER = Hyperparameter(tuple(OPTIMIZERS), str, choices=tuple(OPTIMIZERS))


def check_names(hp: Iterable[str], methods: Iterable[Component[Method]]) -> None:
    """Refuses an `hp` key that none of the methods has."""
    plain, owned = {}, set()
    for method in methods:
        for optimizer, space in of(method, {}, {}).items():
            plain |= dict.fromkeys([*space, *(name.rpartition(".")[2] for name in space)])
            owned |= {f"{owner}.{name}" for owner in _owners(method, optimizer) for name in space}
    for key in hp:
        if key not in plain and key not in owned:
            valid = sorted(owned) if "." in key else plain
            raise unknown("hyperparameter for these methods", key, valid)


def of(method: Component[Method], preset: Mapping[str, Any], hp: Mapping[str, Any]) -> Spaces:
    """Returns a method's spaces, with the values of the preset and then of `hp` in place."""

    def settle(name: str, declaration: Hyperparameter, optimizer: str) -> Hyperparameter:
        # In a combination, a name that several parts have comes with its part: `redo.period`.
        keys = [name.rpartition(".")[2], name]
        keys += [f"{owner}.{name}" for owner in _owners(method, optimizer)]
        inherited = [f"{base}.{name}" for base in _bases(method, name)]
        for source in (preset, method.cls.fixed, hp):
            for key in (key for key in (*inherited, *keys) if key in source):
                declaration = declaration.replace(key, source[key])
        return declaration

    def settled(space: Space, optimizer: str) -> Space:
        return {name: settle(name, entry, optimizer) for name, entry in space.items()}

    if method.cls.defines("optimizer"):
        return {"": settled(method.cls.space(), "")}
    common = {"optimizer": None} | declared(OPTIMIZERS["adam"])
    for name in method.cls.fixed.keys() - common.keys():
        raise unknown(f"name in {method.cls.__name__}.fixed", name, common)
    for name in method.cls.space().keys() & common.keys():
        raise InputError(
            f"{method.cls.__name__}.{name} has the name of a hyperparameter of the shared "
            "optimisers. Rename the field."
        )
    searched: Any = settle("optimizer", _OPTIMIZER, "").values
    return {
        name: {
            "optimizer": _OPTIMIZER.replace("optimizer", name),
            **settled({**declared(optimizer), **method.cls.space()}, name),
        }
        for name, optimizer in OPTIMIZERS.items()
        if name in searched
    }


def shared(optimizer: str, preset: Mapping[str, Any], hp: Mapping[str, Any]) -> Space:
    """Returns a shared optimiser's space before any method narrows or replaces a part of it."""
    space = declared(OPTIMIZERS[optimizer])
    for source in (preset, hp):
        for name in space:
            for key in (key for key in (name, f"{optimizer}.{name}") if key in source):
                space[name] = space[name].replace(key, source[key])
    return space


def size(space: Space) -> float:
    """Counts the configs in a space. A range has infinitely many."""
    return math.prod(
        math.inf if isinstance(entry.values, LogUniform) else len(entry.values)
        for entry in space.values()
    )


def describe(spaces: Spaces) -> list[dict[str, Any]]:
    """Returns the spaces as JSON, from which studies tell a full grid and the edge of a range."""

    def entry(found: Hyperparameter) -> dict[str, Any]:
        drawn = found.values
        ranged = isinstance(drawn, LogUniform)
        values = {"range": [drawn.low, drawn.high]} if ranged else {"values": list(drawn)}
        limits = {"at_least": found.at_least, "at_most": found.at_most}
        return values | {name: limit for name, limit in limits.items() if math.isfinite(limit)}

    return [{name: entry(found) for name, found in space.items()} for space in spaces.values()]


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
    """Whose values apply, from the most general to the most specific."""
    return [owner for owner in (optimizer, *method.name.split("+"), method.name) if owner]
