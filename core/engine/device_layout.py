"""Where the trials of a pack sit on the devices, and how arrays get there and back."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int, PyTree

from core.engine.cost import equations

AXIS = "devices"
_DECOMPOSITIONS = {
    "cholesky",
    "eig",
    "eigh",
    "geqrf",
    "lu",
    "qr",
    "schur",
    "svd",
    "triangular_solve",
}
Per = Literal["trial", "config", "seed", "pack"]
"""What an argument varies with."""


@dataclasses.dataclass(frozen=True)
class DeviceLayout:
    """Configs by seeds, spread over a grid of devices.

    On the host, trials are numbered config by config. On the devices they have three axes:
    device, seed, config. A slot that is left over repeats the last config or seed.
    """

    configs: int
    seeds: int
    config_groups: int
    seed_groups: int
    devices: tuple[Any, ...]

    @classmethod
    def plan(cls, configs: int, seeds: int, devices: Sequence[Any]) -> "DeviceLayout":
        """The grid with the fewest trials per device; among those, the one that splits configs.

        On CPUs a tie splits the seeds instead. Each batch is then gathered once and enters one
        wider product, which is measurably quicker there.
        """
        tie = 1 if getattr(devices[0], "platform", None) == "cpu" else -1

        def grid(config_groups: int) -> tuple[int, int]:
            seed_groups = len(devices) // config_groups
            return _needed(configs, config_groups), _needed(seeds, seed_groups)

        def load(groups: tuple[int, int]) -> tuple[int, int]:
            return math.ceil(configs / groups[0]) * math.ceil(seeds / groups[1]), tie * groups[0]

        groups = min(map(grid, range(1, len(devices) + 1)), key=load)
        return cls(configs, seeds, *groups, tuple(devices[: math.prod(groups)]))

    @property
    def trials_per_device(self) -> int:
        """How many trials each device holds, padding included."""
        return self._slots["trial"][0].size

    def share(self, device: int) -> tuple[list[int], list[int]]:
        """The configs and the seeds on the device of that number, without padding."""
        configs, seeds = (np.unique(self._slots[per][device]) for per in ("config", "seed"))
        return configs.tolist(), seeds.tolist()

    def place(self, tree: PyTree, per: Per) -> PyTree:
        """Puts host arrays on the devices. Their first axis runs over `per`, if not `pack`."""
        if per == "pack":
            return jax.device_put(tree, self._sharding())
        arranged = jax.tree.map(lambda leaf: np.asarray(leaf)[self._slots[per]], tree)
        return jax.device_put(arranged, self._sharding(AXIS))

    def fetch(self, tree: PyTree) -> PyTree:
        """Brings arrays that vary by trial to the host, with one trial axis and no padding."""
        slots = self._slots["trial"]
        _, first = np.unique(slots, return_index=True)
        index = np.unravel_index(first, slots.shape)
        return jax.tree.map(lambda leaf: leaf[index], jax.device_get(tree))

    def program(
        self, function: Callable[..., Any], static: Any, per: tuple[Per, ...], donate: bool = False
    ) -> Callable[..., Any]:
        """Lifts `function(static, *arguments)` from one trial to placed arguments."""
        return _program(function, static, per, self.devices, donate)

    @functools.cached_property
    def _slots(self) -> dict[Per, Int[np.ndarray, "devices ..."]]:
        configs = np.repeat(_deal(self.configs, self.config_groups), self.seed_groups, axis=0)
        seeds = np.tile(_deal(self.seeds, self.seed_groups), (self.config_groups, 1))
        trials = configs[:, None, :] * self.seeds + seeds[:, :, None]
        return {"config": configs, "seed": seeds, "trial": trials}

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.devices), (AXIS,)), PartitionSpec(*axes))


class EagerLayout:
    """The layout of a single trial, whose functions run on plain arrays, without pmap or vmap."""

    configs = seeds = 1

    def place(self, tree: PyTree, per: Per) -> PyTree:
        """Puts host arrays on the default device, without their first axis unless `per` is pack."""
        return jax.tree.map(lambda leaf: jnp.asarray(leaf if per == "pack" else leaf[0]), tree)

    def fetch(self, tree: PyTree) -> PyTree:
        """Brings arrays to the host, with a trial axis."""
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], tree)

    def program(
        self, function: Callable[..., Any], static: Any, per: tuple[Per, ...], donate: bool = False
    ) -> Callable[..., Any]:
        """Returns the function itself, with its first argument filled in."""
        return functools.partial(function, static)


def over_pack(
    function: Callable[..., Any], per: Sequence[Per], devices: tuple[Any, ...], donate: bool = False
) -> Callable[..., Any]:
    """Lifts a function of one trial to placed arguments: pmap, then vmap over seeds and configs.

    What depends on the seed alone, such as a batch or a draw of noise, is computed once for all
    configs on the device. With `donate`, the first argument's memory is reused for the result.
    """

    def axes(*varying: Per) -> tuple[int | None, ...]:
        return tuple(0 if kind in varying else None for kind in per)

    def lifted(mapping: Callable[..., Any]) -> Any:
        return jax.jit(mapping(mapping(function, axes("trial", "config")), axes("trial", "seed")))

    def on_device(*arguments: Any) -> Any:
        together = lifted(_together)
        # A batch of matrix decompositions waits for other threads of the pool that the CPU devices
        # run on. Once every device is waiting, none is left to work, and the program hangs.
        if devices[0].platform == "cpu" and _decomposes(together.trace(*arguments).jaxpr):
            return lifted(_one_by_one)(*arguments)
        return together(*arguments)

    return jax.pmap(
        on_device,
        AXIS,
        in_axes=axes("trial", "config", "seed"),
        devices=devices,
        donate_argnums=(0,) if donate else (),
    )


@functools.cache
def _program(
    function: Callable[..., Any],
    static: Any,
    per: tuple[Per, ...],
    devices: tuple[Any, ...],
    donate: bool,
) -> Callable[..., Any]:
    """One lifted function per structure, so that JAX finds its compiled programs again."""
    return over_pack(functools.partial(function, static), per, devices, donate)


def _together(function: Callable[..., Any], axes: Sequence[int | None]) -> Callable[..., Any]:
    """`jax.vmap`, except over a single row: that axis keeps XLA from folding transposes away."""

    def mapped(*arguments: Any) -> Any:
        pairs = list(zip(arguments, axes, strict=True))
        if len(jax.tree.leaves([whole for whole, axis in pairs if axis is not None])[0]) > 1:
            return jax.vmap(function, axes)(*arguments)
        only = (it if axis is None else jax.tree.map(lambda a: a[0], it) for it, axis in pairs)
        return jax.tree.map(lambda leaf: jnp.expand_dims(leaf, 0), function(*only))

    return mapped


def _one_by_one(function: Callable[..., Any], axes: Sequence[int | None]) -> Callable[..., Any]:
    """`jax.vmap` as a loop."""

    def mapped(*arguments: Any) -> Any:
        def call(rows: list[Any]) -> Any:
            triples = zip(rows, arguments, axes, strict=True)
            return function(*(whole if axis is None else row for row, whole, axis in triples))

        pairs = zip(arguments, axes, strict=True)
        return jax.lax.map(call, [None if axis is None else whole for whole, axis in pairs])

    return mapped


def _decomposes(jaxpr: Any) -> bool:
    return any(equation.primitive.name in _DECOMPOSITIONS for equation in equations(jaxpr))


def _needed(count: int, groups: int) -> int:
    """The fewest groups that are no fuller than `groups` would be."""
    return math.ceil(count / math.ceil(count / groups))


def _deal(count: int, groups: int) -> Int[np.ndarray, "groups size"]:
    size = math.ceil(count / groups)
    return np.minimum(np.arange(groups * size), count - 1).reshape(groups, size)
