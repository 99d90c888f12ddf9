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
    """A log-uniform range for `searched`. If both ends are integers, so are the sampled values.

    Attributes:
        low: The lower end, above 0.
        high: The upper end, above `low`.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if not 0 < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite ends with 0 < low < high.")


@dataclasses.dataclass(frozen=True)
class Uniform:
    """A uniform range for `searched`. If both ends are integers, so are the sampled values.

    Attributes:
        low: The lower end.
        high: The upper end, above `low`.
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"{self} needs finite ends with low < high.")


Range = LogUniform | Uniform
_RANGES = {"log": LogUniform, "linear": Uniform}


@dataclasses.dataclass(frozen=True)
class Hyperparameter:
    """One hyperparameter's search space, and the values that a user may put in its place.

    Attributes:
        values: The values or the range that a search samples from.
        kind: The type of a value.
        choices: The valid values, where they are text.
        at_least: The smallest valid number.
        at_most: The largest valid number.
        below: An exclusive upper bound on valid numbers.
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
"""A search space: hyperparameters by name, as `Method.space` returns them."""


def searched(
    *values: Value | Range,
    at_least: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> Any:
    """Declares a field of a method as a hyperparameter that the search samples.

    Numbers become traced arrays, so configs that differ only in them share a compiled program. They
    are integers if all the values listed here are. Strings and booleans are static.

    Args:
        *values: The values to sample from, or one `LogUniform` or `Uniform` range.
        at_least: The smallest number that is valid, here and in `hp.NAME=`.
        at_most: The largest valid number.
        below: An exclusive upper bound on valid numbers.

    Returns:
        A keyword-only dataclass field.

    Raises:
        InputError: The values are missing, of another type, or out of bounds.

    Example:
        ```python
        import core

        class MyMethod(core.Method):
            period: int = core.searched(100, 1000, at_least=1)
            strength: float = core.searched(core.LogUniform(1e-4, 1e-1), at_least=0)

        assert list(MyMethod.space()) == ["period", "strength"]
        ```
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
    """Declares a field of a method that keeps its default unless `hp.NAME=` sets it.

    Args:
        default: The value in every config, unless `hp.NAME=` gives others.
        *alternatives: They are not searched. For strings, they are the only other values that
            `hp.NAME=` accepts. For numbers they only decide the type: `option(0)` accepts integers,
            and `option(0, 0.5)` any number.
        static: Keeps a number from being traced, so that it can size an array. Each value then
            compiles its own program.
        **limits: `at_least`, `at_most` or `below`, as in `searched`.

    Returns:
        A keyword-only dataclass field.

    Raises:
        InputError: The default is out of bounds.

    Example:
        ```python
        import core

        class MyMethod(core.Method):
            # hp.mode=max sets it, and hp.mode=[mean,max] searches it.
            mode: str = core.option("mean", "max")

        assert MyMethod().mode == "mean"
        ```
    """
    return _field((default,), (default, *alternatives), default=default, static=static, **limits)


def unlisted(default: Value, *alternatives: Value, **limits: float) -> Any:
    """Declares an `option` that stays out of configs and results until `hp` or a preset sets it.

    Args:
        default: The value until then.
        *alternatives: The other valid strings, or numbers that decide the type, as in `option`.
        **limits: `at_least`, `at_most` or `below`, as in `searched`.

    Returns:
        A keyword-only dataclass field.

    Raises:
        InputError: The default is out of bounds.
    """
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
