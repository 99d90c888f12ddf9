"""The hardware that JAX finds, and how it is set up."""

import contextlib
import dataclasses
import logging
import math
import os
from pathlib import Path
from typing import Any

import jax
import psutil

from launch.runtime import compilation_cache

_ALGORITHMS = {"float32": "highest", "tf32": "tensorfloat32", "bfloat16": "BF16_BF16_F32"}


@dataclasses.dataclass(frozen=True)
class Hardware:
    """The devices, with rough figures for one of them that size packs and blocks.

    The figures do not depend on the load of the moment, so that the same machine makes the same
    plan again.

    Attributes:
        memory: The bytes that a device's share of a pack may take.
        flops, bandwidth: Operations and bytes per second.
        latency: The seconds that even the smallest step takes.
        capacity: The bytes past which even one trial cannot fit.
    """

    devices: tuple[Any, ...]
    memory: float
    flops: float
    bandwidth: float
    latency: float
    capacity: float = math.inf

    def __str__(self) -> str:
        return f"{len(self.devices)} x {self.devices[0].device_kind}"


def configure(cache: bool = True) -> Hardware:
    """Sets JAX up for a sweep, wherever the user has not. Call it before anything computes."""
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        # One device per core is nearly twice as fast on small models as threads inside one.
        with contextlib.suppress(RuntimeError):  # Too late: JAX has computed something already.
            jax.config.update("jax_num_cpu_devices", _cores())
    if not cache:
        jax.config.update("jax_enable_compilation_cache", False)
    elif jax.config.values["jax_compilation_cache_dir"] is None:
        compilation_cache.enable()
    devices = tuple(jax.devices())
    if devices[0].platform == "cpu":
        # Past this size a wider pack is no faster on a CPU, and only finishes later.
        memory = min(psutil.virtual_memory().total / 4 / len(devices), 2**28)
        return Hardware(
            devices, memory, flops=5e10, bandwidth=1e10, latency=2e-5, capacity=_host_memory()
        )
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    memory, capacity = 0.7 * (limit or 2**33), limit or math.inf
    return Hardware(devices, memory, flops=2e13, bandwidth=1e12, latency=1e-4, capacity=capacity)


def precision(name: str) -> contextlib.AbstractContextManager[Any]:
    """Runs matrix products and convolutions at a precision that the `precision` key names."""
    if name != "float32" and jax.default_backend() == "cpu":
        logging.getLogger("launch").warning("A CPU computes precision=%s in float32.", name)
    return jax.default_matmul_precision(_ALGORITHMS[name])


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _host_memory() -> float:
    """The machine's memory, or the lower limit that `ulimit -v` or a control group sets."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, AttributeError):  # Only Linux has these.
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        for group in (Path(own), *Path(own).parents):
            with contextlib.suppress(OSError, ValueError):
                limits.append(int(Path(f"/sys/fs/cgroup{group}/memory.max").read_text()))
    return min(limit for limit in limits if limit > 0)
