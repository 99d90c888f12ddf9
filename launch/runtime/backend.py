"""The hardware that JAX finds, and how it is set up."""

import contextlib
import dataclasses
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil
import threadpoolctl

from core import tuning
from core.errors import InputError
from core.tuning import Tuning
from launch.runtime import compilation_cache, gpus

_ALGORITHMS = {"float32": "highest", "tf32": "tensorfloat32", "bfloat16": "BF16_BF16_F32"}
_REPEATABLE = ("--xla_gpu_exclude_nondeterministic_ops=true", "--xla_gpu_autotune_level=0")
_GIB = 2**30
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


class Packing(NamedTuple):
    """How a setting's trials share a device, where a timing on that device has decided it."""

    trials_per_device: int
    convolutions_in_turn: bool


@dataclasses.dataclass(frozen=True)
class Hardware:
    """One host's devices, with rough figures for one of them that size packs and blocks.

    The figures do not depend on the load of the moment, so that the same machine makes the same
    plan again.

    Attributes:
        memory: The bytes that a device's share of a pack may take.
        flops: Operations per second.
        bandwidth: Bytes per second to and from memory.
        latency: The seconds that even the smallest step takes.
        capacity: The bytes past which even one trial cannot fit.
        tuning: How programs are written for these devices.
        hosts: How many such hosts the launch has.
        packing: For each setting that has been timed, what was quickest.
        fused: The programs that were quicker under `Tuning.fuser`, and gave the same results.
        host_memory: The bytes that the process may use on its host.
    """

    devices: tuple[Any, ...]
    memory: float
    flops: float
    bandwidth: float
    latency: float
    capacity: float = math.inf
    tuning: Tuning = tuning.CPU
    hosts: int = 1
    packing: Mapping[str, Packing] = dataclasses.field(default_factory=dict)
    fused: frozenset[str] = frozenset()
    host_memory: float = math.inf

    def __str__(self) -> str:
        return f"{self.hosts * len(self.devices)} x {self.devices[0].device_kind}"

    @property
    def accelerated(self) -> bool:
        """Whether the devices are other than CPUs."""
        return self.devices[0].platform != "cpu"

    def tuning_for(self, setting: str) -> Tuning:
        """Returns the tuning of one setting's programs."""
        if setting not in self.packing:
            return self.tuning
        in_turn = self.packing[setting].convolutions_in_turn
        return dataclasses.replace(self.tuning, convolutions_in_turn=in_turn)

    def with_packing(self, packing: Mapping[str, Mapping[str, Any]]) -> "Hardware":
        """Returns this hardware with a manifest's `packing` for its kind of device."""
        try:
            stored = packing.get(self.devices[0].device_kind, {})
            found = {name: Packing(**choice) for name, choice in stored.items()}
            if not all(type(it.trials_per_device) is int and it[0] > 0 for it in found.values()):
                raise TypeError
        except (AttributeError, TypeError) as error:
            raise InputError(
                'The "packing" in the folder\'s manifest.json is damaged. Delete that entry.'
            ) from error
        return dataclasses.replace(self, packing=found)


def configure(cache: bool = True, deterministic: bool = False) -> Hardware:
    """Sets JAX up for a sweep, wherever the user has not. Call it before anything computes."""
    if deterministic:
        _ask_for_repeatable_kernels()
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.values["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in flags:
        # One device per core is nearly twice as fast on small models as threads inside one.
        with contextlib.suppress(RuntimeError):  # Too late: JAX has computed something already.
            jax.config.update("jax_num_cpu_devices", _cores())
    if not cache:
        jax.config.update("jax_enable_compilation_cache", False)
    else:
        compilation_cache.enable()
    devices = gpus.start_jax()
    if devices[0].platform == "cpu":
        # Past this size a wider pack is no faster on a CPU, and only finishes later.
        memory = min(psutil.virtual_memory().total / 4 / len(devices), 2**28)
        found = Hardware(devices, memory, 5e10, 1e10, latency=2e-5, capacity=_host_memory())
    else:
        found = accelerator(devices, (devices[0].memory_stats() or {}).get("bytes_limit"))
        found = dataclasses.replace(found, host_memory=max(_host_memory() // _GIB, 1) * _GIB)
    return dataclasses.replace(found, tuning=tuning.current(), hosts=jax.process_count())


def accelerator(devices: Sequence[Any], limit: float | None) -> Hardware:
    """Describes GPUs or TPUs, of whose memory JAX may use `limit` bytes each."""
    # Whole gibibytes, so that the few megabytes by which drivers differ change no plan.
    memory = 0.7 * (8 * _GIB if limit is None else limit // _GIB * _GIB or limit)
    chosen = tuning.for_platform(devices[0].platform)
    return Hardware(tuple(devices), memory, 2e13, 1e12, 1e-4, limit or math.inf, chosen)


def check_precision(name: str | None, hardware: Hardware) -> None:
    """Refuses a precision that the devices lack."""
    device = hardware.devices[0]
    # AMD's GPUs give a name here, and other devices nothing.
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    if name == "bfloat16" and major.isdecimal() and int(major) < 8:
        raise InputError(
            f"precision=bfloat16 needs an Ampere GPU or a newer one, and this is a "
            f"{device.device_kind}. Use precision=float32, in a new folder if this one has trials."
        )


@contextlib.contextmanager
def precision(name: str | None, hardware: Hardware | None = None) -> Iterator[None]:
    """Runs matrix products and convolutions at a precision that the `precision` key names."""
    name = name or "float32"
    accelerated = hardware.accelerated if hardware else jax.default_backend() != "cpu"
    if name != "float32" and not accelerated:
        logging.getLogger("launch").warning("A CPU computes precision=%s in float32.", name)
    with jax.default_matmul_precision(_ALGORITHMS[name]):
        yield


def single_threaded_blas() -> contextlib.AbstractContextManager[Any]:
    """Keeps LAPACK to one thread. On cores that are busy training, more would only spin."""
    import scipy.linalg  # noqa: F401  JAX takes its LAPACK from there, and it must be loaded.

    return threadpoolctl.threadpool_limits(1, user_api="blas")


def _ask_for_repeatable_kernels() -> None:
    from jax._src.xla_bridge import backends_are_initialized  # JAX has no public name for it.

    flags = os.environ.get("XLA_FLAGS", "").split()
    if not (missing := [flag for flag in _REPEATABLE if flag not in flags]):
        return
    if not backends_are_initialized():
        os.environ["XLA_FLAGS"] = " ".join(flags + missing)
    elif jax.default_backend() == "gpu":
        raise InputError(
            "deterministic=true comes too late: JAX has started already. Restart Python, and "
            f'launch before anything else uses JAX, or set XLA_FLAGS="{" ".join(_REPEATABLE)}".'
        )


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _host_memory() -> float:
    """The machine's memory, or the lower limit of `ulimit -v`, a control group or Slurm."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, AttributeError):  # Only Linux has these.
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            # Version 2 of control groups names no controller. Many clusters still have version 1.
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (Path(own), *Path(own).parents):
                with contextlib.suppress(OSError, ValueError):
                    limits.append(
                        int((_CONTROL_GROUPS / f"./{controllers}{group}/{file}").read_text())
                    )
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdecimal():
        limits.append(int(megabytes) * 2**20)
    return min(limit for limit in limits if limit > 0)
