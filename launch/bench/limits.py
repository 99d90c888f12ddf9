"""What the devices can do at best: matrix products, and streaming through memory."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array

from core.engine.device_layout import DeviceLayout, over_pack
from launch.bench.contest import Contender, repeated
from launch.runtime.backend import Hardware


def products(hardware: Hardware) -> Contender:
    """Operations per second in large square products, one on every device at once."""
    size = 2048 if hardware.devices[0].platform == "cpu" else 8192
    # Rows that sum to one keep the repeated product from overflowing or vanishing.
    matrix = np.random.default_rng(0).dirichlet(np.ones(size), size).astype(np.float32)
    return _on_every_device(lambda a, b: a @ b, matrix, 2 * size**3, hardware)


def bandwidth(hardware: Hardware) -> Contender:
    """Bytes per second in a = a/2 + b, on arrays far larger than any cache."""
    elements = 2**27 // len(hardware.devices) if hardware.devices[0].platform == "cpu" else 2**28
    array = np.ones(elements, np.float32)
    return _on_every_device(lambda a, b: a / 2 + b, array, 3 * array.nbytes, hardware)


def _on_every_device(
    function: Callable[[Array, Array], Array], array: np.ndarray, work: float, hardware: Hardware
) -> Contender:
    count = len(hardware.devices)
    layout = DeviceLayout.plan(count, 1, hardware.devices)
    copies = np.broadcast_to(array, (count, *array.shape))
    state, other = (layout.place(copies, "trial") for _ in range(2))
    program = over_pack(function, ("trial", "trial"), layout.devices, donate=True)

    def call() -> None:
        nonlocal state
        state = jax.block_until_ready(program(state, other))

    return repeated(call, count * work, wait=lambda: None)
