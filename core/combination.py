"""Several methods as one, searched over their joint space."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import optax
from jaxtyping import ArrayLike, Float, PyTree

from core.errors import InputError
from core.hyperparameters import Space, Value
from core.method import (
    AVERAGES_WEIGHTS,
    HOOKS,
    RESETS_UNITS,
    STARTS_OVER,
    Example,
    Feedback,
    Learner,
    Method,
    Step,
    TrainingPass,
)
from core.nn.model import Design, Model

Kinds = tuple[tuple[str, type[Method]], ...]

_SOLE_HOOKS = {
    "optimizer": "brings its own optimiser",
    "evaluated": "chooses the model to score",
    "init_replay_buffer": "keeps a replay buffer",
    "training_pass": "replaces the forward pass",
}


class Combination(Method):
    """Runs each hook of each part in turn. A part sees only its own memory.

    A hyperparameter that several parts have is named with its part, as in `redo.period`.
    """

    kinds: ClassVar[Kinds] = ()

    parts: tuple[Method, ...]

    def shape(self, design: Design) -> Design:
        shaped, shapers = design, {}
        for (name, _), part in zip(self.kinds, self.parts, strict=True):
            alone, shaped = part.shape(design), part.shape(shaped)
            for field in (field.name for field in dataclasses.fields(design)):
                changes = getattr(alone, field) != getattr(design, field)
                if changes and shapers.setdefault(field, name) != name:
                    raise _senseless(shapers[field], name, f"each sets the model's {field}")
        for part in self.parts:
            part.shape(shaped)  # An earlier part may refuse what a later one has made.
        return shaped

    def prepare(self, model: Model) -> Model:
        return functools.reduce(lambda model, part: part.prepare(model), self.parts, model)

    def init(self, model: Model) -> tuple[PyTree, ...]:
        return tuple(part.init(model) for part in self.parts)

    def init_replay_buffer(self, example: Example) -> PyTree:
        keepers = (part for part in self.parts if part.defines("init_replay_buffer"))
        return next((part.init_replay_buffer(example) for part in keepers), None)

    def optimizer(self) -> optax.GradientTransformation | None:
        return next((part.optimizer() for part in self.parts if part.defines("optimizer")), None)

    def between_tasks(self, learner: Learner, step: Step) -> Learner:
        return self._in_turn(learner, lambda part, own: part.between_tasks(own, step))

    def before_step(self, learner: Learner, step: Step) -> Learner:
        return self._in_turn(learner, lambda part, own: part.before_step(own, step))

    def training_pass(self, learner: Learner, step: Step) -> TrainingPass | None:
        trainers = (view for view in self._views(learner) if view[0].defines("training_pass"))
        return next((part.training_pass(own, step) for part, own in trainers), None)

    def penalty(self, learner: Learner) -> Float[ArrayLike, ""]:
        penalties: list[Any] = [part.penalty(own) for part, own in self._views(learner)]
        return sum(penalties)

    def optimizer_arguments(
        self, learner: Learner, step: Step, feedback: Feedback
    ) -> dict[str, Any]:
        found = [
            part.optimizer_arguments(own, step, feedback) for part, own in self._views(learner)
        ]
        return dict(collections.ChainMap(*found))

    def after_step(self, learner: Learner, step: Step, feedback: Feedback) -> Learner:
        return self._in_turn(learner, lambda part, own: part.after_step(own, step, feedback))

    def evaluated(self, learner: Learner) -> Model:
        choosers = (view for view in self._views(learner) if view[0].defines("evaluated"))
        return next((part.evaluated(own) for part, own in choosers), learner.model)

    def map_copies(self, memory: PyTree, edit: Callable[[Model], Model]) -> PyTree:
        pairs = zip(self.parts, memory, strict=True)
        return tuple(part.map_copies(own, edit) for part, own in pairs)

    @classmethod
    def space(cls) -> Space:
        return {
            cls._joint_name(name, own): entry
            for name, kind in cls.kinds
            for own, entry in kind.space().items()
        }

    @classmethod
    def create(cls, values: Mapping[str, Value]) -> Self:
        def part(name: str, kind: type[Method]) -> Method:
            joint = {own: cls._joint_name(name, own) for own in kind.space()}
            return kind.create({own: values[key] for own, key in joint.items() if key in values})

        return cls(tuple(itertools.starmap(part, cls.kinds)))

    @classmethod
    def defines(cls, hook: str) -> bool:
        return any(kind.defines(hook) for _, kind in cls.kinds)

    @classmethod
    def _joint_name(cls, part: str, name: str) -> str:
        shared = sum(name in kind.space() for _, kind in cls.kinds) > 1
        return f"{part}.{name}" if shared else name

    def _views(self, learner: Learner) -> list[tuple[Method, Learner]]:
        pairs = zip(self.parts, learner.memory, strict=True)
        return [(part, learner.replace(memory=memory)) for part, memory in pairs]

    def _in_turn(self, learner: Learner, hook: Callable[[Method, Learner], Learner]) -> Learner:
        memories = list(learner.memory)
        for index, part in enumerate(self.parts):
            learner = hook(part, learner.replace(memory=memories[index]))
            memories[index] = learner.memory
        return learner.replace(memory=tuple(memories))


@functools.cache
def combine(kinds: Kinds) -> type[Method]:
    """Returns the method class that applies these (name, class) pairs in order."""
    for (name, kind), (other_name, other) in itertools.permutations(kinds, 2):
        if reason := _conflict(name, kind, other):
            raise _senseless(name, other_name, reason)
    members = {
        "kinds": kinds,
        "fixed": dict(collections.ChainMap(*(dict(kind.fixed) for _, kind in kinds))),
        "roles": tuple(role for _, kind in kinds for role in kind.roles),
    }
    metaclass: Any = type(Combination)
    return metaclass("+".join(kind.__name__ for _, kind in kinds), (Combination,), members)


def _conflict(name: str, kind: type[Method], other: type[Method]) -> str | None:
    if kind is other:
        return "they are the same method"
    if not any(map(kind.defines, HOOKS)):
        return f"{name} adds nothing"
    if STARTS_OVER in kind.roles and (other.defines("init") or other.defines("prepare")):
        return f"{name} discards the network that the other has prepared or remembers"
    if AVERAGES_WEIGHTS in kind.roles and RESETS_UNITS in other.roles:
        return f"{name} {AVERAGES_WEIGHTS}, which a reset of units would set to zero"
    shared = [
        role for hook, role in _SOLE_HOOKS.items() if kind.defines(hook) & other.defines(hook)
    ]
    shared += [role for role in kind.roles if role in other.roles]
    return f"each {shared[0]}" if shared else None


def _senseless(first: str, second: str, reason: str) -> InputError:
    return InputError(
        f"{first} and {second} cannot be combined: {reason}. Leave one of them out, or compare "
        f"them with methods=[{first},{second}]."
    )
