"""What a sweep will cost, from a short measured probe."""

import statistics
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import pandas as pd
from rich.filesize import decimal

from launch.planning import plan
from launch.planning.experiment import Trial
from launch.planning.plan import PackSpec
from launch.planning.probe import Probe
from launch.runtime.backend import Hardware
from launch.runtime.errors import out_of_memory
from launch.runtime.progress import console, duration

DAY = 86_400
PROBING_SECONDS = 30
"""After this long, the remaining packs are estimated from similar packs instead of being timed."""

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


class Stage(NamedTuple):
    """Packs in the order of training, and how often a search trains others like them."""

    specs: Sequence[PackSpec]
    times: int = 1


class Work(NamedTuple):
    """What is left of a stage."""

    left: Unfinished
    times: int


def remaining(stage: Stage, finished: Collection[Trial], paused: Mapping[Trial, int]) -> Work:
    """Returns the packs that are left, each from the step where its trials will stand."""
    left, reached = [], dict(paused)
    for spec in stage.specs if stage.times else ():

        def step(trial: Trial, stop: int = spec.stop) -> int | None:
            at = reached.get(trial, 0)
            return None if trial in finished or at >= stop else at

        left += (parts := spec.split(step))
        reached.update((trial, spec.stop) for _, part in parts for trial in part.trials)
    return Work(left, stage.times)


def dry_run(
    least: Sequence[Work], most: Sequence[Work], trials: int, hardware: Hardware
) -> pd.DataFrame:
    """Prints the least and the most that is left to train, and returns the most pack by pack.

    Args:
        trials: The number of trials in the launch's full grid.
    """
    say = console().print
    timings = _timings([*least, *most], hardware, PROBING_SECONDS)
    costs = [_costs(work, hardware, timings) for work in (least, most)]

    def span(values: Iterable[Any], shown: Callable[[Any], str] = "{:,}".format) -> str:
        return " to ".join(dict.fromkeys(map(shown, values)))

    def total(*columns: str) -> list[float]:
        return [it.reindex(columns=columns).to_numpy().sum() for it in costs]

    counts = [sum(it.times * len(_trials(it.left)) for it in work) for work in (least, most)]
    say("Dry run: nothing is stored.")
    if counts[0] == counts[1]:
        say(f"  trials    {counts[0]:,} to train, of {trials:,}")
    else:
        say(f"  trials    at least {counts[0]:,} to train, and at most {counts[1]:,}")
    if counts[1]:
        programs = (int((it["compile_seconds"] > 0).sum()) if len(it) else 0 for it in costs)
        packs = (sum(it.times * len(it.left) for it in work) for work in (least, most))
        checkpoints = _CHECKPOINTS * costs[1]["checkpoint_bytes"].max() + _dropped_bytes(most)
        say(f"  programs  {span(programs)} to compile, for {span(packs)} packs")
        say(f"  memory    up to {decimal(int(costs[1]['device_bytes'].max()))} on each device")
        say(
            f"  disk      {span(map(int, total('result_bytes')), decimal)} of results, and up to "
            f"{decimal(int(checkpoints))} of checkpoints"
        )
        say(
            f"  time      about {span(total('compile_seconds', 'seconds'), duration)}, of which "
            f"compiling takes {span(total('compile_seconds'), duration)}"
        )
    return costs[1]


def warn_if_long(least: Sequence[Work], hardware: Hardware) -> None:
    """Prints the estimate of a sweep that would take more than a day."""
    rough = sum(
        times * (spec.stop - step) * spec.step_seconds(hardware)
        for left, times in least
        for step, spec in left
    )
    if rough > DAY / 10:
        console().print("This is a long sweep. Timing a few steps of it...")
        costs = _costs(least, hardware, _timings(least, hardware, budget=0))
        if (seconds := costs["seconds"].sum()) > DAY:
            console().print(
                f"It will take about {seconds / DAY:,.1f} days on {hardware}. Stop it at any time: "
                "the same command resumes it. launch.slurm and shard=i/n spread it over machines."
            )


def _trials(left: Unfinished) -> set[Trial]:
    return {trial for _, spec in left for trial in spec.trials}


def _dropped_bytes(work: Sequence[Work]) -> int:
    """The checkpoints of packs that a race pauses. They stay for the trials that it drops."""
    return sum(
        times * len(spec.trials) * spec.state_bytes
        for left, times in work
        for _, spec in left
        if spec.stop < spec.total_steps
    )


def _costs(
    work: Sequence[Work], hardware: Hardware, timings: Mapping[Hashable, Timing]
) -> pd.DataFrame:
    rows, compiled = [], set()
    for step, spec, times in ((*pack, times) for left, times in work for pack in left):
        timing, setting = timings[_kind(spec)], spec.experiment.setting
        held = spec.layout(hardware).trials_per_device
        step_seconds = timing.step + timing.task * setting.tasks / spec.total_steps
        stored = _FILE_BYTES + len(spec.trials) * setting.tasks * _ROW_BYTES
        rows.append(
            {
                "setting": spec.experiment.name,
                "method": spec.method.name,
                "trials": times * len(spec.trials),
                "compile_seconds": 0.0 if _program(spec) in compiled else timing.compiling,
                "seconds": times * (spec.stop - step) * step_seconds,
                "device_bytes": held * spec.peak_bytes + spec.experiment.stream.device_bytes,
                "checkpoint_bytes": len(spec.trials) * spec.state_bytes,
                "result_bytes": times * stored,
            }
        )
        compiled.add(_program(spec))
    return pd.DataFrame(rows)


def _timings(work: Sequence[Work], hardware: Hardware, budget: float) -> dict[Hashable, Timing]:
    """Measures one pack of each model, then the costliest others while the budget lasts."""
    specs = [(spec, times) for left, times in work for _, spec in left]
    kinds = {_kind(spec): spec for spec, _ in specs}
    weights = dict.fromkeys(kinds, 0.0)
    for spec, times in specs:
        weights[_kind(spec)] += times * spec.stop * spec.step_seconds(hardware)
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
    parts = plan.halve(spec)
    timing = _measure(parts[0], hardware)
    return Timing(timing.compiling, len(parts) * timing.step, len(parts) * timing.task)


def _family(spec: PackSpec) -> Hashable:
    return spec.experiment.design, spec.experiment.setting.batch_size


def _program(spec: PackSpec) -> Hashable:
    structure = jax.tree.structure(spec.rules[0])
    return _family(spec), spec.trial_spec, structure, len(spec.configs), len(spec.seeds)


def _kind(spec: PackSpec) -> Hashable:
    return _program(spec), spec.experiment.name
