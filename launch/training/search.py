"""What a search is: it sees the rows so far, and says which trials to train next and how far."""

import abc
from collections.abc import Iterator, Sequence
from typing import ClassVar

import pandas as pd

from core.errors import InputError
from launch.planning.estimate import Stage
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware
from launch.settings.keys import Keys
from launch.store import results
from launch.store.store import Store
from studies.store.fresh import Plan
from studies.store.manifest import ByMethod


class Search(abc.ABC):
    """A way to get through a sweep's configs. Its packs are not yet sized for a device.

    Attributes:
        structures: The full grid of configs by seeds.
        default_study: What the command reports on, if not its usual study.
        beyond_grid: Whether it may have trials to train in a folder that holds the full grid.
    """

    default_study: ClassVar[str | None] = None
    beyond_grid: ClassVar[bool] = False

    def __init__(self, structures: Sequence[PackSpec], keys: Keys) -> None:
        self.structures, self.keys = structures, keys

    @abc.abstractmethod
    def rounds(self, store: Store, hardware: Hardware) -> Iterator[Sequence[PackSpec]]:
        """Yields the packs of each round, which must be trained before it is asked for the next."""

    @abc.abstractmethod
    def rows(self, store: Store) -> pd.DataFrame:
        """Returns the results, after the last round."""

    @abc.abstractmethod
    def forecast(self, store: Store | None, hardware: Hardware, most: bool) -> list[Stage]:
        """Returns the least or the most that is left to train, or without a store, to train in all.

        Where results will decide which configs go on, the search's first configs are assumed to.
        """

    @abc.abstractmethod
    def reported(self) -> Sequence[PackSpec]:
        """Returns packs like those that the studies will be given."""

    def missing(self, store: Store) -> int:
        """Counts the trials that are left to other shards, after the last round."""
        return 0

    @property
    def share(self) -> float:
        """The least share of the full grid's steps that it trains."""
        return 1.0

    def announcement(self) -> list[str]:
        """Returns the lines that follow the size of the grid, when a launch starts."""
        return []

    def record(self) -> ByMethod[Plan]:
        """Returns the plans of its comparisons, which the studies need beside its rows."""
        return {}

    def check_shards(self, count: int) -> None:
        """Refuses that many shards, if it cannot be cut."""
        if count > 1 and self.keys.in_rounds:
            raise InputError(
                f"search={self.keys.search} cannot be cut into shards, since each round needs all "
                "of the last. Start the same command on several machines that share out=, or give "
                "each its own methods=."
            )


class FullGrid(Search):
    """`search=random` and `search=grid`, which differ in their configs: all train on every seed."""

    def rounds(self, store: Store, hardware: Hardware) -> Iterator[Sequence[PackSpec]]:
        yield self.structures

    def rows(self, store: Store) -> pd.DataFrame:
        experiments = dict.fromkeys(spec.experiment for spec in self.structures)
        return results.read(store.folder, [it for entry in experiments for it in entry.trials()])

    def forecast(self, store: Store | None, hardware: Hardware, most: bool) -> list[Stage]:
        return [Stage(self.structures)]

    def reported(self) -> Sequence[PackSpec]:
        return self.structures

    def missing(self, store: Store) -> int:
        return len(store.lacking(self.structures))
