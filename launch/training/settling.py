"""`search=settle`: trains until each method's comparison with the baseline has an answer.

It races the configs, gives the winners fresh seeds, and then repeats whole searches. Every decision
follows from stored rows, so running it again comes to the same verdicts. The manifest's plans are
for reports. A launch takes from them only the margin and the number of comparisons.
"""

import dataclasses
import functools
import math
from collections.abc import Collection, Generator, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from core.errors import InputError, unknown
from launch.planning import plan
from launch.planning.estimate import Stage
from launch.planning.experiment import Experiment
from launch.planning.plan import PackSpec
from launch.runtime import hosts
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings import components, configs, pinning
from launch.settings.keys import Keys
from launch.store import folder, results
from launch.store.store import Store
from launch.training import leaderboard, racing
from launch.training.racing import MethodRace
from launch.training.rounds import Stored, joined
from launch.training.search import Search
from studies import schema
from studies.report.settling import sentence
from studies.resampling import race, sequential, stopping
from studies.resampling.stopping import BETTER, OPEN
from studies.store import fresh, raced
from studies.store.fresh import CONFIG, SEARCH, Pair, Plan
from studies.store.manifest import ByMethod, Manifest
from studies.table.sweep import Sweep
from studies.text.wording import count, listing

_CONFIRM = ("better", "best", "all", "none")
_MOST_FOLLOWED = 4
"""While at most this many comparisons are open, each look prints their intervals."""
_NEARLY_FREE = 1.25
"""An accelerator gets more seeds at once while a step takes at most this many times as long."""


class Settle(Search):
    """Adds fresh seeds, and then new searches, only where a comparison is open."""

    default_study = "comparison"
    beyond_grid = True

    def __init__(self, structures: Sequence[PackSpec], keys: Keys) -> None:
        super().__init__(structures, keys)
        self._most = keys.max_repeats or stopping.MAX_REPEATS
        self._races = {
            it.key: it for it in racing.method_races(structures, keys, scores_winner=False)
        }
        self._baselines = _baselines(self._races, keys.baseline)
        self._certain, self._possible = _confirmed(self._baselines, keys.confirm or ("better",))
        self._plans: dict[Pair, Plan] = {}
        self._repeats: list[pd.DataFrame] = []
        self._changed: set[Pair] = set()

    def rounds(self, store: Store, hardware: Hardware) -> Iterator[Sequence[PackSpec]]:
        stored, say = Stored(store), console().print
        races = list(self._races.values())
        yield from racing.run(races, stored, lambda it: say(f"Race, round {it}"))
        if self.keys.preset == "leaderboard":
            baselines = [it for it in races if it.key in self._baselines.values()]
            leaderboard.keep_shipped_configs(baselines, self.structures, store)
        better = yield from self._add_seeds(stored, hardware)
        if self.keys.confirm == ("best",):
            confirmed = [(setting, method) for setting, method in hosts.current().lead(self._best)]
        else:
            confirmed = [it for it in self._possible if it in self._certain or it in better]
        yield from self._repeat_searches(confirmed, stored)
        if hosts.current().leads:
            self._save(store)

    def rows(self, store: Store) -> pd.DataFrame:
        if not hosts.current().leads:
            return pd.DataFrame(columns=pd.Index(schema.COLUMNS))
        return joined([*(joined(it.seen) for it in self._races.values()), *self._repeats])

    def forecast(self, store: Store | None, hardware: Hardware, most: bool) -> list[Stage]:
        races = racing.method_races(self.structures, self.keys, scores_winner=False)
        stages = [Stage(racing.ahead(races, store))]
        repeats = self._most if most else stopping.looks(self._most)[0]
        seeds = {it.key: set() for it in races}
        for trial in store.finished if store else ():
            seeds.get((trial.setting, trial.method), set()).add(trial.seed)
        # The repeat after the last stands in for the others, since no launch has trained it.
        for it in races:
            width = _seeds_at_once(it, hardware, self._most)
            left = repeats - len(seeds[it.key].intersection(_fresh_seeds(0, repeats)))
            packs = it.best(1, _fresh_seeds(self._most, self._most + width))
            stages.append(Stage(packs, math.ceil(left / width)))
        searched = self._with_baselines(self._possible if most else self._certain)
        for it in self._new_searches(searched, self._most):
            left = sum(fresh.search_seeds(k)[-1] not in seeds[it.key] for k in range(repeats))
            stages.append(Stage(racing.ahead([it], None), left))
        return stages

    def reported(self) -> Sequence[PackSpec]:
        seeds = _fresh_seeds(0, stopping.looks(self._most)[0])
        return [spec.part(spec.configs, seeds) for spec in self.structures]

    @property
    def share(self) -> float:
        return self._share(stopping.looks(self._most)[0], self._certain)

    def announcement(self) -> list[str]:
        shares = self.share, self._share(self._most, self._possible)
        span = " to ".join(dict.fromkeys(f"{share:,.0%}" for share in shares))
        return [
            f"search=settle trains until {count(len(self._baselines), 'comparison')} "
            f"{'are' if len(self._baselines) > 1 else 'is'} settled, or for {self._most:,} "
            f"repeats. That takes {span} of the steps of those trials."
        ]

    def record(self) -> ByMethod[Plan]:
        plans: dict[str, dict[str, Plan]] = {}
        for (setting, method), it in self._plans.items():
            plans.setdefault(setting, {})[method] = it
        return plans

    def _add_seeds(
        self, stored: Stored, hardware: Hardware
    ) -> Generator[Sequence[PackSpec], None, list[Pair]]:
        """Trains the winners until their comparisons end, and returns those that are `better`."""
        widths = {key: _seeds_at_once(it, hardware, self._most) for key, it in self._races.items()}
        trained, verdicts = dict.fromkeys(self._races, 0), dict.fromkeys(self._baselines, OPEN)
        for look in stopping.looks(self._most):
            if not (pairs := [pair for pair, verdict in verdicts.items() if verdict == OPEN]):
                break
            packs: dict[Pair, list[PackSpec]] = {}
            for key in self._with_baselines(pairs):
                while trained[key] < look:  # In packs of one size, so that one program serves.
                    start, trained[key] = trained[key], min(trained[key] + widths[key], self._most)
                    seeds = _fresh_seeds(start, trained[key])
                    packs.setdefault(key, []).extend(self._races[key].best(1, seeds))
            title = f"Fresh seeds, up to {look}: {len(pairs)} of {len(verdicts)} still open"
            specs = [spec for own in packs.values() for spec in own]
            yield from stored.ask(specs, functools.partial(self._announce, stored.store, title))
            judge = functools.partial(self._judge_seeds, packs, pairs, stored)
            verdicts.update(zip(pairs, hosts.current().lead(judge), strict=True))
        return [pair for pair, verdict in verdicts.items() if verdict == BETTER]

    def _judge_seeds(
        self, packs: dict[Pair, list[PackSpec]], pairs: list[Pair], stored: Stored
    ) -> list[str]:
        for key, specs in packs.items():
            self._races[key].seen.append(stored.rows(specs).assign(**{schema.RACE: raced.HELD_OUT}))
        self._changed.update(packs)
        if not self._plans:
            manifest = folder.manifest_of(stored.store.folder)
            earlier, self._plans = manifest.plans, self._make_plans(manifest)
            begun = {key: dataclasses.replace(it, winners=None) for key, it in earlier.items()}
            if any(begun.get(pair) != it for pair, it in self._plans.items()):
                self._save(stored.store)
        rows = [part for key in self._with_baselines(pairs) for part in self._races[key].seen]
        return self._verdicts(rows, pairs, CONFIG)

    def _best(self) -> list[Pair]:
        """Returns the method with the best mean difference in each setting, a control aside."""
        rows = joined([part for it in self._races.values() for part in it.seen])
        found = sequential.comparisons(rows, self._plans)
        found.sort(key=lambda it: (it.method != schema.CONTROL, it.gain))
        return list({it.setting: it.method for it in found}.items())

    def _repeat_searches(self, pairs: list[Pair], stored: Stored) -> Iterator[Sequence[PackSpec]]:
        """Repeats the searches of these methods and the baseline, until their comparisons end."""
        asked, done = len(pairs), 0
        for pair in pairs if hosts.current().leads else ():
            self._plans[pair] = dataclasses.replace(self._plans[pair], winners=[])
        for look in stopping.looks(self._most):
            if not pairs:
                break
            members = self._with_baselines(pairs)
            repeats = [self._new_searches(members, index) for index in range(done, look)]
            title = f"Repeated searches, up to {look}: {len(pairs)} of {asked} still open"
            yield from racing.run(
                [it for races in repeats for it in races],
                stored,
                lambda place, title=title: self._announce(stored.store, f"{title}, round {place}"),
            )
            verdicts = hosts.current().lead(functools.partial(self._judge_searches, repeats, pairs))
            pairs = [pair for pair, it in zip(pairs, verdicts, strict=True) if it == OPEN]
            done = look

    def _judge_searches(self, repeats: list[list[MethodRace]], pairs: list[Pair]) -> list[str]:
        for races in repeats:
            self._repeats += [raced.as_repeats(joined(it.seen)) for it in races]
            winners = {it.key: it.alive[0] for it in races}
            for pair in pairs:
                so_far = self._plans[pair].winners or []
                new = [winners[pair], winners[self._baselines[pair]]]
                self._plans[pair] = dataclasses.replace(self._plans[pair], winners=[*so_far, new])
        return self._verdicts(self._repeats, pairs, SEARCH)

    def _verdicts(self, rows: list[pd.DataFrame], pairs: list[Pair], about: str) -> list[str]:
        """Applies the stopping rule, and prints what it finds."""
        found = sequential.comparisons(pd.concat(rows), {it: self._plans[it] for it in pairs})
        verdicts = {}
        for comparison in (it for it in found if it.about == about):
            verdicts[comparison.setting, comparison.method] = comparison.verdict
            if comparison.verdict != OPEN:
                when = f"Settled after {comparison.repeats} on {comparison.setting}"
                console().print(f"  {when}: {sentence([comparison])}")
            elif len(pairs) <= _MOST_FOLLOWED:
                so_far = "{difference:+.3g} [{low:+.3g}, {high:+.3g}]".format(**comparison.row())
                console().print(f"  So far, {comparison.method} on {comparison.setting}: {so_far}")
        return [verdicts[pair] for pair in pairs]

    def _make_plans(self, stored: Manifest) -> dict[Pair, Plan]:
        """Fixes all that a verdict depends on, from the race and the first fresh seeds."""
        last = _fresh_seeds(0, stopping.looks(self._most)[0])[-1]
        rows = {key: joined(it.seen).query(f"seed <= {last}") for key, it in self._races.items()}
        earlier, manifest = stored.plans, Manifest(metrics=stored.metrics)
        sweep = Sweep.of(joined(list(rows.values())), manifest, **self.keys.analysis)
        grids, plans = {grid.setting: grid for grid in sweep.grids}, {}
        for pair, baseline in self._baselines.items():
            if not (grid := grids.get(pair[0])):
                raise InputError(
                    f"No trial on {pair[0]} has a score, so nothing can be settled. If all "
                    f"diverged, lower hp.lr. {' '.join(sweep.notes)}"
                )
            alike = [it for key, it in earlier.items() if key[0] == pair[0]]
            alike = [it for it in alike if it.metric == grid.metric]
            experiment = self._races[pair].experiment
            usual = (
                experiment.setting.margin if self.keys.metric in (None, experiment.metric) else None
            )
            margins = self.keys.margin, *(it.margin for it in alike), usual, grid.tolerance
            margin = next(it for it in margins if it is not None)
            sides = self._races[pair], self._races[baseline]
            merit = grid.sign * pd.concat([rows[pair], rows[baseline]])[grid.metric].to_numpy(float)
            worst = merit.min(where=np.isfinite(merit), initial=grid.oriented(grid.metric).min())
            plans[pair] = Plan(
                baseline[1],
                **dataclasses.asdict(grid.criterion),
                margin=margin,
                first_margin=alike[0].first_margin if alike else margin,
                comparisons=len(earlier.keys() | self._baselines.keys()),
                max_repeats=self._most,
                worst=grid.sign * float(worst),
                configs=[it.configs for it in sides],
                chosen=[it.alive[0] for it in sides],
                costs=_costs(sides[0]),
            )
        return plans

    def _announce(self, store: Store, title: str) -> None:
        self._save(store)
        console().print(title)

    def _save(self, store: Store) -> None:
        """Writes what `launch.status` and `results=` need to tell where the comparisons stand."""
        while self._changed:
            key = self._changed.pop()
            results.store_race(store.folder, *key, joined(self._races[key].seen))
        if self._plans:
            plans = self.record()
            folder.update_manifest(store.folder, lambda it: it.joined(it.replace(settled=plans)))

    def _with_baselines(self, pairs: Collection[Pair]) -> list[Pair]:
        wanted = {*pairs, *(self._baselines[pair] for pair in pairs)}
        return [key for key in self._races if key in wanted]

    def _new_searches(self, members: Collection[Pair], index: int) -> list[MethodRace]:
        """One repeated search of each of these methods, with draws and seeds of its own."""
        experiments = dict.fromkeys(self._races[key].experiment for key in members)
        drawn = (_redrawn(entry, members, index, self.keys) for entry in experiments)
        specs = [it.part(it.configs, fresh.search_seeds(index)) for it in plan.structures(drawn)]
        return racing.method_races(specs, self.keys, race.short_rounds)

    def _share(self, repeats: int, confirmed: Collection[Pair]) -> float:
        searched, total = self._with_baselines(confirmed), 0
        for key, it in self._races.items():
            selection, seed, search = _costs(it)
            total += _grid_steps(it) * (selection + repeats * (seed + search * (key in searched)))
        return total / sum(map(_grid_steps, self._races.values()))


def _baselines(pairs: Collection[Pair], named: str | None) -> dict[Pair, Pair]:
    """Maps each method but the baseline to the baseline of its setting."""
    found, baseline = {}, named or "online"
    for setting in dict.fromkeys(setting for setting, _ in pairs):
        methods = [method for own, method in pairs if own == setting]
        if baseline not in methods or len(methods) < 2:
            raise InputError(
                f"search=settle compares methods with the baseline {baseline}, and {setting} has "
                f"{listing(methods)}. List the baseline and at least one other in methods=, or "
                "name another with baseline=."
            )
        found |= {(setting, it): (setting, baseline) for it in methods if it != baseline}
    return found


def _confirmed(pairs: Collection[Pair], given: Sequence[Any]) -> tuple[list[Pair], list[Pair]]:
    """Returns the methods whose searches are repeated in any case, and those whose may be.

    Which method is `best` is not known yet, so any one in each setting stands in for its cost.
    """
    if tuple(given) == ("best",):
        one_each = list(dict(list(pairs)).items())
        return one_each, one_each
    if len(given) == 1 and given[0] in _CONFIRM:
        return list(pairs) * (given[0] == "all"), list(pairs) * (given[0] != "none")
    # An edited method is stored as NAME@2, and is still asked for as NAME.
    known = {name: pair[1] for pair in pairs for name in (pair[1], pair[1].partition("@")[0])}
    chosen = set()
    for entry in given:
        plain = isinstance(entry, str | int | float) and not {":", "="} & set(str(entry))
        name = str(entry) if plain or entry in known else components.method(entry).name
        if name not in known:
            raise unknown("value of confirm", name, [*known, *_CONFIRM * (len(given) == 1)])
        chosen.add(known[name])
    listed = [pair for pair in pairs if pair[1] in chosen]
    return listed, listed


def _redrawn(entry: Experiment, members: Collection[Pair], index: int, keys: Keys) -> Experiment:
    """A setting with new draws of these methods' configs, paired as its first draws are."""
    searches, setting = [], entry.setting
    # A method's values in `hp` go by the name that it was given, not by that of its version.
    for search, given in zip(entry.searches, components.methods(setting.methods), strict=True):
        if (entry.name, search.method.name) in members:
            asked = pinning.searched(given, keys.hp or {}, setting.stream.space())
            drawn = configs.draw(f"{entry.name}, repeat {index}", setting, *asked)
            searches.append(search._replace(configs=drawn))
    return dataclasses.replace(entry, searches=searches)


def _fresh_seeds(start: int, stop: int) -> range:
    return range(fresh.FIRST_SEED + start, fresh.FIRST_SEED + stop)


def _seeds_at_once(method_race: MethodRace, hardware: Hardware, most: int) -> int:
    """The fresh seeds of one pack: as few as a look needs, unless that leaves devices idle."""

    def seconds(seeds: int) -> float:
        return method_race.best(1, range(seeds))[0].step_seconds(hardware)

    least = width = max(len(hardware.devices) // stopping.STEP, 1) * stopping.STEP
    while hardware.accelerated and width < most:
        if seconds(2 * width) > _NEARLY_FREE * seconds(least):
            break
        width *= 2
    return min(width, most)


def _costs(method_race: MethodRace) -> list[float]:
    stream, seeds = method_race.experiment.stream, method_race.experiment.setting.seeds
    return race.settling_costs(
        method_race.configs, seeds, stream.lengths.tolist(), method_race.score_rule
    )


def _grid_steps(method_race: MethodRace) -> int:
    experiment = method_race.experiment
    return method_race.configs * experiment.setting.seeds * int(experiment.stream.ends[-1])
