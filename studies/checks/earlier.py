"""Tables of scores on earlier tasks and of probes, in which a claim is true or false."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies.checks.scores import Real, table
from studies.checks.tables import GAIN, SMALL_GAIN

_TASKS, _FORGOTTEN = 3, 0.15


def retained(
    matrices: Mapping[str, Float[np.ndarray, "config seed task task"]],
    configs: Mapping[str, pd.DataFrame] | None = None,
) -> pd.DataFrame:
    """Returns the table that `measures=[retention]` records, given each trial's whole matrix."""
    rows = table({m: it.diagonal(axis1=2, axis2=3) for m, it in matrices.items()}, configs)
    scores = np.vstack([it.reshape(-1, it.shape[-1]) for it in matrices.values()]).clip(0, 1)
    tasks = np.arange(scores.shape[1])
    filled = np.where(tasks <= rows[["task"]].to_numpy(), 1, np.nan)
    slots = (
        pd.DataFrame(values * filled).add_prefix(f"retained_{name}_")
        for name, values in (("task", tasks), ("accuracy", scores))
    )
    rows["retained_accuracy"] = np.nanmean(scores * filled, axis=1)
    return pd.concat([rows, *slots], axis="columns")


def _halves(real: Real, learning: float, final: float) -> pd.DataFrame:
    """Two searches of one method, of which `new` has these gains in learning and final average.

    Each config forgets an amount of its own, which does not follow how well it learns.
    """
    matrices, configs, just_learned = {}, {}, np.eye(_TASKS, dtype=bool)
    earlier = (_TASKS * final - learning) / (_TASKS - 1)
    for method, part in zip(("online", "new"), real.halves(), strict=True):
        scores = real.scores()[part][..., None, None]
        change = real.gaps(len(part))[..., None, None] / 2 - _FORGOTTEN
        change = change + real.noise(*scores.shape[:2], _TASKS, _TASKS)
        gain = np.where(just_learned, learning, earlier) * (method == "new")
        matrices[method] = scores + np.where(just_learned, 0, change) + gain
        configs[method] = real.configs().iloc[part]
    return retained(matrices, configs)


def retains_more(real: Real, true: bool) -> pd.DataFrame:
    """A gain of 0.1 in the final average, or none."""
    return _halves(real, 0, 2 * GAIN * true)


def learning_costs(real: Real, true: bool) -> pd.DataFrame:
    """A loss of 0.1 in the final average, beside a gain of 0.1 in learning or none."""
    return _halves(real, 2 * GAIN * true, -2 * GAIN)


def forgets_less(real: Real, true: bool) -> pd.DataFrame:
    """A gain of 0.1 in the final average, from forgetting less or else from learning better."""
    return _halves(real, 2 * GAIN * (not true), 2 * GAIN)


def behind_a_fresh_network(real: Real, true: bool) -> pd.DataFrame:
    """Four methods, of which one may be behind by 0.02. A trial's noise also moves its probe."""
    luck = {method: real.noise(10, 8, 2) for method in real.methods(4)}
    copy = {method: 0.5 - own for method, own in luck.items()}
    next(iter(copy.values()))[..., -1] += SMALL_GAIN * true
    fresh = {method: 0.5 + real.noise(10, 8, 2) for method in luck}
    scores = {method: 0.5 + own for method, own in luck.items()}
    return table(scores, probe_loss=copy, probe_fresh_loss=fresh)
