"""From trials to packs. The plan depends on the request and the hardware, never on progress."""

import collections
import dataclasses
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import grain
import jax
import numpy as np

from core import Method
from core.engine import contract, pack
from core.engine.cost import Cost, step_cost
from core.engine.device_layout import DeviceLayout
from core.engine.trial import TrialSpec, TrialState
from core.engine.user_errors import user_code_errors
from core.hyperparameters import static_values
from core.probe import Probe
from core.rule import Rule
from launch.planning.experiment import Experiment, Trial
from launch.runtime.backend import Hardware
from launch.settings.components import Component
from launch.settings.configs import Config
from streams import loader
from streams.retention import Retention

BLOCK_SECONDS = 2.0
_FEWEST_STEPS = 10
"""A block may last three times as long to reach this many steps: each block copies the state."""
_BLOCK_EXAMPLES = 2**20
IN_TURN = 4
"""Trials per device when convolutions run trial by trial. More would only enlarge checkpoints."""
SMALL_MODEL = 100_000
"""Below this many parameters, keeping an unused first moment is cheaper than a second program."""
COMPILE_SECONDS = 10
HOST_COPIES = 4
"""Resuming holds up to three copies of a pack's state on the host, and saving one and a part."""

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class PackSpec:
    """The trials of one pack: configs of one structure, by seeds.

    Attributes:
        until: The number of tasks after which they pause; None runs them to the end.
    """

    experiment: Experiment
    method: Component[Method]
    configs: tuple[Config, ...]
    seeds: tuple[int, ...]
    until: int | None = None

    @functools.cached_property
    def trials(self) -> list[Trial]:
        """In the pack's order."""
        return [
            Trial(self.experiment.name, self.method.name, config.label, seed)
            for config in self.configs
            for seed in self.seeds
        ]

    @functools.cached_property
    def name(self) -> str:
        """A file name that only these trials have."""
        return hashlib.sha256(json.dumps(self.trials).encode()).hexdigest()[:20]

    @functools.cached_property
    def rules(self) -> list[Rule]:
        """One per config."""
        return [_rule(self.experiment, self.method, config) for config in self.configs]

    @functools.cached_property
    def trial_spec(self) -> TrialSpec:
        """What the trials have in common."""
        return self.experiment.trial_spec(self.rules[0])

    @property
    def outline(self) -> TrialState:
        """The shapes and types of one trial's state."""
        with user_code_errors(f"Starting {self.method.name}"):
            return pack.outline(self.trial_spec, self.rules[0])

    @functools.cached_property
    def total_steps(self) -> int:
        """The length of one trial."""
        return int(self.experiment.stream.ends[-1])

    @functools.cached_property
    def stop(self) -> int:
        """The step at which the trials pause or end."""
        return int(self.experiment.stream.ends[-1 if self.until is None else self.until - 1])

    @functools.cached_property
    def state_bytes(self) -> int:
        """The size of one trial's state."""
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(self.outline))

    @property
    def cost(self) -> Cost:
        """The cost of one step of one trial, under the tuning that is in use."""
        return step_cost(self.trial_spec.design, self.experiment.setting.batch_size)

    @property
    def trial_bytes(self) -> int:
        """A generous estimate of the device memory that training one trial takes."""
        return 3 * self.state_bytes + 3 * self.cost.activation_bytes

    @property
    def peak_bytes(self) -> int:
        """An estimate of one trial's peak device memory, in training or at a task's end."""
        inspected = bool(self.trial_spec.task_measures) or self.trial_spec.records(Probe)
        # These take gradients on a sample, beside further models.
        stream = self.experiment.stream
        examples = stream.sample_size if inspected else stream.evaluation_batch
        cost = step_cost(self.trial_spec.design, examples)
        ending = (self.state_bytes + cost.activation_bytes) * (3 if inspected else 2)
        return max(self.trial_bytes, ending)

    @property
    def convolves(self) -> bool:
        """Whether the model uses XLA's own convolutions."""
        return self.cost.convolves

    @functools.cached_property
    def shape(self) -> Hashable:
        """What packs of one setting have in common if they run the same programs."""
        return jax.tree.structure(self.rules[0]), len(self.configs), len(self.seeds)

    @functools.cached_property
    def program(self) -> str:
        """A name for the program that trains this pack, which is the same in every launch."""
        values, rule = static_values(self.configs[0].values, self.method.cls.space()), self.rules[0]
        static = [f"{name}={it}" for name, it in values.items()]
        paths = repr([jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(rule)])
        digest = hashlib.sha256(f"{paths}{self.experiment.setting.measures}".encode()).hexdigest()
        size = f"{len(self.configs)}x{len(self.seeds)}"
        return " ".join([self.experiment.name, self.method.name, *static, size, f"({digest[:6]})"])

    @functools.cached_property
    def reads_training_set(self) -> bool:
        """Whether the trials take gradients on a whole task before they train on it."""
        stream, spec = self.experiment.stream, self.trial_spec
        if not self.method.cls.defines("between_tasks"):
            return False
        batches = loader.first_batch(stream)
        return contract.reads_training_set(spec, self.rules[0], batches, stream.examples)

    def blocks(self, length: int, start: int = 0, ahead: int = 0) -> grain.IterDataset:
        """Returns the blocks that train this pack from step `start`: see `loader.blocks`."""
        return loader.blocks(
            self.experiment.stream,
            self.seeds,
            length,
            start,
            ahead=ahead,
            training_sets=self.reads_training_set,
            earlier_tasks=self.trial_spec.records(Retention),
            next_samples=bool(self.trial_spec.next_task_columns),
        )

    def layout(self, hardware: Hardware) -> DeviceLayout:
        """Returns where the trials sit on a host's devices, and how their programs are tuned."""
        tuning = hardware.tuning_for(self.experiment.name)
        if hardware.fused and self.program in hardware.fused:
            tuning = dataclasses.replace(tuning, fuser=True)
        return DeviceLayout.plan(len(self.configs), len(self.seeds), hardware.devices, tuning)

    def step_seconds(self, hardware: Hardware) -> float:
        """A rough estimate of one step of the whole pack."""
        traffic = 2 * self.state_bytes + self.cost.activation_bytes
        trial = self.cost.flops / hardware.flops + traffic / hardware.bandwidth
        return hardware.latency + self.layout(hardware).trials_per_device * trial

    def block_length(self, hardware: Hardware) -> int:
        """Returns the steps of a block: about two seconds, and if possible dividing each task."""
        stream = self.experiment.stream
        usual = BLOCK_SECONDS / self.step_seconds(hardware)
        longest = max(usual, min(3 * usual, _FEWEST_STEPS))
        longest = min(longest, _BLOCK_EXAMPLES / stream.batch_size)
        longest, common = (
            max(1, int(min(longest, stream.lengths.min()))),
            np.gcd.reduce(stream.lengths),
        )
        lengths = range(longest, longest // 4, -1)
        return next((length for length in lengths if common % length == 0), longest)

    def part(self, configs: Iterable[Config], seeds: Iterable[int]) -> "PackSpec":
        """A pack of some of these configs and seeds."""
        return dataclasses.replace(self, configs=tuple(configs), seeds=tuple(seeds))

    def split(self, key: Callable[[Trial], int | None]) -> list[tuple[int, "PackSpec"]]:
        """Splits the trials into packs of equal `key`, leaving out those whose key is None."""
        rectangles = collections.defaultdict(list)
        for index, config in enumerate(self.configs):
            seeds = collections.defaultdict(list)
            for trial in self.trials[index * len(self.seeds) :][: len(self.seeds)]:
                if (value := key(trial)) is not None:
                    seeds[value].append(trial.seed)
            for value, some in seeds.items():
                rectangles[value, tuple(some)].append(config)
        return [(value, self.part(some, seeds)) for (value, seeds), some in rectangles.items()]


def structures(experiments: Iterable[Experiment]) -> Iterator[PackSpec]:
    """Yields all trials, in one pack per setting, method and pytree structure of the rule."""
    for experiment in experiments:
        for method, configs, _ in experiment.searches:
            groups = collections.defaultdict(list)
            with user_code_errors(f"Making {method.name}"):
                rules = [_rule(experiment, method, config) for config in configs]
            for config, rule in zip(configs, rules, strict=True):
                groups[jax.tree.structure(rule)].append(config)
            for group in groups.values():
                yield PackSpec(
                    experiment, method, tuple(group), tuple(range(experiment.setting.seeds))
                )


def _rule(experiment: Experiment, method: Component[Method], config: Config) -> Rule:
    """Returns a config's rule. For a small model it keeps Adam's first moment, to share a program.

    That depends on the model alone, so that a checkpoint fits on any hardware.
    """
    rule = experiment.rule(method, config)
    if (shared := rule.with_first_moment()) is rule:
        return rule
    with user_code_errors(experiment.design.model.__name__):
        return shared if experiment.design.parameter_count < SMALL_MODEL else rule


def fit(spec: PackSpec, hardware: Hardware) -> list[PackSpec]:
    """Splits a pack into packs that fit each device, with as little padding as it can."""
    most = room(spec, hardware)
    if timed := hardware.packing.get(spec.experiment.name):
        most = min(most, timed.trials_per_device)
    elif hardware.tuning.convolutions_in_turn and spec.convolves:
        most = min(most, IN_TURN)
    configs, seeds = _best_size(len(spec.configs), len(spec.seeds), len(hardware.devices), most)
    if (configs, seeds) == (len(spec.configs), len(spec.seeds)):
        return _unpadded(spec, hardware)
    parts = itertools.product(_even(spec.configs, configs), _even(spec.seeds, seeds))
    return [pack for part in parts for pack in _unpadded(spec.part(*part), hardware)]


def _unpadded(spec: PackSpec, hardware: Hardware) -> list[PackSpec]:
    """Splits off the seeds or configs that do not fill all devices, if that is worth compiling.

    Three seeds on two devices then train as two and one, and no trial is computed twice.
    """
    layout = spec.layout(hardware)
    padding = 1 - len(spec.trials) / (layout.trials_per_device * len(layout.devices))
    if not padding or padding * spec.stop * spec.step_seconds(hardware) < COMPILE_SECONDS:
        return [spec]
    if over := len(spec.seeds) % layout.seed_groups:
        cuts = [(spec.configs, spec.seeds[:-over]), (spec.configs, spec.seeds[-over:])]
    else:
        over = len(spec.configs) % layout.config_groups
        cuts = [(spec.configs[:-over], spec.seeds), (spec.configs[-over:], spec.seeds)]
    parts = [pack for cut in cuts for pack in _unpadded(spec.part(*cut), hardware)]
    load = sum(part.layout(hardware).trials_per_device for part in parts)
    # The cores of an idle CPU device help the others. An accelerator is slower on a narrow pack.
    return (
        parts if load <= layout.trials_per_device * (0.9 if hardware.accelerated else 1) else [spec]
    )


def room(spec: PackSpec, hardware: Hardware) -> int:
    """Returns how many of a pack's trials one device and its host have memory for; at least 1."""
    if hardware.accelerated:
        count = (hardware.memory - spec.experiment.stream.device_bytes) // spec.peak_bytes
        on_host = hardware.host_memory / HOST_COPIES / len(hardware.devices) / spec.state_bytes
        count = min(count, on_host)
    else:
        peak = min(hardware.capacity, 2**60) / 2 / len(hardware.devices) // spec.peak_bytes
        count = min(hardware.memory // spec.trial_bytes, peak)
    return max(1, int(count))


def spread(specs: Sequence[PackSpec], hosts: int) -> list[PackSpec]:
    """Halves the largest packs until each host has one, or every pack is a single trial."""
    packs = list(specs)
    while 0 < len(packs) < hosts:
        index = max(range(len(packs)), key=lambda index: len(packs[index].trials))
        if len(packs[index].trials) == 1:
            break
        packs[index : index + 1] = halve(packs[index])
    return packs


@functools.cache
def _best_size(configs: int, seeds: int, devices: int, most: int) -> tuple[int, int]:
    """The configs and seeds of the packs that get through these in the least time."""

    def sizes(count: int) -> list[int]:
        return sorted({math.ceil(count / parts) for parts in range(1, count + 1)}, reverse=True)

    def parts(count: int, size: int) -> list[tuple[int, int]]:
        return [(size, count // size), *[(count % size, 1)] * (count % size > 0)]

    def time(size: tuple[int, int]) -> float:
        if DeviceLayout.plan(*size, range(devices)).trials_per_device > most:
            return math.inf
        shapes, total = list(itertools.product(parts(configs, size[0]), parts(seeds, size[1]))), 0
        for (wide, across), (deep, down) in shapes:
            layout = DeviceLayout.plan(wide, deep, range(devices))
            # In units of one trial's step: gathering a seed's batch costs 1/4, and each pack 1/2.
            total += across * down * (layout.trials_per_device + layout.seeds_per_device / 4 + 0.5)
        return total * (1 + 0.05 * len(shapes))  # Each shape is compiled.

    if time((configs, seeds)) < math.inf:
        return configs, seeds
    return min(itertools.product(sizes(configs), sizes(seeds)), key=time)


def halve(spec: PackSpec) -> list[PackSpec]:
    """Divides a pack into packs of at most half its trials, rounded up."""
    size = (len(spec.trials) + 1) // 2
    config_parts = _even(spec.configs, size)
    seed_parts = _even(spec.seeds, size // len(config_parts[0]))
    return [spec.part(configs, seeds) for configs in config_parts for seeds in seed_parts]


def _even(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]
