"""`measures=[retention]`: scores on the tasks so far, each under its own view and labels."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Float, Int

from core.data import OWN_TASK, EvalSet
from core.errors import InputError
from core.measures import Measure
from core.random import host_generator
from streams.shifts import Task
from streams.stream import Stream

SLOTS = 20
"""The most tasks that are scored at one task's end."""
_COMPARED = 200
"""How many of a stream's first tasks are searched for two that contradict each other."""
_SLOT = "retention slot "

Columns = dict[str, Float[np.ndarray, " trials"]]


class Retention(Measure):
    """At each task's end, scores the model on the held-out examples of every task so far.

    Beyond `SLOTS` tasks it scores a random sample of that many, so its cost is linear in the tasks.
    """

    names: ClassVar = ("retained_loss",)


def sampled_tasks(seed: int, index: int) -> Int[np.ndarray, " slots"]:
    """Returns the task in each slot at the end of task `index`.

    They are a reservoir sample: every task so far is as likely to be among them. A task can enter
    only at its own end, so one that is there at the last task has been scored ever since.
    """
    held = np.arange(min(index + 1, SLOTS))
    draws = host_generator(seed, "retention").random(index + 1) * np.arange(1, index + 2)
    for task in np.flatnonzero(draws < SLOTS)[SLOTS:]:
        held[int(draws[task])] = task
    return held


def held_out(stream: Stream, seed: int, index: int) -> EvalSet | None:
    """Returns the validation and test examples of a task, if the stream scores any."""
    task = stream.task(seed, index)
    return stream.evaluation_of(task.replace(train=task.train[:0])).sets.get(OWN_TASK)


def loader(stream: Stream, seeds: int) -> Callable[[int, int], dict[str, EvalSet]]:
    """Returns a function that gives the named evaluation sets of a seed at a task's end."""
    load = functools.lru_cache(seeds * (SLOTS + 1))(functools.partial(held_out, stream))
    kinds: dict[object, int] = {}

    def named(seed: int, index: int) -> dict[str, EvalSet]:
        # A slot holds other tasks in other seeds. Only those with one kind of view can be stacked.
        found = (load(seed, int(task)) for task in sampled_tasks(seed, index))
        return {
            f"{_SLOT}{slot}.{kinds.setdefault(jax.tree.structure(it), len(kinds))}": it
            for slot, it in enumerate(found)
            if it is not None
        }

    return named


def columns(measured: Mapping[str, np.ndarray], seeds: Sequence[int], index: int) -> Columns:
    """Returns a task's measures with the retention columns in place of each slot's raw scores.

    Args:
        measured: By column, a value for each trial.
        seeds: Each trial's seed.
        index: The task that has ended.
    """
    found = {name: values for name, values in measured.items() if not name.startswith(_SLOT)}
    scores: dict[str, dict[int, np.ndarray]] = {}
    for name in sorted(measured.keys() - found.keys()):
        place, _, score = name.removeprefix(_SLOT).partition("_")
        slot, by_slot = int(place.partition(".")[0]), scores.setdefault(score, {})
        # Of a slot's sets, only the one with the seed's kind of view has a score. The rest are NaN.
        by_slot[slot] = np.fmin(by_slot.get(slot, np.nan), measured[name])
    for score, by_slot in scores.items():
        name = f"retained_{score.removeprefix('test_')}"
        found[name] = np.mean([by_slot[slot] for slot in sorted(by_slot)], axis=0, dtype=float)
        if score.startswith("test_"):
            found |= {f"{name}_{slot}": values for slot, values in by_slot.items()}
    held = np.stack([sampled_tasks(seed, index) for seed in seeds], axis=1)
    return found | {f"retained_task_{slot}": tasks.astype(float) for slot, tasks in enumerate(held)}


def names(scores: Sequence[str], splits: Sequence[str], tasks: int) -> list[str]:
    """Returns the names that `columns` gives, for an objective's `scores` after so many tasks."""
    means = [*scores, *(f"validation_{it}" for it in scores if "validation" in splits)]
    slots = [f"{it}_{slot}" for it in ("task", *scores) for slot in range(min(tasks, SLOTS))]
    return [f"retained_{it}" for it in (*means, *slots)]


def check(stream: Stream) -> None:
    """Refuses a stream whose tasks no network could retain, or that has none to score."""
    if clash := _contradiction(stream):
        raise InputError(
            f"Retention cannot be measured under {stream.name}: tasks {clash[0]} and {clash[1]} "
            "give the same inputs different targets, so no network can be right on both. Use a "
            "shift whose tasks agree, such as streams=[permuted] or streams=[split]."
        )
    if (first := held_out(stream, 0, 0)) is None:
        raise InputError(
            f"{stream.identity['dataset']} has no held-out examples to measure retention on. Use a "
            "data set, or leave out that measure, its metric and its study."
        )
    if "test" not in first.scored_splits:
        raise InputError(
            f"Retention is measured on each task's test examples, and {stream.name} on "
            f"{stream.identity['dataset']} scores none. Use a data set with a test split, and give "
            "evaluation=1000 if the preset has evaluation=0."
        )


@dataclasses.dataclass
class _Seen:
    """For each example, the last task that used it (or -1), and its target there."""

    task: Int[np.ndarray, " examples"]
    targets: np.ndarray


def _contradiction(stream: Stream) -> tuple[int, int] | None:
    """Two tasks of seed 0 that present an example alike, and want different answers."""
    seen: dict[int, _Seen] = {}
    for index in range(min(stream.tasks, _COMPARED)):
        task = stream.task(0, index)
        if not len(task.targets):  # It has no fixed examples.
            return None
        first = _Seen(np.full(len(task.targets), -1, np.int16), task.targets.copy())
        before = seen.setdefault(_presentation(task), first)
        used = task.test if len(task.test) else task.train  # Training labels may be noisy.
        differs = before.targets[used] != task.targets[used]
        clashes = differs.any(tuple(range(1, differs.ndim))) & (before.task[used] >= 0)
        if clashes.any():
            return int(before.task[used[clashes]][0]), index
        before.task[used], before.targets[used] = index, task.targets[used]
    return None


def _presentation(task: Task) -> int:
    """A hash of a task's view and class mask, by which a network could tell it from others."""
    leaves, structure = jax.tree.flatten((task.view, task.class_mask))
    return hash((structure, *(np.asarray(leaf).tobytes() for leaf in leaves)))
