"""What a sweep will cost, from a short measured probe."""

import statistics
import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax
import pandas as pd
from rich.filesize import decimal

from launch.planning import plan
from launch.planning.plan import PackSpec
from launch.planning.probe import Probe
from launch.runtime.backend import Hardware
from launch.runtime.errors import out_of_memory
from launch.runtime.progress import console, duration

DAY = 86_400
PROBING_SECONDS = 30
"""After this long, the packs that are left are judged by those like them."""

_ROW_BYTES = 100
_FILE_BYTES = 16_000
_CHECKPOINTS = 3
"""Two are kept while a third is written."""

Unfinished = Sequence[tuple[int, PackSpec]]
"""Packs, each with the step at which it stands."""


class Timing(NamedTuple):
    """The seconds that a pack takes: to compile, for each step, and at each task's end."""

    compiling: float
    step: float
    task: float


def dry_run(left: Unfinished, trials: int, hardware: Hardware, share: float = 1) -> pd.DataFrame:
    """Prints what is `left` of that many trials would cost, and returns it pack by pack.

    A race trains only a `share` of their steps, which scales the time.
    """
    say = console().print
    say("Dry run: nothing is stored.")
    say(f"  trials    {sum(len(spec.trials) for _, spec in left):,} to train, of {trials:,}")
    if share < 1:
        say(f"            in the full grid, of which the time below is the race's {share:.0%}")
    costs = _costs(left, hardware, PROBING_SECONDS)
    if left:
        costs["seconds"] *= share
        total = costs.sum(numeric_only=True)
        checkpoints = _CHECKPOINTS * int(costs["checkpoint_bytes"].max())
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


def warn_if_long(left: Unfinished, hardware: Hardware, share: float = 1) -> None:
    """Prints the estimate of a sweep that would take more than a day."""
    rough = sum((spec.total_steps - step) * spec.step_seconds(hardware) for step, spec in left)
    if rough > DAY / 10:
        console().print("This is a long sweep. Timing a few steps of it...")
        if (seconds := share * _costs(left, hardware, budget=0)["seconds"].sum()) > DAY:
            console().print(
                f"It will take about {seconds / DAY:,.1f} days on {hardware}. Stop it at any time: "
                "the same command resumes it. launch.slurm and shard=i/n spread it over machines."
            )


def _costs(left: Unfinished, hardware: Hardware, budget: float) -> pd.DataFrame:
    timings = _timings([spec for _, spec in left], hardware, budget)
    rows, compiled = [], set()
    for step, spec in left:
        timing, setting = timings[_kind(spec)], spec.experiment.setting
        held = spec.layout(hardware).trials_per_device
        rows.append(
            {
                "setting": spec.experiment.name,
                "method": spec.method.name,
                "trials": len(spec.trials),
                "compile_seconds": 0.0 if _program(spec) in compiled else timing.compiling,
                "seconds": (spec.total_steps - step)
                * (timing.step + timing.task * setting.tasks / spec.total_steps),
                "device_bytes": held * spec.peak_bytes + spec.experiment.examples.inputs.nbytes,
                "checkpoint_bytes": len(spec.trials) * spec.state_bytes,
                "result_bytes": _FILE_BYTES + len(spec.trials) * setting.tasks * _ROW_BYTES,
            }
        )
        compiled.add(_program(spec))
    return pd.DataFrame(rows)


def _timings(
    specs: Sequence[PackSpec], hardware: Hardware, budget: float
) -> dict[Hashable, Timing]:
    """Measures one pack of each model, then the costliest others while the budget lasts."""
    kinds = {_kind(spec): spec for spec in specs}
    weights = dict.fromkeys(kinds, 0.0)
    for spec in specs:
        weights[_kind(spec)] += spec.total_steps * spec.step_seconds(hardware)
    began, measured = time.perf_counter(), {}
    for kind in sorted(kinds, key=weights.__getitem__, reverse=True):
        spec = kinds[kind]
        twins = [measured[other] for other in measured if _program(kinds[other]) == _program(spec)]
        known = any(_family(kinds[other]) == _family(spec) for other in measured)
        if not known or time.perf_counter() - began < budget:
            timing = _measure(spec, hardware)
            measured[kind] = timing._replace(compiling=twins[0].compiling) if twins else timing

    def by_analogy(spec: PackSpec) -> Timing:
        like = [kind for kind in measured if _family(kinds[kind]) == _family(spec)]
        like = [kind for kind in like if _program(kinds[kind]) == _program(spec)] or like
        scale = spec.step_seconds(hardware) / sum(kinds[k].step_seconds(hardware) for k in like)
        return Timing(
            # The others also compiled what all methods of their design share.
            min(measured[kind].compiling for kind in like),
            scale * sum(measured[kind].step for kind in like),
            statistics.mean(measured[kind].task / len(kinds[kind].trials) for kind in like)
            * len(spec.trials),
        )

    return {kind: measured.get(kind) or by_analogy(spec) for kind, spec in kinds.items()}


def _measure(spec: PackSpec, hardware: Hardware) -> Timing:
    probe = Probe(spec, hardware)
    try:
        first = probe.warm_up()
        step = probe.step_seconds(0.5)
        compiling, task = probe.scoring_seconds()
    except Exception as error:
        if not out_of_memory(error):
            raise
        if len(spec.trials) == 1:  # Training says what to do about that.
            return Timing(0, spec.step_seconds(hardware), 0)
    else:
        return Timing(max(first - step * spec.block_length(hardware), 1e-3) + compiling, step, task)
    del probe
    parts = plan.divide(spec, (len(spec.trials) + 1) // 2)
    timing = _measure(parts[0], hardware)
    return Timing(timing.compiling, len(parts) * timing.step, len(parts) * timing.task)


def _family(spec: PackSpec) -> Hashable:
    return spec.experiment.design, spec.experiment.setting.batch_size


def _program(spec: PackSpec) -> Hashable:
    structure = jax.tree.structure(spec.rules[0])
    return _family(spec), spec.trial_spec, structure, len(spec.configs), len(spec.seeds)


def _kind(spec: PackSpec) -> Hashable:
    return _program(spec), spec.experiment.name
