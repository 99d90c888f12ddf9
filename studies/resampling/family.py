"""Holm's correction over all comparisons of a report: every pair, setting and mean of settings."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.resampling.intervals import LEVEL, Limits
from studies.resampling.noise import NOISE_LEVEL, beyond_noise
from studies.resampling.overall import Mean, means
from studies.resampling.paired import holm
from studies.resampling.tuned import Pair, TunedMethods
from studies.schema import UNDECIDED

_BASELINE_WEIGHT = 4
"""Comparisons with the baseline get four times as much of the error rate as all others together."""


class Test(NamedTuple):
    """One comparison after the correction.

    Attributes:
        p_holm: Its corrected p-value.
        share: Its share of the significance level in the first step of Holm's rule.
        level: What `p_holm` must stay below.
    """

    p_holm: float
    share: float
    level: float

    def verdict(self, gain: float) -> str:
        """Returns `better`, `worse` or `cannot tell`, given the difference in merit."""
        return ("better" if gain > 0 else "worse") if self.p_holm < self.level else UNDECIDED


@dataclass(frozen=True, eq=False)
class Family:
    """The comparisons that share one chance of 5% that any of their verdicts is false.

    A pair has one verdict throughout a report, whichever table shows it.
    """

    settings: Sequence[TunedMethods]

    def test(self, tuned: TunedMethods, pair: Pair) -> Test:
        """Returns the test of two methods in one of the settings."""
        return self._tests[tuned, frozenset(pair)]

    @cached_property
    def overall(self) -> pd.DataFrame:
        """Each method minus the baseline, as a mean over the settings."""
        rows = []
        for mean in self._means:
            grid, estimate, test = mean.settings[0].grid, mean.estimate, self._tests[mean]
            limits = Limits.of(grid.metric).of_difference
            rows.append(
                {"method": mean.pair[0], "metric": grid.metric, "against": mean.pair[1]}
                | {"settings": len(mean.settings)}
                | estimate.interval("difference", grid.sign, limits)
                | {"p_value": float(estimate.p_value), "p_holm": test.p_holm}
                | {"verdict": test.verdict(float(estimate.mean)), "about": mean.about}
            )
        return pd.DataFrame(rows)

    @cached_property
    def _means(self) -> list[Mean]:
        return means(self.settings)

    @cached_property
    def _tests(self) -> dict[Hashable, Test]:
        signal = {it: beyond_noise([it.grid.merit()], len(self.settings)) for it in self.settings}
        found: list[tuple[Hashable, float, bool, bool]] = [
            (mean, float(mean.estimate.p_value), True, any(map(signal.get, mean.settings)))
            for mean in self._means
        ]
        for tuned in self.settings:
            found += [
                ((tuned, frozenset(pair)), p_value, tuned.baseline in pair, signal[tuned])
                for pair, p_value in zip(
                    tuned.pairs, tuned.estimate(tuned.pairs).p_value, strict=True
                )
            ]
        keys, p_values, with_baseline, differ = zip(*found, strict=True)
        first, others = (max(with_baseline.count(side), 1) for side in (True, False))
        weights = np.where(with_baseline, _BASELINE_WEIGHT / first, 1 / others)
        levels = np.where(differ, 1 - LEVEL, NOISE_LEVEL)
        tests = map(Test, holm(np.array(p_values), weights), weights / weights.sum(), levels)
        return dict(zip(keys, tests, strict=True))
