"""A sweep in shards of equal cost. They depend on the request alone, not on the machine."""

from collections.abc import Sequence

from core import tuning
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec

_OPERATIONS_PER_PARAMETER = 200
"""What moving a parameter and its optimiser state through memory costs beside arithmetic."""
_GRAINS = 8


def cost(spec: PackSpec) -> int:
    """The cost of one step of one of a pack's trials, in operations, on any machine."""
    with tuning.use(tuning.PLAIN):
        return spec.cost.flops + _OPERATIONS_PER_PARAMETER * spec.trial_spec.design.parameter_count


def deal(specs: Sequence[PackSpec], count: int) -> list[list[PackSpec]]:
    """Divides the trials of `plan.structures` into `count` shards.

    A shard is one stretch of the sweep, so that it compiles few programs. Cuts fall between
    seeds, since the configs of a seed share their batches, unless that is too coarse.
    """
    total = sum(cost(spec) * spec.total_steps * len(spec.trials) for spec in specs)
    shards: list[list[PackSpec]] = [[] for _ in range(count)]
    before = 0
    for spec in specs:
        each, width = cost(spec) * spec.total_steps, len(spec.configs)
        grain = width if each * width * count * _GRAINS <= total else 1
        trials = sorted(spec.trials, key=lambda trial: trial.seed)
        owners: dict[Trial, int] = {}
        for start in range(0, len(trials), grain):
            owner = (2 * before + each * grain) * count // (2 * total)
            owners |= dict.fromkeys(trials[start : start + grain], owner)
            before += each * grain
        for owner, part in spec.split(owners.get):
            shards[owner].append(part)
    return shards
