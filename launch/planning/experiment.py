"""Settings made ready to train: names looked up, configs drawn, data read, all of it checked."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax

from core import Design, Method
from core.data import Examples
from core.engine import contract
from core.engine.trial import TrialSpec
from core.engine.user_errors import user_code_errors
from core.errors import InputError, unknown
from core.measures import Measure
from core.nn.initializers import INITIALIZERS
from core.nn.models.gpt import Decoder
from core.rule import Rule
from launch.planning import start
from launch.planning.pretrained import Pretrained
from launch.settings import arguments, components, configs, pinning, spaces
from launch.settings.components import Component
from launch.settings.configs import Config
from launch.settings.keys import Keys
from launch.settings.setting import Setting
from streams import datasets, retention
from streams.inputs import Reader
from streams.stream import Stream, StreamKeys

_MEANING = ("tasks", "steps", "batch_size", "validation", "evaluation")
_PREPARATION = ("stem", "initializer", "pool", "scaling")
_OF_STREAMS = ("transition", "pool", "scaling", "context", "tokenizer")

Loader = Callable[..., datasets.Dataset]
"""A function that replaces `datasets.load`."""


class Trial(NamedTuple):
    """Names a trial within a folder, whose manifest fixes the rest of its identity."""

    setting: str
    method: str
    config: str
    seed: int


class MethodConfigs(NamedTuple):
    """A method and its configs in one setting."""

    method: Component[Method]
    configs: list[Config]
    space: spaces.Spaces


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """One setting of a sweep.

    Attributes:
        name: As in `permuted-cifar10-mlp`.
        identity: All that the meaning of its trials depends on, beside their `Trial` and their
            method's version.
        unshaped: The static description of its trials, before a method changes the architecture.
    """

    name: str
    setting: Setting
    identity: Mapping[str, Any]
    searches: Sequence[MethodConfigs]
    stream: Stream
    unshaped: TrialSpec

    @property
    def design(self) -> Design:
        """The model before a method shapes it."""
        return self.unshaped.design

    @property
    def examples(self) -> Examples:
        """The inputs that stay on the device."""
        return self.stream.examples

    @property
    def measures(self) -> tuple[Measure, ...]:
        """What is recorded beyond the objective's scores."""
        return self.unshaped.measures

    @property
    def metric(self) -> str | None:
        """The column that studies judge by, unless `metric=` is given. None lets them choose."""
        return self.setting.default_metric or self.stream.metric

    def trial_spec(self, rule: Rule) -> TrialSpec:
        """What is static about the trials of a rule."""
        design = contract.shaped(rule.method, self.design)
        for measure in self.measures:
            measure.check(design)
        if (weights := self.unshaped.start) is not None:
            start.check_fit(weights, self.design, design, type(rule.method).__name__)
        return dataclasses.replace(self.unshaped, design=design)

    def rule(self, method: Component[Method], config: Config) -> Rule:
        """Returns the update rule of one config of a method in this setting."""
        source = {name: config.values[name] for name in self.setting.stream.space()}
        return dataclasses.replace(Rule.create(method.cls, config.values), source=source)

    def trials(self) -> Iterator[Trial]:
        """Every trial that is asked for."""
        for method, drawn, _ in self.searches:
            for config in drawn:
                for seed in range(self.setting.seeds):
                    yield Trial(self.name, method.name, config.label, seed)


def prepare(
    settings: Sequence[Setting],
    keys: Keys,
    load: Loader | None = None,
    stored: Mapping[str, Mapping[str, Any]] | None = None,
) -> list[Experiment]:
    """The experiments of a launch. Mistakes in names and values are found before data is read.

    `stored` has the identities of the settings that the sweep's folder holds.
    """
    hp = keys.hp or {}
    if isinstance(keys.start, Pretrained):
        settings = [keys.start.applied(setting, keys) for setting in settings]
    names = [setting_name(setting) for setting in settings]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"Two settings are called {twice}. List each once, or rename a class or file."
        )
    of_methods = _without_source_keys(hp, settings)
    methods = [components.methods(setting.methods) for setting in settings]
    pinning.check_names(of_methods, (method for listed in methods for method in listed))
    searches = [
        [_search(name, setting, method, hp) for method in listed]
        for name, setting, listed in zip(names, settings, methods, strict=True)
    ]
    for setting in settings:
        components.measures(setting.measures)
        if setting.tasks * setting.steps >= 2**31:
            raise InputError(
                f"tasks={setting.tasks} of steps={setting.steps} are more than the 2^31 steps "
                "that a trial can count. Lower one of them."
            )

    hashes = {it.get("dataset_hash", "") for it in (stored or {}).values()}
    read = load or datasets.load
    reader = Reader(
        lambda name, targets: read(name, keys.data, size=keys.size, targets=targets),
        keys.targets,
        hashes,
        keys.data,
    )
    return [
        _experiment(name, setting, drawn, _stream(setting, keys, reader), keys)
        for name, setting, drawn in zip(names, settings, searches, strict=True)
    ]


def _without_source_keys(hp: Mapping[str, Any], settings: Sequence[Setting]) -> list[str]:
    """Returns the keys of `hp` that are not the stream's, and refuses a misspelt one that is."""
    known = [name for setting in settings for name in setting.stream.space()]
    for key in hp.keys() - known:
        if key.partition(".")[0] in {name.partition(".")[0] for name in known}:
            raise unknown("hyperparameter", key, dict.fromkeys(known))
    return [key for key in hp if key not in known]


def _dataset(setting: Setting) -> tuple[str, dict[str, Any], str]:
    """The name in `dataset=`, the options after it, and both as the setting's name has them."""
    name, options = setting.dataset, {}
    if setting.stream.options:
        first, given = arguments.split(name)
        name, options = str(first), arguments.checked(str(first), setting.stream.options, given)
    return name, options, arguments.label(setting.stream.label(name), options)


def _stream(setting: Setting, keys: Keys, reader: Reader) -> Stream:
    shift, model = components.shift(setting.shift), components.model(setting.model)
    if model.cls.integer_inputs and keys.scaling not in (None, "none"):
        raise InputError(f"{model.name} takes tokens, which are not scaled. Leave out scaling=.")
    with user_code_errors(shift.cls.__name__):
        made = shift.cls(**dict(shift.arguments))
    asked = StreamKeys(
        *_dataset(setting),
        shift=made,
        tokens=model.cls.integer_inputs,
        model_vocabulary=keys.start.vocabulary if isinstance(keys.start, Pretrained) else None,
        given=keys.given,
        **{key: getattr(setting, key) for key in (*_MEANING, *_OF_STREAMS)},
    )
    stream = setting.stream.open(asked, reader)
    for key in keys.given.keys() & {"context", "tokenizer"} - stream.identity.keys():
        raise InputError(f"{key}= is for text, and {asked.label} is none. Leave it out.")
    with user_code_errors(shift.cls.__name__):
        stream.check()
    return stream


def _search(
    name: str, setting: Setting, method: Component[Method], hp: Mapping[str, Any]
) -> MethodConfigs:
    asked = name, setting, *pinning.searched(method, hp, setting.stream.space())
    return MethodConfigs(method, configs.draw(*asked), configs.space(*asked))


def setting_name(setting: Setting) -> str:
    """Returns a name such as `permuted-cifar10-mlp`."""
    shift, model = components.shift(setting.shift), components.model(setting.model)
    widths = f"-{'x'.join(map(str, setting.widths or ()))}" if setting.named_widths else ""
    return f"{shift.name}-{_dataset(setting)[2]}-{model.name}{widths}"


def _experiment(
    name: str,
    setting: Setting,
    searches: list[MethodConfigs],
    stream: Stream,
    keys: Keys,
) -> Experiment:
    shift, model = components.shift(setting.shift), components.model(setting.model)
    setting = setting.replace(tasks=stream.tasks)  # A shift may take the number from the data.
    model.cls.check_objective(stream.objective)
    if keys.heads and not (components.is_own(model.cls) or issubclass(model.cls, Decoder)):
        raise InputError(f"heads= is for a GPT, and has no effect on {model.name}. Leave it out.")
    design = Design(
        model.cls,
        stream.input_shape,
        outputs=stream.outputs,
        widths=setting.widths or model.cls.default_widths,
        initializer=INITIALIZERS[setting.initializer],
        stem=setting.stem,
        vocabulary=stream.vocabulary if model.cls.integer_inputs else None,
        heads=setting.heads,
    )
    identity = {
        "shift": shift.name.partition(":")[0],
        "shift_version": shift.version,
        **stream.identity,
        "model": model.name,
        "model_version": model.version,
        "widths": list(design.widths),
        **{key: getattr(setting, key) for key in (*_MEANING, *_PREPARATION)},
        "precision": keys.precision or "float32",
    }
    # These enter only where they apply, so that a setting without them keeps its stored identity.
    if shift.arguments:
        identity["shift_arguments"] = dict(shift.arguments)
    if stream.ends[-1] != setting.tasks * setting.steps:
        identity["total_steps"] = int(stream.ends[-1])
    if design.vocabulary is not None:
        identity |= {"vocabulary": design.vocabulary, "scaling": "none"}
    if design.heads is not None:
        identity["heads"] = design.heads
    unshaped = _trial_spec(stream, design, components.measures(setting.measures))
    if unshaped.records(retention.Retention):
        retention.check(stream)
    if unshaped.next_task_columns and not stream.knows_next_task:
        raise InputError(
            f"{unshaped.next_task_columns[0]} is measured on the next task's examples, and on "
            f"{stream.identity['dataset']} those exist only once that task is played. Leave that "
            "measure out."
        )
    if keys.start is not None:
        weights = start.read(keys.start, design)
        identity["start"] = start.digest(weights)
        unshaped = dataclasses.replace(unshaped, start=weights)
    if setting.points:
        if setting.points > (shortest := int(stream.lengths.min())):
            raise InputError(f"points={setting.points} are more than a task's {shortest} steps.")
        unshaped = dataclasses.replace(unshaped, points=setting.points)
    return Experiment(name, setting, identity, searches, stream, unshaped)


def _trial_spec(stream: Stream, design: Design, measures: tuple[Measure, ...]) -> TrialSpec:
    lengths = stream.lengths.tolist()
    steps = lengths[0] if len(set(lengths)) == 1 else tuple(lengths)
    with user_code_errors(stream.name):
        actions = tuple(stream.shift.before_task())
    if any(map(eqx.is_array, jax.tree.leaves((stream.objective, actions)))):
        raise InputError(
            f"What {stream.name} gives as its objective or before_task holds an array. They are "
            "compiled into the program: keep numbers and tuples in their fields."
        )
    return TrialSpec(
        design, stream.objective, measures, steps, actions, stream.source, stream.tasks
    )
