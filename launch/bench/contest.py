"""Times implementations in alternation, so that a drift in the machine's speed hits all alike."""

import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import jax

Contender = Callable[[float], float]
"""An implementation to time: it works for at least the given seconds, and returns its rate."""

Result = TypeVar("Result")


def alternate(contenders: Mapping[str, Contender], rounds: int, seconds: float) -> dict[str, float]:
    """Each contender's median rate over some rounds, in which they take turns."""
    rates = [{name: run(seconds) for name, run in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(found[name] for found in rates) for name in contenders}


def repeated(action: Callable[[], object], work: float, wait: Callable[[], object]) -> Contender:
    """Returns a contender that repeats `action`, worth `work` each. It runs now, to compile."""

    def run(seconds: float) -> float:
        began, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - began < seconds:
            action()
            calls += 1
        wait()
        return calls * work / (time.perf_counter() - began)

    run(0)
    return run


def isolated(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function in a process of its own, so that its peak memory is its own too."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes() -> int:
    """The most memory that an accelerator has used so far; on a CPU, that this process has."""
    if peak := (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
        return peak
    import resource  # Windows has none, and can still import the package.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
