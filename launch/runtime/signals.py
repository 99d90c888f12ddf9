"""Stopping on a signal, at a moment when the work can be saved."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator

# submitit warns of a timeout or a preemption with SIGUSR2.
SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR2") if hasattr(signal, name)
]

_received: list[int] = []
_deferrals: list[None] = []


class Stopped(KeyboardInterrupt):
    """Raised when a signal stops a sweep. The work so far is saved, and the same call resumes it.

    Its `args` are the signals that this process received.
    """


def requested() -> bool:
    """Whether a signal has arrived."""
    return bool(_received)


@contextlib.contextmanager
def immediate() -> Iterator[None]:
    """Turns the signals into `Stopped`, for when nothing is unsaved."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGTERM) is _handle:
        yield
        return
    previous = {number: signal.signal(number, _handle) for number in SIGNALS}
    # Raised inside a callback of the garbage collector, `Stopped` is dropped; it is still noted.
    report = sys.unraisablehook
    sys.unraisablehook = lambda lost: None if lost.exc_type is Stopped else report(lost)
    try:
        yield
    except (Stopped, ImportError):  # An extension module reports an interruption as the latter.
        if not _received:
            raise
    finally:
        sys.unraisablehook = report
        for number, original in previous.items():
            signal.signal(number, original or signal.SIG_DFL)
        received = tuple(_received)
        _received.clear()
    if received:
        raise Stopped(*received)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Records signals instead of raising at once, so that the block can poll `requested`.

    If the block does not stop, the outermost `deferred` or `immediate` raises `Stopped` at its end.
    """
    with immediate():
        _deferrals.append(None)
        try:
            yield
        finally:
            _deferrals.pop()


def _handle(number: int, _: object) -> None:
    _received.append(number)
    if not _deferrals:
        raise Stopped
