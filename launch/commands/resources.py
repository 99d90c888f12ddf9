"""What the shards of `launch.slurm` get: host memory from Slurm, or GPUs of this machine."""

import math
import os
from collections.abc import Sequence

from core.errors import InputError
from launch.planning.plan import HOST_COPIES, PackSpec
from launch.runtime import gpus
from launch.runtime.progress import console

_GIB = 2**30
_PROCESS = 4 * _GIB
"""Python, JAX and the compiler."""
_PER_GPU = 2 * _GIB
"""CUDA's libraries and buffers on the host."""
_STATE_PER_GPU = 6 * _GIB
"""The cap on trial state per GPU that memory is requested for. A larger sweep gets more packs."""
_PACK_PER_CORE = 2**28
_REPORT_ROW = 1000


def memory(structures: Sequence[PackSpec], gpu_count: int, cpus: int) -> int:
    """Returns the gibibytes of host memory that one shard of a sweep needs.

    A launch leaves room for `HOST_COPIES` of a pack within its memory limit.
    """
    if gpu_count:
        pack = max(
            min(len(spec.trials) * spec.state_bytes, gpu_count * _state_per_gpu(spec))
            for spec in structures
        )
    else:
        pack = cpus * max(_PACK_PER_CORE, *(spec.peak_bytes for spec in structures))
    arrays = (spec.experiment.examples.inputs for spec in structures)
    inputs = {id(array): array.nbytes for array in arrays}  # Settings share their data.
    rows = sum(len(spec.trials) * spec.experiment.setting.tasks for spec in structures)
    # Reading and splitting a data set holds up to three copies of it.
    rest = _PROCESS + gpu_count * _PER_GPU + 3 * sum(inputs.values()) + _REPORT_ROW * rows
    return math.ceil((HOST_COPIES * pack + rest) / _GIB)


def local_gpus(shards: int, each: int) -> list[str | None]:
    """Returns CUDA_VISIBLE_DEVICES for each shard that runs on this machine.

    submitit would give every shard the first GPUs, even those that the user has hidden.
    """
    if not each:
        return [None] * shards
    found = len(gpus.visible())
    if found < each:
        raise InputError(
            f"Each shard asks for gpus={each}, and JAX can use {found} on this machine. Give "
            f"gpus={found}, or find the cause with `python -m launch.check`."
        )
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = listed.split(",") if listed else [str(number) for number in range(found)]
    groups = [",".join(names[first : first + each]) for first in range(0, found - each + 1, each)]
    if len(groups) < shards:
        console().print(f"This machine has GPUs for {len(groups)} of the shards. The others wait.")
    return [groups[index % len(groups)] for index in range(shards)]


def _state_per_gpu(spec: PackSpec) -> int:
    return max(_STATE_PER_GPU, spec.state_bytes)
