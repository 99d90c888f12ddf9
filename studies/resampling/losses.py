"""The regret of a cheaper way to choose a config, on held-out seeds and for each method.

A mean over methods could hide one that needs more, so every method gets a verdict of its own.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from studies.resampling.held_out import HeldOut
from studies.resampling.intervals import LEVEL, Limits
from studies.resampling.noise import configs_differ
from studies.resampling.paired import Estimate, holm
from studies.schema import UNDECIDED
from studies.table.grid import Grid

ENOUGH, LOSES = "enough", "loses"


def table(
    grid: Grid, name: str, amounts: Sequence[object], lost: Mapping[str, HeldOut], settings: int
) -> pd.DataFrame:
    """Returns a row for each method and amount, with the `loss`, its interval and a verdict.

    An amount is what the cheaper choice uses, such as a number of seeds, and `loss` is its regret.
    The amount is `enough` if the whole interval lies within the grid's tolerance. It `loses` if the
    loss is larger than that, and beyond noise after allowing for the methods and settings. There is
    no verdict where the configs do not differ beyond noise.
    """
    estimates = {method: Estimate.of(each) for method, each in lost.items()}
    rows = pd.concat(
        pd.DataFrame(
            {"setting": grid.setting, "method": method, name: amounts}
            | estimate.interval("loss", within=Limits.of(grid.metric).of_difference)
            | {"p_holm": estimate.p_value}
        )
        for method, estimate in estimates.items()
    ).reset_index(drop=True)
    rows["p_holm"] = rows.groupby(name)["p_holm"].transform(lambda p: holm(p.to_numpy()))
    shown = (rows["loss"] > grid.tolerance) & (rows["p_holm"] < (1 - LEVEL) / settings)
    verdict = np.select([rows["high"] <= grid.tolerance, shown], [ENOUGH, LOSES], UNDECIDED)
    return rows.assign(verdict=verdict if configs_differ(grid, settings) else UNDECIDED)


def least_enough(rows: pd.DataFrame, name: str) -> dict[str, int]:
    """Returns, by method, the least amount that is `enough` along with all larger ones, if any."""
    lasting = (rows["verdict"] == ENOUGH)[::-1].groupby(rows["method"]).cummin()[::-1]
    return {str(m): int(n) for m, n in rows[lasting].groupby("method")[name].min().items()}
