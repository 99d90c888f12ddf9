"""Real scores, from which tables with a known answer are built.

Synthetic normal scores lack what misleads a test in practice: ties, collapsed trials, and configs
that differ a hundred times more than seeds do.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies import schema
from studies.table.grid import Grid

Scores = Float[np.ndarray, "config seed *task"]


@dataclass(frozen=True)
class Real:
    """One method in one setting of a real sweep, and the random generator for one test table."""

    grid: Grid
    method: str
    random: np.random.Generator

    def scores(self, method: str | None = None) -> Scores:
        """Returns a method's scores by config and seed."""
        return self.grid.merit()[self.grid.methods[method or self.method]]

    def configs(self, method: str | None = None) -> pd.DataFrame:
        """Returns a method's hyperparameters."""
        configs = self.grid.configs.iloc[self.grid.methods[method or self.method]]
        return configs[schema.hyperparameters(configs.columns)].reset_index(drop=True)

    def methods(self, count: int) -> list[str]:
        """Returns that many of the setting's methods."""
        return self.random.permutation(list(self.grid.tuned))[:count].tolist()

    def halves(self) -> list[np.ndarray]:
        """Splits the method's configs at random into two searches that are equally good."""
        return np.array_split(self.random.permutation(len(self.scores())), 2)

    def noise(self, *shape: int, size: float | None = None) -> Scores:
        """Samples the seed noise of the better half of the configs, scaled to `size` if given."""
        good = self._better_half()
        deviations = good - good.mean(axis=0) - good.mean(axis=1, keepdims=True) + good.mean()
        return self.random.choice(deviations.ravel(), shape) * (
            size / deviations.std() if size else 1
        )

    def gaps(self, configs: int) -> Float[np.ndarray, "config 1"]:
        """Samples the differences between the better half of the configs and the best config."""
        means = self._better_half().mean(axis=1)
        return self.random.choice(means - means.max(), (configs, 1))

    def flat(self, measure: str, method: str, configs: int = 4) -> Scores:
        """Returns the best configs' curves with each seed's tasks in a random order."""
        values = self.grid.values(measure)[self.grid.methods[method]][-configs:]
        order = self.random.permuted(np.indices(values.shape[1:])[1], axis=1)
        return np.nan_to_num(np.take_along_axis(values, order[None], axis=-1))

    def _better_half(self) -> Scores:
        return self.scores()[len(self.scores()) // 2 :]  # A grid's configs rise in score.


def table(
    methods: Mapping[str, Scores],
    configs: Mapping[str, pd.DataFrame] | None = None,
    setting: str = "built",
    **measures: Mapping[str, Scores],
) -> pd.DataFrame:
    """Returns a results table of test accuracies and any other measures, each by method."""
    frames = []
    for method, scores in methods.items():
        config, seed, task = np.indices(np.atleast_3d(scores).shape).reshape(3, -1)
        labels = np.array([f"{setting} {method} {number}" for number in range(len(scores))])
        columns = {"setting": setting, "method": method, "config": labels[config]}
        columns |= {"seed": seed, "task": task, "test_accuracy": scores.ravel().clip(0, 1)}
        columns |= {name: values[method].ravel().clip(0, 1) for name, values in measures.items()}
        if configs:
            columns |= {name: values.to_numpy()[config] for name, values in configs[method].items()}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
