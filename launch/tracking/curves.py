"""Each method's curves and best config, from the rows that a sweep has so far."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from studies import schema
from studies.store import fresh
from studies.table.criterion import Criterion

MEAN = "mean of all trials so far"
BEST = "best config so far (optimistic)"
_BESIDE_THE_METRIC = ("train_accuracy", "online_loss")
_MOST_POINTS = 100


def of_setting(
    rows: pd.DataFrame, tasks: int, analysis: Mapping[str, Any], default_metric: str | None
) -> pd.DataFrame:
    """Returns the points of one setting's charts, as `Tracker.curves` takes them.

    Args:
        tasks: The setting's number of tasks. With many, a point is the mean over several.
        analysis: The keywords that say what configs are judged by.
        default_metric: The setting's metric, if `analysis` names none.
    """
    if not (criterion := judged_by(rows, analysis, default_metric)):
        return pd.DataFrame()
    metrics = list(dict.fromkeys((criterion.metric, *_BESIDE_THE_METRIC)))
    width, parts = math.ceil(tasks / _MOST_POINTS), []
    for method, own in rows.groupby("method"):
        best = best_config(own, criterion)
        chosen = own.loc[own["config"] == (best[0] if best else None)]
        for kind, trials in ((MEAN, own), (BEST, chosen)):
            spans = trials.groupby(trials["task"] // width)
            means = spans[metrics].mean().add_suffix(f", {kind}").assign(task=spans["task"].max())
            parts.append(means.melt("task", var_name="chart").assign(method=method))
    return pd.concat(parts).dropna().reset_index(drop=True)


def judged_by(
    rows: pd.DataFrame, analysis: Mapping[str, Any], default_metric: str | None
) -> Criterion | None:
    """Returns the criterion of a setting's rows, or None while no trial has a score."""
    measured = rows.notna()[~rows["diverged"].astype(bool)].any()
    return Criterion.of(set(rows.columns[measured]), analysis, default_metric)


def best_config(rows: pd.DataFrame, criterion: Criterion) -> tuple[str, float, int] | None:
    """Returns a method's best config, with its score and its number of seeds.

    Only the configs with the most rows compete. Returns None while no row counts for the score.
    """
    metric, sign = criterion.metric, criterion.sign
    rows = rows.loc[rows["seed"] < fresh.FIRST_SEED]  # Fresh seeds never choose a config.
    if schema.SCORED in rows and not schema.is_retained(metric):
        rows = rows.loc[rows[schema.SCORED] != 0]
    if rows.empty:
        return None
    if schema.score_rule(metric, rows["score_rule"].iloc[0]) == "final":
        rows = rows.loc[rows["task"] == rows["task"].max()]
    scored = rows.assign(score=(sign * rows[criterion.selector]).fillna(-math.inf))
    configs = scored.groupby("config")
    scores = configs["score"].mean()[configs.size() == configs.size().max()]
    best = str(scores.idxmax())
    return best, sign * scores[best], int(configs["seed"].nunique()[best])
