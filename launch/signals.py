"""Stopping on a signal, at a moment when the work can be saved."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

# submitit warns of a timeout or a preemption with SIGUSR2.
SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGINT", "SIGUSR2") if hasattr(signal, name)
]


class Stopped(KeyboardInterrupt):
    """A signal stopped the sweep. What it had trained is saved: the same call resumes it."""


@contextlib.contextmanager
def deferred() -> Iterator[threading.Event]:
    """Turns the signals into an event for the training loop to look at."""
    requested = threading.Event()
    with _handled(lambda *_: requested.set()):
        yield requested


def immediate() -> contextlib.AbstractContextManager[None]:
    """Turns the signals into `Stopped`, for when nothing is unsaved."""

    def stop(*_: object) -> None:
        raise Stopped

    return _handled(stop)


@contextlib.contextmanager
def _handled(handler: Callable[..., None]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in SIGNALS if main}
    try:
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original or signal.SIG_DFL)
