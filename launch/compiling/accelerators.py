"""The accelerators that a sweep can be compiled for, with their makers' peak figures."""

import dataclasses
from collections.abc import Mapping

_GIB = 2**30


@dataclasses.dataclass(frozen=True)
class Accelerator:
    """One machine of accelerators. Figures are for one device.

    Attributes:
        memory: The bytes that JAX may use by default.
        bandwidth: Bytes per second to and from that memory.
        flops: Operations per second in matrix products, for each `precision`.
        description: A TPU's topology, or a GPU's `GpuTargetConfigProto` as text.
        kind: What a TPU's own machine calls it in `TPU_ACCELERATOR_TYPE`.
    """

    platform: str
    memory: float
    bandwidth: float
    flops: Mapping[str, float]
    description: str
    kind: str = ""


def _tpu(kind: str, topology: str, gibibytes: float, bandwidth: float, peak: float) -> Accelerator:
    # Higher precisions take six and three passes in bfloat16.
    flops = {"float32": peak / 6, "tf32": peak / 3, "bfloat16": peak}
    return Accelerator("tpu", gibibytes * _GIB, bandwidth, flops, topology, kind)


def _gpu(
    name: str, capability: str, flops: tuple[float, float, float], **details: float
) -> Accelerator:
    fields = {
        "threads_per_block_limit": 1024,
        "threads_per_warp": 32,
        "threads_per_core_limit": 2048,
        "shared_memory_per_block": 49152,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 65535,
        "block_dim_limit_z": 65535,
        "registers_per_core_limit": 65536,
        "registers_per_block_limit": 65536,
    } | details
    device = " ".join(f"{field}: {value}" for field, value in fields.items())
    description = (
        f'platform_name: "CUDA" device_description_str: "{name}" '
        "dnn_version_info { major: 9 minor: 10 } "
        f"gpu_device_info {{ {device} cuda_compute_capability {{ {capability} }} }}"
    )
    rates: dict[str, float] = dict(zip(("float32", "tf32", "bfloat16"), flops, strict=True))
    memory = 0.75 * details["device_memory_size"]  # JAX's default share.
    return Accelerator("gpu", memory, details["memory_bandwidth"], rates, description)


TARGETS = {
    "h100": _gpu(
        "NVIDIA H100 80GB HBM3",
        "major: 9 feature_extension: ACCELERATED_FEATURES",
        (67e12, 494e12, 989e12),
        core_count=132,
        fpus_per_core=128,
        clock_rate_ghz=1.98,
        shared_memory_per_block_optin=232448,
        shared_memory_per_core=233472,
        l2_cache_size=52428800,
        memory_bandwidth=3352320000000,
        device_memory_size=84942979072,
    ),
    "a100": _gpu(
        "NVIDIA A100-SXM4-80GB",
        "major: 8",
        (19.5e12, 156e12, 312e12),
        core_count=108,
        fpus_per_core=64,
        clock_rate_ghz=1.41,
        shared_memory_per_block_optin=166912,
        shared_memory_per_core=167936,
        l2_cache_size=41943040,
        memory_bandwidth=2039040000000,
        device_memory_size=85100068864,
    ),
    "v4-8": _tpu("v4-8", "v4:2x2x1", 30.75, 1.23e12, 275e12),
    "v5e-4": _tpu("v5litepod-4", "v5e:2x2", 15.75, 8.2e11, 197e12),
    "v5p-8": _tpu("v5p-8", "v5p:2x2x1", 95.74, 2.46e12, 459e12),
    "v6e-4": _tpu("v6e-4", "v6e:2x2", 31.25, 1.64e12, 920e12),
}
