"""The manifest of a launch: what was run, what it is called, and what it costs."""

import collections
import dataclasses
import functools
import importlib.metadata
import shlex
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from core import Model, tuning
from core.engine import cost, pack, trial
from launch.planning import periods, shards
from launch.planning.experiment import Experiment, Trial
from launch.planning.plan import PackSpec
from launch.settings import components, spaces
from launch.settings.keys import Keys
from launch.settings.variants import Variant
from streams.loader import first_batch
from studies import __version__
from studies.store.manifest import ByMethod, Manifest

_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "grain", "orbax-checkpoint", "numpy")
_MINIATURES = {"quick": "paper", "small": "paper"}
_NO_PART_OF_THE_RESULT = (
    "out",
    "data",
    "file",
    "shard",
    "distributed",
    "checkpoint_every",
    "track",
)

_counted: dict[Any, int] = {}
"""FLOPs by program. Settings that differ only in their shift mostly share theirs."""


def describe(specs: Sequence[PackSpec], stored: Manifest, done: Iterable[Trial] = ()) -> Manifest:
    """Returns the manifest of these packs, and of the trials of their methods that are `done`.

    A cost that `stored` lacks is found by tracing the model, which is slow.
    """
    trials = {it for spec in specs for it in spec.trials}.union(done)
    counts = collections.Counter((it.setting, it.method) for it in trials)
    planned, costs = {}, {}
    for spec in specs:
        setting, method = spec.experiment.name, spec.method.name
        known = stored.costs.get(setting, {}).get(method)
        planned.setdefault(setting, {})[method] = counts[setting, method]
        costs.setdefault(setting, {})[method] = known or shards.cost(spec)
    experiments = list(dict.fromkeys(spec.experiment for spec in specs))
    origins, labels = _names(experiments)
    return Manifest(
        paired=experiments[0].setting.paired,
        settings={entry.name: dict(entry.identity) for entry in experiments},
        methods={spec.method.name: spec.method.version for spec in specs},
        planned=planned,
        costs=costs,
        spaces={
            entry.name: {it.method.name: spaces.describe(it.space) for it in entry.searches}
            for entry in experiments
        },
        metrics={it.name: metric for it in experiments if (metric := it.metric)},
        origins=origins,
        labels=labels,
        never_due=periods.never_due(specs),
        precision=experiments[0].identity["precision"],
    )


def requested(manifest: Manifest, keys: Keys, preset: str) -> Manifest:
    """Returns the manifest with what was asked for, and with the versions that are installed."""
    given = {"preset": preset} | keys.given
    words = [
        shlex.quote(f"{key}={_text(value)}")
        for name, entry in given.items()
        if name not in _NO_PART_OF_THE_RESULT
        for key, value in (
            _dotted(name, entry) if isinstance(entry, dict) else {name: entry}
        ).items()
    ]
    full = _MINIATURES.get(preset, preset.removesuffix("-quick"))
    return manifest.replace(
        version=__version__,
        versions={name: importlib.metadata.version(name) for name in _LIBRARIES},
        preset=preset,
        miniature_of=None if full == preset else full,
        command=" ".join(["python -m launch.tpu", *words]),
    )


def _names(experiments: Sequence[Experiment]) -> tuple[dict[str, str], dict[str, str]]:
    """What variants and edited methods derive from, and the names of users' classes."""
    origins, labels = {}, {}
    for entry in experiments:
        shift = components.shift(entry.setting.shift).cls
        for kind, cls in (("model", entry.design.model), ("shift", shift)):
            if components.is_own(cls):
                labels[entry.identity[kind]] = cls.__name__
        for method in (search.method for search in entry.searches):
            name, _, version = method.name.partition("@")
            if method.base:
                origins[method.name] = method.base
            if "+" not in name and components.is_own(method.cls) and method.base in (None, name):
                labels[method.name] = method.cls.__name__ + f" (version {version})" * bool(version)
    return origins, labels


def step_flops(specs: Sequence[PackSpec], known: ByMethod[int]) -> ByMethod[int]:
    """Returns the FLOPs of an ordinary step by setting and method, as a mean over configs.

    Those that are not `known` are counted by tracing the step, with all of the method's hooks.
    """
    counts: dict[str, dict[str, list[int]]] = {}
    for spec in specs:
        setting, method = spec.experiment.name, spec.method.name
        found = known.get(setting, {}).get(method) or _count(spec)
        counts.setdefault(setting, {}).setdefault(method, []).extend([found] * len(spec.configs))
    return {
        setting: {method: round(statistics.fmean(each)) for method, each in methods.items()}
        for setting, methods in counts.items()
    }


def _count(spec: PackSpec) -> int:
    trial_spec = dataclasses.replace(spec.trial_spec, measures=(), points=0)
    experiment, rule = spec.experiment, jax.tree.map(lambda it: it[0], pack.stack(spec.rules[:1]))
    program = trial_spec, jax.tree.structure(rule), experiment.setting.batch_size
    if program not in _counted:
        batches = first_batch(experiment.stream)
        position = trial.Position(np.int32(0), np.False_, np.int32(trial_spec.tasks))  # pyright: ignore
        arguments = pack.outline(trial_spec, rule), rule, np.int32(0), batches, experiment.examples
        with tuning.use(tuning.PLAIN):
            train = functools.partial(trial.train, trial_spec)
            traced = jax.make_jaxpr(train)(*arguments, position)
        _counted[program] = cost.flops(traced)
    return _counted[program]


def _dotted(name: str, mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}.{key}": value for key, value in mapping.items()}


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, Variant):
        name = f"{value.name}=" if value.name else ""
        return f"{name}{_text(value.method)}{value.suffix()}"
    if isinstance(value, Model):
        return type(value).__name__
    if isinstance(value, type):  # A class from Python has no address that a shell could give.
        return value.__name__
    return str(value).lower() if isinstance(value, bool) else str(value)
