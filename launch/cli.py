"""What the entry points share: help, exit statuses and messages without tracebacks."""

import logging
import sys
from collections.abc import Callable

from core.errors import InputError
from launch import signals

WRONG_INPUT = 2
STOPPED = 75
"""EX_TEMPFAIL: the command is worth running again."""


def main(command: Callable[[list[str]], object], usage: Callable[[], str]) -> int:
    """Runs a command on the program's arguments, and returns the exit status."""
    arguments = sys.argv[1:]
    if {"-h", "--help"} & set(arguments):
        print(usage())
        return 0
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        with signals.immediate():
            command(arguments)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return WRONG_INPUT
    except signals.Stopped:
        print("Stopped, with all work saved. The same command resumes it.", file=sys.stderr)
        return STOPPED
    return 0
