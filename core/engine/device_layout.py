"""Where the trials of a pack sit on the devices, and how arrays get there and back."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int, PyTree

from core import tuning
from core.engine.compiler_options import WithOptions
from core.engine.cost import primitives
from core.tuning import Tuning

AXIS = "devices"
_THREADS_FROM_BYTES = 2**24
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
Found = Callable[[str, Hashable, Callable[[], Any]], PyTree]


@dataclasses.dataclass(frozen=True)
class DeviceLayout:
    """Configs by seeds, spread over a grid of devices.

    On the host, trials are numbered config by config. On the devices they have three axes:
    device, seed, config. A slot that is left over repeats the last config or seed.
    Without a `tuning`, each program uses `tuning.current()` from the time that it is requested.
    """

    configs: int
    seeds: int
    config_groups: int
    seed_groups: int
    devices: tuple[Any, ...]
    tuning: Tuning | None = None

    @classmethod
    def plan(
        cls, configs: int, seeds: int, devices: Sequence[Any], tuning: Tuning | None = None
    ) -> Self:
        """Chooses the layout with the fewest trials per device. A tie goes to splitting the seeds.

        Each batch is then sent to fewer devices, and enters one wider matrix product there.
        """

        def grid(config_groups: int) -> tuple[int, int]:
            seed_groups = len(devices) // config_groups
            return _needed(configs, config_groups), _needed(seeds, seed_groups)

        def load(groups: tuple[int, int]) -> tuple[int, int]:
            return math.ceil(configs / groups[0]) * math.ceil(seeds / groups[1]), groups[0]

        groups = min(map(grid, range(1, len(devices) + 1)), key=load)
        return cls(configs, seeds, *groups, tuple(devices[: math.prod(groups)]), tuning)

    @property
    def seeds_per_device(self) -> int:
        """How many seeds each device holds, padding included."""
        return math.ceil(self.seeds / self.seed_groups)

    @property
    def trials_per_device(self) -> int:
        """How many trials each device holds, padding included."""
        return self.seeds_per_device * math.ceil(self.configs / self.config_groups)

    def place(self, tree: PyTree, per: Per) -> PyTree:
        """Puts host arrays on the devices.

        Their first axis runs over trials, configs or seeds, as `per` says. With `pack` they have no
        such axis, and every device gets the whole.
        """
        if per == "pack":
            return jax.device_put(tree, self._sharding())
        slots, sharding = self._slots[per], self._sharding(AXIS)

        def shard(leaf: np.ndarray, rows: np.ndarray) -> np.ndarray:
            # Batches are large and come with every block, so they are sliced where that will do.
            if per == "seed" and (np.diff(rows) == 1).all():
                return leaf[None, rows[0] : rows[-1] + 1]
            return leaf[rows[None]]

        def spread(leaf: np.ndarray) -> jax.Array:
            shards = jax.device_put([shard(leaf, rows) for rows in slots], list(self.devices))
            shape = slots.shape + leaf.shape[1:]
            return jax.make_array_from_single_device_arrays(shape, sharding, shards)

        return jax.tree.map(lambda leaf: spread(np.asarray(leaf)), tree)

    def fetch(self, tree: PyTree) -> PyTree:
        """Brings arrays that vary by trial to the host, with one trial axis and no padding."""
        leaves, structure = jax.tree.flatten(tree)
        if sum(leaf.nbytes for leaf in leaves) < _THREADS_FROM_BYTES:
            return structure.unflatten(map(self._collect, jax.device_get(leaves)))
        # Training waits for this, so each byte is copied once, and all devices at the same time.
        results = [np.empty((self.configs * self.seeds, *it.shape[3:]), it.dtype) for it in leaves]

        def copy(device: int) -> None:
            for leaf, result in zip(leaves, results, strict=True):
                shard = next(s for s in leaf.addressable_shards if s.device == self.devices[device])
                rows = _to_host(shard.data)[0]
                for slot, trial in np.ndenumerate(self._slots["trial"][device]):
                    result[trial] = rows[slot]

        with ThreadPoolExecutor(len(self.devices)) as pool:
            list(pool.map(copy, range(len(self.devices))))
        return structure.unflatten(results)

    def program(
        self, function: Callable[..., Any], static: Any, per: tuple[Per, ...], donate: bool = False
    ) -> Callable[..., Any]:
        """Lifts `function(static, *arguments)` from one trial to placed arguments."""
        chosen = self.tuning or tuning.current()
        if not donate:  # Only the training step donates, and only it was checked under the fuser.
            chosen = dataclasses.replace(chosen, fuser=False)
        return _program(function, static, per, self.devices, donate, chosen)

    def _collect(self, leaf: np.ndarray) -> np.ndarray:
        _, first = np.unique(self._slots["trial"], return_index=True)
        return leaf[np.unravel_index(first, leaf.shape[:3])]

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


@dataclasses.dataclass(frozen=True)
class AbstractLayout(DeviceLayout):
    """A layout of shapes alone, whose programs are lowered for `found`, but never run.

    Attributes:
        found: A callback for each program. It gets the program's name, a key that identifies it,
            and a function that lowers it. It returns the `out_info` of the lowered program.
    """

    found: Found = dataclasses.field(kw_only=True)

    def place(self, tree: PyTree, per: Per) -> PyTree:
        """Returns the shapes that these host arrays would have on the devices."""

        def shaped(leaf: Any) -> jax.ShapeDtypeStruct:
            dtype, shape = jax.dtypes.canonicalize_dtype(leaf.dtype), leaf.shape
            if per == "pack":
                return jax.ShapeDtypeStruct(shape, dtype, sharding=self._sharding())
            shape = self._slots[per].shape + shape[1:]
            return jax.ShapeDtypeStruct(shape, dtype, sharding=self._sharding(AXIS))

        return jax.tree.map(shaped, tree)

    def program(
        self, function: Callable[..., Any], static: Any, per: tuple[Per, ...], donate: bool = False
    ) -> Callable[..., Any]:
        """Returns a function that lowers the program, and gives the shapes of its results."""
        program: Any = super().program(function, static, per, donate)

        def shaped(leaf: Any) -> jax.ShapeDtypeStruct:
            sharding = self._sharding(AXIS)
            return jax.ShapeDtypeStruct(
                leaf.shape, leaf.dtype, sharding=sharding, weak_type=leaf.weak_type
            )

        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments)
            key, name = (program, structure, *leaves), function.__name__.strip("_")
            if jax.process_count() > 1:  # There, pmap takes a ShapeDtypeStruct for a host's data.
                arguments = jax.tree.map(jax.typeof, arguments)
            results = self.found(name, key, lambda: program.lower(*arguments))
            return jax.tree.map(shaped, results)

        return call


def over_pack(
    function: Callable[..., Any], per: Sequence[Per], devices: tuple[Any, ...], donate: bool = False
) -> Callable[..., Any]:
    """Lifts a function of one trial to placed arguments: pmap, then vmap over seeds and configs.

    What depends on the seed alone, such as a batch or a draw of noise, is computed once for all
    configs on the device. With `donate`, the first argument's memory is reused for the result.
    """

    def axes(*varying: Per) -> tuple[int | None, ...]:
        return tuple(0 if kind in varying else None for kind in per)

    single = jax.jit(function)  # Traced once, to be looked at and then mapped.

    def on_device(*arguments: Any) -> Any:
        depths = ({"trial": 2, "pack": 0}.get(kind, 1) for kind in per)
        example = map(_first, arguments, depths)
        mapping = _one_by_one if _in_turn(single.trace(*example).jaxpr, devices[0]) else _together
        return mapping(mapping(single, axes("trial", "config")), axes("trial", "seed"))(*arguments)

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
    chosen: Tuning,
) -> Callable[..., Any]:
    """One lifted function per structure, so that JAX finds its compiled programs again."""
    program: Any = over_pack(functools.partial(function, static), per, devices, donate)
    if options := chosen.compiler_options:
        program = WithOptions(program, options)

    def tuned(call: Callable[..., Any], *arguments: Any) -> Any:
        with tuning.use(chosen):
            return call(*arguments)

    lifted: Any = functools.partial(tuned, program)
    lifted.lower = functools.partial(tuned, program.lower)
    return lifted


def _to_host(array: jax.Array) -> np.ndarray:
    """Copies an array to the host through a temporary alias, as JAX would cache the copy on it."""
    handle = jax.make_array_from_single_device_arrays(array.shape, array.sharding, [array])
    return np.asarray(handle)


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


def _first(tree: PyTree, axes: int) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[(0,) * axes], tree)


def _in_turn(jaxpr: Any, device: Any) -> bool:
    """Whether a device should loop over its trials to run this program, in place of a vmap."""
    used = primitives(jaxpr)
    # A batch of matrix decompositions waits for other threads of the pool that the CPU devices
    # run on. Once every device is waiting, none is left to work, and the program hangs.
    if device.platform == "cpu" and not used.isdisjoint(_DECOMPOSITIONS):
        return True
    return tuning.current().convolutions_in_turn and "conv_general_dilated" in used


def _needed(count: int, groups: int) -> int:
    """The fewest groups that hold `count` items with no more per group than `groups` would."""
    return math.ceil(count / math.ceil(count / groups))


def _deal(count: int, groups: int) -> Int[np.ndarray, "groups size"]:
    size = math.ceil(count / groups)
    return np.minimum(np.arange(groups * size), count - 1).reshape(groups, size)
