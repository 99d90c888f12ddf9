"""One task of a Slurm array. It imports quickly, so that submitit soon handles its signals."""

import contextlib
import dataclasses
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import launch
from launch.runtime import cli, signals

_SECONDS_TO_BE_KILLED = 120
_PATIENCE = 0.75
"""The share of Slurm's warning after which a shard is requeued, even if it has not yet stopped."""


@dataclasses.dataclass(frozen=True)
class Shard:
    """What submitit pickles and calls: checked keys, so that no user's text meets a shell.

    Attributes:
        gpus: The number of GPUs that it asked for.
        visible_gpus: Its CUDA_VISIBLE_DEVICES, where no scheduler sets that.
        warning: The seconds between Slurm's warning and the time limit.
    """

    keys: dict[str, Any]
    gpus: int = 0
    visible_gpus: str | None = None
    warning: float = 120

    def __call__(self) -> None:
        logging.basicConfig(format="%(levelname)s: %(message)s")
        logging.getLogger("submitit").propagate = False  # It has handlers of its own.
        if self.visible_gpus is not None:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.visible_gpus
        while True:
            try:
                with _requeuing_if_stuck(_PATIENCE * self.warning), signals.immediate():
                    return self._train()
            except launch.InputError as error:
                print(f"Error: {error}", file=sys.stderr)
                sys.exit(cli.WRONG_INPUT)
            except signals.Stopped as stop:
                print("Stopped, with all work saved.", file=sys.stderr)
                _yield_to(stop)

    def checkpoint(self) -> Any:
        """Returns the job for submitit to requeue: this one, since progress is in the folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

    def _train(self) -> None:
        from core import extras
        from launch import sweep
        from launch.planning import request
        from launch.runtime import backend, hosts
        from launch.settings import keys

        given = keys.Keys(**self.keys)
        if self.gpus:
            hosts.connect(detect=False)
            if not backend.configure(deterministic=given.deterministic).accelerated:
                install = extras.install_command(extras.accelerator() or "cuda")
                raise launch.InputError(
                    f"This shard asked for gpus={self.gpus}, and JAX found only the CPU of "
                    f"{socket.gethostname()}. Run `{install}`, unset JAX_PLATFORMS, and try the "
                    "node with `python -m launch.check`. To train on CPUs, submit with gpus=0."
                )
        sweep.execute(given, request.DEFAULT_STUDY, steal_work=True)


@contextlib.contextmanager
def _requeuing_if_stuck(seconds: float) -> Iterator[None]:
    """Requeues the job if the block is still running that long after Slurm's warning.

    Python handles a signal only once its main thread is back from XLA, and a compilation there can
    outlast the warning. The wakeup socket hears of the signal at once.
    """
    over, (reader, writer) = threading.Event(), socket.socketpair()

    def watch() -> None:
        import submitit

        warned = bytes([signal.SIGUSR2]) in iter(lambda: reader.recv(1), b"")
        if warned and not over.wait(seconds):
            print("Requeuing before the stop is over. The last save is kept.", file=sys.stderr)
            with _explaining_failed_requeue():
                command = ["scontrol", "requeue", submitit.JobEnvironment().job_id]
                subprocess.run(command, check=True, timeout=60)

    watcher = threading.Thread(target=watch, daemon=True)
    if os.environ.get("SUBMITIT_EXECUTOR") == "slurm":
        watcher.start()
    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        over.set()
        signal.set_wakeup_fd(previous)
        writer.close()
        if watcher.is_alive():
            watcher.join()
        reader.close()


@contextlib.contextmanager
def _explaining_failed_requeue() -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.SubprocessError) as error:  # Some compute nodes have no scontrol.
        print(
            f"This shard could not requeue itself: {error}. Unless `squeue` lists it, submit the "
            "same command again. It goes on from what is saved.",
            file=sys.stderr,
        )


def _yield_to(stop: signals.Stopped) -> None:
    if signal.SIGUSR2 in stop.args:
        try:
            with _explaining_failed_requeue():
                signal.raise_signal(signal.SIGUSR2)  # submitit's handler is back, and requeues.
        except SystemExit as requeued:
            cli.leave(int(requeued.code or 0))
    if signal.SIGTERM not in stop.args:
        cli.leave(cli.STOPPED)
    # Only Slurm knows whether this is a cancellation or a preemption, which it requeues as it
    # kills the job. A job that left first, in its grace time, could count as failed.
    time.sleep(_SECONDS_TO_BE_KILLED)
