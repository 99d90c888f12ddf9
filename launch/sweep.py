"""A launch from end to end: settings, trials, packs, the results table, the report."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

import studies
from core.errors import InputError
from launch.planning import checks, estimate, experiment, needs, plan, report, shards
from launch.planning.experiment import Experiment
from launch.planning.plan import PackSpec
from launch.runtime import backend, hosts, signals
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings import presets
from launch.settings.keys import Keys, check
from launch.store import claims, folder
from launch.training import eager, racing, training

_SECONDS_TO_APPEAR = 70
"""How long a network file system may go on denying that another host has written a file."""


def run(**keys: Any) -> pd.DataFrame:
    """Trains the trials that the folder lacks, and returns the rows of all that were asked for.

    It takes the keys of `python -m launch.tpu`, with `hp` as a dictionary, and writes a report
    only if `study` is given. Calling it again resumes.

        results = launch.run(methods=["online", "cbp"], hp={"lr": [0.1, 0.01]}, out="runs/demo")

    Raises:
        InputError: A key, a value or a file is wrong.
        Stopped: A signal arrived, and the work so far is saved.
    """
    return execute(check(keys), default_study="none")


def execute(keys: Keys, default_study: str, steal_work: bool = False) -> pd.DataFrame:
    """What `run` and the command lines have in common.

    With `steal_work`, a shard that has finished goes on to the trials of other shards that no
    launch is at, and leaves the rest to those who are.
    """
    raced = keys.search == "race" and default_study != "none"
    request = report.Request.of(keys.study, "comparison" if raced else default_study)
    try:
        with signals.immediate():
            if keys.results is not None:
                return report.analyse(keys, request)
            hosts.connect(detect=keys.distributed)
            hardware = backend.configure()
            with hosts.current().together():
                return _train(Sweep.of(keys, request), hardware, steal_work)
    except studies.InputError as error:
        raise InputError(str(error)) from error


@dataclasses.dataclass(frozen=True)
class Sweep:
    """What some keys ask for, whatever the hardware.

    Attributes:
        structures: All its trials, in packs that are not yet sized for a device.
    """

    keys: Keys
    request: report.Request
    preset: str
    out: epath.Path
    experiments: list[Experiment]
    structures: list[PackSpec]

    @classmethod
    def of(cls, keys: Keys, request: report.Request) -> "Sweep":
        """Reads the data and checks the keys. It writes nothing."""
        if keys.columns is not None:
            raise InputError("columns= renames the columns of results=FILE. Give both, or neither.")
        preset = keys.preset or needs.default_preset(request)
        out = folder.locate(keys.out or f"runs/{preset}")
        if keys.paired is None:
            keys = dataclasses.replace(keys, paired=folder.paired(out))
        settings = [needs.provide(setting, request) for setting in presets.resolve(preset, keys)]
        experiments = experiment.prepare(settings, keys)
        structures = list(plan.structures(experiments))
        if keys.search == "race":
            racing.check(structures, keys)
        if not keys.eager:
            checks.check_own(structures)
        return cls(keys, request, preset, out, experiments, structures)

    @property
    def share(self) -> float:
        """The share of all its trials' steps that the search trains."""
        return racing.share(self.structures) if self.keys.search == "race" else 1.0

    def write_manifest(self, hardware: Hardware | None) -> int:
        """Enters the sweep in its folder's manifest, and counts the trials that are missing."""
        folder.merged_manifest(self.out, folder.describe(self.structures, None))
        results = folder.Results(self.out)
        results.refresh()
        if missing := sum(t not in results.trials for spec in self.structures for t in spec.trials):
            self.request.check_answerable(self.structures, self.keys.search == "race")
        if not self.keys.dry_run:
            trainer = hardware if missing else None
            folder.write_manifest(
                self.out, folder.describe(self.structures, trainer, results.trials)
            )
        return missing

    def specs(self, hardware: Hardware, steal_work: bool) -> list[PackSpec]:
        """This launch's packs, in the order in which it trains them."""
        wholes = self.structures
        if self.keys.shard:
            index, count = self.keys.shard
            dealt = shards.deal(self.structures, count)
            others = [spec for shard in dealt[index + 1 :] + dealt[:index] for spec in shard]
            wholes = dealt[index] + (others if steal_work else [])
        return [spec for whole in wholes for spec in plan.fit(whole, hardware)]


def _train(sweep: Sweep, hardware: Hardware, steal_work: bool) -> pd.DataFrame:
    keys, out, pod = sweep.keys, sweep.out, hosts.current()
    if keys.eager:
        with backend.precision(keys.precision):
            return eager.run(sweep.structures)
    specs = sweep.specs(hardware, steal_work)
    identities = [dict(entry.identity) for entry in sweep.experiments]
    plans = pod.gather([[spec.name for spec in specs], identities, keys.keep_models, keys.dry_run])
    if any(other != plans[0] for other in plans):
        raise InputError(
            "The hosts plan different trials. Give all the same command, data and kind of device."
        )
    if keys.dry_run and pod.count > 1:
        raise InputError("dry_run=true measures one host. Run it on one, without the others.")
    pod.lead(lambda: sweep.write_manifest(hardware))
    if pod.leads:
        _announce(sweep, hardware)
    else:
        _await_folder(out)
        console().print(f"This is host {pod.index} of {pod.count}. Host 0 reports.")
    with backend.precision(keys.precision):
        if keys.dry_run:
            return estimate.dry_run(specs, out, hardware, sweep.share)
        if (
            pod.count == 1 and not steal_work
        ):  # The estimate is for one host that trains all its packs.
            estimate.warn_if_long(specs, out, hardware, sweep.share)
        if keys.search == "race":
            results = racing.run(sweep.structures, out, hardware, keys)
        else:
            training.train(specs, out, hardware, keys, wait_for_others=not steal_work)
            results = _select(studies.folder.read_results(out), sweep.experiments)
    if pod.leads:
        _conclude(sweep, results)
    return results


def _await_folder(out: epath.Path) -> None:
    for _ in range(_SECONDS_TO_APPEAR):
        if (out / "manifest.json").exists():
            return
        time.sleep(1)
    raise InputError(
        f"The hosts do not share the folder {out}. Give out=gs://BUCKET/FOLDER, or a folder on a "
        "file system that all of them mount."
    )


def _conclude(sweep: Sweep, results: pd.DataFrame) -> None:
    asked = sum(len(spec.trials) for spec in sweep.structures)
    missing = asked - int((results["task"] == 0).sum())
    if missing and sweep.keys.search != "race":
        console().print(
            f"The folder lacks {missing:,} of {asked:,} trials, which other shards train. The last "
            "to finish makes the report; launch.merge joins shards from different folders."
        )
    elif sweep.request.names or sweep.request.everything:
        stored = folder.manifest_of(sweep.out)
        manifest = folder.describe(sweep.structures, None) | {"device": stored.get("device")}
        with claims.exclusive(sweep.out, "report"):
            sweep.request.answer(results, sweep.out, manifest)


def _announce(sweep: Sweep, hardware: Hardware) -> None:
    say = console().print
    say(f"Preset {sweep.preset}, on {hardware}, in {sweep.out}")
    if sweep.preset == "quick":
        say("The quick preset is a miniature. For the paper's sweep, add preset=paper.")
    for entry in sweep.experiments:
        setting, most = entry.setting, max(len(search.configs) for search in entry.searches)
        counts = {"method": len(entry.searches), "config": most, "seed": setting.seeds}
        grid = " x ".join(_count(number, noun) for noun, number in counts.items())
        length = f"{_count(setting.tasks, 'task')} of {_count(setting.steps, 'step')}"
        say(f"  {entry.name}: {grid}, {length}")
    if sweep.keys.search == "race":
        say(f"The race trains {sweep.share:.1%} of those steps.")
    if sweep.keys.shard:
        index, count = sweep.keys.shard
        own = sum(len(spec.trials) for spec in shards.deal(sweep.structures, count)[index])
        say(f"Shard {index}/{count} has {_count(own, 'trial')}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _select(stored: pd.DataFrame, experiments: Sequence[Experiment]) -> pd.DataFrame:
    """The rows of the trials that were asked for, in the order of asking."""
    asked = [trial for entry in experiments for trial in entry.trials()]
    order = pd.MultiIndex.from_tuples(asked).get_indexer(
        pd.MultiIndex.from_frame(stored[list(studies.schema.TRIAL)])
    )
    rows = stored.assign(order=order)[order >= 0].sort_values(["order", "task"])
    unused = [name for name in rows.columns if name.startswith("hp.") and rows[name].isna().all()]
    return rows.drop(columns=["order", *unused]).reset_index(drop=True)
