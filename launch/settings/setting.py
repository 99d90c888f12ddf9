"""A setting: a shift, a data set and a model, with its counts and search spaces."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from streams.arrays import ArrayStream
from streams.stream import Stream

USUAL_ADAM = {"adam.beta1": 0.9, "adam.beta2": 0.999, "adam.eps": 1e-8}
"""For `Setting.spaces`: Adam's constants as Kingma and Ba give them, which most papers keep."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Setting:
    """Most fields are keys of the same name, which `launch.settings.keys.Keys` explains.

    Attributes:
        stream: The kind of stream, which says what `dataset` names.
        configs: None runs the values in `best`, and searches nothing.
        grid: Whether every config of the space is run, whatever `configs` says.
        widths: None is the model's default.
        evaluation: None scores all examples.
        measures: What is recorded beyond accuracy and loss. It is no part of a trial's identity.
        default_metric: The metric if `metric=` is not given, in place of the stream's own.
        margin: The largest difference in that metric that `search=settle` counts as none.
        spaces: Values in place of the declared ones, by `OWNER.NAME`. The owner is a method or a
            shared optimiser: `redo.period`, `adam.lr`. A bare name applies to every owner.
        best: Published values, keyed likewise.
        named_widths: Whether its name ends in its widths, as when a launch has several.
    """

    shift: Any
    dataset: str
    model: Any
    methods: tuple[Any, ...]
    configs: int | None
    seeds: int
    tasks: int
    steps: int
    batch_size: int
    stream: type[Stream] = ArrayStream
    paired: bool = True
    grid: bool = False
    validation: float = 0.1
    evaluation: int | None = None
    transition: float = 0.0
    widths: tuple[int, ...] | None = None
    stem: int = 7
    heads: int | None = None
    context: int = 64
    tokenizer: str | None = None
    initializer: str = "lecun_normal"
    pool: int = 1
    scaling: str = "standard"
    measures: tuple[Any, ...] = ()
    default_metric: str | None = None
    margin: float | None = None
    spaces: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    best: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    points: int | None = None
    named_widths: bool = False

    def replace(self, **changes: Any) -> "Setting":
        """A copy with other values in some fields."""
        return dataclasses.replace(self, **changes)
