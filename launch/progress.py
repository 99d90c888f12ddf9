"""What a launch says while it runs."""

import datetime
import time
from collections.abc import Callable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 30


def console() -> Console:
    """Where messages go. Users' text in them is never read as markup."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def duration(seconds: float) -> str:
    """As in `0:02:05` or `3 days, 1:00:00`."""
    return str(datetime.timedelta(seconds=round(seconds)))


class Display:
    """Trials done, speed and time left: a bar on a terminal, a line now and then in a log.

    Args:
        done, trials: How many trials are finished, and asked for.
        work: What this launch has to do, in the units that `advance` is given.
    """

    def __init__(
        self, done: int, trials: int, work: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.done, self._trials, self._work, self._clock = done, trials, work, clock
        self._worked, self._trial_steps = 0.0, 0
        self._began = self._printed = clock()
        self._console = console()
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._bar = Progress(
            BarColumn(bar_width=20),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            disable=not self._live,
            transient=True,
            refresh_per_second=2,
        )
        self._task = self._bar.add_task(str(self), total=work)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()
        self._console.print(f"{self._summary()}, in {duration(self._clock() - self._began)}.")

    def __str__(self) -> str:
        if not self._worked:
            return f"{self.done:,} of {self._trials:,} trials done, compiling"
        elapsed = self._clock() - self._began
        left = elapsed * max(self._work - self._worked, 0) / self._worked
        return f"{self._summary()}, {duration(left)} left"

    def advance(self, work: float, trial_steps: int) -> None:
        """Counts a block."""
        self._worked += work
        self._trial_steps += trial_steps
        self._bar.update(self._task, completed=self._worked, description=str(self))
        if not self._live and self._clock() - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = self._clock()
            self._console.print(str(self))

    def _summary(self) -> str:
        speed = self._trial_steps / max(self._clock() - self._began, 1e-9)
        shown = f"{speed:,.0f}" if speed >= 100 else f"{speed:.2f}"
        return f"{self.done:,} of {self._trials:,} trials done, {shown} trial-steps/s"
