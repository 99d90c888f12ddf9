"""A sweep in shards of equal cost. They depend on the request alone, not on the machine."""

import dataclasses
from collections.abc import Sequence

from core.cost import step_cost
from launch.experiment import Trial
from launch.plan import Job

_OPERATIONS_PER_PARAMETER = 200
"""What moving a parameter and its optimiser state through memory costs beside arithmetic."""
_GRAINS = 8


def cost(job: Job) -> int:
    """The cost of one step of one of a job's trials, in operations, on any machine."""
    design = dataclasses.replace(job.problem.design, native_convolutions=True)
    flops = step_cost(design, job.experiment.setting.batch_size).flops
    return flops + _OPERATIONS_PER_PARAMETER * design.parameter_count


def deal(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """The trials of `plan.structures`, in `count` shards.

    A shard is one stretch of the sweep, so that it compiles few programs. Cuts fall between
    seeds, since the configs of a seed share their batches, unless that is too coarse.
    """
    total = sum(cost(job) * job.steps * len(job.trials) for job in jobs)
    shards: list[list[Job]] = [[] for _ in range(count)]
    before = 0
    for job in jobs:
        each, width = cost(job) * job.steps, len(job.configs)
        grain = width if each * width * count * _GRAINS <= total else 1
        trials = sorted(job.trials, key=lambda trial: trial.seed)
        owners: dict[Trial, int] = {}
        for start in range(0, len(trials), grain):
            owner = (2 * before + each * grain) * count // (2 * total)
            owners |= dict.fromkeys(trials[start : start + grain], owner)
            before += each * grain
        for owner, part in job.split(owners.get):
            shards[owner].append(part)
    return shards
