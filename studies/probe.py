"""Does a trained network learn a new task as well as a fresh one?

`measures=[probe]` trains a copy of the network and a fresh network on the same held-out task, for
the same budget. The gap between their losses is due to the network's state, and not to the stream.
"""

from functools import partial
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from studies import schema
from studies.figures import lines
from studies.figures.canvas import Canvas
from studies.figures.palette import ink
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import online
from studies.resampling.intervals import LEVEL
from studies.resampling.paired import Estimate, holm
from studies.resampling.tuned import TunedMethods
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import TEXT_UNIT, count, listing

NEEDS = Needs(measures=("probe",))

_HELD_OUT = f"{online.HELD_OUT} Intervals: 95% over seeds."
_CLAIMS = {
    "behind": "{who} learn{s} a new task worse than a fresh network",
    "ahead": "{who} learn{s} a new task better than a fresh network",
}
_LOSSES = {"probe_loss": "Loss of a copy", "probe_fresh_loss": "Loss of a fresh network"}


class _Probes(NamedTuple):
    """One setting's probes. `failed` counts the trials in which a loss had to be filled in."""

    tasks: Int[np.ndarray, " probe"]
    copy: Float[np.ndarray, "config seed probe"]
    fresh: Float[np.ndarray, "config seed probe"]
    failed: int


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Tests whether each tuned method's network learns a new task as well as a fresh network.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has both networks' losses at every probe, and `gaps` their
            difference at the last probe, with verdicts that are corrected over all methods and
            settings. The figures are `gaps` and `losses`.

    Raises:
        InputError: An argument is wrong, or no setting has the measure `probe` and 2 seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("probe", _lacks)
    last, curves = [], []
    for grid in grids:
        probes = _probes(grid)
        reported = grid.reporting("gap", "max", (probes.copy - probes.fresh)[..., -1])
        tuned = TunedMethods(reported, None, draws, seed)
        curves.append(_curves(tuned, probes))
        last.append(_last(tuned, curves[-1]))
        if probes.failed:
            notes += (
                f"{grid.setting}: a probe diverged, or followed a divergence, in "
                f"{count(probes.failed, 'trial')}. It has the worst loss of any probe.",
            )
    gaps = stacked(last)
    gaps["p_holm"] = holm(gaps["p_value"].to_numpy())
    side = np.where(gaps["gap"] > 0, "behind", "ahead")
    gaps["verdict"] = np.where(gaps["p_holm"] < 1 - LEVEL, side, UNDECIDED)
    tables, brief = {"gaps": gaps, "curves": stacked(curves)}, Brief(sweep)
    unit = f" ({TEXT_UNIT})" * all(grid.text for grid in grids)
    settings = {str(setting): rows for setting, rows in gaps.groupby("setting")}
    return Report(
        name="probe",
        question="Does a trained network learn a new task as well as a fresh one?",
        findings={name: _finding(brief.contenders(rows)) for name, rows in settings.items()},
        short=brief.finding(gaps, _CLAIMS, "{who} differs from a fresh network"),
        **brief.estimates(gaps, "gap", f"loss{unit} on a new task, minus a fresh network's"),
        tables=tables,
        plots={
            "gaps": Plot(
                "The loss that a copy of the network has left after training on random targets, "
                f"minus a fresh network's. Above zero, the trained network is behind. {_HELD_OUT}",
                partial(_gaps, sweep, tables["curves"], unit),
            ),
            "losses": Plot(
                f"The two losses themselves. {_HELD_OUT}",
                partial(_losses, sweep, tables["curves"], unit),
            ),
        },
        notes=notes,
        advice="Next: study=diagnostics shows what has changed inside the networks."
        if "behind" in {*brief.subjects(gaps)["verdict"]}
        else "Next: plasticity is lost slowly, so try more tasks before you rule it out.",
    )


def _taken(grid: Grid) -> Bool[np.ndarray, "config seed task"]:
    """Marks the rows that have a probe."""
    copy, fresh = (np.isnan(grid.values(name)) for name in schema.PROBE)
    return ~(copy & fresh)


def _lacks(grid: Grid) -> str | None:
    grid = grid.with_unscored_tasks()
    if set(schema.PROBE) <= set(grid.table):
        sound = grid.values("diverged")[..., -1] == 0
        finite = all(np.isfinite(grid.values(name)).any() for name in schema.PROBE)
        if finite and _taken(grid)[sound].any(axis=-1).all():
            return shortfall(grid, seeds=2)
    return (
        "the measure `probe` in all its trials. It is recorded in training, so run the sweep with "
        "measures=[probe] and another out="
    )


def _probes(grid: Grid) -> _Probes:
    grid = grid.with_unscored_tasks()
    probed = _taken(grid).any(axis=(0, 1))
    losses = np.stack([grid.values(name)[..., probed] for name in schema.PROBE])
    known = np.isfinite(losses)
    copy, fresh = np.where(known, losses, losses[known].max())
    # A trial that has diverged has neither loss, and must not come out level with a fresh network.
    fresh = np.where(known.any(axis=0), fresh, np.median(losses[1][known[1]]))
    tasks = grid.values("task")[0, 0, probed].astype(int)
    return _Probes(tasks, copy, fresh, int((~known).any(axis=(0, -1)).sum()))


def _curves(tuned: TunedMethods, probes: _Probes) -> pd.DataFrame:
    values = {"gap": probes.copy - probes.fresh}
    values |= dict(zip(schema.PROBE, (probes.copy, probes.fresh), strict=True))
    flat = {name: tuned.curves(it).reshape(tuned.grid.seeds, -1) for name, it in values.items()}
    keys = {"setting": tuned.grid.setting, "method": np.repeat(tuned.methods, len(probes.tasks))}
    keys |= {"task": np.tile(probes.tasks, len(tuned.methods))}
    return pd.DataFrame({**keys, **online.intervals(flat)})


def _last(tuned: TunedMethods, curves: pd.DataFrame) -> pd.DataFrame:
    """The last probe, with an interval that also covers the choice of the config by the seeds."""
    estimate, rows = Estimate.of(tuned.merits), curves[curves["task"] == curves["task"].max()]
    rows = rows[["setting", "method", "task", *schema.PROBE]]
    return rows.assign(**estimate.interval("gap"), p_value=estimate.p_value)


def _finding(gaps: pd.DataFrame) -> str:
    methods = gaps.sort_values(["gap", "method"], ascending=[False, True]).groupby("verdict")
    found = {verdict: listing(rows["method"], 12) for verdict, rows in methods}
    claims = [
        f"{words} under {found[verdict]}"
        for verdict, words in (("behind", "behind a fresh one"), ("ahead", "ahead of a fresh one"))
        if verdict in found
    ]
    if not claims:
        return "The data cannot tell any method's network from a fresh one at the last probe."
    rest = f" The data cannot tell for {found[UNDECIDED]}." if UNDECIDED in found else ""
    return f"At the last probe, the network is {', and '.join(claims)}.{rest}"


def _gaps(sweep: Sweep, curves: pd.DataFrame, unit: str) -> Canvas:
    canvas = lines.by_method(sweep, curves, "task", {"gap": f"Loss minus a fresh network's{unit}"})
    for panel in canvas.axes:
        panel.axhline(0, color=ink(), linewidth=0.6, linestyle="--", zorder=1)
    return canvas


def _losses(sweep: Sweep, curves: pd.DataFrame, unit: str) -> Canvas:
    canvas = lines.by_method(
        sweep, curves, "task", {key: name + unit for key, name in _LOSSES.items()}
    )
    for copy, fresh in zip(canvas.axes[::2], canvas.axes[1::2], strict=True):
        fresh.sharey(copy)
        fresh.autoscale(axis="y")
    return canvas
