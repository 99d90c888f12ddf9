"""Does better training accuracy mean better test accuracy? Sections 4.3 and D.5 of the paper.

The paper finds little correlation among the top fifth of the configs. Selecting on test score
weakens any correlation, so each top subset is shown with the correlation that selection alone would
leave.
"""

import math
import re
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy import stats

from studies.figures import dots, scatter
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.noise import NOISE_LEVEL, beyond_noise
from studies.resampling.selection import Draws, settled
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import ALL, Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep
from studies.text.wording import number, spoken

_LEAST = 5
_SIGNS = {"accuracy": 1, "loss": -1}
_FIT = ("r", "slope", "p_value", "low", "high")
_COLUMNS = ("All configs", "Best 20%", "Expected for the best 20%")
_CLAIMS = {
    "positive": "Configs with a better training score have a better test score",
    "negative": "Configs with a better training score have a worse test score",
    "weaker": "Among the best 20%, the link is weaker than expected",
    "stronger": "Among the best 20%, the link is stronger than expected",
}

NEEDS = Needs(columns=("train_accuracy", "test_accuracy"))


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Correlates the training score with the test score, over all configs and over the best 20%.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: Has no effect, since nothing is resampled.
        seed: Has no effect either.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `correlation` has Pearson's r, and `points` each config's two scores. The
            figures are `correlation` and, where measured, `accuracy`, `accuracy_by_method` and
            `loss`.

    Raises:
        InputError: An argument is wrong, or no setting has a full grid of at least 5 configs with
            training and test scores.
    """
    Draws(draws, seed)  # every study refuses the same bad arguments
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("generalization", _lacks)
    points = pd.concat(
        (_points(grid, metric) for grid in grids for metric in _measures(grid)),
        ignore_index=True,
    )
    correlation = stacked(_correlations(rows) for _, rows in points.groupby(["setting", "metric"]))
    correlation["verdict"] = ""
    for grid in grids:
        keys = correlation[["setting", "method", "metric"]] == [grid.setting, ALL, _measure(grid)]
        if (own := keys.all(axis="columns")).any():
            correlation.loc[own, "verdict"] = _verdicts(grid, correlation[own], len(grids))
    pooled = correlation[correlation["method"] == ALL]
    asked = {grid.setting: _measure(grid) for grid in grids}
    main = pooled[pooled["metric"] == pooled["setting"].map(asked)]
    plots = {
        "accuracy": Plot(
            "Test against training accuracy, with a point for each config: first all "
            "configs, then the top 20% by test accuracy. Line: least squares.",
            partial(scatter.pooled, sweep, points, pooled, "accuracy"),
            after="Figure 4a and b",
        ),
        "correlation": Plot(
            "Pearson's r between training and test score, over all configs and over the "
            "top 20% by test score. Bars: 95% confidence intervals.",
            partial(dots.correlations, sweep, main),
            after="Figure 4c",
        ),
        "accuracy_by_method": Plot(
            "Test against training accuracy for each method's configs. Filled: its own top 20%.",
            partial(scatter.by_method, sweep, points[points["metric"] == "accuracy"]),
            after="Figure 16",
        ),
    }
    if not (points["metric"] == "accuracy").any():
        plots = {"correlation": plots["correlation"]}
    if (points["metric"] == "loss").any():
        plots["loss"] = Plot(
            "Test against training loss, with a point for each config that did not "
            "diverge: first all configs, then the top 20%.",
            partial(scatter.pooled, sweep, points, pooled, "loss"),
            after="Figure 15",
        )
    findings = {grid.setting: _finding(grid, main) for grid in grids}
    return Report(
        name="generalization",
        question="Does a better training score mean a better test score?",
        findings=findings,
        **_printed(Brief(sweep), main),
        tables={"correlation": correlation, "points": stacked([points])},
        plots=plots,
        notes=notes,
    )


def _measure(grid: Grid) -> str:
    """The metric without its split, as in `accuracy`."""
    return re.sub(r"^(test|train|validation|online)_", "", grid.metric)


def _measures(grid: Grid) -> list[str]:
    wanted = dict.fromkeys(["accuracy", "loss", _measure(grid)])
    return [name for name in wanted if grid.has(f"train_{name}") and grid.has(f"test_{name}")]


def _lacks(grid: Grid) -> str | None:
    for name in (f"train_{_measure(grid)}", f"test_{_measure(grid)}"):
        if not grid.has(name):
            return f"a `{name}` column with a value for every trial"
    configs = len(grid.rows)
    return f"at least {_LEAST} configs, and finds {configs}" if configs < _LEAST else None


def _points(grid: Grid, metric: str) -> pd.DataFrame:
    """Each config's mean scores, and whether it is in the top fifth overall and in its method."""
    with np.errstate(invalid="ignore", over="ignore"):
        train, test = (
            settled(grid.scores(f"{s}_{metric}").mean(axis=1)) for s in ("train", "test")
        )
    kept = np.isfinite(train) & np.isfinite(test)
    if metric != "accuracy":
        kept &= ~grid.values("diverged").any(axis=(1, 2))
    columns = {
        "setting": grid.setting,
        "method": np.repeat(list(grid.methods), list(grid.budgets.values())),
        "config": grid.configs["config"],
        "metric": metric,
        "train": train,
        "test": test,
    }
    points = pd.DataFrame(columns)[kept]
    merit = points["test"] * (grid.sign if metric == _measure(grid) else _SIGNS[metric])
    within = merit.groupby(points["method"]).transform(_top).astype(bool)
    return points.assign(top=_top(merit), top_of_method=within)


def _top(merit: pd.Series) -> Bool[np.ndarray, " config"]:
    """The best fifth, rounded up, and all that tie with its last."""
    return (merit.rank(method="min", ascending=False) <= math.ceil(len(merit) / 5)).to_numpy()


def _correlations(points: pd.DataFrame) -> pd.DataFrame:
    groups = [(ALL, points, "top"), *((m, g, "top_of_method") for m, g in points.groupby("method"))]
    (setting, metric), rows = points[["setting", "metric"]].iloc[0], []
    for method, group, flag in groups:
        top = group[group[flag]]
        whole, part = (_fit(g["train"].to_numpy(), g["test"].to_numpy()) for g in (group, top))
        keys = {"setting": setting, "method": method, "metric": metric}
        cut_alone = _after_cut(whole["r"], group, top) if np.isfinite(part["r"]) else np.nan
        rows += [
            {**keys, "subset": "all", **whole, "configs": len(group), "r_cut_alone": np.nan},
            {**keys, "subset": "top", **part, "configs": len(top), "r_cut_alone": cut_alone},
        ]
    return pd.DataFrame(rows)


def _fit(
    train: Float[np.ndarray, " config"], test: Float[np.ndarray, " config"]
) -> dict[str, float]:
    if len(train) < _LEAST or min(np.ptp(train), np.ptp(test)) < 1e-9:
        return dict.fromkeys(_FIT, np.nan)
    fit = stats.pearsonr(train, test)
    r, p_value = np.array(fit, float)
    values = (r, r * test.std() / train.std(), p_value, *fit.confidence_interval())
    return dict(zip(_FIT, map(float, values), strict=True))


def _after_cut(r: float, whole: pd.DataFrame, top: pd.DataFrame) -> float:
    """Returns the r that the top's narrower range of test scores predicts, after Thorndike."""
    narrowing = top["test"].std() / whole["test"].std()
    return r * narrowing / math.sqrt(1 - r**2 + (r * narrowing) ** 2)


def _verdicts(grid: Grid, rows: pd.DataFrame, settings: int) -> list[str]:
    """Returns the sign of r over all configs, and whether the top's r is weaker than predicted."""
    whole, top = rows.to_dict("records")
    # One run's noise moves its train and test scores together, so the configs must differ first.
    differ = grid.seeds == 1 or beyond_noise([grid.merit()], settings)
    if not (differ and whole["p_value"] < NOISE_LEVEL / settings):
        return [UNDECIDED, UNDECIDED]
    link = "weaker" if top["r"] < top["r_cut_alone"] else "stronger"
    shown = top["r_cut_alone"] < top["low"] or top["r_cut_alone"] > top["high"]
    return ["positive" if whole["r"] > 0 else "negative", link if shown else UNDECIDED]


def _printed(brief: Brief, pooled: pd.DataFrame) -> dict[str, Any]:
    sentences = [
        f"{claim}{brief.where(set(pooled['setting'][found]))}."
        for verdict, claim in _CLAIMS.items()
        if (found := pooled["verdict"] == verdict).any()
    ]
    rows = [
        {"setting": setting}
        | {
            name: "" if np.isnan(r) else number(r, 2)
            for name, r in zip(_COLUMNS, [*own["r"], own["r_cut_alone"].iloc[1]], strict=True)
        }
        for setting, own in pooled.groupby("setting")
    ]
    return {
        "short": " ".join(sentences) or "The data cannot tell whether the two are related.",
        "summary": brief.by_setting(rows) if rows else pd.DataFrame(),
        "legend": "Correlation of training and test score over configs:",
        "advice": "Next: select_on=validation chooses configs without test data.",
    }


def _finding(grid: Grid, pooled: pd.DataFrame) -> str:
    rows, measure = pooled[pooled["setting"] == grid.setting], spoken(_measure(grid))
    if rows.empty:
        return "The data cannot tell: every config has a trial that diverged."
    whole, top = rows.to_dict("records")
    if whole["verdict"] == UNDECIDED:
        return (
            f"The data cannot tell: over {whole['configs']} configs, train and test {measure} are "
            "related no more than noise would make them."
        )
    finding = (
        f"Over all {whole['configs']} configs, train and test {measure} correlate at "
        f"r = {whole['r']:z.2f}."
    )
    if np.isnan(top["r"]):
        return f"{finding} The top 20% are too few, or too alike, for a correlation."
    finding += (
        f" Among the top 20%, r = {top['r']:z.2f} (95% interval {top['low']:z.2f} to "
        f"{top['high']:z.2f}). Keeping only the best configs lowers any correlation. That alone "
        f"would give r = {top['r_cut_alone']:z.2f}."
    )
    if top["verdict"] == UNDECIDED:
        return f"{finding} Nothing more is shown to change among the best."
    return f"{finding} So the link is really {top['verdict']} among the best."
