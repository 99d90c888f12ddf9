"""Checkpoints that are written while training goes on."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from core.engine.checkpoint import Snapshot
from launch.store.store import Store
from launch.training.running import RunningPack


class Saver:
    """Writes one checkpoint at a time in the background. Leaving the block waits for the last.

    Until then nothing else may use the store's checkpoints. A write that failed raises its error
    from the next call.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._thread = store, ThreadPoolExecutor(1, "saver")
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thread:
            self._wait()

    def save(self, running: RunningPack, step: int) -> None:
        """Copies a pack's state to the host, and returns while that copy is written."""
        self._wait()  # First, so that the host never holds two copies.
        snapshot = Snapshot.of(running.pack.state(), running.history)
        self._writing = self._thread.submit(
            self._store.checkpoints.save, running.spec, step, snapshot, self._store.finished
        )

    def keep_models(self, running: RunningPack, step: int) -> None:
        """Stores a pack's models, if `keep_models` names the task that has ended at this step."""
        last = running.spec.total_steps if running.diverged else step  # It may stop early then.
        for kept in self._store.kept_steps(running.spec, step, last):
            self._wait()  # Orbax numbers its saves in one counter for all threads.
            self._store.models.store(running.spec, kept, running.pack.models())

    def busy(self) -> bool:
        """Returns whether a checkpoint is still being written."""
        if self._writing and self._writing.done():
            self._wait()
        return self._writing is not None

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
