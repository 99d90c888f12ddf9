"""Starts JAX on the machine's GPUs: one launch at a time, and never on the CPU by accident.

JAX takes three quarters of each GPU's memory, whatever else runs there. So a launch asks NVIDIA's
driver which GPUs it would get, and locks them before JAX starts.
"""

import ctypes
import logging
import os
import pathlib
import tempfile
import uuid
from typing import Any

import filelock
import jax

from core import extras
from core.errors import InputError
from launch.runtime.progress import console

_NO_GPU = (34, 100)
"""The driver's statuses CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE."""
_FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
_HELD = "PLASTICITY_BENCH_HELD_GPUS"
"""The variable that tells child processes which GPUs this one has locked, so they do not wait."""
_CPU = "To train on the CPU, set JAX_PLATFORMS=cpu."

_locks: dict[str, filelock.BaseFileLock] = {}


def start_jax() -> tuple[Any, ...]:
    """Returns this process's devices, once no other launch holds its GPUs.

    Raises:
        InputError: JAX is installed for an accelerator that is here, and cannot use it.
    """
    reserve()
    try:
        devices = tuple(jax.local_devices())
    except RuntimeError as error:
        raise InputError(f"JAX cannot start: {error} {_repair()}") from error
    if devices[0].platform == "cpu" and expected():
        if _cuda_installed():
            raise InputError(f"This machine has a GPU, but JAX found only the CPU. {_repair()}")
        logging.getLogger("launch").warning(
            "This machine has a GPU, but JAX was installed without CUDA and trains on the CPU. "
            "To use the GPU: %s",
            extras.install_command("cuda"),
        )
    return devices


def expected() -> bool:
    """Returns whether there is a GPU that the user has not ruled out, working or not."""
    if not _allowed():
        return False
    status, found = _ask_driver()
    if status is None:  # A container may have the device and lack the driver's library.
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        return not hidden and any(pathlib.Path("/dev").glob("nvidia[0-9]*"))
    return bool(found) or status not in (0, *_NO_GPU)


def visible() -> list[str]:
    """Returns the UUIDs of the GPUs that JAX would see here, in the order of CUDA's numbers."""
    return _ask_driver()[1] if _allowed() and _cuda_installed() else []


def reserve(wait: bool = True) -> None:
    """Locks the GPUs that JAX will use. They stay locked, as their memory does, until the exit."""
    if not (found := visible()) or _shares_memory():
        return
    if (chosen := jax.config.values["jax_cuda_visible_devices"]) != "all":
        found = [name for number, name in enumerate(found) if str(number) in chosen.split(",")]
    for name in sorted(set(found) - _locks.keys()):  # In one order, or two launches could deadlock.
        path = pathlib.Path(tempfile.gettempdir(), f"plasticity-bench-{os.getuid()}-{name}.lock")
        lock = filelock.FileLock(path, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            _wait_for(lock, name, wait)
        _locks[name] = lock
        os.environ[_HELD] = ",".join(_locks)


def _wait_for(lock: filelock.BaseFileLock, name: str, wait: bool) -> None:
    choices = (
        "`nvidia-smi` lists the process. Choose another GPU with CUDA_VISIBLE_DEVICES, or share "
        f"this one by starting both with {_FRACTIONS[0]}=0.4."
    )
    if name in os.environ.get(_HELD, ""):
        raise InputError(
            f"The notebook or script that started this launch holds {name}. Call launch.run "
            f"there, or restart it. {choices}"
        )
    if not wait:
        raise InputError(f"Another launch holds {name}. {choices}")
    console().print(f"Waiting for another launch, which holds {name}, to exit. {choices}")
    lock.acquire(poll_interval=0.5)


def _allowed() -> bool:
    platforms = jax.config.values["jax_platforms"]
    return not platforms or not {"cuda", "gpu"}.isdisjoint(platforms.split(","))


def _cuda_installed() -> bool:
    return extras.accelerator() in ("cuda", "cuda13")


def _shares_memory() -> bool:
    """Whether the user has left room on the GPU for a second launch."""
    try:
        return any(float(os.environ.get(name) or 1) <= 0.5 for name in _FRACTIONS)
    except ValueError as error:
        raise InputError(f"{' or '.join(_FRACTIONS)} is not a number. Give 0.4, say.") from error


def _repair() -> str:
    return (
        "JAX's own messages above give the cause. Check the driver (`nvidia-smi` for a GPU), and "
        "that no other program holds the device. If JAX and its plugin differ in version, run "
        f"`{extras.install_command(extras.accelerator() or 'cuda')}`. {_CPU}"
    )


def _ask_driver() -> tuple[int | None, list[str]]:
    """The driver's status (None without a driver) and its GPUs. It takes none of their memory.

    Unlike `nvidia-smi` and NVML, the driver follows CUDA_VISIBLE_DEVICES, as JAX does.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None, []
    count, device, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):
        return status, []
    found = []
    for number in range(count.value):
        status = driver.cuDeviceGet(ctypes.pointer(device), number)
        if status := status or driver.cuDeviceGetUuid_v2(name, device):
            return status, []
        found.append(f"GPU-{uuid.UUID(bytes=name.raw)}")
    return 0, found
