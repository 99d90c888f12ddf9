"""Does better training accuracy mean better test accuracy? Sections 4.3 and D.5 of the paper.

The paper finds little correlation among the top fifth of the configs. Cutting on test score weakens
any correlation, so each top subset stands beside what the cut alone would leave.
"""

import math
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy import stats

from studies.figures import dots, scatter
from studies.report.report import Plot, Report, stacked
from studies.resampling.noise import NOISE_LEVEL, beyond_noise
from studies.resampling.selection import Draws, settled
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep

__all__ = ["run"]

_LEAST = 5
_FIT = ("r", "slope", "p_value", "low", "high")


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """Correlates train with test score over configs. Nothing is resampled."""
    Draws(draws, seed)  # every study refuses the same bad arguments
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("generalization", _lacks)
    points = pd.concat(
        (_points(grid, metric) for grid in grids for metric in ("accuracy", "loss")),
        ignore_index=True,
    )
    correlation = stacked(_correlations(rows) for _, rows in points.groupby(["setting", "metric"]))
    pooled = correlation[correlation["method"] == ALL]
    accuracy = pooled[pooled["metric"] == "accuracy"]
    plots = {
        "accuracy": Plot(
            "The paper's Figure 4a and b: train against test accuracy, a point per config.",
            partial(scatter.pooled, sweep, points, pooled, "accuracy"),
        ),
        "correlation": Plot(
            "The paper's Figure 4c: Pearson's r over all configs and over the top 20% by test "
            "accuracy, with 95% intervals. Shuffled scores give 0.",
            partial(dots.correlations, sweep, accuracy),
        ),
        "accuracy_by_method": Plot(
            "The paper's Figure 16: the same points by method; filled, its own top 20%.",
            partial(scatter.by_method, sweep, points[points["metric"] == "accuracy"]),
        ),
    }
    if (points["metric"] == "loss").any():
        plots["loss"] = Plot(
            "The paper's Figure 15: train against test loss, without diverged configs.",
            partial(scatter.pooled, sweep, points, pooled, "loss"),
        )
    return Report(
        name="generalization",
        question="Does better training accuracy mean better test accuracy?",
        findings={grid.setting: _finding(grid, accuracy, len(grids)) for grid in grids},
        summary=accuracy[["setting", "subset", "configs", "r", "r_cut_alone", "p_value"]],
        tables={"correlation": correlation, "points": stacked([points])},
        plots=plots,
        notes=notes,
    )


def _lacks(grid: Grid) -> str | None:
    for name in ("train_accuracy", "test_accuracy"):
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
    if metric == "loss":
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
    merit = points["test"] * (-1 if metric == "loss" else 1)
    within = merit.groupby(points["method"]).transform(_top).astype(bool)
    return points.assign(top=_top(merit), top_of_method=within)


def _top(merit: pd.Series) -> Bool[np.ndarray, " config"]:
    """The best fifth, rounded up, and all that tie with its last."""
    return (merit.rank(method="min", ascending=False) <= math.ceil(len(merit) / 5)).to_numpy()


def _correlations(points: pd.DataFrame) -> pd.DataFrame:
    groups = [(ALL, points, "top"), *((m, g, "top_of_method") for m, g in points.groupby("method"))]
    rows = []
    for method, group, flag in groups:
        top = group[group[flag]]
        whole, part = (_fit(g["train"].to_numpy(), g["test"].to_numpy()) for g in (group, top))
        keys = {
            "setting": group["setting"].iloc[0],
            "method": method,
            "metric": group["metric"].iloc[0],
        }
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
    """What is left of a linear relation in a narrower range of test scores, after Thorndike."""
    narrowing = top["test"].std() / whole["test"].std()
    return r * narrowing / math.sqrt(1 - r**2 + (r * narrowing) ** 2)


def _finding(grid: Grid, pooled: pd.DataFrame, settings: int) -> str:
    whole, top = pooled[pooled["setting"] == grid.setting].to_dict("records")
    # One run's luck moves its train and test scores together, so the configs must differ first.
    differ = grid.seeds == 1 or beyond_noise([grid.scores()], settings)
    if not (differ and whole["p_value"] < NOISE_LEVEL / settings):
        return (
            f"The data cannot tell: over {whole['configs']} configs, train and test accuracy are "
            "related no more than noise would make them."
        )
    finding = (
        f"Over all {whole['configs']} configs, train and test accuracy correlate at "
        f"r = {whole['r']:.2f}."
    )
    if np.isnan(top["r"]):
        return f"{finding} The top 20% are too few, or too alike, for a correlation."
    if top["low"] <= top["r_cut_alone"] <= top["high"]:
        verdict = "so the cut is enough to explain the change"
    else:
        link = "weaker" if top["r"] < top["r_cut_alone"] else "stronger"
        verdict = f"so the link is {link} among the best"
    return (
        f"{finding} Among the top 20%, r = {top['r']:.2f} (95% interval {top['low']:.2f} to "
        f"{top['high']:.2f}). Cutting on test accuracy alone would leave {top['r_cut_alone']:.2f}, "
        f"{verdict}."
    )
