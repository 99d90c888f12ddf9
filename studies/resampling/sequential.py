"""The state of each comparison of `search=settle`, for both the launch and its report."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.resampling import stopping
from studies.resampling.intervals import Limits
from studies.resampling.stopping import OPEN, Settled
from studies.store import fresh
from studies.store.fresh import CONFIG, SEARCH, Pair, Plan
from studies.table.criterion import Criterion


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """One method against the baseline, in one setting.

    Attributes:
        about: `config` for the two chosen configs, and `search` for a new search of each method.
        scores: The method's and the baseline's score in each repeat that is finished.
    """

    setting: str
    method: str
    about: str
    plan: Plan
    scores: Float[np.ndarray, "repeat 2"]

    @cached_property
    def looks(self) -> dict[int, Settled]:
        """The interval and the verdict by the number of repeats. Positive is better."""
        plan = self.plan
        gains = plan.sign * (self.scores[:, 0] - self.scores[:, 1])
        return stopping.follow(
            gains, margin=plan.margin, comparisons=plan.comparisons, max_repeats=plan.max_repeats
        )

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.plan.metric, self.plan.goal, self.plan.selector)

    @property
    def repeats(self) -> int:
        """How many repeats the verdict rests on."""
        return max(self.looks, default=0)

    @property
    def verdict(self) -> str:
        return self.looks[self.repeats].verdict if self.looks else OPEN

    @property
    def gain(self) -> float:
        """The mean difference over those repeats, signed so that positive is better."""
        return self.plan.sign * float(self.scores[: self.repeats].mean(0) @ [1, -1])

    @property
    def unfinished(self) -> bool:
        """Whether the rule asks for more repeats, and the budget allows them."""
        return self.verdict == OPEN and self.repeats < self.plan.max_repeats

    @property
    def repeats_needed(self) -> int | None:
        """How many repeats would settle it at the present mean and spread. None if too many."""
        gaps = self.scores[: self.repeats] @ np.array([1, -1])
        rule = {"margin": self.plan.margin, "comparisons": self.plan.comparisons}
        return stopping.repeats_needed(gaps, **rule)

    @property
    def tied(self) -> bool:
        """Whether both have the same score in every repeat, which gives no interval."""
        return bool(self.repeats) and bool((self.scores[:, 0] == self.scores[:, 1]).all())

    @property
    def cost_share(self) -> float:
        """The steps that the method trained for this answer, as a share of its full grid's."""
        race, seed, search = self.plan.costs
        return race + seed * len(self.scores) if self.about == CONFIG else search * len(self.scores)

    def row(self, repeats: int | None = None) -> dict[str, object]:
        """Returns the last look, or an earlier one, in the metric's units."""
        repeats, sign = repeats or self.repeats, self.plan.sign
        low, high, verdict = self.looks.get(repeats, (-math.inf, math.inf, OPEN))
        if math.isfinite(low):
            least, most = Limits.of(self.plan.metric).of_difference
            low, high = max(low, least), min(high, most)
        return {
            "setting": self.setting,
            "method": self.method,
            "about": self.about,
            "repeats": repeats,
            "difference": float(self.scores[:repeats].mean(0) @ [1, -1]) if repeats else math.nan,
            "low": min(sign * low, sign * high),
            "high": max(sign * low, sign * high),
            "verdict": verdict,
        }


def comparisons(table: pd.DataFrame, plans: Mapping[Pair, Plan]) -> list[Comparison]:
    """Returns the comparisons that the plans ask for, as far as the table has their trials.

    Plans from several launches are all corrected for the largest number of comparisons.
    """
    most = max([len(plans), *(plan.comparisons for plan in plans.values())])
    found = []
    for pair, plan in sorted(plans.items()):
        corrected = dataclasses.replace(plan, comparisons=most)
        for about in (CONFIG,) if plan.winners is None else (CONFIG, SEARCH):
            scores = fresh.scores(table, pair, plan, about)
            found.append(Comparison(*pair, about, corrected, scores))
    return found
