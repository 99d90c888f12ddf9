"""The table of `preset=leaderboard`: a sweep's own methods among those that the project ships.

Every row is a chosen config's difference from the same tuned baseline, so rows from two sweeps can
stand side by side if their settings, the baseline's search and its chosen config are the same.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import resources
from typing import Any

import pandas as pd

from studies import schema
from studies.figures.leaderboard import by_setting
from studies.report import costs
from studies.report.report import Plot, Report
from studies.resampling.sequential import Comparison
from studies.store import fresh
from studies.store.fresh import Pair
from studies.store.manifest import Manifest
from studies.table.criterion import Criterion
from studies.table.sweep import Sweep

SHIPPED = resources.files("studies.report") / "leaderboard.csv"
"""This table for the whole preset. `docs/results/publish_leaderboard.py` writes it."""

_RETAINED = ("retained_accuracy", "retained_loss")
_CAPTION = (
    "Each method's chosen config minus the baseline's, on fresh seeds. Right is better. Bars: 95% "
    "confidence sequences, which hold for all of a sweep's comparisons at once. Methods are sorted "
    "by their mean place, which is no verdict between two of them."
)


def table(sweep: Sweep, found: Sequence[Comparison]) -> pd.DataFrame:
    """Returns a row for each setting and method. It is empty for a sweep of another preset.

    `place` orders a setting's methods by their mean difference, and leaves out a control.
    """
    if sweep.manifest.preset != "leaderboard":
        return pd.DataFrame()
    own = pd.DataFrame(_rows(sweep, [it for it in found if it.about == fresh.CONFIG]))
    own = own.drop_duplicates(["setting", "method"]).assign(shipped=False)
    own = own.merge(costs.table(sweep, sweep.grids).filter(["setting", "method", *costs.RELATIVE]))
    shipped = shipped_rows().assign(shipped=True)
    theirs = baseline_configs(shipped)
    alike = [key for key, config in baseline_configs(own).items() if theirs.get(key) == config]
    rows = pd.concat([own, shipped[shipped["identity"].isin(alike)]], ignore_index=True)
    rows = rows.drop_duplicates(["setting", "method"])
    gain = rows["difference"] * rows["goal"].map({"max": 1, "min": -1})
    places = gain.mask(rows["method"].isin(sweep.controls)).groupby(rows["setting"])
    rows["place"] = places.rank(method="min", ascending=False).astype("Int64")
    return rows.sort_values(["setting", "place"], ignore_index=True)


def shipped_rows() -> pd.DataFrame:
    """Reads the table that the project ships."""
    with SHIPPED.open() as file:
        return pd.read_csv(file, dtype={"identity": str})


def baseline_configs(rows: pd.DataFrame) -> dict[str, str]:
    """Returns the baseline's chosen config for each `identity` in these rows."""
    baselines = rows.query("verdict == 'baseline'")
    return dict(zip(baselines["identity"], baselines["config"], strict=True))


def places(rows: pd.DataFrame) -> pd.Series:
    """Returns texts such as "3 of 23" by setting and method, where shipped rows were added."""
    rows = rows[rows.groupby("setting")["shipped"].transform("any")].dropna(subset="place")
    text = (
        rows["place"].astype(str)
        + " of "
        + rows.groupby("setting")["place"].transform("size").astype(str)
    )
    return text.set_axis(pd.MultiIndex.from_frame(rows[["setting", "method"]]))


def added(report: Report, sweep: Sweep, rows: pd.DataFrame) -> Report:
    """Returns the report with this table, and with its figure in the first place."""
    plot = Plot(_CAPTION, partial(by_setting, sweep, rows))
    tables, plots = {**report.tables, "leaderboard": rows}, {"leaderboard": plot, **report.plots}
    return replace(report, tables=tables, plots=plots)


def _rows(sweep: Sweep, found: Sequence[Comparison]) -> Iterator[dict[str, Any]]:
    """Yields each method's row, and then its baseline's. The longest comparisons come first."""
    for it in sorted(found, key=lambda it: -it.repeats):
        plan, seeds = it.plan, range(fresh.FIRST_SEED, fresh.FIRST_SEED + it.repeats)
        shared = {"metric": plan.metric, "goal": plan.goal, "margin": plan.margin}
        baseline = it.setting, plan.baseline
        shared["identity"] = identity(sweep.manifest, baseline, plan.configs[1], it.criterion)
        level = {"setting": it.setting, "method": plan.baseline, "repeats": it.repeats}
        rows = it.row(), level | {"difference": 0.0, "verdict": "baseline"}
        scores = it.scores[: it.repeats].mean(axis=0)
        for row, config, score in zip(rows, plan.chosen, scores, strict=True):
            row.pop("about", None)
            retained = _retained(sweep.table, it.setting, str(row["method"]), config, seeds)
            yield row | {"score": score, "config": config} | retained | shared


def _retained(
    table: pd.DataFrame, setting: str, method: str, config: str, seeds: range
) -> dict[Any, Any]:
    """Returns a config's mean scores on earlier tasks at the end of training, if they exist."""
    trial = dict(zip(schema.TRIAL, ([setting], [method], [config], list(seeds)), strict=True))
    rows = table[table[list(trial)].isin(trial).all(axis="columns")]
    return rows[rows["task"] == rows["task"].max()].filter(_RETAINED).mean().to_dict()


def identity(manifest: Manifest, baseline: Pair, configs: int, criterion: Criterion) -> str:
    """Returns a digest of a setting, precision aside, and of the baseline's search in it."""
    setting, method = baseline
    meaning = {**manifest.settings.get(setting, {}), "precision": None}
    space = manifest.spaces.get(setting, {}).get(method)
    judged = method, configs, criterion.metric, criterion.goal, criterion.selector
    return hashlib.sha256(
        json.dumps([meaning, space, judged], sort_keys=True).encode()
    ).hexdigest()[:12]
