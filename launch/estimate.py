"""What a sweep will cost, from a short measured probe."""

import statistics
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import pandas as pd
from etils import epath
from rich.filesize import decimal

from core.seating import Seating
from launch import plan
from launch.backend import Hardware
from launch.checkpoints import KEPT, Checkpoints
from launch.plan import Job
from launch.probe import Probe
from launch.progress import console, duration
from studies.folder import finished_trials

DAY = 86_400
PROBING_SECONDS = 30
"""After this long, the packs that are left are judged by those like them."""

_ROW_BYTES = 100
_FILE_BYTES = 16_000


class Timing(NamedTuple):
    """The seconds that a pack takes: to compile, for each step, and at each task's end."""

    compiling: float
    step: float
    task: float


def dry_run(
    jobs: Sequence[Job], out: epath.Path, hardware: Hardware, share: float = 1
) -> pd.DataFrame:
    """Prints what the folder's missing trials would cost, and returns it pack by pack.

    A race trains only a `share` of their steps, which scales the time.
    """
    say, left = console().print, _remaining(jobs, out)
    trials = sum(len(job.trials) for job in jobs)
    say("Dry run: nothing is stored.")
    say(f"  trials    {sum(len(job.trials) for _, job in left):,} to train, of {trials:,}")
    if share < 1:
        say(f"            in the full grid, of which the time below is the race's {share:.0%}")
    costs = _costs(left, hardware, PROBING_SECONDS)
    if left:
        costs["seconds"] *= share
        total = costs.sum(numeric_only=True)
        checkpoints = (KEPT + 1) * int(costs["checkpoint_bytes"].max())
        programs = (costs["compile_seconds"] > 0).sum()
        say(f"  programs  {programs} to compile, for {len(left):,} packs")
        say(f"  memory    up to {decimal(int(costs['device_bytes'].max()))} on each device")
        say(
            f"  disk      {decimal(int(total['result_bytes']))} of results, and up to "
            f"{decimal(checkpoints)} of checkpoints"
        )
        say(
            f"  time      about {duration(total['compile_seconds'] + total['seconds'])}, of which "
            f"compiling takes {duration(total['compile_seconds'])}"
        )
    return costs


def warn_if_long(
    jobs: Sequence[Job], out: epath.Path, hardware: Hardware, share: float = 1
) -> None:
    """Prints the estimate of a sweep that would take more than a day."""

    def worth_probing(left: Sequence[tuple[int, Job]]) -> bool:
        return sum((job.steps - step) * job.step_seconds(hardware) for step, job in left) > DAY / 10

    if worth_probing([(0, job) for job in jobs]) and worth_probing(left := _remaining(jobs, out)):
        console().print("This is a long sweep. Timing a few steps of it...")
        if (seconds := share * _costs(left, hardware, budget=0)["seconds"].sum()) > DAY:
            console().print(
                f"It will take about {seconds / DAY:,.1f} days on {hardware}. Stop it at any time: "
                "the same command resumes it. launch.slurm and shard=i/n spread it over machines."
            )


def _remaining(jobs: Sequence[Job], out: epath.Path) -> list[tuple[int, Job]]:
    """The unfinished trials as packs, each with the step at which it stands."""
    finished, checkpoints = finished_trials(out), Checkpoints(out)
    return [
        part
        for job in jobs
        for part in job.split(lambda trial: None if trial in finished else checkpoints.step(trial))
    ]


def _costs(left: Sequence[tuple[int, Job]], hardware: Hardware, budget: float) -> pd.DataFrame:
    timings = _timings([job for _, job in left], hardware, budget)
    rows, compiled = [], set()
    for step, job in left:
        timing, setting = timings[_kind(job)], job.experiment.setting
        seats = Seating.plan(len(job.configs), len(job.seeds), hardware.devices).trials_per_device
        rows.append(
            {
                "setting": job.experiment.name,
                "method": job.method.name,
                "trials": len(job.trials),
                "compile_seconds": 0.0 if _program(job) in compiled else timing.compiling,
                "seconds": (job.steps - step) * (timing.step + timing.task / setting.steps),
                "device_bytes": seats * job.trial_bytes + job.experiment.examples.inputs.nbytes,
                "checkpoint_bytes": len(job.trials) * job.state_bytes,
                "result_bytes": _FILE_BYTES + len(job.trials) * setting.tasks * _ROW_BYTES,
            }
        )
        compiled.add(_program(job))
    return pd.DataFrame(rows)


def _timings(jobs: Sequence[Job], hardware: Hardware, budget: float) -> dict[Hashable, Timing]:
    """Measures one pack of each model, then the costliest others while the budget lasts."""
    kinds = {_kind(job): job for job in jobs}
    weights = dict.fromkeys(kinds, 0.0)
    for job in jobs:
        weights[_kind(job)] += job.steps * job.step_seconds(hardware)
    began, measured = time.perf_counter(), {}
    for kind in sorted(kinds, key=weights.__getitem__, reverse=True):
        job = kinds[kind]
        twins = [measured[other] for other in measured if _program(kinds[other]) == _program(job)]
        known = any(_family(kinds[other]) == _family(job) for other in measured)
        if not known or time.perf_counter() - began < budget:
            timing = _measure(job, hardware)
            measured[kind] = timing._replace(compiling=twins[0].compiling) if twins else timing

    def by_analogy(job: Job) -> Timing:
        like = [kind for kind in measured if _family(kinds[kind]) == _family(job)]
        like = [kind for kind in like if _program(kinds[kind]) == _program(job)] or like
        scale = job.step_seconds(hardware) / sum(kinds[k].step_seconds(hardware) for k in like)
        return Timing(
            # The others also compiled what all methods of their design share.
            min(measured[kind].compiling for kind in like),
            scale * sum(measured[kind].step for kind in like),
            statistics.mean(measured[kind].task / len(kinds[kind].trials) for kind in like)
            * len(job.trials),
        )

    return {kind: measured.get(kind) or by_analogy(job) for kind, job in kinds.items()}


def _measure(job: Job, hardware: Hardware) -> Timing:
    probe = Probe(job, hardware)
    try:
        first = probe.warm_up()
        step = probe.step_seconds(0.5)
        compiling, task = probe.scoring_seconds()
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        if len(job.trials) == 1:  # Training says what to do about that.
            return Timing(0, job.step_seconds(hardware), 0)
    else:
        return Timing(max(first - step * job.block_length(hardware), 1e-3) + compiling, step, task)
    del probe
    parts = plan.divide(job, (len(job.trials) + 1) // 2)
    timing = _measure(parts[0], hardware)
    return Timing(timing.compiling, len(parts) * timing.step, len(parts) * timing.task)


def _family(job: Job) -> Hashable:
    return job.experiment.design, job.experiment.setting.batch_size


def _program(job: Job) -> Hashable:
    structure = jax.tree.structure(job.rules[0])
    return _family(job), job.problem, structure, len(job.configs), len(job.seeds)


def _kind(job: Job) -> Hashable:
    return _program(job), job.experiment.name
