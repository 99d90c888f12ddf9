"""The order in which a search visits its space: paired between methods, or independent."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping

from core import LogUniform
from core.hyperparameters import Hyperparameter, Range, Space, Value
from core.random import host_generator
from launch.settings.spaces import Spaces

Point = dict[str, Value]


def independent(name: str, space: Space) -> Iterator[Point]:
    """Yields uniform draws without end, seeded by `name`. This is the paper's random search."""
    # One uniform number per hyperparameter, so that pinning one leaves the others' draws alone. For
    # the same reason, each of those that only join the space when they are set has its own numbers.
    common = host_generator(0, f"configs of {name}")
    generators = {
        key: common if entry.listed else host_generator(0, f"{key} in configs of {name}")
        for key, entry in space.items()
    }
    while True:
        yield {key: _quantile(entry, generators[key].random()) for key, entry in space.items()}


def paired(setting: str, searched: Spaces, shared: Mapping[str, Space]) -> Iterator[Point]:
    """Yields the points of a method's spaces, in an order that does not depend on its name.

    Hyperparameters are added one at a time: the optimiser, the learning rate, the optimiser's
    others, and last the method's own. Adding one leaves the earlier values of the first points as
    they are, so the i-th points of two methods agree in all that the methods share.

    Args:
        setting: Seeds the draws.
        searched: The method's spaces.
        shared: The space of each of its shared optimisers, as Online has it.
    """
    own = {
        key: {
            name: entry
            for name, entry in space.items()
            if not key or (name != "optimizer" and shared[key].get(name) != entry)
        }
        for key, space in searched.items()
    }
    points: Iterable[Point] = [{"optimizer": key} for key in shared] or [{}]
    for spaces, purpose in ((shared, "shared"), (own, "own")):
        names = dict.fromkeys(name for space in spaces.values() for name in space)
        for name in sorted(names, key=lambda name: name != "lr"):
            entries = {key: space[name] for key, space in spaces.items() if name in space}
            points = _extended(points, name, entries, f"{purpose} {name} in {setting}")
    return iter(points)


def _extended(
    points: Iterable[Point], name: str, entries: Mapping[str, Hyperparameter], purpose: str
) -> Iterator[Point]:
    """Yields each point with one value of `name`, then each with a second, until none is left.

    A point gets the value that it has had least often. Ties go to the value least used overall.
    """
    generator = host_generator(0, f"paired draws of {purpose}")
    uses: collections.Counter[object] = collections.Counter()
    for turn in itertools.count():
        unfinished = []
        for point in points:
            entry = entries.get("" if "" in entries else str(point["optimizer"]))
            if entry is None:
                yield point
                continue
            if isinstance(entry.values, Range):
                value = _quantile(entry, generator.random())
            else:
                rest = tuple(item for item in point.items() if item[0] != name)
                shuffled = [entry.values[i] for i in generator.permutation(len(entry.values))]
                value = min(shuffled, key=lambda value: (uses[rest, value], uses[value]))
                uses.update([(rest, value), value])
            yield point | {name: value}
            if isinstance(entry.values, Range) or turn + 1 < len(entry.values):
                unfinished.append(point)
        if not (points := unfinished):
            return


def _quantile(entry: Hyperparameter, share: float) -> Value:
    if not isinstance(entry.values, Range):
        return entry.values[int(share * len(entry.values))]
    low, high = entry.values.low, entry.values.high
    if isinstance(entry.values, LogUniform):
        value = low * (high / low) ** share
        value = round(value) if entry.kind is int else float(f"{value:.3g}")
    elif entry.kind is int:
        value = math.floor(low + share * (high - low + 1))
    else:  # Rounded to at most a hundredth of the range, which keeps labels short.
        value = round(low + share * (high - low), 2 - math.floor(math.log10(high - low))) + 0.0
    return entry.kind(min(max(value, low), high))
