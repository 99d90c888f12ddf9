"""Each method's difference from the baseline, as a mean over the settings that have both."""

import collections
from collections.abc import Sequence

import numpy as np
import pandas as pd

from studies.resampling.contest import Contest, verdicts
from studies.resampling.paired import Estimate, holm


def differences(contests: Sequence[Contest]) -> pd.DataFrame:
    """Returns one row per metric and method, where at least two settings have them.

    The interval is for the mean over these very settings, and says nothing of others.
    """
    groups = collections.defaultdict(lambda: collections.defaultdict(list))
    for contest in (contest for contest in contests if contest.baseline):
        for method in (name for name in contest.methods if name != contest.baseline):
            groups[contest.grid.metric, contest.baseline][method].append(contest)
    tables = []
    for (metric, baseline), by_method in groups.items():
        if shared := {method: own for method, own in sorted(by_method.items()) if len(own) > 1}:
            estimate = Estimate(
                *np.transpose([_mean(own, m, baseline) for m, own in shared.items()])
            )
            p_holm, some = holm(estimate.p_value), next(iter(shared.values()))
            columns = {
                "method": list(shared),
                "metric": metric,
                "against": baseline,
                "settings": [len(own) for own in shared.values()],
                **estimate.interval("difference", some[0].grid.sign),
                "p_value": estimate.p_value,
                "p_holm": p_holm,
                "verdict": verdicts(estimate, p_holm, any(it.signal for it in some), settings=1),
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _mean(contests: Sequence[Contest], method: str, baseline: str) -> list[float]:
    """The fields of an `Estimate`. Errors add up where settings share a seed or their configs."""
    total, by_seed, by_draw = 0.0, collections.Counter(), collections.defaultdict(float)
    for contest in contests:
        grid, first, second = contest.grid, *map(contest.methods.index, (method, baseline))
        difference = contest.tuned[first] - contest.tuned[second]
        total += float(difference.mean)
        # Each seed's part of the error, so that the squares add up to this setting's variance.
        parts = (difference.values - difference.mean) * difference.widening
        parts /= np.sqrt(grid.seeds * (grid.seeds - 1))
        by_seed.update(dict(zip(grid.seed_labels, parts, strict=True)))
        configs = frozenset(grid.configs["config"].iloc[grid.methods[method]])
        by_draw[configs] += contest.luck[frozenset((method, baseline))][0]
    errors = (np.linalg.norm(list(parts.values())) for parts in (by_seed, by_draw))
    means = [float(value) / len(contests) for value in (total, *errors)]
    return [*means, min(contest.grid.seeds for contest in contests)]
