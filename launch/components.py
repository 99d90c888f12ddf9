"""Methods, models, shifts and measures by name."""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from core import Method, Model, StepMeasure
from core.errors import InputError, unknown
from core.models import MODELS
from methods import METHODS
from methods.upgd import VARIANTS, SamplePlasticity, UtilityCorrelations
from streams import SHIFTS, Shift

Kind = TypeVar("Kind")

MEASURES: dict[str, type[StepMeasure]] = {
    "plasticity": SamplePlasticity,
    "utility": UtilityCorrelations,
}


class Component(NamedTuple, Generic[Kind]):
    """A class, its name in the results table, and the version that its trials are stored under."""

    name: str
    cls: type[Kind]
    version: int | str


def method(given: object) -> Component[Method]:
    """The method that an entry of `methods=` names."""
    # UPGD's many variants would crowd out the other names in the message about a misspelt one.
    return _find("method", given, VARIANTS if str(given).startswith("upgd_") else METHODS)


def model(given: object) -> Component[Model]:
    """The model that `model=` names."""
    return _find("model", given, MODELS)


def shift(given: object) -> Component[Shift]:
    """The shift that an entry of `streams=` names."""
    return _find("stream", given, SHIFTS)


def measures(given: Sequence[object]) -> tuple[StepMeasure, ...]:
    """The measures that `measures=` names, in an order that does not depend on its own."""
    if "none" in given:
        if len(given) > 1:
            raise InputError("measures=none stands alone. List only measures by name.")
        return ()
    found = (_find("measure", entry, MEASURES) for entry in given)
    return tuple(entry.cls() for entry in sorted(found, key=lambda entry: entry.name))


def _find(kind: str, given: object, built_in: Mapping[str, type[Kind]]) -> Component[Kind]:
    if not isinstance(given, str) or given not in built_in:
        raise unknown(kind, given, built_in)
    return Component(given, built_in[given], getattr(built_in[given], "version", 1))
