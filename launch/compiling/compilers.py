"""Loads a TPU's or a GPU's compiler, which gives devices that compile and cannot run."""

import importlib.util
import logging
import os
import shutil
from typing import Any

import jax
from jax.experimental import topologies

from core.errors import InputError
from launch.compiling.accelerators import Accelerator

# Without these, libtpu asks a cloud's metadata server what it runs on, and reports its uptime.
_OFFLINE_TPU = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
    "ENABLE_RUNTIME_UPTIME_TELEMETRY": "0",
    "TPU_LOG_DIR": "disabled",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


def devices(target: Accelerator) -> tuple[Any, ...]:
    """Returns a target's devices. Call it before anything else uses JAX.

    Raises:
        InputError: The compiler is not installed.
    """
    _require(target.platform)
    os.environ.update(_OFFLINE_TPU, JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    # The plugins complain of the device that they do not find.
    logging.getLogger("jax._src.xla_bridge").setLevel(logging.CRITICAL)
    if target.platform == "tpu":
        os.environ["TPU_ACCELERATOR_TYPE"] = target.kind
        return tuple(topologies.get_topology_desc(target.description, "tpu").devices)
    jax.devices()  # Registers the plugin.
    found = topologies.get_topology_desc(
        platform="cuda", topology="1x1x1", target_config=target.description
    )
    return tuple(found.devices)


def options(target: Accelerator, deterministic: bool) -> dict[str, Any]:
    """Returns the compiler's options. Without a GPU nothing can be timed, so cuBLAS multiplies."""
    if target.platform == "tpu":
        return {}
    return {
        "xla_gpu_autotune_level": 0,
        "xla_gpu_enable_triton_gemm": False,
        "xla_gpu_exclude_nondeterministic_ops": deterministic,
    }


def _require(platform: str) -> None:
    version = jax.__version__
    if platform == "tpu" and not _installed("libtpu"):
        raise InputError(
            "The TPU compiler is not installed. Install it (700 MB, Linux on x86-64), best in an "
            f'environment of its own: pip install "jax[tpu]=={version}"'
        )
    assembler = shutil.which("ptxas") or _installed("nvidia.cu13", "nvidia.cuda_nvcc")
    if platform == "gpu" and not (
        assembler and _installed("jax_cuda13_plugin", "jax_cuda12_plugin")
    ):
        raise InputError(
            "The GPU compiler is not installed. Install it (500 MB, Linux), best in an environment "
            f"of its own: pip install jax-cuda13-pjrt=={version} jax-cuda13-plugin=={version} "
            "nvidia-cuda-nvcc"
        )


def _installed(*modules: str) -> bool:
    find = importlib.util.find_spec
    return any(find(name.partition(".")[0]) and find(name) for name in modules)
