"""A launch from end to end: settings, trials, packs, the results table, the report."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath

import studies
from core.errors import InputError
from launch.planning import (
    checks,
    corrections,
    estimate,
    experiment,
    limits,
    own_code,
    plan,
    provenance,
    shards,
    unused,
)
from launch.planning.experiment import Experiment, Loader
from launch.planning.plan import PackSpec
from launch.planning.request import Request
from launch.reporting import analysis, report
from launch.runtime import backend, hosts, signals
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings.keys import Keys, check
from launch.store import files, folder, models, rebuild
from launch.store.store import Store
from launch.training import eager, searches, timing, training
from launch.training.search import Search
from studies.store.corrections import Names, resolved
from studies.store.manifest import Manifest
from studies.text.wording import count

_TF32 = (
    "A new folder on an accelerator gets precision=tf32, which uses its matrix units. For full "
    "float32, give precision=float32 and another out=."
)


def run(**keys: Any) -> pd.DataFrame:
    """Trains the trials that the folder lacks, and returns the rows of all that were asked for.

    It takes the keys of `python -m launch.tpu`, with `hp` as a dictionary, and writes a report
    only if `study` is given. Calling it again resumes.

        results = launch.run(methods=["online", "cbp"], hp={"lr": [0.1, 0.01]}, out="runs/demo")

    Raises:
        InputError: A key, a value or a file is wrong.
        Stopped: A signal arrived, and the work so far is saved.
    """
    return execute(check(keys), default_study="none", return_rows=True)


def execute(
    keys: Keys, default_study: str, steal_work: bool = False, return_rows: bool = False
) -> pd.DataFrame:
    """Does what `run` and the command lines have in common.

    With `steal_work`, a shard that has finished goes on to the trials of other shards that no
    launch is at, and leaves the rest to those who are. Without `return_rows`, the stored rows are
    read only for a report, and the table that is returned may be empty.
    """
    request = Request.of(keys.study, searches.default_study(keys, default_study))
    try:
        with signals.immediate():
            if keys.results is not None:
                return analysis.analyse(keys, request)
            hosts.connect(detect=keys.distributed)
            hardware = backend.configure(deterministic=keys.deterministic)
            with hosts.current().together(), backend.single_threaded_blas():
                sweep = Launch.of(keys, request, hardware.accelerated, new_versions=not steal_work)
                return _launch(sweep, hardware, steal_work, return_rows)
    except studies.InputError as error:
        raise InputError(str(error)) from error


@dataclasses.dataclass(frozen=True)
class Launch:
    """What some keys ask for, whatever the hardware.

    Attributes:
        structures: Its full grid of trials, in packs that are not yet sized for a device.
        search: Says which trials are trained.
        own: The digests of the user's own classes, and the new names of edited methods.
        notes: What was chosen for the user.
        gaps: What is asked for and the stored trials lack, once the sweep is registered.
    """

    keys: Keys
    request: Request
    preset: str
    out: epath.Path
    experiments: list[Experiment]
    structures: list[PackSpec]
    search: Search
    own: own_code.Identified
    notes: list[str]
    gaps: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(
        cls,
        keys: Keys,
        request: Request,
        accelerated: bool = False,
        load: Loader | None = None,
        new_versions: bool = True,
    ) -> "Launch":
        """Reads the data and checks the keys. It writes nothing.

        Without `new_versions`, a method that was edited since the folder last saw it is refused.
        """
        unused.refuse(keys)
        kind = searches.kind(keys)
        preset = request.preset(keys)
        out = folder.locate(keys.out or f"runs/{preset}")
        stored = folder.stored_manifest(out)
        if keys.paired is None:
            keys = dataclasses.replace(keys, paired=stored.paired)
        settings = request.settings(preset, keys)
        notes = []
        if keys.precision is None:
            known = (stored.settings.get(experiment.setting_name(it)) for it in settings)
            kept = next((it.get("precision") for it in known if it), stored.precision)
            keys = dataclasses.replace(keys, precision=kept or ("float32", "tf32")[accelerated])
            notes += [_TF32] if accelerated and not kept else []
        limits.check_counts(settings, keys.hp or {})
        given = dataclasses.replace(keys, start=rebuild.starting_point(keys))
        experiments = experiment.prepare(settings, given, load, stored.settings)
        notes += dict.fromkeys(note for it in experiments for note in it.stream.notes)
        unused.warn(keys, experiments)
        # Before tracing, which may change a user's globals.
        own = own_code.identify(experiments, stored, new_versions, None if keys.eager else out)
        experiments = own.experiments
        if keys.labels:  # A label follows its method through an edit.
            moved = {
                new: keys.labels[old] for old, new in own.renamed.items() if old in keys.labels
            }
            keys = dataclasses.replace(keys, labels=moved | keys.labels)
        structures = list(plan.structures(experiments))
        search = kind(structures, keys)
        search.check_shards(keys.shard[1] if keys.shard else 1)
        return cls(keys, request, preset, out, experiments, structures, search, own, notes)

    @property
    def trial_count(self) -> int:
        """How many trials it has."""
        return sum(len(spec.trials) for spec in self.structures)

    def store(self) -> Store:
        """Returns its folder, in which a trial is finished once it has all that is to be kept."""
        kept = models.kept_steps(self.experiments, self.keys.keep_models)
        checked = resolved(folder.stored_manifest(self.out), self.own.verdicts)
        return Store(self.out, kept, Names(checked.renamed))

    def register(self, store: Store, hardware: Hardware | None) -> bool:
        """Enters the sweep in its folder after checking it, and returns whether it may train."""
        stored = folder.stored_manifest(self.out)
        store.refresh()
        if missing := self.search.beyond_grid or bool(store.lacking(self.structures)):
            limits.check_sizes(self.structures, hardware)
            checks.check_own(self.structures)
        manifest = provenance.describe(self.structures, stored, store.results.trials).replace(
            code=self.own.code,
            outputs=self.own.produced,
            device=str(hardware) if hardware and missing else "",
        )

        def entered(current: Manifest) -> Manifest:
            checked = corrections.entered(current, self.own.verdicts, manifest)
            return folder.combine(checked, manifest, self.out)

        combined = entered(stored)
        self.gaps[:] = unused.lacking(self.experiments, store.recorded())
        for note in self.gaps:  # Before a study that needs them is refused.
            console().print(note)
        if self.request.reported:
            folder.check_report(self.out, self.request.reported)
        if missing:
            report.check_answerable(
                self.request, self.search.reported(), self.keys, store.results.columns, manifest
            )
        for note in (
            *self.notes,
            *own_code.notes(self.own, stored),
            *studies.store.corrections.notes(combined),
            *studies.store.folder.notes(self.out, manifest),
        ):
            console().print(note)
        if self.keys.dry_run:
            return missing
        if missing:
            manifest = provenance.requested(manifest, self.keys, self.preset)
        if missing or self.request.reported:
            manifest = manifest.replace(flops=provenance.step_flops(self.structures, stored.flops))
        # A finished sweep is also read from a folder that cannot be written.
        optional = not missing and combined.renamed == stored.renamed
        with contextlib.suppress(files.CannotWriteError) if optional else contextlib.nullcontext():
            folder.update_manifest(self.out, entered)
        return missing

    def packs(
        self, wholes: Sequence[PackSpec], hardware: Hardware, steal_work: bool = False
    ) -> list[PackSpec]:
        """Returns this launch's part of a round, sized for the hardware and in training order."""
        if self.keys.shard and not self.keys.in_rounds:
            index, total = self.keys.shard
            dealt = shards.deal(wholes, total)
            others = [spec for shard in dealt[index + 1 :] + dealt[:index] for spec in shard]
            wholes = dealt[index] + (others if steal_work else [])
        return [spec for whole in wholes for spec in plan.fit(whole, hardware)]

    def specs(self, hardware: Hardware) -> list[PackSpec]:
        """Returns packs of every kind that this launch may train."""
        stages = self.search.forecast(None, hardware, most=True)
        return [spec for it in stages for spec in self.packs(it.specs, hardware)]

    def work(self, store: Store, hardware: Hardware, most: bool) -> list[estimate.Work]:
        """Returns the least or the most that this launch has left to train."""
        paused = store.checkpoints.paused()
        return [
            estimate.remaining(
                stage._replace(specs=self.packs(stage.specs, hardware)), store.finished, paused
            )
            for stage in self.search.forecast(store, hardware, most)
        ]


def _launch(sweep: Launch, hardware: Hardware, steal_work: bool, return_rows: bool) -> pd.DataFrame:
    keys, out, pod = sweep.keys, sweep.out, hosts.current()
    backend.check_precision(keys.precision, hardware)
    if keys.eager:
        limits.check_sizes(sweep.structures, hardware)
        with backend.precision(keys.precision):
            return eager.run(sweep.structures)
    if keys.dry_run and pod.count > 1:
        raise InputError("dry_run=true measures one host. Run it on one, without the others.")
    identities = [dict(entry.identity) for entry in sweep.experiments]
    _agree(sweep.structures, identities, sweep.own.code, keys.keep_models)
    store = sweep.store()
    missing = pod.lead(lambda: sweep.register(store, hardware))
    if pod.leads:
        _announce(sweep, hardware)
    else:
        folder.await_manifest(out)
        console().print(f"This is host {pod.index} of {pod.count}. Host 0 reports.")
    with backend.precision(keys.precision):
        if missing:
            hardware = timing.tuned(sweep.structures, sweep.search.share, store, hardware, keys)
        if keys.dry_run:
            least = sweep.work(store, hardware, most=False) if missing else []
            most = sweep.work(store, hardware, most=True) if missing else []
            return estimate.dry_run(least, most, _own_trials(sweep), hardware)
        # The estimate is for one host that trains all its packs.
        if missing and pod.count == 1 and not steal_work:
            estimate.warn_if_long(sweep.work(store, hardware, most=False), hardware)
        idle = True
        for wholes in sweep.search.rounds(store, hardware):
            # Sizing packs traces every model, which a finished sweep is spared.
            specs = sweep.packs(wholes, hardware, steal_work) if missing else wholes
            _agree(specs)
            training.train(specs, store, hardware, keys, wait_for_others=not steal_work)
            idle = False
    if idle and pod.leads:
        store.tidy()
        console().print("All trials of this search are stored already: nothing to train.")
    store.refresh()
    if (missing := sweep.search.missing(store)) and pod.leads:
        console().print(
            f"The folder lacks {missing:,} of {sweep.trial_count:,} trials, which other shards "
            "train. The last to finish makes the report; launch.merge joins shards from different "
            "folders."
        )
    if not return_rows and (missing or not sweep.request.reported):
        return pd.DataFrame()
    return _conclude(sweep, sweep.search.rows(store), complete=not missing)


def _own_trials(sweep: Launch) -> int:
    """Counts the trials of the full grid, or of this launch's shard of it."""
    if not sweep.keys.shard:
        return sweep.trial_count
    index, total = sweep.keys.shard
    return sum(len(spec.trials) for spec in shards.deal(sweep.structures, total)[index])


def _agree(specs: Sequence[PackSpec], *rest: Any) -> None:
    plans = hosts.current().gather([[spec.name for spec in specs], *rest])
    if any(other != plans[0] for other in plans):
        raise InputError(
            "The hosts plan different trials. Give all the same command, data and kind of device."
        )


def _conclude(sweep: Launch, table: pd.DataFrame, complete: bool = True) -> pd.DataFrame:
    """Adds to the rows what studies need to know of the sweep, and makes the report."""
    stored = folder.manifest_of(sweep.out)
    manifest = provenance.describe(sweep.structures, stored)
    manifest = provenance.requested(manifest, sweep.keys, sweep.preset).replace(
        settled=sweep.search.record(),
        flops=stored.flops,
        device=stored.device,
        version=stored.version,
        versions=stored.versions,
    )
    table.attrs = {
        "manifest": manifest.entries(),
        "analysis": sweep.keys.analysis,
        "notes": [*studies.store.folder.notes(sweep.out, manifest), *sweep.gaps],
    }
    if complete and sweep.request.reported and hosts.current().leads:
        report.answer(sweep.request, table, sweep.out)
    return table


def _announce(sweep: Launch, hardware: Hardware) -> None:
    say = console().print
    say(f"Preset {sweep.preset}, on {hardware}, in {sweep.out}")
    if sweep.preset == "quick":
        say("The quick preset is a miniature. For the paper's sweep, add preset=paper.")
    for entry in sweep.experiments:
        setting, most = entry.setting, max(len(search.configs) for search in entry.searches)
        counts = {"method": len(entry.searches), "config": most, "seed": setting.seeds}
        grid = " x ".join(count(number, noun) for noun, number in counts.items())
        length = f"{count(setting.tasks, 'task')} of {count(setting.steps, 'step')}"
        say(f"  {entry.name}: {grid}, {length}")
    for line in sweep.search.announcement():
        say(line)
    if sweep.keys.shard:
        index, total = sweep.keys.shard
        say(f"Shard {index}/{total} has {count(_own_trials(sweep), 'trial')}.")
