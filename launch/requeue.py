"""One task of a Slurm array. It loads at once, so that submitit is soon handling its signals."""

import dataclasses
import logging
import signal
import sys
import time
from typing import Any

import launch
from launch.runtime import cli, signals

_SECONDS_TO_BE_KILLED = 120


@dataclasses.dataclass(frozen=True)
class Shard:
    """What submitit pickles and calls: checked keys, so that no user's text meets a shell."""

    keys: dict[str, Any]

    def __call__(self) -> None:
        logging.basicConfig(format="%(levelname)s: %(message)s")
        logging.getLogger("submitit").propagate = False  # It has handlers of its own.
        from launch import sweep
        from launch.planning import request
        from launch.settings import keys

        while True:
            try:
                sweep.execute(keys.Keys(**self.keys), request.DEFAULT_STUDY, steal_work=True)
                return
            except launch.InputError as error:
                print(f"Error: {error}", file=sys.stderr)
                sys.exit(cli.WRONG_INPUT)
            except signals.Stopped as stop:
                print("Stopped, with all work saved.", file=sys.stderr)
                _yield_to(stop)

    def checkpoint(self) -> Any:
        """What submitit queues again: the same, since all progress is in the sweep's folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _yield_to(stop: signals.Stopped) -> None:
    if signal.SIGUSR2 in stop.args:
        signal.raise_signal(signal.SIGUSR2)  # submitit's handler is back, and requeues the job.
    if signal.SIGTERM not in stop.args:
        sys.exit(cli.STOPPED)
    # Only Slurm knows whether this is a cancellation or a preemption, which it requeues as it
    # kills the job. A job that left first, in its grace time, could count as failed.
    time.sleep(_SECONDS_TO_BE_KILLED)
