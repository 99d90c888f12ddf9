"""The importance of hyperparameters, beside the null control."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from studies.figures.canvas import Canvas, bounds, describe, margin, name_rows, panels
from studies.figures.lines import NULL
from studies.figures.palette import method_looks, setting_looks
from studies.table.grid import ALL
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import spoken

_ARROWS = {"lowest": " ↓", "highest": " ↑", "": ""}
_GREY = "#c4c4c4"


def importance(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """A panel for each setting and method of `table`."""
    methods, settings = method_looks(sweep), setting_looks(g.setting for g in sweep.grids)
    labels = Labels.of(sweep, typeset=True)
    table = table.assign(name=table["hyperparameter"].map(spoken) + table["edge"].map(_ARROWS))
    groups = table.groupby(["setting", "method"])
    canvas, axes = panels(
        [
            labels.distinguishing().get(str(s), str(s)) if m == ALL else labels.panel(s, m)
            for (s, m), _ in groups
        ],
        height=max(0.6, 0.16 * groups.size().max()),
        left=margin(list(table["name"])) * 8 / matplotlib.rcParams["font.size"],
        below=0.36,
        legend={NULL: Patch(color=_GREY)},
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
        describe(panel, "Importance")
    return canvas
