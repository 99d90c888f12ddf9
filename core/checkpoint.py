"""Orbax checkpoints of trials: state on a leading trial axis, with no device axis or padding."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import Shaped

from core.measures import Tally
from core.trial import TrialState

Arrays = dict[str, Shaped[np.ndarray, "trials ..."]]


class DamagedCheckpoint(Exception):
    """A checkpoint cannot be read, or does not hold what was written."""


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
        """The state, given one trial's outline. A tally that was not kept is NaN for this task."""
        trials = len(next(iter(self.state.values())))
        tallies = flatten(dataclasses.replace(outline, learner=None, diverged=None))
        stored = {name: np.full(trials, np.nan) for name in tallies} | self.state
        state = unflatten(outline, stored, exempt=tallies)
        tally: Tally = jax.tree.map(
            lambda leaf, shape: leaf.astype(shape.dtype), state.tally, outline.tally
        )
        return dataclasses.replace(state, tally=tally)


def flatten(tree: Any) -> Arrays:
    """A tree's leaves by their paths."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="-"): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


def unflatten(outline: Any, arrays: Arrays, exempt: Mapping[str, Any] = {}) -> Any:
    """Named arrays as a tree, whose outline lacks the trial axis. Nothing is cast silently."""
    expected = flatten(outline)
    for name, shape in expected.items():
        found = arrays.get(name)
        matches = found is not None and (found.shape[1:], found.dtype) == (shape.shape, shape.dtype)
        if not matches and name not in exempt:
            raise ValueError(f"it has no {name} of type {shape.dtype} and shape {shape.shape}")
    return jax.tree.structure(outline).unflatten(arrays[name] for name in expected)


def save(path: epath.Path, snapshot: Snapshot, description: Mapping[str, Any]) -> None:
    """Writes a checkpoint, which appears whole or not at all. The description is JSON."""
    groups = {group: arrays for group, arrays in vars(snapshot).items() if arrays}
    metadata = {"description": description, "digest": _digest(snapshot, description)}
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
        checkpointer.save(path, groups, force=True, custom_metadata=metadata)


def describe(path: epath.Path) -> dict[str, Any]:
    """A checkpoint's description, without reading its arrays."""
    try:
        return _metadata(path)["description"]
    except Exception as error:
        raise DamagedCheckpoint("its description cannot be read") from error


def load(path: epath.Path) -> Snapshot:
    """Reads a checkpoint and checks it against the digest that was stored with it."""
    try:
        metadata = _metadata(path)
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
            groups = checkpointer.restore(path)
        snapshot = Snapshot(groups["state"], groups.get("history", {}))
        intact = _digest(snapshot, metadata["description"]) == metadata["digest"]
    except Exception as error:  # Orbax and TensorStore have no error type for damage.
        raise DamagedCheckpoint("its arrays cannot be read") from error
    if not intact:
        raise DamagedCheckpoint("its content differs from what was written")
    return snapshot


def _metadata(path: epath.Path) -> dict[str, Any]:
    return json.loads((path / "_CHECKPOINT_METADATA").read_text())["custom_metadata"]


def _digest(snapshot: Snapshot, description: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name, array in (*sorted(snapshot.state.items()), *sorted(snapshot.history.items())):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
