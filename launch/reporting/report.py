"""The report of a launch, and the check before training that there can be one."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

import studies
from core import points
from core.data import column
from core.errors import InputError
from launch.planning.experiment import Experiment, Trial
from launch.planning.plan import PackSpec
from launch.planning.request import Request, needs_of
from launch.runtime.progress import console
from launch.settings.keys import Keys
from launch.store import folder, rows
from streams import retention
from studies.errors import CannotAnswerError
from studies.store.manifest import Manifest
from studies.store.raced import HELD_OUT
from studies.table.sweep import Sweep

_STAND_IN_SEEDS, _STAND_IN_TASKS = 6, 10
_UNTRAINED = "Nothing was trained. Change the keys, or add study=none to train without a report."


def check_answerable(
    request: Request,
    specs: Sequence[PackSpec],
    keys: Keys,
    stored: Mapping[Trial, Collection[str]],
    manifest: Manifest,
) -> None:
    """Refuses a named study, or a key of analysis, that would fail whatever the results are.

    The studies are run on made-up rows that have the sweep's shape and columns.

    Args:
        specs: Packs like those that the search will report.
        stored: The columns of the trials that are stored already, and so will gain no others.
    """
    names = list(request.names) if request.explicit else []
    if not names and not keys.analysis:
        return
    splits = {entry: _scored_splits(entry) for entry in {spec.experiment for spec in specs}}
    parts = [_stand_in(spec, splits[spec.experiment], stored) for spec in specs]
    table = pd.concat(parts, ignore_index=True)
    if keys.in_rounds:
        table = table.assign(**{studies.schema.RACE: HELD_OUT})
    sweep = Sweep.of(table, manifest.replace(planned={}), **keys.analysis)
    try:
        if names:
            studies.run(names, sweep, draws=2)
    except CannotAnswerError as error:
        needed = {column for name in names for column in needs_of(name).columns}
        unscored = needed - set(table.columns[table.notna().any()]) and not any(splits.values())
        hint = " These settings score no split after a task: add evaluation=1000, say."
        raise InputError(f"{error}{hint if unscored else ''} {_UNTRAINED}") from error


def answer(
    request: Request, results: pd.DataFrame, out: epath.Path, **analysis: Any
) -> epath.Path | None:
    """Prints the studies' answers, and returns the folder of their report if there is one."""
    names = "all" if request.everything else list(request.names)
    try:
        reports = studies.run(names, results, **analysis)
    except CannotAnswerError as error:
        if request.explicit:
            raise
        console().print(f"There is no report. {error}")
        return None
    console().print(reports, soft_wrap=False, crop=False)
    page = folder.write_report(out, reports)
    console().print(f"\nReport: {page}")
    return page.parent


def _scored_splits(experiment: Experiment) -> list[str]:
    stream = experiment.stream
    sets = stream.evaluation_of(stream.task(seed=0, index=0)).sets
    return [column(name, split) for name, found in sets.items() for split in found.scored_splits]


def _stand_in(
    spec: PackSpec, splits: Sequence[str], stored: Mapping[Trial, Collection[str]]
) -> pd.DataFrame:
    """Made-up rows with a pack's configs and columns, and enough seeds and tasks for any study."""
    spec = spec.part(spec.configs, spec.seeds[:_STAND_IN_SEEDS])
    shape = len(spec.trials), min(spec.experiment.setting.tasks, _STAND_IN_TASKS)
    names = [f"{split}_{name}" for split in splits for name in spec.trial_spec.objective.names]
    names += [name for measure in spec.trial_spec.measures for name in measure.names]
    if spec.trial_spec.records(retention.Retention):
        names += retention.names(spec.trial_spec.objective.names, splits, shape[1])
    names += points.columns(spec.trial_spec.online, spec.trial_spec.points)
    random, history = np.random.default_rng(0), {}
    for name in (*names, *spec.trial_spec.averaged, *spec.trial_spec.source.names, "units_reset"):
        recorded = [trial not in stored or name in stored[trial] for trial in spec.trials]
        history[name] = np.where(np.array(recorded)[:, None], random.random(shape), np.nan)
    return rows.table(spec, history | {"diverged": np.zeros(shape, bool)})
