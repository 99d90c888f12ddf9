"""Compiles the next packs' programs while this one trains."""

import itertools
import logging
import threading
from collections.abc import Callable, Collection, Hashable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Self

import jax

from core import tuning
from core.tuning import Tuning
from launch.planning import lowering
from launch.planning.plan import PackSpec
from launch.runtime import cli, compilation_cache, hosts, signals
from launch.runtime.backend import Hardware

_PACKS_AHEAD = 3
_GRACE_SECONDS = 3
"""How long a stop waits for the compilations that are under way."""

_log = logging.getLogger("launch")


class Lookahead:
    """Compiles packs' programs in the background, which leaves the results in JAX's caches.

    One thread traces and two compile. Errors are ignored here: the pack meets them again when it
    trains, and can then report them or recover.
    """

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._precision = jax.config.jax_default_matmul_precision  # pyright: ignore[reportAttributeAccessIssue]
        self._tracer, self._compilers = (ThreadPoolExecutor(n, cli.COMPILING) for n in (1, 2))
        self._packs: dict[Hashable, Future[list[Future[None]]]] = {}
        self._programs: dict[Hashable, tuple[Any, Future[None]]] = {}
        self._over = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for pool in (self._tracer, self._compilers):
            pool.shutdown(wait=False, cancel_futures=True)
        # `wait` would never count a job that was cancelled in the queue as done.
        running = [job for job in self._jobs() if not job.cancelled()]
        # XLA cannot be interrupted, and a compilation may outlast Slurm's warning.
        if _finished(running) or not wait(running, _GRACE_SECONDS).not_done:
            self._tracer.shutdown()
            self._compilers.shutdown()

    def compile(self, current: PackSpec, upcoming: Iterable[PackSpec]) -> None:
        """Compiles a pack's programs, and goes on to those of the next few in the background.

        It returns early if the launch is asked to stop.
        """
        # A trace starts compilations, so the traces must end before all jobs are known.
        crowded = compilation_cache.is_crowded()
        if crowded and _finished(self._packs.values()) and _finished(self._jobs()):
            self._packs.clear()
            self._programs.clear()
            compilation_cache.unload()
        for spec in (current, *itertools.islice(upcoming, _PACKS_AHEAD)):
            if _key(spec) not in self._packs:
                self._packs[_key(spec)] = self._tracer.submit(self._trace, spec)
        if _finished([traced := self._packs[_key(current)]]):
            _finished(traced.result())

    def _jobs(self) -> list[Future[Any]]:
        return [*self._packs.values(), *(job for _, job in list(self._programs.values()))]

    def _trace(self, spec: PackSpec) -> list[Future[None]]:
        compiling = []

        def found(_name: str, key: Hashable, lower: Callable[[], Any]) -> Any:
            if self._over.is_set():
                raise CancelledError
            if key not in self._programs:
                lowered, chosen = lower(), self._hardware.tuning_for(spec.experiment.name)
                job = self._compilers.submit(self._compile, lowered, chosen)
                self._programs[key] = lowered.out_info, job
            results, job = self._programs[key]
            compiling.append(job)
            return results

        try:
            with jax.default_matmul_precision(self._precision), tuning.use(self._hardware.tuning):
                pack = lowering.abstract_pack(spec, self._hardware, found)
                for block in lowering.distinct_blocks(spec, self._hardware, tasks=1):
                    lowering.lower(pack, block)
        except Exception:
            _log.debug("Could not compile %s ahead.", spec.method.name, exc_info=True)
        return compiling

    def _compile(self, lowered: Any, chosen: Tuning) -> None:
        # These settings belong to a thread, and are part of the key under which JAX caches.
        with jax.default_matmul_precision(self._precision), tuning.use(chosen):
            lowered.compile()


def _finished(jobs: Collection[Future[Any]]) -> bool:
    """Waits for the jobs. False if a signal or another host asks the launch to stop first."""
    while wait(jobs, timeout=0.2).not_done:
        if signals.requested() or hosts.current().recalled():
            return False
    return True


def _key(spec: PackSpec) -> Hashable:
    return spec.experiment.name, spec.shape
