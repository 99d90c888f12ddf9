"""A launch before it trains: its trials, and their entry in the sweep's folder."""

import contextlib
import dataclasses
from collections.abc import Sequence

from etils import epath

import studies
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
from launch.reporting import report
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import files, folder, models, rebuild
from launch.store.store import Store
from launch.tracking import following
from launch.training import searches
from launch.training.search import Search
from studies.store.corrections import Names, resolved
from studies.store.manifest import Manifest

_TF32 = (
    "A new folder on an accelerator gets precision=tf32, which uses its matrix units. For full "
    "float32, give precision=float32 and another out=."
)


@dataclasses.dataclass(frozen=True)
class Launch:
    """The trials and studies that a launch's keys ask for, before they are fitted to hardware.

    Attributes:
        structures: Its full grid of trials, in packs that are not yet sized for a device.
        search: Says which trials are trained.
        own: The digests of the user's own classes, and the new names of edited methods.
        notes: Messages on the choices that were made for the user.
        gaps: Messages on requested measures that stored trials lack. `register` fills it.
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
    trackers: tuple[str, ...]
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
        keys = searches.completed(keys)
        unused.refuse(keys)
        kind, trackers = searches.kind(keys), following.chosen(keys)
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
        structures = list(plan.structures(experiments))
        search = kind(structures, keys)
        search.check_shards(keys.shard[1] if keys.shard else 1)
        return cls(
            keys, request, preset, out, experiments, structures, search, own, notes, trackers
        )

    @property
    def trial_count(self) -> int:
        """How many trials it has."""
        return sum(len(spec.trials) for spec in self.structures)

    def store(self) -> Store:
        """Returns the folder's store, where a trial is finished once its rows and models are in."""
        kept = models.kept_steps(self.experiments, self.keys.keep_models)
        checked = resolved(folder.stored_manifest(self.out), self.own.verdicts)
        return Store(self.out, kept, Names(checked.renamed))

    def register(self, store: Store, hardware: Hardware | None) -> bool:
        """Checks the sweep, adds it to the manifest, and returns whether trials may be missing."""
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
            folder.check_report(self.out, self.request.reported, self.keys.report)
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
