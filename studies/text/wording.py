"""Small pieces of the sentences that studies and messages are made of."""

import re
from collections.abc import Iterable

from studies.text import formulas

NULL_CONTROL = "In the null control, each seed's scores are dealt to the configs at random."
TEXT_UNIT = "nats per token"
"""The unit of a language model's losses."""


def count(amount: int, noun: str) -> str:
    """`count(1, "seed")` is "1 seed", and `count(1200, "row")` is "1,200 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Joins as "a, b and c", and counts the items after the first `most`."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def spoken(column: str) -> str:
    """A column's name as it reads in a sentence."""
    return column.replace("_", " ")


def capital(text: str) -> str:
    """Capitalises the first letter, and leaves the others as they are."""
    return text[:1].upper() + text[1:]


def is_loss(column: str) -> bool:
    """Whether a column holds a loss, as `test_loss` and `online_loss@1/10` do."""
    return bool(re.search(r"(^|_)loss($|@)", column))


def quantity(column: str, text: bool) -> str:
    """A column's name with its unit. `text` says that it was measured on a language model."""
    return spoken(column) + f" ({TEXT_UNIT})" * (text and is_loss(column))


def number(value: float, digits: int, sign: str = "") -> str:
    """A value with that many decimals, and never as -0. `sign` may be "+"."""
    return f"{value:{sign}z.{digits}f}" if abs(value) < 1e9 else f"{value:{sign}.3g}"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey and a font cannot draw."""
    kept = f"\xa0{formulas.EDGE}{formulas.SPACE}"
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)
