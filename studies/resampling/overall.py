"""Each method's difference from the baseline, as a mean over the settings that have both."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from studies.resampling import search
from studies.resampling.paired import Estimate
from studies.resampling.tuned import Pair, TunedMethods
from studies.store.fresh import CONFIG, SEARCH


@dataclass(frozen=True, eq=False)
class Mean:
    """A method minus the baseline, averaged over settings that are fixed rather than sampled."""

    pair: Pair
    settings: Sequence[TunedMethods]

    @cached_property
    def estimate(self) -> Estimate:
        """The mean gain. Settings that share a seed or their configs have correlated errors."""
        total, by_seed, by_draw = 0.0, collections.Counter(), collections.defaultdict(float)
        freedom = collections.defaultdict(list)
        for tuned in self.settings:
            grid, difference = tuned.grid, tuned.difference([self.pair])[0]
            total += float(difference.mean)
            # Each seed's part of the error, so that the squares add up to this setting's variance.
            parts = (difference.values - difference.mean) * difference.widening
            parts /= np.sqrt(grid.seeds * (grid.seeds - 1))
            by_seed.update(dict(zip(grid.seed_labels, parts, strict=True)))
            luck, kind = tuned.luck[frozenset(self.pair)]
            configs = frozenset(grid.configs["config"].iloc[grid.methods[self.pair[0]]])
            by_draw[configs] += luck
            freedom[configs].append(search.FREEDOM[kind])
        errors = (np.linalg.norm(list(parts.values())) for parts in (by_seed, by_draw))
        mean, seed_error, draw_error = np.array([total, *errors]) / len(self.settings)
        seeds = min(tuned.grid.seeds for tuned in self.settings)
        # Welch and Satterthwaite's rule, over the independent samples of configs.
        spread = sum(luck**4 / min(freedom[configs]) for configs, luck in by_draw.items())
        together = sum(luck**2 for luck in by_draw.values()) ** 2 / spread if spread else 1
        return Estimate(mean, seed_error, draw_error, seeds, together)

    @property
    def about(self) -> str:
        """`search` only if the verdict of every setting is about a search."""
        limited = any(tuned.limitation(self.pair) for tuned in self.settings)
        return CONFIG if limited else SEARCH


def means(settings: Sequence[TunedMethods]) -> list[Mean]:
    """Returns a `Mean` for each metric and method that at least two settings have."""
    groups = collections.defaultdict(list)
    for tuned in (tuned for tuned in settings if tuned.baseline):
        for method in set(tuned.methods) - {tuned.baseline}:
            groups[tuned.grid.metric, tuned.baseline, method].append(tuned)
    return [
        Mean((method, baseline), own)
        for (_, baseline, method), own in sorted(groups.items())
        if len(own) > 1
    ]
