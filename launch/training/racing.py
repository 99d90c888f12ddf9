"""`search=race`: trains in rounds, by the rule of `studies.race`.

A race keeps no state of its own. Each round's choice follows from rows that are stored, so running
it again finds the same survivors and goes on where it stopped.
"""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from core.errors import InputError
from launch.planning import plan
from launch.planning.plan import PackSpec
from launch.runtime import hosts
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import results
from launch.store.store import Store
from launch.training import training
from studies import race, schema
from studies.criterion import Criterion
from studies.resampling.selection import Draws, larger_half
from studies.table.raced import HELD_OUT, SELECTION


class MethodRace:
    """One method's race in one setting, given its packs: one for each structure."""

    def __init__(self, specs: Sequence[PackSpec]) -> None:
        self._specs, stream = specs, specs[0].experiment.stream
        self.key = specs[0].experiment.name, specs[0].method.name
        self.alive = [config.label for spec in specs for config in spec.configs]
        self._seeds, self._rule = specs[0].seeds, stream.shift.score_rule
        self.rounds = race.rounds(len(self.alive), len(self._seeds), stream.tasks, self._rule)
        self._rows: list[pd.DataFrame] = []

    @property
    def steps(self) -> int:
        """The steps of all its trials, each as far as its last round takes it."""
        rounds = range(len(self.rounds) + 1)
        stops = {t: it.stop for number in rounds for it in self.specs(number) for t in it.trials}
        return sum(stops.values())

    def specs(self, number: int) -> list[PackSpec]:
        """What a round trains. The one after the last of selection scores the winner."""
        if number > len(self.rounds):
            return []
        configs, seeds, tasks = 1, self._seeds[larger_half(len(self._seeds)) :], None
        if number < len(self.rounds):
            configs, count, tasks = self.rounds[number]
            seeds = self._seeds[:count]
        chosen = self.alive[:configs]
        parts = (
            spec.part((c for c in spec.configs if c.label in chosen), seeds) for spec in self._specs
        )
        return [dataclasses.replace(part, until=tasks) for part in parts if part.configs]

    def judge(self, number: int, stored: pd.DataFrame, keys: Keys) -> list[str]:
        """Takes in a round's rows, and returns its configs from best to worst."""
        if not (specs := self.specs(number)):
            return self.alive
        labels = [config.label for spec in specs for config in spec.configs]
        stream = specs[0].experiment.stream
        tasks = specs[0].until or stream.tasks
        wanted = [
            (*trial, task) for spec in specs for trial in spec.trials for task in range(tasks)
        ]
        if (stored.index.get_indexer(pd.MultiIndex.from_tuples(wanted)) < 0).any():
            raise InputError(
                f"A checkpoint of {self.key[1]} on {self.key[0]} has lost its rows. Delete the "
                "folder's checkpoints/ to train the unfinished trials again."
            )
        found = stored.loc[wanted].reset_index()
        role = SELECTION if number < len(self.rounds) else HELD_OUT
        self._rows.append(found.assign(**{schema.RACE: role}))
        measured = set(found.columns[found.notna().any()])
        if not (criterion := Criterion.of(measured, keys.analysis, stream.shift.metric)):
            return labels  # Every trial has diverged.
        columns = found.reindex(columns=list({criterion.selector, criterion.tie_break}))
        scored = stream.scored[:tasks]
        if not scored.any():
            return labels
        score, loss = (
            columns[name].to_numpy(float).reshape(len(labels), -1, tasks)[..., scored]
            for name in (criterion.selector, criterion.tie_break)
        )
        order = race.ranking(criterion.sign * score, loss, self._rule, Draws(1, 0))
        return [labels[index] for index in order]

    def rows(self) -> pd.DataFrame:
        """Returns every row that the race has seen."""
        table = pd.concat(self._rows).drop_duplicates([*schema.TRIAL, "task"], ignore_index=True)
        table = table.dropna(axis="columns", how="all")
        return table.reindex(columns=schema.ordered(table.columns))


def check(structures: Sequence[PackSpec], keys: Keys) -> None:
    """Refuses a sweep that cannot be raced."""
    if keys.shard and keys.shard[1] > 1:
        raise InputError(
            "search=race cannot be cut into shards, since each round needs all of the last. Start "
            "the same command on several machines that share out=, or give each its own methods=."
        )
    for spec in structures:
        if len(spec.seeds) < 2:
            raise InputError(
                "search=race needs at least 2 seeds, so that one is held out. Raise seeds=, or use "
                "search=random."
            )


def method_races(structures: Sequence[PackSpec]) -> list[MethodRace]:
    """The races of a sweep."""
    groups: dict[tuple[str, str], list[PackSpec]] = {}
    for spec in structures:
        groups.setdefault((spec.experiment.name, spec.method.name), []).append(spec)
    return [MethodRace(specs) for specs in groups.values()]


def share(structures: Sequence[PackSpec]) -> float:
    """The share of the full grid's steps that racing it takes."""
    whole = sum(len(spec.trials) * spec.total_steps for spec in structures)
    return sum(method_race.steps for method_race in method_races(structures)) / whole


def run(
    structures: Sequence[PackSpec], store: Store, hardware: Hardware, keys: Keys
) -> pd.DataFrame:
    """Races every method in every setting. The first host gets the rows, and the others none."""
    pod, races = hosts.current(), method_races(structures)
    count = 1 + max(len(method_race.rounds) for method_race in races)
    for number in range(count):
        if pod.leads:
            console().print(f"Round {number + 1} of {count}")
        wholes = [spec for method_race in races for spec in method_race.specs(number)]
        training.train(
            [spec for it in wholes for spec in plan.fit(it, hardware)], store, hardware, keys
        )
        rankings = pod.lead(lambda number=number: _judge(races, number, store, keys))
        for method_race, ranking in zip(races, rankings, strict=True):
            method_race.alive = ranking
    if not pod.leads:
        return pd.DataFrame(columns=pd.Index(schema.COLUMNS))
    tables = {method_race.key: method_race.rows() for method_race in races}
    for key, table in tables.items():
        results.store_race(store.folder, *key, table)
    table = pd.concat(tables.values(), ignore_index=True)
    return table[schema.ordered(table.columns)]


def _judge(races: Sequence[MethodRace], number: int, store: Store, keys: Keys) -> list[list[str]]:
    finished, paused = store.rows()
    stored = pd.concat([table for table in (finished, paused) if len(table)])
    row = [*schema.TRIAL, "task"]
    stored = stored.drop_duplicates(row).set_index(row)
    return [method_race.judge(number, stored, keys) for method_race in races]
