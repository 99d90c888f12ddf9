"""Fields that declare their own search space."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx

from core.errors import InputError, unknown

Value = bool | int | float | str


@dataclasses.dataclass(frozen=True)
class LogUniform:
    """A range whose logarithm is drawn uniformly. Whole-numbered ends give whole numbers."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite ends with 0 < low < high.")


@dataclasses.dataclass(frozen=True)
class Uniform:
    """A range that is drawn uniformly. Whole-numbered ends give whole numbers."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite ends with low < high.")


Range = LogUniform | Uniform
_RANGES = {"log": LogUniform, "linear": Uniform}


@dataclasses.dataclass(frozen=True)
class Hyperparameter:
    """The values that a search draws from, and those that a user may put in their place.

    Attributes:
        values: What is drawn.
        kind: The type of a value.
        choices: The valid values, where they are text.
        at_least, at_most, below: The valid values, where they are numbers.
        default: An option's value. A config names an option only where it differs from this,
            so adding an option to a method leaves its stored configs as they are.
        listed: Whether it is part of a search space even while it keeps its default.
        static: Whether a number stays a Python number, as the size of an array must.
    """

    values: tuple[Value, ...] | Range
    kind: type
    choices: tuple[Value, ...] = ()
    at_least: float = -math.inf
    at_most: float = math.inf
    below: float = math.inf
    default: Value | None = None
    listed: bool = True
    static: bool = False

    def replace(self, name: str, given: object) -> "Hyperparameter":
        """This hyperparameter with one value, a list or a range in place of its values."""
        if isinstance(given, str) and ":" in given and self.kind is not str:
            given = _range(name, given)
        if isinstance(given, Range):
            low, high = (self._checked(name, end) for end in (given.low, given.high))
            return dataclasses.replace(self, values=type(given)(low, high))
        listed = given if isinstance(given, list | tuple) else [given]
        if not listed:
            raise InputError(f"hp.{name} is an empty list. Give at least one value.")
        values = dict.fromkeys(self._checked(name, value) for value in listed)
        return dataclasses.replace(self, values=tuple(values))

    def _checked(self, name: str, value: Any) -> Any:
        if self.kind is str:
            if value not in self.choices:
                raise unknown(f"value of hp.{name}", value, map(str, self.choices))
            return value
        if self.kind is bool:
            valid = isinstance(value, bool)
        else:
            valid = (
                isinstance(value, int | float)
                and not isinstance(value, bool)
                and abs(value) < (2**31 if self.kind is int else 3e38)
                and self.at_least <= value <= self.at_most
                and value < self.below
                and self.kind(value) == value
            )
        if not valid:
            raise InputError(f"hp.{name}={value!r} is not valid. Give {self._description()}.")
        return self.kind(value)

    def _description(self) -> str:
        limits = {"at least": self.at_least, "at most": self.at_most, "below": self.below}
        bounds = " and ".join(f"{word} {at:g}" for word, at in limits.items() if math.isfinite(at))
        noun = {bool: "true or false", int: "a 32-bit whole number", float: "a finite number"}
        return f"{noun[self.kind]}, {bounds}" if bounds else noun[self.kind]


Space = Mapping[str, Hyperparameter]


def searched(
    *values: Value | Range,
    at_least: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> Any:
    """Declares a field that the search draws from some values, or from one range.

    A range is a `LogUniform` or a `Uniform`. Numbers become array leaves, so configs that differ
    only in them share a compiled program. They are whole numbers if all that are listed here are.
    Text and truth values are static.
    """
    if len(values) == 1 and isinstance(values[0], Range):
        drawn, examples = values[0], (values[0].low, values[0].high)
    else:
        drawn = examples = tuple(value for value in values if isinstance(value, Value))
        if not values or len(drawn) < len(values):
            raise InputError(
                f"searched() takes numbers, text or truth values, or one LogUniform, as in "
                f"searched(0.1, 0.01). It was given {values!r}."
            )
    return _field(drawn, examples, at_least=at_least, at_most=at_most, below=below)


def option(default: Value, *alternatives: Value, static: bool = False, **limits: float) -> Any:
    """Declares a field that keeps its default unless `hp.NAME` says otherwise.

        mode: str = core.option("mean", "max")  # hp.mode=max sets it; hp.mode=[mean,max] searches

    Args:
        default: The value of every config, unless `hp.NAME` gives others.
        alternatives: They are not searched. For text, they are the only other values that
            `hp.NAME` accepts. For numbers they only decide the type: `option(0)` accepts whole
            numbers, and `option(0, 0.5)` any number.
        static: Keeps a number from being traced, so that it can size an array. Each value then
            compiles its own program.
        limits: `at_least`, `at_most` or `below`, which bound the numbers that `hp.NAME` accepts.
    """
    return _field((default,), (default, *alternatives), default=default, static=static, **limits)


def unlisted(default: Value, *alternatives: Value, **limits: float) -> Any:
    """Declares an option that stays out of draws and results until `hp` or a preset sets it."""
    return _field((default,), (default, *alternatives), default=default, listed=False, **limits)


def declared(module: type[eqx.Module]) -> dict[str, Hyperparameter]:
    """The hyperparameters among a class's fields."""
    return {
        field.name: field.metadata["hyperparameter"]
        for field in dataclasses.fields(module)  # pyright: ignore[reportArgumentType]
        if "hyperparameter" in field.metadata
    }


def static_values(values: Mapping[str, Value], space: Space) -> dict[str, Value]:
    """Returns the values of a config that are compiled into its program."""
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, str | bool) or (name in space and space[name].static)
    }


def _range(name: str, text: str) -> Range:
    """Reads `log:LOW:HIGH` or `linear:LOW:HIGH`."""
    try:
        scale, low, high = text.split(":")
        return _RANGES[scale](float(low), float(high))
    except (KeyError, ValueError, InputError) as error:
        raise InputError(
            f"hp.{name}={text} is not a range. Write log:LOW:HIGH with 0 < LOW < HIGH, as in "
            "log:1e-4:0.1, or linear:LOW:HIGH with LOW < HIGH."
        ) from error


def _field(values: tuple[Value, ...] | Range, examples: tuple[Value, ...], **rest: Any) -> Any:
    kinds = {type(example) for example in examples}
    kind = kinds.pop() if len(kinds) == 1 else float
    declaration = Hyperparameter(values, kind, examples if kind is str else (), **rest)
    declaration = declaration.replace("NAME", values)
    default = dataclasses.MISSING if declaration.default is None else declaration.default
    return eqx.field(
        static=declaration.static or kind in (str, bool),
        kw_only=True,
        default=default,
        metadata={"hyperparameter": declaration},
    )
