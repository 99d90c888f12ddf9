"""The launch's side of tracking: a thread for each tracker, which talks to the tracker's process.

A client runs in a process of its own because it may block for ever, and only a process can be
killed. W&B's client also wraps `sys.stdout` and `sys.exit`, and waits for its uploads at exit.
"""

import contextlib
import dataclasses
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import pandas as pd
from etils import epath

from core.engine.checkpoint import Arrays
from core.errors import InputError, unknown
from core.extras import install_command, installed
from launch.planning.plan import PackSpec
from launch.runtime.errors import LeaseExpired
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import claims, rows
from launch.tracking.tensorboard import TensorBoard
from launch.tracking.tracker import Tracker
from launch.tracking.wandb import WeightsAndBiases

TRACKERS: dict[str, Callable[[epath.Path], Tracker]] = {
    "tensorboard": TensorBoard,
    "wandb": WeightsAndBiases,
}
"""A tracker's name is also that of its client's package, its extra and its subfolder."""

COMMAND = (sys.executable, "-P", "-m", "launch.commands.track")
SHORTEST_PAUSE, LONGEST_PAUSE = 10.0, 300.0
SECONDS_TO_ANSWER, SECONDS_TO_FINISH, SECONDS_TO_STOP = 600.0, 120.0, 10.0


class Job(NamedTuple):
    """The first message to a tracker's process. `analysis` and `in_rounds` are those of `Keys`."""

    tracker: str
    folder: epath.Path
    analysis: dict[str, Any]
    in_rounds: bool


class Ending(NamedTuple):
    """How a launch ended: the folder of its report, if any, and the studies that it asked for."""

    succeeded: bool
    report: epath.Path | None = None
    studies: Sequence[str] = ()


class Update(NamedTuple):
    """Each later message: the rows of the pack in training, which the folder may still lack."""

    running: pd.DataFrame | None
    ending: Ending | None


class TrackerError(Exception):
    """A tracker has failed. Its process sends this in place of an answer."""


def chosen(keys: Keys) -> tuple[str, ...]:
    """Returns the trackers that `track=` names, and refuses one that cannot be used."""
    names = () if keys.track in (None, ("none",)) else keys.track
    for name in names:
        if name not in TRACKERS:
            raise unknown("tracker", name, TRACKERS)
        if not installed(name):
            raise InputError(f"track={name} needs its extra. Install it: {install_command(name)}")
    return names


class Tracking:
    """A block during which trackers follow a sweep's folder. It raises none of their errors.

    Attributes:
        ending: What the trackers are told if the block ends without an error.
    """

    def __init__(self, names: Sequence[str], folder: epath.Path, keys: Keys) -> None:
        jobs = (Job(name, folder, keys.analysis, keys.in_rounds) for name in names)
        self._followers = [_Follower(job) for job in jobs]
        self.ending = Ending(succeeded=True)

    def __enter__(self) -> Self:
        for follower in self._followers:
            follower.thread.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        patience = SECONDS_TO_STOP if error else SECONDS_TO_FINISH
        deadline = time.monotonic() + patience
        for follower in self._followers:
            follower.ending = Ending(succeeded=False) if error else self.ending
            follower.ended.set()
        try:
            for follower in self._followers:
                follower.thread.join(max(deadline - time.monotonic(), 0))
        finally:
            for follower in (it for it in self._followers if it.thread.is_alive()):
                busy = "it did not finish" if follower.process else "another launch was tracking"
                follower.give_up(f"{busy} at the end of this launch")
                follower.thread.join(1)  # It gives up its claim.

    def show(self, spec: PackSpec, history: Arrays) -> None:
        """Notes the measures that the pack in training has so far, and returns at once."""
        for follower in self._followers:
            follower.running = spec, history


@dataclasses.dataclass
class _Follower:
    """Keeps one tracker up to date, whenever no other launch in the folder is doing so."""

    job: Job
    running: tuple[PackSpec, Arrays] | None = None
    ending: Ending | None = None
    process: subprocess.Popen[bytes] | None = None

    def __post_init__(self) -> None:
        self.ended, self._failed = threading.Event(), threading.Lock()
        self.thread = threading.Thread(target=self._follow, daemon=True)

    def give_up(self, reason: str) -> None:
        """Ends the tracker's process, and says why, unless it has been given up before."""
        if self._failed.acquire(blocking=False):
            logging.getLogger("launch").warning(
                "track=%s has stopped: %s. Training and results are not affected. Running the "
                "same command again brings the tracker up to date.",
                self.job.tracker,
                reason.rstrip("."),
            )
        if process := self.process:
            process.kill()

    def _follow(self) -> None:
        name, told = self.job.tracker, False
        try:
            while not self._failed.locked():
                if lease := claims.take(self.job.folder / name, [("tracker",)]):
                    # After a suspension the claim is lost, and must be taken anew.
                    with contextlib.suppress(LeaseExpired), contextlib.ExitStack() as stack:
                        stack.callback(lease.release)
                        stack.callback(self._end_process)
                        return self._serve(lease)
                elif not told:
                    console().print(f"track={name}: another launch is tracking this folder.")
                    told = True
                elif not self.ending:
                    self.ended.wait(SHORTEST_PAUSE)
                elif not self.ending.report:  # The other launch shows this one's trials too.
                    return
        except Exception as error:
            self.give_up(str(error) or repr(error))

    def _serve(self, lease: claims.Lease) -> None:
        self.process = subprocess.Popen(
            COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the launch, which then sends a last update.
        )
        console().print(self._ask(self.job))
        began = time.monotonic()
        while True:
            lease.note(0, 0)
            asked, ending, running = time.monotonic(), self.ending, self.running
            self._ask(Update(rows.table(*running) if running else None, ending))
            if ending:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(5)  # It deletes its temporary files.
                return
            now = time.monotonic()
            pause = min(max((now - began) / 20, SHORTEST_PAUSE), LONGEST_PAUSE)
            self.ended.wait(max(pause, 10 * (now - asked)))  # A large folder is slow to read.

    def _ask(self, message: Job | Update) -> str | None:
        process: Any = self.process
        reason = f"it did not answer for {SECONDS_TO_ANSWER:g} seconds"
        watchdog = threading.Timer(SECONDS_TO_ANSWER, self.give_up, [reason])
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError) as error:
            raise TrackerError(f"its process ended with status {process.wait()}") from error
        finally:
            watchdog.cancel()
        if isinstance(answer, TrackerError):
            raise answer
        return answer

    def _end_process(self) -> None:
        if process := self.process:
            # Leaving this block closes the pipes, and waits for the process.
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()
        self.process = None
