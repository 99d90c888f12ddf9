"""The stopping rule: a confidence interval that holds however often one looks at it.

It is the normal-mixture confidence sequence for a t-test (Lai; Wang and Ramdas).
"""

import math
import numbers
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from studies.errors import InputError
from studies.resampling.intervals import LEVEL

BETTER, WORSE, EQUIVALENT, OPEN = "better", "worse", "equivalent", "open"
FIRST_LOOK, STEP, MAX_REPEATS = 6, 2, 48
"""`search=settle` looks after 6, 8, 10, ... repeats, and by default stops at 48."""
MOST_REPEATS = 10_000
"""The highest value of `max_repeats`."""

_ROUNDING = 1e-12


class Settled(NamedTuple):
    """A confidence interval for a mean difference, and the verdict that follows from it.

    Attributes:
        low: The lower end of the interval.
        high: The upper end of the interval.
        verdict: `better`, `worse`, `equivalent` or `open`.
    """

    low: float
    high: float
    verdict: str


def settle(differences: ArrayLike, *, margin: float, comparisons: int = 1) -> Settled:
    """Tests whether paired differences settle a comparison. Call it again after every new seed.

    For normal differences, the chance that the interval misses their mean in any of the calls is at
    most 5% / `comparisons`. For other distributions that is approximate.

    Args:
        differences: The method's score minus the baseline's on each seed so far, with positive
            better. They must be independent, and on seeds that were not used to choose a config.
        margin: The largest difference that counts as none.
        comparisons: The number of comparisons that share the error rate of 5%.

    Returns:
        The interval's `low` and `high`, and a `verdict`. That is `equivalent` if the interval lies
            within the margin, else `better` or `worse` if it excludes 0, and else `open`. The
            interval is infinite while the differences are too few, or all the same.

    Raises:
        InputError: The differences are not a list of finite numbers, the margin is negative, or
            `comparisons` is below 1.

    Example:
        ```python
        import studies

        differences = [0.021, 0.034, 0.018]
        studies.settle(differences, margin=0.01).verdict  # "open", so train more seeds
        differences += [0.027, 0.030, 0.025]
        studies.settle(differences, margin=0.01).verdict  # "better"
        ```
    """
    values = _checked(differences, margin, comparisons)
    if len(values) < 2:
        return Settled(-math.inf, math.inf, OPEN)
    return next(_at([len(values)], values, margin, comparisons))


def looks(max_repeats: int) -> list[int]:
    """Returns the numbers of repeats at which `search=settle` applies the rule."""
    return [*range(FIRST_LOOK, max_repeats, STEP), max_repeats]


def follow(
    differences: Float[np.ndarray, " repeat"], *, margin: float, comparisons: int, max_repeats: int
) -> dict[int, Settled]:
    """Returns the result of each look by its number of repeats, up to the first that settles.

    Later differences are not used, so the verdict does not depend on how many were trained at once.
    """
    found, counts = {}, [count for count in looks(max_repeats) if count <= len(differences)]
    for count, look in zip(counts, _at(counts, differences, margin, comparisons), strict=False):
        found[count] = look
        if look.verdict != OPEN:
            break
    return found


def repeats_needed(
    differences: Float[np.ndarray, " repeat"], *, margin: float, comparisons: int
) -> int | None:
    """Returns the first look that would settle, if the mean and the deviation stayed as they are.

    It is None if `MOST_REPEATS` would not be enough.
    """
    counts, size = np.array(looks(MOST_REPEATS)), abs(differences.mean())
    widest = max(size, margin - size)  # A narrower interval excludes 0, or lies within the margin.
    enough = _radius(counts, comparisons) < widest / differences.std(ddof=1)
    return int(counts[enough.argmax()]) if enough.any() else None


def _at(
    counts: list[int], values: Float[np.ndarray, " repeat"], margin: float, comparisons: int
) -> Iterator[Settled]:
    """Yields the interval and verdict from the first n values, for each n in `counts` (n >= 2)."""
    k = np.array(counts)
    shifted = values - values[0]  # Sums of squares would lose digits to a large mean.
    sums, squares = shifted.cumsum()[k - 1], (shifted**2).cumsum()[k - 1]
    mean, deviation = values[0] + sums / k, np.sqrt((squares - sums**2 / k).clip(0) / (k - 1))
    varied = deviation > _ROUNDING * abs(values[0])
    radius = np.where(varied, deviation, np.inf) * _radius(k, comparisons)
    for low, high in zip((mean - radius).tolist(), (mean + radius).tolist(), strict=True):
        if -margin < low and high < margin:
            yield Settled(low, high, EQUIVALENT)
        else:
            yield Settled(low, high, BETTER if low > 0 else WORSE if high < 0 else OPEN)


def _radius(k: Int[np.ndarray, " look"], comparisons: int) -> Float[np.ndarray, " look"]:
    """Returns half the interval's width after k differences, in standard deviations of one."""
    q = (((1 - LEVEL) / comparisons) ** 2 / (k + 1)) ** (1 / k)
    finite = q * (k + 1) > 1
    factor = (k - 1) / k * (1 - q) * (k + 1) / np.where(finite, q * (k + 1) - 1, 1)
    return np.where(finite, np.sqrt(factor), np.inf)


def _checked(differences: ArrayLike, margin: float, comparisons: int) -> Float[np.ndarray, " n"]:
    if not isinstance(margin, numbers.Real) or not 0 <= margin < math.inf:
        raise InputError(
            f"margin is {margin!r}. Give a number of at least 0, in the score's units."
        )
    if not isinstance(comparisons, numbers.Integral) or comparisons < 1:
        raise InputError(f"comparisons is {comparisons!r}. Give a whole number of at least 1.")
    wanted = "Give a list of numbers, one for each seed."
    try:
        values = np.asarray(differences, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read the differences ({error}). {wanted}") from error
    if values.ndim != 1:
        raise InputError(f"The differences have the shape {values.shape}. {wanted}")
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"Difference {finite.argmin()} is {values[finite.argmin()]}. Give a run that diverged "
            "a poor finite score: leaving it out would favour its method."
        )
    return values
