"""Variants: a method with some hyperparameters pinned, under a name of its own.

An entry of `methods=` is one if it reads `fast=cbp:replacement_rate=0.01`, or if it is a mapping:
`{"name": "fast", "method": "cbp", "hp": {"replacement_rate": 0.01}}`. The name may be left out.
"""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from core.errors import InputError, unknown
from launch.settings import arguments, plugins

_NAME = r"[^\W\d][\w-]*"
_FIELDS = ("name", "method", "hp")


@dataclasses.dataclass(frozen=True)
class Variant:
    """An entry of `methods=`, taken apart.

    Attributes:
        method: Anything else that `methods=` takes.
        pins: Its hyperparameters' values, sorted by name. A tuple is a list of values to search.
    """

    name: str | None
    method: Any
    pins: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Variant":
        """Returns the variant that a mapping describes, whose `hp` has plain or dotted names."""
        for key in entry.keys() - set(_FIELDS):
            raise unknown("part of a variant", key, _FIELDS)
        name, hp = entry.get("name"), entry.get("hp", {})
        if "method" not in entry or isinstance(entry["method"], list | dict):
            raise InputError(
                f"The variant {entry} needs one method. Write it as in "
                "{name: fast, method: cbp, hp: {replacement_rate: 0.01}}."
            )
        if not isinstance(hp, dict):
            raise InputError(f"The hp of the variant {entry} must map names to values.")
        if name is not None and not (isinstance(name, str) and re.fullmatch(_NAME, name)):
            raise InputError(
                f"{name!r} cannot name a variant. Use letters, digits, _ and -, starting with a "
                "letter. labels= gives it any other name in the report."
            )
        pins = ((key, tuple(it) if isinstance(it, list) else it) for key, it in sorted(hp.items()))
        return cls(name, entry["method"], tuple(pins))

    def suffix(self) -> str:
        """Returns the pins as they are written on the command line, as in `:lr=0.1:l2=0`."""
        return arguments.label("", dict(self.pins), point=False)


def parse(entry: object) -> Variant | None:
    """Returns the variant that an entry of `methods=` is, or None for a plain method."""
    if isinstance(entry, Variant):
        return entry
    if not isinstance(entry, str) or plugins.in_file(entry):
        return None
    method, pairs = arguments.split(entry)
    method, name = str(method), None
    named = re.fullmatch(f"({_NAME})=(.+)", method)
    if named and not plugins.in_file(plugins.split(method)[0]):  # A path may hold an equals sign.
        name, method = named.groups()
    if not (name or pairs):
        return None
    # No hyperparameter takes None, and some take the text `none`.
    hp = {
        key: str(it) if (value := arguments.read(it)) is None else value
        for key, it in pairs.items()
    }
    return Variant.of({"name": name, "method": method, "hp": hp})
