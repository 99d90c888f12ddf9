"""Many methods' differences from the baseline, coloured by their verdicts."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from studies.figures.canvas import Canvas, describe, label, panels
from studies.figures.narrowing import MARGIN
from studies.figures.palette import Look, ink
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital, listing

_ROW = 0.145
_LOOKS = {
    "better": Look("#0072B2", "o"),
    "worse": Look("#D55E00", "v"),
    "equivalent": Look("#555555", "s"),
    "open": Look("#999999", "x"),
}


def by_setting(sweep: Sweep, table: pd.DataFrame) -> Canvas:
    """Draws a panel for each setting and a row for each method, with the best at the top."""
    labels = Labels.of(sweep, typeset=True, others=table["method"])
    ranked, groups = table.dropna(subset="place"), table.groupby("setting")
    methods = list(ranked.groupby("method")["place"].mean().sort_values().index)
    legend: dict = {capital(it): _LOOKS[it].handle() for it in _LOOKS if it in {*table["verdict"]}}
    legend["Within the margin"] = Patch(**MARGIN)
    for control in sorted({*table["method"]} - {*methods}):
        legend[labels.method(control)] = Line2D([], [], color=ink(), linestyle="--", linewidth=0.8)
    titles = [labels.setting(setting) for setting, _ in groups]
    short = [title.partition(", ")[0] for title in titles]
    canvas, axes = panels(
        short if len({*short}) == len(titles) else titles,
        columns=4,
        height=max(0.5, _ROW * len(methods)),
        below=0.74,
        rows=[labels.method(name) for name in methods],
        legend=legend,
    )
    for panel, (setting, rows) in zip(axes, groups, strict=True):
        _draw(panel, rows, methods)
        describe(panel, capital(sweep.quantity(rows["metric"].iloc[0], setting)))
    baseline = listing(map(labels.method, {*table["method"][table["verdict"] == "baseline"]}))
    canvas.supxlabel(label(f"Difference from {baseline}. Right is better", 80), fontsize="medium")
    return canvas


def _draw(axes: Axes, rows: pd.DataFrame, methods: list[str]) -> None:
    margin, goal = rows.iloc[0][["margin", "goal"]]
    axes.axvspan(-margin, margin, **MARGIN)
    axes.axvline(0, color=ink(), linewidth=0.6)
    for row in rows.to_dict("records"):
        if row["method"] not in methods:
            axes.axvline(row["difference"], color=ink(), linestyle="--", linewidth=0.8)
        elif look := _LOOKS.get(row["verdict"]):
            place = methods.index(row["method"])
            axes.plot([row["low"], row["high"]], [place] * 2, color=look.colour, linewidth=1)
            axes.plot(row["difference"], place, color=look.colour, marker=look.marker, ms=3.5)
    axes.locator_params(axis="x", nbins=3)
    axes.xaxis.set_inverted(goal == "min")
