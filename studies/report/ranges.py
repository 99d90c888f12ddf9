"""The values that a hyperparameter was searched over: their edges, and a wider choice of them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

LOWEST, HIGHEST = "lowest", "highest"

_OUTER = 0.1
"""The share at each end of a range, on its own scale, that counts as its edge."""
_LONGEST_LIST = 8


@dataclass(frozen=True)
class Searched:
    """A list of numbers or a range.

    Attributes:
        values: The list in rising order, or the two ends of the range.
        scale: `log` or `linear` for a range, and None for a list.
        at_least: The lowest valid value.
        at_most: The highest valid value.
        below: An exclusive upper limit on valid values.
    """

    values: tuple[float, ...]
    scale: str | None = None
    at_least: float = -math.inf
    at_most: float = math.inf
    below: float = math.inf

    @classmethod
    def declared(cls, entry: Mapping[str, Any]) -> Self:
        """Reads a hyperparameter's entry in a manifest."""
        limits = {name: entry[name] for name in ("at_least", "at_most", "below") if name in entry}
        if "range" in entry:
            return cls(tuple(entry["range"]), entry.get("scale", "log"), **limits)
        return cls(tuple(sorted(it for it in entry["values"] if not isinstance(it, str))), **limits)

    @classmethod
    def tried(cls, values: Iterable[float]) -> Self:
        """Infers a list from a few distinct values, and a range from many."""
        found = sorted(set(filter(math.isfinite, values)))
        if all(float(value).is_integer() for value in found):
            found = [int(value) for value in found]
        least = 0 if min(found, default=0) >= 0 else -math.inf
        if len(found) <= _LONGEST_LIST:
            share = found[:1] == [0] and found[-1] == 1
            return cls(tuple(found), at_least=least, at_most=1 if share else math.inf)
        low, middle, high = found[0], found[len(found) // 2], found[-1]
        logarithmic = low > 0 and high > 10 * low and middle < (low + high) / 3
        return cls((low, high), "log" if logarithmic else "linear", least)

    def edge(self, value: float) -> str:
        """Returns `lowest` or `highest` if a value lies at an end that can be passed, else ""."""
        # A list of zero and one other value switches something on and off.
        if len(self.values) < 2 or (not self.scale and len(self.values) == 2 and 0 in self.values):
            return ""
        low, high = self.values[0], self.values[-1]
        if not low <= value <= high:
            return ""
        if self.scale == "log":
            place = math.log(value / low) / math.log(high / low)
        else:
            place = (value - low) / (high - low)
        outer = _OUTER if self.scale else 0
        found = LOWEST if place <= outer else HIGHEST if place >= 1 - outer else ""
        return found if found and self.widened(found) != self else ""

    def widened(self, edge: str) -> Self:
        """Returns a list with one more value, or a longer range, as far as that is valid."""
        *rest, end = self.values if edge == HIGHEST else self.values[::-1]
        near = rest[-1]
        if end == 0:  # There is nothing to try below a strength of zero.
            return self
        if self.scale == "log":
            new = end * 10 if edge == HIGHEST else end / 10
        elif self.scale or near * end <= 0:
            new = end + (end - near) / 2
        elif min(near, end) >= 0.5 and self.values[-1] < 1:  # Decay rates step as 0.9, 0.99, 0.999.
            new = max(1 - _next(1 - near, 1 - end), end / 2)
        else:
            new = _next(near, end)
        new = (end + self.below) / 2 if new >= self.below else new
        new = min(max(float(f"{new:.12g}"), self.at_least), self.at_most)
        new = round(new) if isinstance(end, int) else new
        kept = rest if self.scale else self.values
        return replace(self, values=tuple(sorted({*kept, new})))

    def __str__(self) -> str:
        """As `hp.NAME=` takes it."""
        numbers = [f"{value:.12g}" for value in self.values]
        return ":".join([self.scale, *numbers]) if self.scale else f"[{','.join(numbers)}]"


def _next(near: float, end: float) -> float:
    """Continues a geometric series by a factor of at most 10, in as few digits as will do."""
    exact = end * min(max(end / near, 0.1), 10)
    rounded = (float(f"{exact:.{digits}g}") for digits in range(1, 18))
    return next(it for it in rounded if abs(it - exact) <= abs(exact - end) / 5)
