"""What each method costs: its parameters, and its FLOPs per training step."""

from collections.abc import Iterable

import pandas as pd

from studies.table.grid import Grid
from studies.table.sweep import Sweep

RELATIVE = {"relative_parameters": "Params", "relative_flops": "FLOPs"}
"""The columns that are multiples of the baseline's cost, with their headings."""


def table(sweep: Sweep, grids: Iterable[Grid]) -> pd.DataFrame:
    """Returns a row per setting and method, with those of the costs that are known.

    Parameters come from the table, as the most that any of a method's configs has, and FLOPs from
    the manifest. The relative columns divide them by the baseline's.
    """
    frames = []
    for grid in grids:
        counts = pd.to_numeric(grid.configs["parameters"], errors="coerce")
        flops = sweep.manifest.flops.get(grid.setting, {})
        costs = pd.DataFrame(
            [(counts.iloc[span].max(), flops.get(name)) for name, span in grid.methods.items()],
            pd.Index(grid.methods, name="method"),
            ["parameters", "flops"],
            dtype=float,
        )
        if baseline := sweep.baseline(grid):
            costs = costs.join((costs / costs.loc[baseline]).add_prefix("relative_"))
        frames.append(costs.reset_index().assign(setting=grid.setting))
    known = pd.concat(frames, ignore_index=True).dropna(axis="columns", how="all")
    whole = [name for name in ("parameters", "flops") if name in known]
    return known.assign(**{name: known[name].round().astype("Int64") for name in whole})
