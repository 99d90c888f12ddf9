"""How often the verdicts of `comparison` are false, for each design of an experiment.

Every design has two methods that are equally good. Each verdict is judged on the question that
its column `about` names: a new search, or the configs that were chosen.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.checks import populations
from studies.checks.populations import DrawnSearch, Population
from studies.resampling.contest import Contest
from studies.resampling.family import Family
from studies.resampling.tuned import TunedMethods
from studies.schema import UNDECIDED
from studies.store.fresh import SEARCH
from studies.table.grid import Grid

GAIN = 0.5
_SEEDS, _RACED_SEEDS, _RATES = 5, 8, 16

Random = np.random.Generator
Searches = tuple[DrawnSearch, DrawnSearch]
"""The baseline's search, and the other method's."""


def unpaired(pool: Population, random: Random, configs: int, seeds: int, more: int = 1) -> Searches:
    """Returns two independent searches. A larger second one has its expected gain subtracted."""
    online, new = (
        pool.search(pool.draw(n, random), seeds, random) for n in (configs, more * configs)
    )
    if more > 1:
        small, large = (pool.expected(n, seeds, random) for n in (configs, more * configs))
        new = new.plus(small - large)
    return online, new


def paired(pool: Population, random: Random, configs: int, seeds: int) -> Searches:
    """Returns two searches of the same configs, on different seeds."""
    drawn = pool.draw(configs, random)
    online, new = (pool.search(drawn, seeds, random) for _ in range(2))
    return online, replace(new, rates=online.rates)


def paired_in_rate(pool: Population, random: Random, configs: int, seeds: int) -> Searches:
    """Configs with about the same learning rates, whose other values are each method's own."""
    rates, size = random.integers(_RATES, size=configs), len(pool.scores) // _RATES
    online, new = (
        replace(
            pool.search(rates * size + random.integers(size, size=configs), seeds, random),
            rates=rates,
        )
        for _ in range(2)
    )
    return online, new


def steady(pool: Population, random: Random, configs: int, seeds: int, own: int = 1) -> Searches:
    """Returns a baseline whose `own` configs all score as an average search does, and a search."""
    level = pool.expected(configs, seeds, random)
    nearest = np.abs(pool.scores.mean(axis=(1, 2)) - level).argmin()
    online = pool.search(np.full(own, nearest), seeds, random)
    new = pool.search(pool.draw(configs, random), seeds, random)
    return online.plus(level - online.truth[0]), new


class Outcome(NamedTuple):
    """One replay: whether its verdict is false, whether its interval misses, and the verdict."""

    false: bool
    missed: bool
    verdict: str
    about: str


@dataclass(frozen=True)
class Design:
    """An experiment: how its searches are drawn, their size, and whether they are raced."""

    name: str
    draw: Callable[[Population, Random, int, int], Searches]
    configs: int
    race: bool = False

    def table(self, pool: Population, random: Random, gain: float = 0) -> tuple[Grid, float]:
        """Returns an experiment, and the true difference between the configs that it chooses."""
        online, new = self.draw(pool, random, self.configs, _RACED_SEEDS if self.race else _SEEDS)
        searches = {"online": online, "new": new.plus(gain)}
        if self.race:
            grid, truth = populations.raced(searches)
            return grid, truth["new"] - truth["online"]
        return populations.grid(searches), searches["new"].chosen - online.chosen

    def replay(self, pool: Population, random: Random, gain: float = 0) -> Outcome:
        grid, of_configs = self.table(pool, random, gain)
        row = judged([grid])[0].against_baseline.iloc[0]
        truth = round(gain if row["about"] == SEARCH else of_configs, 9)
        right = UNDECIDED, "better" if truth > 0 else "worse" if truth < 0 else UNDECIDED
        missed = not row["low"] - 1e-9 <= truth <= row["high"] + 1e-9
        return Outcome(row["verdict"] not in right, missed, row["verdict"], row["about"])

    def replays(
        self, pools: Sequence[Population], runs: int, seed: int, gain: float = 0
    ) -> pd.DataFrame:
        """Returns the outcomes of that many experiments, which take the populations in turn."""
        random, turns = np.random.default_rng(seed), [run % len(pools) for run in range(runs)]
        return pd.DataFrame([self.replay(pools[it], random, gain) for it in turns], turns)


DESIGNS = (
    Design("paired, 20 configs", paired, 20),
    Design("paired in the learning rate only, 20 configs", paired_in_rate, 20),
    Design("unpaired, 20 configs", unpaired, 20),
    Design("unpaired, 20 configs against 40", functools.partial(unpaired, more=2), 20),
    Design("20 configs against 20 that all score alike", functools.partial(steady, own=20), 20),
    Design("unpaired, 10 configs", unpaired, 10),
    Design("unpaired, 5 configs", unpaired, 5),
    *(Design(f"{configs} configs against one", steady, configs) for configs in (20, 10, 5)),
    Design("a paired race of 20 configs", paired, 20, race=True),
    Design("an unpaired race of 20 configs", unpaired, 20, race=True),
)


def judged(grids: Sequence[Grid]) -> list[Contest]:
    """Returns the contests of a report on these settings."""
    family = Family([TunedMethods(grid, "online", 1000, 0) for grid in grids])
    return [Contest(tuned, family) for tuned in family.settings]


def rates(pools: Sequence[Population], runs: int, seed: int = 0) -> Iterator[dict[str, str]]:
    """Yields a row of rates for each design. The gain is planted in a quarter as many runs."""
    for design in DESIGNS:
        null = design.replays(pools, runs, seed)
        planted = design.replays(pools, -(-runs // 4), seed + 1, GAIN)
        yield {
            "Design": design.name,
            "About": " or ".join(f"`{about}`" for about in sorted(set(null["about"]))),
            "False": f"{null['false'].mean():.1%}",
            "On the worst table": f"{null['false'].groupby(level=0).mean().max():.0%}",
            "Interval misses": f"{null['missed'].mean():.1%}",
            "Any verdict": f"{(null['verdict'] != UNDECIDED).mean():.1%}",
            f"Gain of {GAIN} found": f"{(planted['verdict'] == 'better').mean():.0%}",
        }


def rates_on_another_score(
    pools: Sequence[Population], runs: int, seed: int = 0
) -> Iterator[dict[str, str]]:
    """Yields the rates where `early` chooses the configs and another score is reported.

    That is how `retention` judges. The gain is planted in the reported score alone.
    """
    random = np.random.default_rng(seed)

    def verdict(design: Design, run: int, change: bool, gain: float) -> str:
        grid, _ = design.table(pools[run % len(pools)], random)
        scores = grid.values()[..., -1] - change * grid.values()[..., 0]
        scores[grid.methods["new"]] += gain
        early = replace(grid, rows=grid.rows[..., :1])
        return judged([early.reporting("other", "max", scores)])[0].against_baseline["verdict"][0]

    for design, change in itertools.product(DESIGNS[:3], (False, True)):
        null = [verdict(design, run, change, 0) != UNDECIDED for run in range(runs)]
        found = [verdict(design, run, change, GAIN) == "better" for run in range(-(-runs // 4))]
        yield {
            "Design": design.name,
            "Reported": "`late` minus `early`" if change else "`late`",
            "False": f"{np.mean(null):.1%}",
            f"Gain of {GAIN} found": f"{np.mean(found):.0%}",
        }


def rates_anywhere(runs: int, seed: int = 0) -> Iterator[dict[str, str]]:
    """Yields the rates of `anywhere`. A report has many settings, so it gets half as many runs."""
    for configs in (1, 20):
        rate = anywhere(configs, -(-runs // 2), seed)
        yield {"Configs": str(configs), "Any false verdict": f"{rate:.1%}"}


def anywhere(configs: int, runs: int, seed: int = 0, settings: int = 6) -> float:
    """Returns how often a report tells two equal methods apart anywhere, on synthetic scores.

    A third method is far worse. That is the hardest case for the correction, since the table then
    shows more than noise, and Holm's rule leaves the whole level to the equal pair.
    """
    random, pair = np.random.default_rng(seed), ("new", "online")

    def setting(name: str) -> Grid:
        truth, rates = random.normal(0, 5, configs), random.random(configs)
        noise = random.normal(size=(3, configs, _SEEDS, 1))
        searches = {
            method: DrawnSearch(truth[:, None, None] + own, truth, rates).plus(
                -100 * (method == "poor")
            )
            for method, own in zip((*pair, "poor"), noise, strict=True)
        }
        return populations.grid(searches, name)

    def any_verdict() -> bool:
        family = judged([setting(str(number)) for number in range(settings)])[0].family
        verdicts = [family.test(tuned, pair).verdict(0) for tuned in family.settings]
        verdicts += list(family.overall.query("method == 'new'")["verdict"])
        return set(verdicts) != {UNDECIDED}

    return float(np.mean([any_verdict() for _ in range(runs)]))
