"""Digests of what the user's code produces, which show a change in anything that it reads.

A shift's tasks are the same everywhere, so their digest is always compared. A traced program also
depends on this project's code, on JAX and on the backend. Its digest is filed under this
toolchain, and is compared with another toolchain's only if both traced the same operations.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import itertools
import json
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

import core
from core import InputError, Method, tuning
from core.engine import contract
from core.engine.user_errors import user_code_errors
from core.measures import Measure
from launch.planning.experiment import Experiment
from launch.settings import components
from launch.settings.components import Component
from launch.settings.configs import Config
from launch.settings.sketch import Sketch, Summary, close
from streams import TextTask
from streams.loader import first_batch
from streams.stream import Stream

Outputs = dict[str, Summary]
"""By what was run, as JSON: a traced program's toolchain, setting and config, or `_TASKS`."""

_TASKS = json.dumps(["tasks", None, None])
_MOST_TASKS = 256
_ONLINE = {"optimizer": "sgd", "lr": 0.1, "l2": 0.0}
_LIBRARIES = ("jax", "jaxlib", "equinox", "optax", "numpy")
_FLAGS = (
    *("jax_enable_x64", "jax_default_matmul_precision"),
    *("jax_default_prng_impl", "jax_threefry_partitionable"),
)

_seen: dict[tuple[Any, ...], Outputs] = {}
"""What the last launch of this process traced, for each setting and its classes."""


def agree(one: Mapping[str, Summary], other: Mapping[str, Summary]) -> bool:
    """Returns whether all that both have run gave the same, up to rounding."""
    return all(
        close(ours, theirs)
        for (key, ours), (their_key, theirs) in itertools.product(one.items(), other.items())
        # Where two toolchains trace the same operations, the constants must be the same too.
        if key == their_key
        or (ours[0] == theirs[0] and json.loads(key)[1:] == json.loads(their_key)[1:])
    )


class Runs:
    """Runs the user's code in a launch's experiments, and traces each program once."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self.experiments = experiments
        self._trace = functools.cache(_trace)

    def of_method(self, method: Component[Method], known: Mapping[str, Summary]) -> Outputs:
        """Returns a method's digests, at one config for each `_kind`, preferring `known` ones."""
        found = {}
        if any(map(components.is_own, components.parts(method))):
            for entry in self.experiments:
                for search in (it for it in entry.searches if it.method.name == method.name):
                    found |= self._programs(
                        entry, method, [c.values for c in search.configs], known
                    )
        return found

    def of_setting(self, entry: Experiment, known: Mapping[str, Summary]) -> Outputs:
        """Returns the digests of the user's shift and model in a setting, traced under Online."""
        own_shift = components.is_own(components.shift(entry.setting.shift).cls)
        if not (own_shift or components.is_own(entry.design.model)):
            return {}
        found = self._under_online(entry, known)
        if own_shift:
            tasks = _tasks(entry.stream)
            # Tasks that differ from call to call cannot be compared with stored ones.
            if close(known.get(_TASKS, tasks), tasks) or close(tasks, _tasks(entry.stream)):
                found[_TASKS] = tasks
        return found

    def of_measure(
        self, entry: Experiment, measure: Measure, known: Mapping[str, Summary]
    ) -> Outputs:
        """Returns the digests of one of the user's measures in a setting."""
        return self._under_online(entry, known, measure) if components.is_own(type(measure)) else {}

    def _under_online(
        self, entry: Experiment, known: Mapping[str, Summary], *measures: Measure
    ) -> Outputs:
        values = entry.searches[0].configs[0].values
        source = {name: values[name] for name in entry.setting.stream.space()}
        online = components.method("online")
        return self._programs(entry, online, [_ONLINE | source], known, measures)

    def _programs(
        self,
        entry: Experiment,
        method: Component[Method],
        configs: Sequence[Mapping[str, Any]],
        known: Mapping[str, Summary],
        measures: tuple[Measure, ...] = (),
    ) -> Outputs:
        def run(keys: Sequence[str]) -> Outputs:
            found = {key: self._trace(entry, method, key, measures) for key in keys}
            return {key: summary for key, summary in found.items() if summary}

        # JAX keeps the programs of a class, and would not notice that it now traces otherwise.
        toolchain = _toolchain()
        classes = toolchain, entry.name, method.cls, entry.design.model, type(entry.stream.shift)
        classes += tuple(map(type, measures))
        earlier = _seen.get(classes, {})
        if not agree(earlier, run(list(earlier))):
            jax.clear_caches()
        stored = [it for _, setting, it in map(json.loads, known) if setting == entry.name]
        kinds = {}
        for values in (*stored, *configs):
            key = json.dumps([toolchain, entry.name, dict(values)])
            kinds.setdefault(_kind(method, values), key)
        _seen[classes] = found = run(list(kinds.values()))
        return found


def _kind(method: Component[Method], values: Mapping[str, Any]) -> tuple[Any, ...]:
    """Returns a config's string and boolean values, which decide the program that is traced."""
    return tuple(
        it for name in method.cls.space() if isinstance(it := values.get(name), str | bool)
    )


def _trace(
    entry: Experiment, method: Component[Method], key: str, measures: tuple[Measure, ...]
) -> Summary | None:
    """The digest of a config's program. `checks.check_own` explains one that does not trace."""
    values, sketch = json.loads(key)[2], Sketch()
    spec = dataclasses.replace(entry.unshaped, measures=measures, points=0)
    with contextlib.suppress(InputError), user_code_errors(method.name), tuning.use(tuning.PLAIN):
        rule = entry.rule(method, Config("", values))
        spec = dataclasses.replace(spec, design=contract.shaped(rule.method, entry.design))
        batches = first_batch(entry.stream)
        sketch.add_arrays("rule", jax.tree.leaves(rule))
        sketch.add_program(contract.traced(spec, rule, batches, entry.examples))
        # A later task may bring a view of another kind.
        last = entry.stream.task(0, entry.stream.tasks - 1)
        inputs = entry.stream.batch_outline
        sketch.add_program(eqx.filter_make_jaxpr(lambda view, x: view(x))(last.view, inputs)[0])
        return sketch.summary()
    return None


def _tasks(stream: Stream) -> Summary:
    """The digest of seed 0's tasks. Of a very long sequence it takes evenly spaced ones."""
    sketch = Sketch()
    sketch.add_arrays("stream", [stream.lengths, stream.scored, stream.outputs])
    with jax.default_matmul_precision("highest"):  # A shift may compute its targets with JAX.
        for index in np.unique(np.linspace(0, stream.tasks - 1, _MOST_TASKS).round().astype(int)):
            task = stream.task(0, int(index))
            for field in ("train", "validation", "test", "targets", "class_mask", "ages"):
                sketch.add_arrays(f"{index} {field}", jax.tree.leaves(getattr(task, field)))
            if isinstance(task, TextTask):
                sketch.add_arrays(f"{index} text", [task.renamed, task.replayed, task.replay])
            sketch.add_arrays(f"{index} inputs", jax.tree.leaves((task.view, task.augmentation)))
    return sketch.summary()


def _toolchain() -> str:
    """Names all that a traced program depends on, beside the user's code and the setting."""
    flags = [str(jax.config.values.get(name)) for name in _FLAGS]
    return hashlib.sha256(str([*_installed(), *flags, jax.default_backend()]).encode()).hexdigest()[
        :12
    ]


@functools.cache
def _installed() -> list[str]:
    return [*map(importlib.metadata.version, _LIBRARIES), *_sources()]


def _sources() -> Iterator[str]:
    root = pathlib.Path(core.__file__).parents[1]
    for package in ("core", "methods", "streams", "launch"):
        for path in sorted((root / package).rglob("*.py")):
            yield hashlib.sha256(path.read_bytes()).hexdigest()
