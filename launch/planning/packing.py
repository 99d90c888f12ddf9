"""What counts cannot decide, the device does: it times the few ways to pack a long sweep."""

import collections
import dataclasses
import time
from collections.abc import Sequence

from launch.planning import plan
from launch.planning.estimate import Unfinished
from launch.planning.plan import PackSpec
from launch.planning.probe import Probe
from launch.runtime.backend import Hardware, Packing
from launch.runtime.errors import out_of_memory
from launch.runtime.progress import console, speed

LONG_SECONDS = 4 * 3600
"""A model with less work than this, by the rough estimate, is not timed."""
SHARE = 0.02
"""No further candidate is begun once the timing has cost this share of the model's work."""
TIMED_SECONDS = 3.0

_MARGIN = 1.03
"""A candidate must win by more than timings vary, or else the earlier one stays."""


def choose(left: Unfinished, hardware: Hardware, share: float = 1) -> dict[str, Packing]:
    """Returns the quickest packing for the settings that are long and have none yet.

    Settings with one model and batch size are timed once, on their costliest pack. This launch
    trains a `share` of what is `left`.
    """
    families = collections.defaultdict(list)
    for step, spec in left:
        if spec.experiment.name not in hardware.packing:
            family = spec.experiment.design, spec.experiment.setting.batch_size
            families[family].append((spec, share * (spec.total_steps - step)))
    chosen = {}
    for work in families.values():
        costs = [steps * spec.step_seconds(hardware) for spec, steps in work]
        if sum(costs) >= LONG_SECONDS:
            costliest, _ = work[costs.index(max(costs))]
            best = _quickest(costliest, hardware, sum(n * len(spec.trials) for spec, n in work))
            chosen |= {spec.experiment.name: best for spec, _ in work if best}
    return chosen


def candidates(spec: PackSpec, hardware: Hardware) -> list[tuple[Packing, PackSpec]]:
    """Returns the packings that differ in effect, each with a pack. The default is first."""
    room, in_turn = plan.room(spec, hardware), hardware.tuning.convolutions_in_turn
    whole = min(room, spec.layout(hardware).trials_per_device)
    # A narrow pack may stay in a cache or on the chip, and a wide one makes larger products.
    widths = [room, max(whole // 4, 1), max(whole // 16, 1)]
    options: Sequence[Packing] = [Packing(width, in_turn) for width in widths]
    if spec.convolves and in_turn:
        options = [Packing(plan.IN_TURN, True), *(Packing(width, False) for width in widths[:2])]
    found: dict[object, tuple[Packing, PackSpec]] = {}
    for option in options:
        first = plan.fit(spec, _using(option, spec, hardware))[0]
        alone = first.layout(hardware).trials_per_device == 1
        found.setdefault((first.shape, alone or option.convolutions_in_turn), (option, first))
    return list(found.values())


def trial_steps_per_second(spec: PackSpec, hardware: Hardware) -> float:
    """Returns a pack's speed once it is compiled, or 0 if it runs out of memory."""
    probe = Probe(spec, hardware)
    try:
        probe.warm_up()
        return len(spec.trials) / probe.step_seconds(TIMED_SECONDS)
    except Exception as error:
        if not out_of_memory(error):
            raise
        return 0.0


def _quickest(spec: PackSpec, hardware: Hardware, trial_steps: float) -> Packing | None:
    if len(options := candidates(spec, hardware)) == 1:
        return None
    say, began = console().print, time.monotonic()
    say(f"Timing ways to pack {spec.experiment.name} on this device:")
    best, fastest = None, 0.0
    for option, pack in options:
        if fastest and time.monotonic() - began > SHARE * trial_steps / fastest:
            break
        rate = trial_steps_per_second(pack, _using(option, spec, hardware))
        how = ("" if not spec.convolves else ", in turn" if option[1] else ", vmapped") + ": "
        width = pack.layout(hardware).trials_per_device
        say(f"  {width:,} per device{how}{speed(rate) if rate else 'out of memory'}")
        if rate > _MARGIN * fastest:
            best, fastest = option, rate
    return best


def _using(option: Packing, spec: PackSpec, hardware: Hardware) -> Hardware:
    return dataclasses.replace(hardware, packing={spec.experiment.name: option})
