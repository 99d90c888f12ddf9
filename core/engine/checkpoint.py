"""Orbax checkpoints of trials: state on a leading trial axis, with no device axis or padding."""

import asyncio
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Awaitable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore
from etils import epath
from jaxtyping import Shaped

from core.engine.trial import TrialState

Arrays = dict[str, Shaped[np.ndarray, "trials ..."]]
_CHUNK_BYTES = 2**26
"""A larger array is written trial by trial, which TensorStore does in parallel."""


class DamagedCheckpoint(Exception):
    """A checkpoint cannot be read, or does not hold what was written."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return self.reason


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Trials at one step, as named arrays.

    Attributes:
        state: The leaves of their `TrialState`, by path.
        history: Each measure of the tasks that they have finished, shaped [trials, tasks].
    """

    state: Arrays
    history: Arrays

    @classmethod
    def of(cls, state: TrialState, history: Arrays) -> "Snapshot":
        """The snapshot of a state on the host."""
        return cls(flatten(state), history)

    @classmethod
    def gather(cls, rows: Sequence[tuple["Snapshot", int]]) -> "Snapshot":
        """One trial from each of several snapshots. A measure that some lack is NaN there."""

        def stack(parts: list[tuple[Arrays, int]]) -> Arrays:
            examples = {name: array[0] for arrays, _ in parts for name, array in arrays.items()}
            return {
                name: np.stack(
                    [
                        arrays[name][row] if name in arrays else np.full(example.shape, np.nan)
                        for arrays, row in parts
                    ]
                )
                for name, example in examples.items()
            }

        return cls(
            stack([(snapshot.state, row) for snapshot, row in rows]),
            stack([(snapshot.history, row) for snapshot, row in rows]),
        )

    def restore(self, outline: TrialState) -> TrialState:
        """Returns the trials' state, given the shapes and types of one trial's.

        Running sums that the checkpoint lacks are NaN until the next task.
        """
        trials = len(next(iter(self.state.values())))
        without_sums = jax.tree.map(
            lambda shape: np.full((trials, *shape.shape), np.nan, shape.dtype), outline.tally
        )
        return unflatten(outline, flatten({"tally": without_sums}) | self.state)


def flatten(tree: Any) -> Arrays:
    """A tree's leaves by their paths."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten(outline: Any, arrays: Arrays) -> Any:
    """Returns named arrays as a tree like `outline`, which lacks the trial axis. It never casts."""
    trials, leaves = len(next(iter(arrays.values()))), []
    for name, shape in flatten(outline).items():
        found = arrays.get(name) if shape.size else np.empty((trials, *shape.shape), shape.dtype)
        if found is None or (found.shape[1:], found.dtype) != (shape.shape, shape.dtype):
            raise ValueError(f"it has no {name} of type {shape.dtype} and shape {shape.shape}")
        leaves.append(found)
    return jax.tree.structure(outline).unflatten(leaves)


def save(path: epath.Path, snapshot: Snapshot, description: Any) -> str:
    """Writes a checkpoint from this process alone, and returns the digest that `load` wants.

    The digest covers the description too, which is any JSON that the caller stores beside it.

    Raises:
        OSError: The disk is full, say.
    """
    # Orbax refuses empty arrays.
    state = {name: array for name, array in snapshot.state.items() if array.size}
    groups = {"state": state} | ({"history": snapshot.history} if snapshot.history else {})
    try:
        with ThreadPoolExecutor(1) as pool, _checkpointer(path) as checkpointer:
            digest = pool.submit(_digest, groups, description)
            checkpointer.save(path, groups)
    except ValueError as error:  # TensorStore's type for a write that failed.
        if code := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        if "://" not in str(path):  # Without a code from the system, the disk is not at fault.
            raise
        raise OSError(str(error).partition(" [")[0]) from error
    return digest.result()


def load(path: epath.Path, description: Any, digest: str) -> Snapshot:
    """Reads a checkpoint, and checks that it and its description are what was saved."""
    try:
        with _checkpointer(path) as checkpointer:
            groups = checkpointer.restore(path)
        intact = _digest(groups, description) == digest
    except MemoryError:
        raise
    except Exception as error:  # Orbax and TensorStore have no error type for damage.
        raise DamagedCheckpoint(path.name, "its arrays cannot be read") from error
    if not intact:
        raise DamagedCheckpoint(path.name, "its content differs from what was written")
    return Snapshot(groups["state"], groups.get("history", {}))


class _OwnArrays(ocp.type_handlers.NumpyHandler):
    """Lets any host write its arrays. Orbax's own handler writes only those of the first host."""

    async def serialize(self, values: Any, infos: Any, args: Any = None) -> list[Any]:
        async def write(value: np.ndarray, info: Any) -> None:
            spec = ocp.type_handlers.get_json_tspec_write(
                info,
                use_ocdbt=info.is_ocdbt_checkpoint,
                global_shape=value.shape,
                local_shape=(1, *value.shape[1:]) if value.nbytes > _CHUNK_BYTES else value.shape,
                dtype=value.dtype,
                process_index=0 if info.is_ocdbt_checkpoint else None,
            )
            # Weights hardly compress, and trying would take most of a save's time.
            spec["metadata"]["compressor"] = None
            # Orbax before 0.12.5 leaves the type out of the specification.
            store = await tensorstore.open(
                spec, create=True, open=True, dtype=value.dtype, context=info.ts_context
            )
            await store.write(value, can_reference_source_data_indefinitely=True)

        await _all_over(map(write, values, infos))
        return []

    async def deserialize(self, infos: Any, args: Any = None) -> list[np.ndarray]:
        read = super().deserialize
        return [array for (array,) in await _all_over(read([info]) for info in infos)]

    async def metadata(self, infos: Any) -> list[Any]:
        read = super().metadata
        return [entry for (entry,) in await _all_over(read([info]) for info in infos)]


async def _all_over(operations: Iterable[Awaitable[Any]]) -> list[Any]:
    """Awaits all operations, even after an error, so that none outlives the event loop."""
    outcomes = await asyncio.gather(*operations, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return outcomes


def _checkpointer(path: epath.Path) -> ocp.Checkpointer:
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    registry = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _OwnArrays()),
        (jax.Array, ocp.type_handlers.ArrayHandler(array_metadata_store=None)),
    )
    # Orbax joins its compact format by a glob, which finds nothing under a path with a bracket.
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt="[" not in str(path),
        multiprocessing_options=alone,
        type_handler_registry=registry,
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _digest(groups: dict[str, Arrays], description: Any) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in flatten(groups).items():
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
