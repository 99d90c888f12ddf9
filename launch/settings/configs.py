"""Search spaces as a setting and the `hp` keys leave them, and the configs drawn from them."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from core import LogUniform, Method
from core.errors import InputError, unknown
from core.hyperparameters import Hyperparameter, Space, Value, declared
from core.optimizers import OPTIMIZERS
from core.random import host_generator
from launch.settings.components import Component
from launch.settings.setting import Setting
from methods import METHODS

_OPTIMIZER = Hyperparameter(tuple(OPTIMIZERS), str, choices=tuple(OPTIMIZERS))
_REPEATS_BEFORE_GIVING_UP = 10_000


@dataclasses.dataclass(frozen=True)
class Config:
    """One draw from a search space. Its label comes from its values alone."""

    label: str
    values: Mapping[str, Value] = dataclasses.field(compare=False)


def draw(
    name: str, setting: Setting, method: Component[Method], hp: Mapping[str, Any]
) -> list[Config]:
    """A method's configs in the setting called `name`. A longer list starts with a shorter one.

    Draws alternate between the optimisers while each has configs left, and never repeat.
    """
    count, preset = setting.configs, dict(setting.spaces)
    if count is None:
        if not any(key.startswith(f"{method.name}.") for key in setting.best):
            raise InputError(
                f"This preset has no published config of {method.name} on {name}. "
                "Give configs=N to search for one."
            )
        preset |= setting.best
    sources = [
        _distinct(space, host_generator(0, f"configs of {name} {method.name} {optimizer}"))
        for optimizer, space in _spaces(method, preset, hp).items()
    ]
    turns = itertools.chain.from_iterable(itertools.zip_longest(*sources))
    return list(itertools.islice(filter(None, turns), count))


def check_names(hp: Iterable[str], methods: Iterable[Component[Method]]) -> None:
    """Refuses an `hp` key that none of the methods has."""
    plain, owned = {}, set()
    for method in methods:
        for optimizer, space in _spaces(method, {}, {}).items():
            plain |= dict.fromkeys([*space, *(name.rpartition(".")[2] for name in space)])
            owned |= {f"{owner}.{name}" for owner in _owners(method, optimizer) for name in space}
    for key in hp:
        if key not in plain and key not in owned:
            valid = sorted(owned) if "." in key else plain
            raise unknown("hyperparameter for these methods", key, valid)


def _spaces(
    method: Component[Method], preset: Mapping[str, Any], hp: Mapping[str, Any]
) -> dict[str, Space]:
    """One space per shared optimiser in the search; one in all if the method has its own."""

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
    shared = {"optimizer": None} | declared(OPTIMIZERS["adam"])
    for name in method.cls.fixed.keys() - shared.keys():
        raise unknown(f"name in {method.cls.__name__}.fixed", name, shared)
    for name in method.cls.space().keys() & shared.keys():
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


def _distinct(space: Space, generator: np.random.Generator) -> Iterator[Config]:
    size = math.prod(
        math.inf if isinstance(entry.values, LogUniform) else len(entry.values)
        for entry in space.values()
    )
    seen, repeats = set(), 0
    # A range can run out too: its draws are rounded.
    while len(seen) < size and (size < math.inf or repeats < _REPEATS_BEFORE_GIVING_UP):
        values = {name: _draw(entry, generator) for name, entry in space.items()}
        config = Config(_label(values, space), values)
        repeats = repeats + 1 if config in seen else 0
        if not repeats:
            seen.add(config)
            yield config


def _draw(entry: Hyperparameter, generator: np.random.Generator) -> Value:
    # One uniform number per hyperparameter, so that pinning one leaves the others' draws alone.
    share = generator.random()
    if not isinstance(entry.values, LogUniform):
        return entry.values[int(share * len(entry.values))]
    low, high = entry.values.low, entry.values.high
    value = low * (high / low) ** share
    return entry.kind(
        min(max(round(value) if entry.kind is int else float(f"{value:.3g}"), low), high)
    )


def _label(values: Mapping[str, Value], space: Space) -> str:
    named = (
        f"{name}={str(value).removesuffix('.0') if isinstance(value, float) else value}"
        for name, value in values.items()
        if value != space[name].default
    )
    return " ".join(named) or "default"
