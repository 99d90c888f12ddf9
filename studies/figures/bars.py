"""The importance of hyperparameters, beside what shuffled scores give."""

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from studies.figures.canvas import Canvas, bounds, describe, margin, name_rows, panels
from studies.figures.palette import method_looks, setting_looks
from studies.table.grid import ALL
from studies.table.sweep import Sweep

_ARROWS = {"lowest": " ↓", "highest": " ↑", "": ""}
_GREY = "#c4c4c4"


def importance(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each setting and method of `table`."""
    methods, settings = method_looks(sweep.methods), setting_looks(g.setting for g in sweep.grids)
    table = table.assign(name=table["hyperparameter"] + table["edge"].map(_ARROWS))
    groups = table.groupby(["setting", "method"])
    canvas, axes = panels(
        len(groups),
        columns=4 if table["method"].nunique() > 3 else 3,
        size=(1.7, max(0.8, 0.19 * groups.size().max())),
        left=margin(list(table["name"])),
        title_lines=2,
        legend={"shuffled scores": Patch(color=_GREY)},
    )
    for panel, ((setting, method), rows) in zip(axes, groups, strict=True):
        rows = rows.sort_values(["method_specific", "hyperparameter"])
        look = settings[str(setting)] if method == ALL else methods[str(method)]
        places = np.arange(len(rows))
        bars = panel.barh(places - 0.14, rows["importance"], 0.5, color=look.colour, linewidth=0)
        for bar, specific in zip(bars, rows["method_specific"], strict=True):
            if specific:
                bar.set(hatch="/////", edgecolor="white")
        panel.barh(places + 0.25, rows["shuffled"], 0.26, color=_GREY)
        low, high = bounds(rows, "shuffled")
        panel.hlines(places + 0.25, low, high, color="#777777", linewidth=0.6)
        name_rows(panel, list(rows["name"]))
        panel.set_xlim(0, 1)
        describe(
            panel, [str(setting), "all methods" if method == ALL else str(method)], "Importance"
        )
    return canvas
