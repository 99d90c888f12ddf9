"""Settings made ready to train: names looked up, configs drawn, data read, all of it checked."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from core import Design, Method, StepMeasure, TaskMeasure
from core.data import Examples
from core.engine import contract
from core.engine.trial import TrialSpec
from core.errors import InputError
from core.nn.initializers import INITIALIZERS
from core.objectives import Classification, Regression
from core.rule import Rule
from launch.settings import components, configs, spaces
from launch.settings.components import Component
from launch.settings.configs import Config
from launch.settings.keys import Keys
from launch.settings.setting import Setting
from streams import datasets, inputs
from streams.stream import Stream

_MEANING = ("tasks", "steps", "batch_size", "validation", "evaluation")
_PREPARATION = ("stem", "initializer", "pool", "scaling")


class Trial(NamedTuple):
    """Names a trial within a folder, whose manifest fixes the rest of its identity."""

    setting: str
    method: str
    config: str
    seed: int


class Search(NamedTuple):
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
        design: The model before a method shapes it.
    """

    name: str
    setting: Setting
    identity: Mapping[str, Any]
    searches: Sequence[Search]
    stream: Stream
    examples: Examples
    design: Design
    measures: tuple[StepMeasure | TaskMeasure, ...] = ()

    def problem(self, rule: Rule) -> TrialSpec:
        """What is static about the trials of a rule."""
        objective = Regression() if self.stream.dataset.classes is None else Classification()
        design = contract.shaped(rule.method, self.design)
        for measure in self.measures:
            measure.check(design)
        return TrialSpec(design, objective, self.measures, self.stream.steps)

    def trials(self) -> Iterator[Trial]:
        """Every trial that is asked for."""
        for method, drawn, _ in self.searches:
            for config in drawn:
                for seed in range(self.setting.seeds):
                    yield Trial(self.name, method.name, config.label, seed)


def prepare(settings: Sequence[Setting], keys: Keys) -> list[Experiment]:
    """The experiments of a launch. Mistakes in names and values are found before data is read."""
    hp = keys.hp or {}
    names = [_name(setting) for setting in settings]
    if len(set(names)) < len(names):
        raise InputError("Two of the streams have one name. List each once, or rename a class.")
    methods = [components.methods(setting.methods) for setting in settings]
    spaces.check_names(hp, (method for listed in methods for method in listed))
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

    read = functools.cache(lambda dataset: datasets.load(dataset, keys.data))
    ready = functools.cache(lambda dataset, *how: inputs.prepare(read(dataset), *how))
    return [
        _experiment(
            name,
            setting,
            drawn,
            read(setting.dataset),
            ready(setting.dataset, setting.pool, setting.scaling),
            keys.precision,
        )
        for name, setting, drawn in zip(names, settings, searches, strict=True)
    ]


def _search(
    name: str, setting: Setting, method: Component[Method], hp: Mapping[str, Any]
) -> Search:
    asked = name, setting, method, hp
    return Search(method, configs.draw(*asked), configs.space(*asked))


def _name(setting: Setting) -> str:
    shift, model = components.shift(setting.shift), components.model(setting.model)
    return f"{shift.name}-{datasets.label(setting.dataset)}-{model.name}"


def _experiment(
    name: str,
    setting: Setting,
    searches: list[Search],
    dataset: datasets.Dataset,
    examples: Examples,
    precision: str,
) -> Experiment:
    shift, model = components.shift(setting.shift), components.model(setting.model)
    meaning = {key: getattr(setting, key) for key in _MEANING}
    with contract.user_code_errors(shift.cls.__name__):
        stream = Stream(dataset, examples.shape, shift.cls(), **meaning)
        stream.check(examples)
    design = Design(
        model.cls,
        examples.shape,
        outputs=dataset.classes or dataset.train_targets.shape[-1],
        widths=setting.widths or model.cls.default_widths,
        initializer=INITIALIZERS[setting.initializer],
        stem=setting.stem,
        native_convolutions=jax.default_backend() != "cpu",
    )
    identity = {
        "shift": shift.name,
        "shift_version": shift.version,
        "dataset": dataset.name,
        "dataset_hash": dataset.fingerprint,
        "model": model.name,
        "model_version": model.version,
        "widths": list(design.widths),
        **meaning,
        **{key: getattr(setting, key) for key in _PREPARATION},
        "precision": precision,
    }
    measures = components.measures(setting.measures)
    return Experiment(name, setting, identity, searches, stream, examples, design, measures)
