"""Why does a method work? What happens inside each method's chosen config, over tasks.

A network that is new for each task (`full_reset`) shows what a task allows. A gap to it that widens
over tasks is lost plasticity.
"""

from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Float

from studies import schema
from studies.figures import lines
from studies.report import trends
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling import online
from studies.resampling.intervals import LEVEL, Limits
from studies.resampling.online import ChosenConfigs
from studies.resampling.paired import holm
from studies.schema import CONTROL, UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import capital, listing

_GAP = "gap_to_full_reset"
_GROWS, _MOST = "grows", "grows most"
_PLOTS = {
    "units": ("dormant_share", "dead_share", "units_reset"),
    "ranks": ("effective_rank", "stable_rank"),
    "norms": ("weight_norm", "gradient_norm", "distance_from_init"),
}
_CAPTION = (
    f"at each task's end. {online.HELD_OUT} What a diverged trial did not record is left out. "
    "Intervals: 95% over seeds."
)
_NAMES = {
    "dormant_share": "Share of dormant units",
    "dead_share": "Share of dead units",
    "distance_from_init": "Distance from initial weights",
}

Curves = dict[str, Float[np.ndarray, "seed method task"]]

NEEDS = Needs(controls=(CONTROL,), measures=("diagnostics",))


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Follows dormant units, ranks, norms and other measures over tasks, for each tuned method.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `curves` has every measure over tasks, and `changes` its fall from the first
            quarter of the tasks to the last. The figures are `accuracy` and, where they were
            measured, `units`, `ranks`, `norms`, and `own_1`, `own_2` and so on for other columns.

    Raises:
        InputError: An argument is wrong, or no setting has a diagnostic column, 2 tasks and, to
            choose among configs, 2 seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("diagnostics", _lacks)
    curves, changes, findings = [], [], {}
    for grid in grids:
        chosen = ChosenConfigs.of(grid, draws, seed)
        values = _curves(chosen)
        curves.append(chosen.curves(np.arange(grid.tasks), _limits(grid, values), **values))
        changes.append(_changes(chosen, values, len(grids)))
        if "dormant_share" in values:
            changes[-1]["dormancy_verdict"] = _dormancy(grid, values["dormant_share"], len(grids))
        findings[grid.setting] = _finding(grid, changes[-1])
    tables = {"changes": stacked(changes), "curves": stacked(curves)}
    return Report(
        name="diagnostics",
        question="What happens inside the networks?",
        findings=findings,
        **_printed(Brief(sweep), grids, tables["changes"]),
        tables=tables,
        plots=_plots(sweep, grids, tables["curves"]),
        notes=notes,
    )


def _measures(grid: Grid) -> list[str]:
    """The table's own numeric columns that this setting has values in."""
    rest = grid.table.drop(columns=[*schema.COLUMNS, *schema.hyperparameters(grid.table.columns)])
    names = rest.select_dtypes("number").columns
    return [
        name for name in names if not _has_own_study(name) and np.isfinite(grid.values(name)).any()
    ]


def _has_own_study(column: str) -> bool:
    numbered = schema.POINT.fullmatch(column) or schema.SLOT.fullmatch(column)
    return bool(numbered) or schema.is_retained(column) or column in schema.PROBE


def _lacks(grid: Grid) -> str | None:
    if not set(_measures(grid)) - {"units_reset"}:
        return (
            "the measure `diagnostics`, which its trials lack. It is recorded in training, so run "
            "the sweep with measures=[diagnostics] and another out="
        )
    return shortfall(grid, tasks=2, seeds=2 if grid.tuned else 1)


def _curves(chosen: ChosenConfigs) -> Curves:
    grid = chosen.grid
    accuracy = chosen.values(grid.metric)
    curves = {"accuracy": accuracy}
    if CONTROL in grid.methods:
        curves[_GAP] = accuracy - accuracy[:, [list(grid.methods).index(CONTROL)]]
    return curves | {name: chosen.tuned.curves(grid.values(name)) for name in _measures(grid)}


def _limits(grid: Grid, curves: Curves) -> dict[str, Limits]:
    score = Limits.of(grid.metric)
    own = {"accuracy": score, _GAP: score.of_difference}
    return {name: own.get(name, Limits.of(name)) for name in curves}


def _fall(curve: Float[np.ndarray, "seed method task"]) -> Float[np.ndarray, "seed method"]:
    """The first quarter of the tasks minus the last. Readiness has no value at the last task."""
    curve = curve[..., :-1] if np.isnan(curve[..., -1]).all() else curve
    span = max(1, curve.shape[-1] // 4)
    return curve[..., :span].mean(axis=-1) - curve[..., -span:].mean(axis=-1)


def _changes(chosen: ChosenConfigs, curves: Curves, settings: int) -> pd.DataFrame:
    """Returns every measure's fall, and tests that of the gap to `full_reset` or of the metric."""
    falls = {f"{name}_fall": _fall(curve) for name, curve in curves.items()}
    limits = {f"{name}_fall": it.of_difference for name, it in _limits(chosen.grid, curves).items()}
    tested = f"{_GAP}_fall" if _GAP in curves else "accuracy_fall"
    limits["fall"] = limits[tested]
    table = chosen.falls(settings, 1, limits, fall=falls[tested], **falls)
    # Beside a verdict of "rises", a positive change reads better than a negative fall.
    change = -table[["fall", "high", "low"]]
    return table.assign(change=change["fall"], change_low=change["high"], change_high=change["low"])


def _printed(brief: Brief, grids: list[Grid], changes: pd.DataFrame) -> dict[str, Any]:
    subject, advice = brief.sweep.measure, "Next: study=probe tests the networks on a new task."
    controlled = [
        grid.setting for grid in grids if CONTROL in grid.methods and len(grid.methods) > 1
    ]
    if controlled:
        subject += f" relative to {brief.labels.method(CONTROL)}"
        changes = changes[changes["setting"].isin(controlled) & (changes["method"] != CONTROL)]
    else:
        advice = f"Next: add the method {CONTROL}, to tell this from a change in the tasks."
    sentences = [trends.short(brief, changes, subject)]
    if "dormancy_verdict" in changes:
        grows = changes.assign(verdict=changes["dormancy_verdict"].replace(_MOST, _GROWS))
        sentences += brief.claims(grows, {_GROWS: "More units become dormant under {who}"})
    meaning = f"change in {subject}, first to last quarter of the tasks"
    table = brief.estimates(trends.as_changes(changes, "fall"), "change", meaning)
    return {"short": " ".join(sentences), "advice": advice, **table}


def _finding(grid: Grid, changes: pd.DataFrame) -> str:
    subject = f"From the first quarter of the tasks to the last, {grid.judged}"
    if CONTROL in grid.methods and len(changes) > 1:
        changes = changes[changes["method"] != CONTROL]
        sentences = [trends.in_words(grid, changes, f"{subject} relative to {CONTROL}")]
    else:
        sentences = [trends.in_words(grid, changes, subject)]
        sentences += [f"Add the method {CONTROL} to tell that from a change in the tasks."] * (
            CONTROL not in grid.methods
        )
    if "dormancy_verdict" in changes:
        rows = changes[changes["dormancy_verdict"] != UNDECIDED].sort_values("dormant_share_fall")
        pairs = rows[["method", "dormant_share_fall"]].to_numpy()
        if named := listing((f"by {-fall:.2f} under {method}" for method, fall in pairs), 12):
            sentences.append(f"The share of dormant units grows {named}.")
        sentences += [
            f"It grows most under {it}." for it in rows["method"][rows["dormancy_verdict"] == _MOST]
        ]
    return " ".join(sentences)


def _dormancy(
    grid: Grid, shares: Float[np.ndarray, "seed method task"], settings: int
) -> list[str]:
    """For each method, whether its dormant share grows, and whether more than under all others."""
    growth, level = -_fall(shares), (1 - LEVEL) / settings
    means = growth.mean(axis=0)
    grows = (holm(online.p_values(growth)) < level) & (means > 0)
    verdicts = [_GROWS if it else UNDECIDED for it in grows]
    if grows.any():
        first = int(np.where(grows, means, 0).argmax())
        # Any method might have come first, so the test of its lead allows for their number.
        leads = np.delete(growth[:, [first]] - growth, first, axis=1)
        ahead = (online.p_values(leads) < 2 * level / len(grid.methods)) & (leads.mean(axis=0) > 0)
        verdicts[first] = _MOST if ahead.size and ahead.all() else _GROWS
    return verdicts


def _plots(sweep: Sweep, grids: list[Grid], curves: pd.DataFrame) -> dict[str, Plot]:
    known = {name for names in _PLOTS.values() for name in names}
    own = list(dict.fromkeys(n for grid in grids for n in _measures(grid) if n not in known))
    groups = {"accuracy": ("accuracy", _GAP), **_PLOTS}
    groups |= {f"own_{start // 3 + 1}": own[start : start + 3] for start in range(0, len(own), 3)}
    measure = capital(sweep.measure)
    labels = {"accuracy": measure, _GAP: f"{measure} minus a full reset's", **_NAMES}
    panels = {
        plot: {n: labels.get(n, capital(sweep.quantity(n))) for n in names if n in curves}
        for plot, names in groups.items()
    }
    return {
        plot: Plot(
            f"{listing(map(str.lower, columns.values())).capitalize()}, {_CAPTION}",
            partial(lines.by_method, sweep, curves, "task", columns),
        )
        for plot, columns in panels.items()
        if columns
    }
