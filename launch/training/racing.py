"""`search=race`: trains in rounds, by the rule of `studies.resampling.race`.

A race keeps no state of its own. Each round's choice follows from rows that are stored, so running
it again finds the same survivors and goes on where it stopped.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import pandas as pd

from core.errors import InputError
from launch.planning.estimate import Stage
from launch.planning.plan import PackSpec
from launch.runtime import hosts
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import results
from launch.store.store import Store
from launch.training.rounds import Stored, joined
from launch.training.search import Search
from studies import schema
from studies.resampling import race
from studies.resampling.selection import Draws, larger_half
from studies.store.raced import HELD_OUT, SELECTION
from studies.table.criterion import Criterion

Rule = Callable[[int, int, int, str], list[race.Round]]
"""Gives the rounds of selection for the numbers of configs, seeds and tasks, and a score rule."""


class MethodRace:
    """One method's race in one setting, given its packs: one for each structure.

    Attributes:
        alive: The configs from best to worst, as of the last round that was judged.
        seen: The rows of each round so far. On a pod, only the first host has them.
        criterion: What the last round was judged by. Only the first host has that, too.
    """

    def __init__(
        self, specs: Sequence[PackSpec], keys: Keys, rule: Rule, scores_winner: bool
    ) -> None:
        self._specs, self.experiment, self._analysis = specs, specs[0].experiment, keys.analysis
        self.key, stream = (self.experiment.name, specs[0].method.name), self.experiment.stream
        self.alive = [config.label for spec in specs for config in spec.configs]
        self.configs, self._seeds = len(self.alive), specs[0].seeds
        self.score_rule = schema.score_rule(
            keys.metric or self.experiment.metric, stream.shift.score_rule
        )
        self.rounds = rule(self.configs, len(self._seeds), stream.tasks, self.score_rule)
        self.length = len(self.rounds) + scores_winner
        self.seen: list[pd.DataFrame] = []
        self.criterion: Criterion | None = None

    @property
    def steps(self) -> int:
        """The steps of all its trials, each as far as its last round takes it."""
        rounds = range(self.length)
        stops = {t: it.stop for number in rounds for it in self.specs(number) for t in it.trials}
        return sum(stops.values())

    def specs(self, number: int) -> list[PackSpec]:
        """What a round trains. The one after the last of selection scores the winner."""
        if number >= self.length:
            return []
        if number == len(self.rounds):
            return self.best(1, self._seeds[larger_half(len(self._seeds)) :])
        configs, seeds, tasks = self.rounds[number]
        parts = self.best(configs, self._seeds[:seeds])
        return [dataclasses.replace(part, until=tasks) for part in parts]

    def best(self, configs: int, seeds: Sequence[int]) -> list[PackSpec]:
        """Returns the packs of that many of the leading configs, on these seeds."""
        chosen = self.alive[:configs]
        parts = (it.part((c for c in it.configs if c.label in chosen), seeds) for it in self._specs)
        return [part for part in parts if part.configs]

    def judge(self, number: int, stored: Stored) -> list[str]:
        """Takes in a round's rows, and returns its configs from best to worst."""
        if not (specs := self.specs(number)):
            return self.alive
        labels = [config.label for spec in specs for config in spec.configs]
        stream, found = self.experiment.stream, stored.rows(specs)
        tasks = specs[0].until or stream.tasks
        role = SELECTION if number < len(self.rounds) else HELD_OUT
        self.seen.append(found.assign(**{schema.RACE: role}))
        measured = set(found.columns[found.notna().any()])
        self.criterion = criterion = Criterion.of(measured, self._analysis, self.experiment.metric)
        if not criterion:
            return labels  # Every trial has diverged.
        columns = found.reindex(columns=list({criterion.selector, criterion.tie_break}))
        scored = stream.scored[:tasks] | schema.is_retained(criterion.metric)
        if not scored.any():
            return labels
        score, loss = (
            columns[name].to_numpy(float).reshape(len(labels), -1, tasks)[..., scored]
            for name in (criterion.selector, criterion.tie_break)
        )
        order = race.ranking(criterion.sign * score, loss, self.score_rule, Draws(1, 0))
        return [labels[index] for index in order]


class Race(Search):
    """Drops poor configs early, and scores each method's winner on seeds that did not select."""

    default_study = "comparison"

    def __init__(self, structures: Sequence[PackSpec], keys: Keys) -> None:
        super().__init__(structures, keys)
        if any(len(spec.seeds) < 2 for spec in structures):
            raise InputError(
                "search=race needs at least 2 seeds, so that one is held out. Raise seeds=, or use "
                "search=random."
            )
        self._races = method_races(structures, keys)

    def rounds(self, store: Store, hardware: Hardware) -> Iterator[Sequence[PackSpec]]:
        yield from run(self._races, Stored(store), lambda it: console().print(f"Round {it}"))
        if hosts.current().leads:
            for it in self._races:
                results.store_race(store.folder, *it.key, joined(it.seen))

    def rows(self, store: Store) -> pd.DataFrame:
        if not hosts.current().leads:
            return pd.DataFrame(columns=pd.Index(schema.COLUMNS))
        return joined([joined(it.seen) for it in self._races])

    def forecast(self, store: Store | None, hardware: Hardware, most: bool) -> list[Stage]:
        return [Stage(ahead(method_races(self.structures, self.keys), store))]

    def reported(self) -> Sequence[PackSpec]:
        return [
            it.part(it.configs, it.seeds[larger_half(len(it.seeds)) :]) for it in self.structures
        ]

    @property
    def share(self) -> float:
        whole = sum(len(spec.trials) * spec.total_steps for spec in self.structures)
        return sum(it.steps for it in self._races) / whole

    def announcement(self) -> list[str]:
        return [f"The race trains {self.share:.1%} of those steps."]


def method_races(
    structures: Sequence[PackSpec], keys: Keys, rule: Rule = race.rounds, scores_winner: bool = True
) -> list[MethodRace]:
    """Returns a race for each setting and method."""
    groups: dict[tuple[str, str], list[PackSpec]] = {}
    for spec in structures:
        groups.setdefault((spec.experiment.name, spec.method.name), []).append(spec)
    return [MethodRace(specs, keys, rule, scores_winner) for specs in groups.values()]


def run(
    races: Sequence[MethodRace], stored: Stored, announce: Callable[[str], None]
) -> Iterator[Sequence[PackSpec]]:
    """Takes races through their rounds side by side, and yields what the folder lacks for each."""
    count = max(it.length for it in races)
    for number in range(count):
        specs = [spec for it in races for spec in it.specs(number)]
        yield from stored.ask(specs, functools.partial(announce, f"{number + 1} of {count}"))
        rankings = hosts.current().lead(
            lambda number=number: [it.judge(number, stored) for it in races]
        )
        for method_race, ranking in zip(races, rankings, strict=True):
            method_race.alive = ranking


def ahead(races: Sequence[MethodRace], store: Store | None) -> list[PackSpec]:
    """Returns the packs of all rounds, with the true survivors of those that the store has."""
    specs, stored = [], Stored(store) if store else None
    for method_race in races:
        known = True
        for number in range(method_race.length):
            specs += (packs := method_race.specs(number))
            if stored and (known := known and not stored.store.lacking(packs)):
                method_race.alive = method_race.judge(number, stored)
    return specs
