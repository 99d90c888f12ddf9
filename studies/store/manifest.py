"""`manifest.json`: what the trials in a sweep folder mean."""

import contextlib
import dataclasses
import json
import reprlib
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from studies.errors import InputError
from studies.store.fresh import Pair, Plan

FORMAT = 2

T = TypeVar("T")
ByMethod = Mapping[str, Mapping[str, T]]
"""By setting, and then by method."""


def _empty() -> Any:
    return dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """The description of a sweep. `Manifest()` is that of a folder or table that has none.

    Attributes:
        version: The release of plasticity-bench that last wrote it.
        paired: Whether the methods' searches draw the same values of shared hyperparameters.
        settings: Each setting's identity: its shift, data, model and counts.
        methods: Each method's version.
        planned: The number of trials that were asked for.
        costs: The estimated cost of a step.
        flops: The counted FLOPs of a step.
        spaces: The search space under each optimiser.
        metrics: The default metric of each setting whose shift names one.
        origins: The method behind each variant or edited version.
        labels: The names of users' classes.
        code: By role, such as `method mine`, a digest of the user's code.
        outputs: By role, a record of what the user's code computes.
        settled: How `search=settle` compares a method with the baseline.
        never_due: The hyperparameter values at which a method never acts during a trial.
        packing: By kind of device and setting, the packing that was timed as quickest.
        uncorrected: The bug that affects a method's trials, which are shown as
            `METHOD@uncorrected`.
        renamed: The uncorrected methods that this folder's files hold under the plain name.
        unchecked: The bugs that may affect a method's trials, depending on the user's code or data.
        preset: The preset of the latest launch that trained anything.
        miniature_of: The preset that this preset is a small version of, if any.
        command: That launch's command line.
        versions: The versions of that launch's libraries.
        device: The devices that the trials were trained on.
        precision: The precision of the trials' matrix products.
        extra: Entries that someone else has added to the file.
    """

    version: str = ""
    paired: bool = True
    settings: Mapping[str, Mapping[str, Any]] = _empty()
    methods: Mapping[str, int | str] = _empty()
    planned: ByMethod[int] = _empty()
    costs: ByMethod[int] = _empty()
    flops: ByMethod[int] = _empty()
    spaces: ByMethod[Sequence[Mapping[str, Mapping[str, Any]]]] = _empty()
    metrics: Mapping[str, str] = _empty()
    origins: Mapping[str, str] = _empty()
    labels: Mapping[str, str] = _empty()
    code: Mapping[str, str] = _empty()
    outputs: Mapping[str, Mapping[str, Sequence[Any]]] = _empty()
    settled: ByMethod[Plan] = _empty()
    never_due: ByMethod[Sequence[str]] = _empty()
    packing: Mapping[str, Mapping[str, Any]] = _empty()
    uncorrected: ByMethod[str] = _empty()
    renamed: ByMethod[bool] = _empty()
    unchecked: ByMethod[Sequence[str]] = _empty()
    preset: str = ""
    miniature_of: str | None = None
    command: str = ""
    versions: Mapping[str, str] = _empty()
    device: str = ""
    precision: str = ""
    extra: Mapping[str, Any] = _empty()

    @classmethod
    def of(cls, entries: Mapping[str, Any]) -> "Manifest":
        """Returns the manifest that has these JSON entries. One of a wrong type is refused."""
        kinds = {it.name: it.type for it in dataclasses.fields(cls) if it.name != "extra"}
        known = {key: _typed(kinds[key], it, key) for key, it in entries.items() if key in kinds}
        extra = {key: it for key, it in entries.items() if key not in (*kinds, "format")}
        return cls(**known, extra=extra)

    def entries(self) -> dict[str, Any]:
        """Returns it as JSON, for the file and for `DataFrame.attrs`, which pandas saves too."""
        fields = dataclasses.asdict(self)
        extra = fields.pop("extra")
        return json.loads(json.dumps({"format": FORMAT} | fields | extra))

    def replace(self, **changes: Any) -> "Manifest":
        """Returns a copy with other values in some fields."""
        return dataclasses.replace(self, **changes)

    @property
    def launched(self) -> bool:
        """Whether a launch wrote it, and not a person who put a folder together."""
        return bool(self.costs)

    @property
    def plans(self) -> dict[Pair, Plan]:
        """The plans of `search=settle`, by setting and method."""
        return {(at, name): it for at, plans in self.settled.items() for name, it in plans.items()}

    def is_text(self, setting: str) -> bool:
        """Whether a setting is a language model's, whose losses are in nats per token."""
        return "tokenizer" in self.settings.get(setting, {})

    def joined(self, new: "Manifest") -> "Manifest":
        """Returns this folder's manifest with `new` added. The caller checks that the two agree."""
        changes: dict[str, Any] = {"paired": new.paired, "renamed": self.renamed}
        for name in ("methods", "metrics", "origins", "labels", "code", "extra"):
            changes[name] = {**getattr(self, name), **getattr(new, name)}
        by_method = "planned", "costs", "flops", "spaces", "settled", "uncorrected", "unchecked"
        for name in ("settings", *by_method):
            changes[name] = _nested(getattr(self, name), getattr(new, name))
        # The first timing stands, so that every launch packs alike, and so does the first digest.
        for name in ("packing", "outputs"):
            changes[name] = _nested(getattr(new, name), getattr(self, name))
        changes["never_due"] = never_due = _nested(self.never_due, new.never_due)
        for setting, methods in self.never_due.items():
            for method, reasons in methods.items():
                never_due[setting][method] = [
                    *dict.fromkeys([*reasons, *never_due[setting][method]])
                ]
        devices = dict.fromkeys(filter(None, f"{self.device}; {new.device}".split("; ")))
        latest = new if new.command or not self.launched else self
        return latest.replace(device="; ".join(devices), **changes)


def _nested(old: ByMethod[T], new: ByMethod[T]) -> dict[str, dict[str, T]]:
    return {name: {**old.get(name, {}), **new.get(name, {})} for name in {**old, **new}}


def _typed(kind: Any, value: Any, place: str) -> Any:
    """Returns a JSON value as the type that a field declares."""
    outer, inner = typing.get_origin(kind), typing.get_args(kind)
    if outer is types.UnionType:
        for option in inner:
            with contextlib.suppress(InputError):
                return _typed(option, value, place)
    elif outer is Mapping and isinstance(value, Mapping):
        return {key: _typed(inner[1], it, f"{place}/{key}") for key, it in value.items()}
    elif outer is Sequence and isinstance(value, list | tuple):
        return [_typed(inner[0], it, place) for it in value]
    elif kind is Plan and isinstance(value, Mapping):
        kinds = typing.get_type_hints(kind)
        return Plan(
            **{key: _typed(it, value.get(key), f"{place}/{key}") for key, it in kinds.items()}
        )
    elif kind in (Any, type(value)) or (kind is float and type(value) is int):
        return value
    raise InputError(f'"{place}" in a manifest cannot be {reprlib.repr(value)}')
