"""Candidates: other pack sizes and compiler options, to be timed on the device."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from launch.planning import plan
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware, Packing

LONG_SECONDS = 4 * 3600
"""A model with less work than this, by the rough estimate, is not timed."""
DEFAULT, FUSED = "default", "fused"

Work = list[tuple[PackSpec, float]]
"""Packs, each with the steps that it has left."""


class Candidate(NamedTuple):
    """A pack, and the hardware with the choices under which it is to run."""

    name: str
    spec: PackSpec
    hardware: Hardware


def long_models(work: Iterable[tuple[PackSpec, float]], hardware: Hardware) -> Iterator[Work]:
    """Yields the work of each model and batch size that is worth timing, costliest pack first."""
    models: dict[object, Work] = collections.defaultdict(list)
    for spec, steps in sorted(work, key=lambda it: -it[1] * it[0].step_seconds(hardware)):
        models[spec.experiment.design, spec.experiment.setting.batch_size].append((spec, steps))
    for packs in models.values():
        if sum(steps * spec.step_seconds(hardware) for spec, steps in packs) >= LONG_SECONDS:
            yield packs


def packings(whole: PackSpec, hardware: Hardware) -> list[Candidate]:
    """Returns the pack sizes to time, the default first, without those that give the same pack."""
    room, in_turn = plan.room(whole, hardware), hardware.tuning.convolutions_in_turn
    full = min(room, whole.layout(hardware).trials_per_device)
    # A narrow pack may stay in a cache or on the chip, and a wide one makes larger products.
    widths = [room, max(full // 4, 1), max(full // 16, 1)]
    options = [Packing(width, in_turn) for width in widths]
    if whole.convolves and in_turn:
        options = [Packing(plan.IN_TURN, True), *(Packing(width, False) for width in widths[:2])]
    found: dict[object, Candidate] = {}
    for option in options:
        chosen = dataclasses.replace(hardware, packing={whole.experiment.name: option})
        first = plan.fit(whole, chosen)[0]
        width = first.layout(hardware).trials_per_device
        name = f"{width} per device" + ", vmapped" * (in_turn and not option.convolutions_in_turn)
        effect = first.shape, width == 1 or option.convolutions_in_turn
        found.setdefault(effect, Candidate(name if found else DEFAULT, first, chosen))
    return list(found.values())


def fused(spec: PackSpec, hardware: Hardware) -> Candidate | None:
    """Returns a pack under XLA's second fuser of matrix products, where that may be quicker.

    A pod is left out: there, `jax.pmap` cannot run a program that was compiled with options.
    """
    if not hardware.tuning.bare_products or spec.convolves or hardware.hosts > 1:
        return None
    chosen = dataclasses.replace(hardware, fused=hardware.fused | {spec.program})
    return Candidate(FUSED, spec, chosen)
