"""The intervals of `search=settle`, as they narrow over the repeats."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from studies.figures.canvas import Canvas, describe, panels
from studies.figures.palette import Look, ink, method_looks
from studies.resampling.sequential import Comparison
from studies.store.fresh import CONFIG, SEARCH
from studies.table.labels import Labels
from studies.table.sweep import Sweep

_SUBJECTS = {CONFIG: "Chosen configs", SEARCH: "New searches"}
_REPEATS = {CONFIG: "Fresh seeds", SEARCH: "Repeated searches"}
MARGIN = {"facecolor": "grey", "alpha": 0.25, "linewidth": 0}
_ROOM = 4
"""The first intervals can be huge. A panel shows this many times as much as the last one needs."""


def intervals(sweep: Sweep, comparisons: Sequence[Comparison]) -> Canvas:
    """A panel for each comparison, with its interval at every look and the margin as a band."""
    looks, labels = method_looks(sweep), Labels.of(sweep, typeset=True)
    canvas, axes = panels(
        [
            [*labels.panel(it.setting, it.method), f"{_SUBJECTS[it.about]}: {it.verdict}"]
            for it in comparisons
        ],
        columns=2 if len(comparisons) == 4 else 3,
        left=0.75,
        legend={
            "Mean so far, with its interval": Line2D([], [], color="grey", marker="o"),
            "One repeat": Line2D([], [], color="grey", marker=".", linestyle="", alpha=0.5),
            "Within the margin": Patch(**MARGIN),
        },
    )
    for panel, comparison in zip(axes, comparisons, strict=True):
        _draw(panel, comparison, looks[comparison.method])
        difference = f"Difference in {sweep.quantity(comparison.plan.metric, comparison.setting)}"
        describe(panel, _REPEATS[comparison.about], difference)
    return canvas


def _draw(axes: Axes, comparison: Comparison, look: Look) -> None:
    rows, margin = pd.DataFrame(map(comparison.row, comparison.looks)), comparison.plan.margin
    repeats, values = rows["repeats"].to_numpy(), rows[["difference", "low", "high"]].to_numpy()
    axes.axhspan(-margin, margin, **MARGIN)
    axes.axhline(0, color=ink(), linewidth=0.6)
    reach = _ROOM * np.abs([margin, *values[-1][np.isfinite(values[-1])]]).max() or 1.0
    shown = values.clip(-reach, reach)  # An infinite interval fills the panel.
    axes.vlines(repeats, shown[:, 1], shown[:, 2], color=look.colour, linewidth=1.2)
    axes.plot(repeats, shown[:, 0], color=look.colour, marker=look.marker, linewidth=0.6)
    each = comparison.scores[: comparison.repeats] @ [1, -1]
    axes.plot(np.arange(len(each)) + 1, each, ".", color=look.colour, alpha=0.35)
    bottom, top = axes.get_ylim()
    axes.set(ylim=(max(bottom, -reach), min(top, reach)), xlim=(0, max(repeats[-1], 10) + 2))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
