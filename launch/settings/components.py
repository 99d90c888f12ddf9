"""Methods, models, shifts and measures: built in by name, or users' own by address or class."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from core import Method, Model, StepMeasure, TaskMeasure
from core.combination import Combination, combine
from core.diagnostics import Diagnostics, Readiness
from core.errors import InputError, unknown
from core.measures import Measure
from core.method import HOOKS
from core.probe import Probe
from launch.settings import arguments, plugins, variants
from launch.settings.fingerprint import fingerprint
from methods import METHODS
from methods.upgd import VARIANTS, SamplePlasticity, UtilityCorrelations
from streams import MODELS, SHIFTS, Shift
from streams.retention import Retention
from studies import schema

Kind = TypeVar("Kind")

MEASURES: dict[str, type[Measure]] = {
    "diagnostics": Diagnostics,
    "plasticity": SamplePlasticity,
    "probe": Probe,
    "retention": Retention,
    "readiness": Readiness,
    "utility": UtilityCorrelations,
}

# Users' classes had these names first, and keep them. The version tells the two apart.
_SINCE_RELEASE = (
    *("leaky_relu", "reset_head", "spectral", "trac", "dash", "fire", "aid", "injection"),
    *("random_labels", "five_plus_one", "class_pairs", "class_incremental", "slow_regression"),
    *("warm_start", "growing", "vit", "convnet2", "convnet3"),
    *("replay", "der", "split", "readiness", "probe", "retention", "gaussian_actor_critic"),
    *("gpt", "gpt2", "renamed_tokens", "domains"),
)


class Component(NamedTuple, Generic[Kind]):
    """A class, its name in the results table, and the version that its trials are stored under.

    Attributes:
        arguments: Those of a shift that differ from its defaults. They are part of its name.
            For a variant of a method, its pinned values.
        base: The name of the method that a variant, or an edited method, derives from.
    """

    name: str
    cls: type[Kind]
    version: int | str
    arguments: tuple[tuple[str, Any], ...] = ()
    base: str | None = None


def method(given: object) -> Component[Method]:
    """The method that an entry of `methods=` names: one, several joined by `+`, or a variant."""
    if variant := variants.parse(given):
        return _variant(variant)
    if isinstance(given, str) and len(entries := plugins.split(given)) > 1:
        names, kinds, versions, _, bases = zip(*map(method, entries), strict=True)
        if any(bases):
            raise InputError(
                f"Name and pin the whole of {given}, as in mine=l2_init+cbp:decay=0.9."
            )
        cls = combine(tuple(zip(names, kinds, strict=True)))
        return Component("+".join(names), cls, "+".join(map(str, versions)))
    # UPGD's many variants would crowd out the other names in the message about a misspelt one.
    named = VARIANTS if str(given).startswith("upgd_") else METHODS
    found = _find("method", given, named if isinstance(given, str) else METHODS | VARIANTS, Method)
    if found.name != "online" and not any(map(found.cls.defines, HOOKS)):
        raise InputError(
            f"{found.cls.__name__} overrides no hook, so it would be Online under another name. "
            f"Define at least one of: {', '.join(HOOKS)}."
        )
    return found


def methods(given: Iterable[object]) -> list[Component[Method]]:
    """The methods that `methods=` names, each once."""
    found: dict[str, Component[Method]] = {}
    for entry in map(method, given):
        if found.setdefault(entry.name, entry).version != entry.version:
            raise InputError(f"Two of the methods are called {entry.name}. Rename one.")
    return list(found.values())


def model(given: object) -> Component[Model]:
    """The model that `model=` names."""
    return _find("model", given, MODELS, Model)


def shift(given: object) -> Component[Shift]:
    """The shift that an entry of `streams=` names, with its arguments."""
    entry, values = arguments.split(given)
    if isinstance(entry, Shift):
        name = type(entry).__name__
        raise InputError(
            f"The arguments of this {name} cannot be read. Give the class itself, or make it a "
            "dataclass whose fields are its arguments."
        )
    name, cls, version, *_ = _find("stream", entry, SHIFTS, Shift)
    values = arguments.checked(name, cls, values)
    return Component(arguments.label(name, values), cls, version, tuple(values.items()))


def measures(given: Sequence[object]) -> tuple[Measure, ...]:
    """The measures that `measures=` names, in an order that does not depend on its own."""
    if "none" in given:
        if len(given) > 1:
            raise InputError("measures=none stands alone. List only measures by name.")
        return ()
    found = {_find("measure", entry, MEASURES, StepMeasure, TaskMeasure) for entry in given}
    taken = {*schema.COLUMNS, "units_reset", schema.RACE, schema.SCORED}
    for entry in found:
        names = getattr(entry.cls, "names", None)
        if not isinstance(names, tuple | list) or not taken.isdisjoint(names):
            raise InputError(
                f"{entry.cls.__name__}.names must be a tuple of column names that the results "
                'table does not have yet, as in names = ("sparsity",).'
            )
        taken.update(names)
    return tuple(entry.cls() for entry in sorted(found, key=lambda entry: entry.name))


def parts(method: Component[Method]) -> list[type[Method]]:
    """Returns the classes that a method is made of: several, if it is a combination."""
    combined = issubclass(method.cls, Combination)
    return [cls for _, cls in method.cls.kinds] if combined else [method.cls]  # pyright: ignore


def is_own(cls: type) -> bool:
    """Returns whether a class is the user's, and not built in."""
    return cls.__module__.partition(".")[0] not in ("core", "methods", "streams")


def _variant(variant: variants.Variant) -> Component[Method]:
    base = method(variant.method)
    name = variant.name or base.name + variant.suffix()
    if base.base:
        raise InputError(f"{name} is a variant of a variant. Pin all its values in one entry.")
    if name in METHODS or name in VARIANTS:
        raise InputError(f"{name} is the name of a built-in method. Give your variant another.")
    version = f"{base.version} of {base.name}{variant.suffix()}"
    return Component(name, base.cls, version, variant.pins, base.name)


def _find(kind: str, given: Any, built_in: Mapping[str, type], *bases: type) -> Component[Any]:
    if isinstance(given, str) and given.endswith(".py"):
        raise InputError(f"Name the class in that file too: {given}:Name.")
    if isinstance(given, str) and ":" in given:
        cls = plugins.load(given)
    elif isinstance(given, str | int | float):
        if given not in built_in:
            raise unknown(kind, given, built_in)
        cls = built_in[str(given)]
    else:
        cls = given
    if not isinstance(cls, type) or not (issubclass(cls, bases) or cls in built_in.values()):
        wanted = " or ".join(f"{base.__module__.split('.')[0]}.{base.__name__}" for base in bases)
        raise InputError(f"{given} is no {kind}. Give a subclass of {wanted}, not an instance.")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise InputError(f"{cls.__name__} lacks {missing}. Define that too.")
    version = getattr(cls, "version", 1)
    for name, known in built_in.items():
        if known is cls:
            return Component(name, cls, version)
    if (name := plugins.label(cls)) in built_in and name not in _SINCE_RELEASE:
        raise InputError(f"{name} is the name of a built-in {kind}. Rename your {cls.__name__}.")
    return Component(name, cls, f"{version}-{fingerprint(cls)}")
