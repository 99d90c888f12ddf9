"""Who is working on what: one small file in `running/` for each claim, renewed while it is held.

Buckets and some cluster file systems have no locks, so a claim needs none. A launch writes its
file and then reads the others, and of two that race at least one sees the other and withdraws.
A claim ends with its process: at once as seen from the same machine, and from others when it has
not been renewed for `EXPIRY` seconds.
"""

import contextlib
import dataclasses
import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Iterator

import psutil
from etils import epath

from core.errors import InputError
from launch.runtime.errors import LeaseExpired
from launch.store import files

RENEWAL = 10.0
EXPIRY = 120.0
NAME = r"[0-9a-f]{32}\.json"

Name = tuple[str | int, ...]


@dataclasses.dataclass(frozen=True)
class Claim:
    """A launch's record of what it is working on.

    Attributes:
        names: What it holds: trials, or a part of the folder such as `("manifest",)`.
        host: The name of its host.
        namespace: Its namespace of process ids, since containers may share a host name.
        pid: Its process id.
        renewed: The time at which it last renewed the claim.
        step: The step that its trials have reached.
        speed: Their trial-steps per second.
    """

    names: tuple[Name, ...]
    host: str
    namespace: str
    pid: int
    renewed: float
    step: int = 0
    speed: float = 0.0

    @property
    def alive(self) -> bool:
        """Whether its process may still be at work."""
        if time.time() - self.renewed > EXPIRY:
            return False
        if (self.host, self.namespace) != (socket.gethostname(), _namespace()):
            return True
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.Error:  # Some machines hide the processes of other users.
            return psutil.pid_exists(self.pid)


class Lease:
    """A claim of this process, renewed in the background until it is released."""

    def __init__(self, folder: epath.Path, names: Iterable[Name]) -> None:
        self.path = folder / "running" / f"{uuid.uuid4().hex}.json"
        self._claim = Claim(tuple(names), socket.gethostname(), _namespace(), os.getpid(), 0)
        self._renewed = time.time()
        self._renew()
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    def note(self, step: int, speed: float) -> None:
        """Records progress for `launch.status`, which the next renewal writes.

        Raises:
            LeaseExpired: The process was suspended or cut off from the folder for too long.
        """
        self._claim = dataclasses.replace(self._claim, step=step, speed=speed)
        if self._lapsed():
            raise LeaseExpired

    def release(self) -> None:
        """Gives the claim up."""
        self._released.set()
        self._thread.join()
        files.remove(self.path)

    def _lapsed(self) -> bool:
        return time.time() - self._renewed > EXPIRY - RENEWAL

    def _keep(self) -> None:
        while not self._released.wait(RENEWAL) and not self._lapsed():
            with contextlib.suppress(InputError):  # The next renewal may get through.
                self._renew()

    def _renew(self) -> None:
        now = time.time()
        content = json.dumps(vars(self._claim) | {"renewed": now})
        files.write(self.path, content.encode(), durable=False)
        self._renewed = now


def read(folder: epath.Path) -> list[Claim]:
    """The claims of the launches that are alive."""
    return [claim for _, claim in _all(folder) if claim and claim.alive]


def take(folder: epath.Path, names: Iterable[Name]) -> Lease | None:
    """Claims all these names. If another launch has any, returns None after a random pause."""
    wanted = set(names)
    lease, granted = Lease(folder, wanted), False
    try:
        other_claims = []
        for path, claim in _all(folder):
            if not (claim and claim.alive):
                with contextlib.suppress(OSError):  # A power cut can leave a claim empty.
                    if claim or not path.read_bytes().strip(b"\0"):
                        files.remove(path)
            elif path != lease.path and not wanted.isdisjoint(claim.names):
                other_claims.append(claim)
        granted = not other_claims
    finally:
        if not granted:
            lease.release()
    if granted:
        return lease
    time.sleep(random.uniform(0.05, 0.5))  # Two that both withdrew must not meet again.
    return None


@contextlib.contextmanager
def exclusive(folder: epath.Path, name: str) -> Iterator[None]:
    """Waits until no other launch holds this part of the folder, and holds it for the block."""
    while True:
        if any((name,) in claim.names for claim in read(folder)):
            time.sleep(random.uniform(0.05, 1))
        elif lease := take(folder, [(name,)]):
            break
    try:
        yield
    finally:
        lease.release()


def _all(folder: epath.Path) -> Iterator[tuple[epath.Path, Claim | None]]:
    for path in files.listing(folder / "running", NAME):
        # A read can fail once because it meets a renewal.
        yield path, _read(path) or _read(path)


def _read(path: epath.Path) -> Claim | None:
    try:
        content = json.loads(path.read_bytes())
        return Claim(**content | {"names": tuple(map(tuple, content["names"]))})
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _namespace() -> str:
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return ""
