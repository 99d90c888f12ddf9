"""The search of a variant, which is that of its method with the pinned values in `hp`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from core import Method
from core.optimizers import PREFIX
from launch.settings import spaces
from launch.settings.components import Component


def searched(
    method: Component[Method], hp: Mapping[str, Any], of_source: Collection[str]
) -> tuple[Component[Method], Mapping[str, Any]]:
    """Returns the method and the `hp` that a variant's configs are drawn with.

    `hp.fast.lr` applies to the variant `fast` alone, and its own pins win over every key. They
    may also be among the hyperparameters `of_source`, which are no method's.
    """
    if method.base is None:
        return method, hp
    base, prefix = _base(method), f"{method.name}."
    own = {key.removeprefix(prefix): it for key, it in hp.items() if key.startswith(prefix)}
    pins = own | dict(method.arguments)
    spaces.check_names(pins.keys() - set(of_source), [base])
    names = {name for space in spaces.of(base, {}, pins).values() for name in space}
    specific = {
        f"{base.name}.{name}": value
        for key, value in pins.items()
        for name in names
        if key == name or (key == name.rpartition(".")[2] and not name.startswith(PREFIX))
    }
    return base, {**hp, **pins, **specific}


def check_names(hp: Iterable[str], methods: Iterable[Component[Method]]) -> None:
    """Refuses an `hp` key that none of the methods and variants has."""
    methods = list(methods)
    prefixes = tuple(f"{method.name}." for method in methods if method.base)
    general = [key for key in hp if not key.startswith(prefixes)]
    spaces.check_names(general, map(_base, methods))


def _base(method: Component[Method]) -> Component[Method]:
    return Component(method.base or method.name, method.cls, method.version)
