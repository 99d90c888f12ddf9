"""What a tracker is: a place that shows one sweep folder's progress, curves and tables."""

import abc
from collections.abc import Mapping

import pandas as pd


class Tracker(abc.ABC):
    """Made from the sweep's folder, in a process of its own. Its methods may raise or block."""

    @abc.abstractmethod
    def address(self) -> str:
        """Returns a sentence that tells the user where to look."""

    @abc.abstractmethod
    def progress(self, trial_steps: int, values: Mapping[str, float]) -> None:
        """Adds a point to each chart of progress, at the steps that all trials have trained."""

    @abc.abstractmethod
    def curves(self, setting: str, points: pd.DataFrame) -> None:
        """Replaces a setting's curves. The columns are `chart`, `method`, `task` and `value`."""

    @abc.abstractmethod
    def table(self, name: str, table: pd.DataFrame) -> None:
        """Shows a table of the report, in place of an earlier one of that name."""

    @abc.abstractmethod
    def close(self, succeeded: bool) -> None:
        """Sends what is left. A launch that was stopped or has failed did not succeed."""
