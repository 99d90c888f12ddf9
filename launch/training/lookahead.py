"""Compiles the next packs' programs while this one trains."""

import itertools
import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Self

import jax

from core import tuning
from core.tuning import Tuning
from launch.planning import lowering
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware

_PACKS_AHEAD = 3

_log = logging.getLogger("launch")


class Lookahead:
    """One thread traces packs, and two compile what it finds, which leaves the results in JAX's
    caches. A failure is left for the pack itself to meet, since only it can report or recover.
    """

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._precision = jax.config.jax_default_matmul_precision  # pyright: ignore[reportAttributeAccessIssue]
        self._tracer, self._compilers = ThreadPoolExecutor(1), ThreadPoolExecutor(2)
        self._packs: dict[Hashable, Future[list[Future[None]]]] = {}
        self._programs: dict[Hashable, tuple[Any, Future[None]]] = {}
        self._over = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        for pool in (self._tracer, self._compilers):
            pool.shutdown(cancel_futures=True)

    def compile(self, current: PackSpec, upcoming: Iterable[PackSpec]) -> None:
        """Returns once a pack's programs are compiled, and goes on to those of the next few."""
        for spec in (current, *itertools.islice(upcoming, _PACKS_AHEAD)):
            if _key(spec) not in self._packs:
                self._packs[_key(spec)] = self._tracer.submit(self._trace, spec)
        wait(self._packs[_key(current)].result())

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
            with jax.default_matmul_precision(self._precision):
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


def _key(spec: PackSpec) -> Hashable:
    return spec.experiment.name, spec.shape
