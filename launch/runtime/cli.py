"""What the entry points share: help, exit statuses and messages without tracebacks.

An entry point imports the engine inside its command, so that a signal during those seconds is
handled like any other.
"""

import gc
import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from launch.runtime import signals

WRONG_INPUT = 2
STOPPED = 75
"""EX_TEMPFAIL: the command is worth running again."""
COMPILING = "compiling"
"""The prefix of the names of the threads that compile in the background."""


def main(command: Callable[[list[str]], object], usage: Callable[[], str]) -> int:
    """Runs a command on the program's arguments, and returns the exit status."""
    arguments = sys.argv[1:]
    if {"-h", "--help"} & set(arguments):
        print(usage())
        return 0
    logging.basicConfig(format="%(levelname)s: %(message)s")
    gc.set_threshold(20_000)  # Importing and tracing make millions of objects that stay.
    try:
        with signals.immediate():
            command(arguments)
    except signals.Stopped:
        print("Stopped, with all work saved. The same command resumes it.", file=sys.stderr)
        return STOPPED
    except ValueError as error:
        import core
        import studies

        if not isinstance(error, core.InputError | studies.InputError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        return WRONG_INPUT
    return 0


def leave(status: int) -> NoReturn:
    """Exits, without waiting as Python would for a compilation that a stop has abandoned."""
    if not any(thread.name.startswith(COMPILING) for thread in threading.enumerate()):
        sys.exit(status)
    import jax

    jax.distributed.shutdown()  # The other hosts wait for this, and `os._exit` runs no handlers.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def split(arguments: list[str], key: str) -> tuple[list[str], str | None]:
    """The arguments other than `key=VALUE`, and that value."""
    values = [entry.partition("=")[2] for entry in arguments if entry.startswith(f"{key}=")]
    if "" in values:
        from core import InputError

        raise InputError(f"{key}= has no value. Give a folder.")
    rest = [entry for entry in arguments if not entry.startswith(f"{key}=")]
    return rest, values[-1] if values else None
