"""A launch's training: pack after pack, and what to do when one is interrupted."""

import logging
import time
from collections.abc import Callable, Sequence

from core.engine.checkpoint import Arrays, DamagedCheckpoint
from launch.planning import plan
from launch.planning.plan import PackSpec
from launch.runtime import hosts, signals
from launch.runtime.backend import Hardware
from launch.runtime.errors import LeaseExpired, out_of_memory
from launch.runtime.progress import Display, console
from launch.settings.keys import Keys
from launch.store.store import Store
from launch.training.lookahead import Lookahead
from launch.training.pack_queue import PackQueue
from launch.training.trainer import Trainer

_log = logging.getLogger("launch")


def train(
    specs: Sequence[PackSpec],
    store: Store,
    hardware: Hardware,
    keys: Keys,
    wait_for_others: bool = True,
    clock: Callable[[], float] = time.monotonic,
    *,
    show: Callable[[PackSpec, Arrays], None] = lambda spec, history: None,
) -> None:
    """Trains the trials of these packs that the folder lacks.

    Trials that another launch has claimed come last. With `wait_for_others`, this launch waits for
    them, and takes over if the other dies. Without, it returns once the other renews its claim.
    The hosts of a pod claim packs as separate launches do, but stop together.
    After each task, `show` is given the pack and its measures so far.

    Raises:
        Stopped: On a signal, after saving.
    """
    pod = hosts.current()
    with pod.together():
        if not pod.lead(lambda: _survey(specs, store)):
            return
    if pod.count > 1:
        store.refresh()
        specs = plan.spread(specs, pod.count)
        # Each host begins elsewhere, so that they seldom meet and each compiles few programs.
        first = pod.index * len(specs) // pod.count
        specs = [*specs[first:], *specs[:first]]
    display = Display(sum(len(spec.trials) for spec in specs), clock, quiet=not pod.leads)
    trainer = Trainer(pod, hardware, keys, store, display, clock, show)
    # The other hosts must hear of a stop before this one waits for a compilation to end.
    with signals.deferred(), display, Lookahead(hardware) as lookahead, pod.together():
        try:
            _train_packs(specs, trainer, lookahead, wait_for_others)
        finally:
            store.release()
    with pod.together():
        pod.lead(store.tidy)


def _survey(specs: Sequence[PackSpec], store: Store) -> bool:
    """Says what the folder holds already, and whether there is anything to train."""
    store.refresh()
    store.tidy()
    trials = {trial for spec in specs for trial in spec.trials}
    left, say = store.lacking(specs), console().print
    if not left:
        say(f"All {len(trials):,} trials are stored already: nothing to train.")
    if paused := left & store.checkpoints.paused().keys():
        say(f"Resuming {len(paused):,} trials from their checkpoints.")
    if again := left & store.results.trials:
        say(f"{len(again):,} stored trials kept no model, and are trained again for it.")
    return bool(left)


def _train_packs(
    specs: Sequence[PackSpec], trainer: Trainer, lookahead: Lookahead, wait_for_others: bool
) -> None:
    """Trains a pack if one is free, and otherwise waits or leaves, until none is left."""
    store, hardware = trainer.store, trainer.hardware
    queue, idle_since = PackQueue(specs, store), None
    costs = [spec.step_seconds(hardware) / len(spec.trials) for spec in specs]
    while True:
        trainer.stop_if_asked()
        claimed = queue.next()
        left = [
            (spec.stop - step) * cost
            for spec, cost in zip(specs, costs, strict=True)
            for trial in spec.trials
            if (step := store.step(spec, trial)) is not None
        ]
        trainer.display.expect(len(left), sum(left))
        if claimed:
            lookahead.compile(claimed, queue.upcoming(claimed))
            _attempt(trainer, queue, claimed)
            store.release()
            idle_since = None
            continue
        if not queue.other_claims:
            return
        if idle_since is None:
            idle_since = time.time()
            others = ", ".join(sorted({f"{c.pid} on {c.host}" for c in queue.other_claims}))
            then = "Waiting for them." if wait_for_others else "Leaving them to it, if it is alive."
            if hardware.hosts == 1:  # In a pod, the others are its own hosts.
                console().print(
                    f"Another launch (process {others}) has the remaining trials. {then}"
                )
        if not wait_for_others and all(c.renewed > idle_since for c in queue.other_claims):
            return
        queue.pause()


def _attempt(trainer: Trainer, queue: PackQueue, spec: PackSpec) -> None:
    """Trains a pack, or leaves the schedule ready to hand its trials out again."""
    try:
        trainer.run(spec)
    except DamagedCheckpoint as error:
        trainer.store.checkpoints.mark_corrupt(error)
    except LeaseExpired:
        _log.warning("This launch stood still for too long. It goes on from what is stored.")
    except Exception as error:
        if not out_of_memory(error):
            raise
        queue.halve(spec)
        _log.warning(
            "A pack of %d trials ran out of memory. It goes on in halves.", len(spec.trials)
        )
