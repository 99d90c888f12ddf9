"""The outcomes, in `timings/`, of the pack sizes and compiler options that launches have timed."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import NamedTuple

import jax
from etils import epath

from launch.store import files

BEGUN, WON, LOST = "begun", "won", "lost"


class Attempt(NamedTuple):
    """A candidate on one program. An attempt that stays `BEGUN` has crashed its launch."""

    device: str
    jax: str
    candidate: str
    program: str
    outcome: str


class Attempts:
    """A sweep folder's attempts. Each holds for one kind of device and one release of JAX."""

    def __init__(self, folder: epath.Path, device: str) -> None:
        self.folder, self._scope = folder / "timings", (device, jax.__version__)

    def outcomes(self, candidate: str) -> dict[str, str]:
        """Returns a candidate's outcome on each program on which it has been tried."""
        found = []
        for path in files.listing(self.folder, r"[0-9a-f]{20}\.json"):
            with contextlib.suppress(OSError, ValueError, TypeError):  # Gone, or a user's file.
                found.append(Attempt(**json.loads(path.read_bytes())))
        return {it.program: it.outcome for it in found if it[:3] == (*self._scope, candidate)}

    def record(self, candidate: str, program: str, outcome: str) -> None:
        """Stores an outcome."""
        attempt = Attempt(*self._scope, candidate, program, outcome)
        files.write(self._path(candidate, program), json.dumps(attempt._asdict()).encode())

    @contextlib.contextmanager
    def trying(self, candidate: str, program: str) -> Iterator[None]:
        """Leaves an attempt `BEGUN` if the process dies or fails inside the block."""
        self.record(candidate, program, BEGUN)
        try:
            yield
        except KeyboardInterrupt:  # A signal says nothing about the candidate.
            files.remove(self._path(candidate, program))
            raise

    def _path(self, candidate: str, program: str) -> epath.Path:
        digest = hashlib.sha256(json.dumps([*self._scope, candidate, program]).encode())
        return self.folder / f"{digest.hexdigest()[:20]}.json"
