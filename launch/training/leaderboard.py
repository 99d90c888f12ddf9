"""Gives a method that joins the leaderboard the same baseline as the shipped rows have.

Training amplifies rounding errors, so the baseline's race can have another winner on another
processor. Differences from two configs of the baseline could not stand in one table.
"""

from collections.abc import Mapping, Sequence

from launch.planning import provenance
from launch.planning.plan import PackSpec
from launch.runtime import hosts
from launch.runtime.progress import console
from launch.settings import presets
from launch.store import folder
from launch.store.store import Store
from launch.training.racing import MethodRace
from studies.report import leaderboard
from studies.store.manifest import Manifest


def keep_shipped_configs(
    baselines: Sequence[MethodRace], structures: Sequence[PackSpec], store: Store
) -> None:
    """Makes the shipped config win each race whose setting and search space are as shipped."""

    def look_up() -> list[str | None]:
        manifest = provenance.describe(structures, folder.manifest_of(store.folder))
        shipped = leaderboard.baseline_configs(leaderboard.shipped_rows())
        return [_shipped_config(it, manifest, shipped) for it in baselines]

    for race, config in zip(baselines, hosts.current().lead(look_up), strict=True):
        if config and config != race.alive[0]:
            race.alive = [config, *(it for it in race.alive if it != config)]
            if hosts.current().leads:
                console().print(
                    f"  On {race.key[0]}, the race of {race.key[1]} had another winner than in "
                    "the shipped leaderboard. The shipped config is used, as for all its rows."
                )


def _shipped_config(race: MethodRace, manifest: Manifest, shipped: Mapping[str, str]) -> str | None:
    # With another `seeds=`, the shipped config would have had another budget than the new method.
    same_seeds = race.experiment.setting.seeds == presets.PRESETS["leaderboard"][0].seeds
    if not (race.criterion and same_seeds):
        return None
    return shipped.get(leaderboard.identity(manifest, race.key, race.configs, race.criterion))
