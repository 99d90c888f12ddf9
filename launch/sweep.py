"""A launch from end to end: settings, trials, packs, the results table, the report."""

import inspect
from collections.abc import Sequence
from typing import Any

import pandas as pd

import studies
from core.errors import InputError
from launch.planning import estimate, limits, overview, provenance, shards
from launch.planning.plan import PackSpec
from launch.planning.request import Request
from launch.prepared import Launch
from launch.reporting import analysis, report
from launch.runtime import backend, hosts, signals
from launch.runtime.backend import Hardware
from launch.runtime.progress import console
from launch.settings.keys import Keys, describe
from launch.settings.parsing import check
from launch.store import folder
from launch.store.store import Store
from launch.tracking.following import Ending, Tracking
from launch.training import eager, searches, timing, training
from studies.text.wording import count


def run(**keys: Any) -> pd.DataFrame:
    """Trains a sweep's trials, stores them in its folder, and returns the results table.

    Trials that the folder holds already are not trained again, so calling it again resumes. It
    writes a report only if `study` is given.

    Args:
        **keys: The keys of `python -m launch.tpu` as Python values, with `hp` as a dictionary.
            `help(launch.run)` lists them all.

    Returns:
        The rows of all trials that were asked for, one per trial and task, in the columns of
            `studies.schema`. With `dry_run=True` it is the estimated cost of each pack of trials
            instead, and with `results=` the rows that were analysed.

    Raises:
        InputError: A key, a value or a file is wrong.
        Stopped: A signal arrived, and the work so far is saved.

    Example:
        ```python
        import launch

        results = launch.run(methods=["online", "cbp"], hp={"lr": [0.1, 0.01]}, out="runs/demo")
        results.groupby(["setting", "method"])["test_accuracy"].mean()
        ```
    """
    return execute(check(keys), default_study="none", return_rows=True)


# Appended here, so that `help` and `--help` list the keys from one source.
run.__doc__ = (
    f"{inspect.getdoc(run)}\n\n"
    "Keys (`python -m launch.tpu --help` adds their defaults and the built-in names):\n"
    f"{describe(headings={}, names={})}"
)


def execute(
    keys: Keys, default_study: str, steal_work: bool = False, return_rows: bool = False
) -> pd.DataFrame:
    """Does what `run` and the command lines have in common.

    With `steal_work`, a shard that has finished goes on to other shards' unclaimed trials, and
    does not wait for the claimed ones. Without `return_rows`, the stored rows are read only for a
    report, and the table that is returned may be empty.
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
            console().print("\n".join(overview.search_spaces(sweep.experiments)))
            least = sweep.work(store, hardware, most=False) if missing else []
            most = sweep.work(store, hardware, most=True) if missing else []
            return estimate.dry_run(least, most, _own_trials(sweep), hardware)
    with Tracking(sweep.trackers if pod.leads else (), out, keys) as tracking:
        with backend.precision(keys.precision):
            _train(sweep, store, hardware, missing, steal_work, tracking)
        store.refresh()
        if (missing := sweep.search.missing(store)) and pod.leads:
            console().print(
                f"The folder lacks {missing:,} of {sweep.trial_count:,} trials, which other shards "
                "train. The last to finish makes the report; launch.merge joins shards from "
                "different folders."
            )
        if not return_rows and (missing or not sweep.request.reported):
            return pd.DataFrame()
        table = _described(sweep, sweep.search.rows(store))
        if not missing and sweep.request.reported and pod.leads:
            written = report.answer(sweep.request, table, out)
            tracking.ending = Ending(True, written, sweep.request.reported)
        return table


def _train(
    sweep: Launch,
    store: Store,
    hardware: Hardware,
    missing: bool,
    steal_work: bool,
    tracking: Tracking,
) -> None:
    """Trains the rounds of the search."""
    pod, idle = hosts.current(), True
    # The estimate is for one host that trains all its packs.
    if missing and pod.count == 1 and not steal_work:
        estimate.warn_if_long(sweep.work(store, hardware, most=False), hardware)
    for wholes in sweep.search.rounds(store, hardware):
        # Sizing packs traces every model, which a finished sweep is spared.
        specs = sweep.packs(wholes, hardware, steal_work) if missing else wholes
        _agree(specs)
        training.train(
            specs, store, hardware, sweep.keys, wait_for_others=not steal_work, show=tracking.show
        )
        idle = False
    if idle and pod.leads:
        store.tidy()
        console().print("All trials of this search are stored already: nothing to train.")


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


def _described(sweep: Launch, table: pd.DataFrame) -> pd.DataFrame:
    """Adds to the rows what studies need to know of the sweep."""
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
    return table


def _announce(sweep: Launch, hardware: Hardware) -> None:
    say = console().print
    say(f"Preset {sweep.preset}, on {hardware}, in {sweep.out}")
    if sweep.preset == "quick":
        say("The quick preset is a miniature. For the paper's sweep, add preset=paper.")
    for entry in sweep.experiments:
        say("\n".join(overview.sizes(entry)))
    for line in sweep.search.announcement():
        say(line)
    if sweep.keys.shard:
        index, total = sweep.keys.shard
        say(f"Shard {index}/{total} has {count(_own_trials(sweep), 'trial')}.")
