"""Finds the configs at which a method never acts, because the trial ends first."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from core import InputError, Learner, Step, parameters
from core.engine import contract
from core.engine.user_errors import user_code_errors
from core.method import Feedback
from core.rule import Rule
from launch.planning.plan import PackSpec
from launch.settings import components
from methods import CBP
from streams.loader import first_batch

_WAITS = {"period", "maturity"}
"""The hyperparameters that give the number of steps before a method first acts."""


def never_due(specs: Sequence[PackSpec]) -> dict[str, dict[str, list[str]]]:
    """Returns the values at fault, such as `period=1000`, by setting and method."""
    found: dict[str, dict[str, list[str]]] = {}
    for spec in specs:
        for reason in _reasons(spec):
            known = found.setdefault(spec.experiment.name, {}).setdefault(spec.method.name, [])
            known += [reason] * (reason not in known)
    return found


def _reasons(spec: PackSpec) -> Iterator[str]:
    parts, steps = components.parts(spec.method), spec.total_steps
    periods = _periods(spec) if any(map(components.is_own, parts)) else set()
    yield from (f"every({it})" for it in periods if isinstance(it, int) and it >= steps)
    if spec.experiment.stream.tasks == 1 and spec.method.cls.defines("between_tasks"):
        yield "tasks=1"
    for config in spec.configs:
        for name, value in config.values.items():
            field = name.rpartition(".")[2]
            if field in _WAITS | periods and not isinstance(value, str) and value >= steps:
                yield f"{name}={value}"
            if field == "replacement_rate" and CBP in parts and _too_low(spec, float(value)):
                yield f"{name}={value}"


def _too_low(spec: PackSpec, rate: float) -> bool:
    """Whether CBP's share of a layer's units never adds up to a whole unit."""
    share = rate * spec.total_steps
    # The first test spares nearly every launch from tracing the model.
    if not 0 < share * max(spec.experiment.design.widths, default=1) < 1:
        return False
    return all(share * units.size < 1 for units in spec.trial_spec.design.outline.hidden())


def _periods(spec: PackSpec) -> set[str | int]:
    """What a method's hooks pass to `step.every`: its own fields by name, and plain numbers."""

    def watch(rule: Rule, learner: Learner, step: Step) -> set[str | int]:
        given: list[Any] = []

        class Watched(Step):
            def every(self, period: Any) -> Any:
                given.append(period)
                return super().every(period)

        method, model, step = rule.method, learner.model, Watched(**vars(step))
        activations = step.forward(model).activations
        feedback = Feedback(model, step.count.astype(float), activations, parameters(model))
        method.before_step(learner, step)
        method.optimizer_arguments(learner, step, feedback)
        method.after_step(learner, step, feedback)
        leaves = jax.tree.leaves_with_path(method)
        fields = (path[-1:] for path, leaf in leaves if any(leaf is it for it in given))
        names = {jax.tree_util.keystr(path, simple=True) for path in fields}
        return names | {it for it in given if isinstance(it, int)}

    stream = spec.experiment.stream
    # `checks.check_own` explains a method that does not trace.
    with contextlib.suppress(InputError), user_code_errors(spec.method.name):
        batches = first_batch(stream)
        return contract.ask(watch, spec.trial_spec, spec.rules[0], batches, stream.examples)
    return set()
