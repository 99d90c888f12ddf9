"""Methods, models and shifts by name."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from core import Method, Model
from core.errors import unknown
from core.models import MODELS
from methods import METHODS
from streams import SHIFTS, Shift

Kind = TypeVar("Kind")


class Component(NamedTuple, Generic[Kind]):
    """A class, its name in the results table, and the version that its trials are stored under."""

    name: str
    cls: type[Kind]
    version: int | str


def method(given: object) -> Component[Method]:
    """The method that an entry of `methods=` names."""
    return _find("method", given, METHODS)


def model(given: object) -> Component[Model]:
    """The model that `model=` names."""
    return _find("model", given, MODELS)


def shift(given: object) -> Component[Shift]:
    """The shift that an entry of `streams=` names."""
    return _find("stream", given, SHIFTS)


def _find(kind: str, given: object, built_in: Mapping[str, type[Kind]]) -> Component[Kind]:
    if not isinstance(given, str) or given not in built_in:
        raise unknown(kind, given, built_in)
    return Component(given, built_in[given], getattr(built_in[given], "version", 1))
