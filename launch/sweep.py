"""A launch from end to end: settings, trials, packs, the results table, the report."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

import studies
from core.errors import InputError
from launch import backend, estimate, experiment, folder, needs, plan, presets, report, training
from launch.backend import Hardware
from launch.experiment import Experiment, Trial
from launch.keys import Keys, check
from launch.progress import console


def run(**keys: Any) -> pd.DataFrame:
    """Trains the trials that the folder lacks, and returns the rows of all that were asked for.

    It takes the keys of `python -m launch.tpu`, with `hp` as a dictionary, and writes a report
    only if `study` is given. Calling it again resumes.

        results = launch.run(methods=["online", "cbp"], hp={"lr": [0.1, 0.01]}, out="runs/demo")

    Raises:
        InputError: A key, a value or a file is wrong.
        Stopped: A signal arrived, and the work so far is saved.
    """
    return execute(check(keys), default_study="none")


def execute(keys: Keys, default_study: str) -> pd.DataFrame:
    """What `run` and the command line have in common."""
    request = report.Request.of(keys.study, default_study)
    try:
        return _train(keys, request) if keys.results is None else report.analyse(keys, request)
    except studies.InputError as error:
        raise InputError(str(error)) from error


def _train(keys: Keys, request: report.Request) -> pd.DataFrame:
    if keys.columns is not None:
        raise InputError("columns= renames the columns of results=FILE. Give both, or neither.")
    preset = keys.preset or needs.default_preset(request)
    settings = [needs.provide(setting, request) for setting in presets.resolve(preset, keys)]
    hardware = backend.configure()
    experiments = experiment.prepare(settings, keys)
    jobs = plan.plan(experiments, hardware)
    out = folder.locate(keys.out or f"runs/{preset}")
    manifest = folder.describe(experiments, hardware)
    if not keys.dry_run:
        folder.enrol(out, manifest)
    _announce(preset, experiments, hardware, out)
    with backend.precision(keys.precision):
        if keys.dry_run:
            return estimate.dry_run(jobs, out, hardware)
        estimate.warn_if_long(jobs, out, hardware)
        training.train(jobs, out, hardware, keys.checkpoint_every)
    results = _select(studies.folder.read_results(out), experiments)
    request.answer(results, out, manifest)
    return results


def _announce(
    preset: str, experiments: Sequence[Experiment], hardware: Hardware, out: object
) -> None:
    say = console().print
    say(f"Preset {preset}, on {hardware}, in {out}")
    if preset == "quick":
        say("The quick preset is a miniature. For the paper's sweep, add preset=paper.")
    for entry in experiments:
        setting, most = entry.setting, max(len(search.configs) for search in entry.searches)
        counts = {"method": len(entry.searches), "config": most, "seed": setting.seeds}
        grid = " x ".join(_count(number, noun) for noun, number in counts.items())
        length = f"{_count(setting.tasks, 'task')} of {_count(setting.steps, 'step')}"
        say(f"  {entry.name}: {grid}, {length}")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _select(stored: pd.DataFrame, experiments: Sequence[Experiment]) -> pd.DataFrame:
    """The rows of the trials that were asked for, in the order of asking."""
    asked = [trial for entry in experiments for trial in entry.trials()]
    order = pd.MultiIndex.from_tuples(asked).get_indexer(
        pd.MultiIndex.from_frame(stored[list(Trial._fields)])
    )
    rows = stored.assign(order=order)[order >= 0].sort_values(["order", "task"])
    unused = [name for name in rows if name.startswith("hp.") and rows[name].isna().all()]
    return rows.drop(columns=["order", *unused]).reset_index(drop=True)
