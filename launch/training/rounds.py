"""Reads the stored rows for a search in rounds. On a pod, the first host reads for all."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from core.errors import InputError
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.runtime import hosts
from launch.store.store import Store
from studies import schema

_ROW = [*schema.TRIAL, "task"]


class Stored:
    """The rows of finished and paused trials. They are read again only when some are lacking."""

    def __init__(self, store: Store) -> None:
        self.store, self._rows = store, pd.DataFrame()
        self._places: dict[Any, Any] = {}

    def ask(
        self, specs: Sequence[PackSpec], announce: Callable[[], None]
    ) -> Iterator[Sequence[PackSpec]]:
        """Announces a round and yields its packs, unless the folder has them."""

        def begins() -> bool:
            if self.store.lacking(specs):  # Another launch may be ahead of this one.
                self.store.refresh()
            if lacking := bool(self.store.lacking(specs)):
                announce()
            return lacking

        if hosts.current().lead(begins):
            yield specs

    def rows(self, specs: Sequence[PackSpec]) -> pd.DataFrame:
        """Returns the rows of packs that have been trained, in their order."""
        wanted = {t: it.until or it.experiment.stream.tasks for it in specs for t in it.trials}

        def short() -> Trial | None:
            return next((t for t in wanted if len(self._places.get(t, ())) < wanted[t]), None)

        if short():
            table = pd.concat([part for part in self.store.rows() if len(part)])
            self._rows = table.drop_duplicates(_ROW).sort_values("task")
            self._places = self._rows.groupby(list(schema.TRIAL)).indices
        if trial := short():
            raise InputError(
                f"A checkpoint of {trial.method} on {trial.setting} has lost its rows. Delete the "
                "folder's checkpoints/ to train the unfinished trials again."
            )
        places = np.concatenate([self._places[trial][:tasks] for trial, tasks in wanted.items()])
        return self._rows.iloc[places].reset_index(drop=True)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Returns each row of these tables once, without the columns that only other trials have."""
    table = pd.concat(parts).drop_duplicates(_ROW, ignore_index=True)
    table = table.dropna(axis="columns", how="all")
    return table.reindex(columns=schema.ordered(table.columns))
