"""Checking users' methods: by tracing before a launch, and by training in `check_method`."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from core import MLP, RESETS_UNITS, Design, Model
from core.combination import Combination
from core.data import Examples
from core.engine import contract
from core.engine.checkpoint import Snapshot
from core.engine.pack import Pack, outline
from core.engine.trial import TrialSpec, TrialState
from core.engine.user_errors import ContractError, user_code_errors
from core.hyperparameters import Space, Value, static_values
from core.nn.models.gpt import Decoder
from core.objectives import Classification
from core.rule import Rule
from launch.planning.plan import PackSpec
from launch.settings import components, configs, hooks, spaces
from launch.settings.presets.design import QUICK
from streams import MODELS, Permuted, RenamedTokens, datasets, inputs
from streams.arrays import ArrayStream
from streams.datasets import text
from streams.loader import blocks, first_batch
from streams.stream import Stream
from streams.text.stream import TextStream

_SEEDS, _BATCH, _BLOCK, _TASK = (0, 1), 8, 4, 8


def check_method(method: Any, *, model: Any = "mlp", hp: dict[str, Any] | None = None) -> None:
    """Checks that a method works under jit, vmap and resume, and compiles once for all values.

    It trains two configs by two seeds for two tasks of 8 steps, in a few seconds, and returns
    nothing if the method passes.

    Args:
        method: A `Method` class, or anything else that an entry of `methods=` can be.
        model: A `Model` class, or anything else that names one model in `model=`.
        hp: Hyperparameter values in place of the sampled ones. Give a short period, so that a rare
            action such as a reset happens within the check.

    Raises:
        InputError: The method fails a check, or an argument is wrong. The message says what to
            change.

    Example:
        ```python
        import launch

        launch.check_method("my_method.py:MyMethod")
        launch.check_method("redo", hp={"period": 3})
        ```
    """
    found, network = components.method(method), components.model(model).cls
    hooks.check_names(found)
    spaces.check_names(hp or {}, [found])
    drawn = configs.draw("check", QUICK[0].replace(configs=16), found, hp or {})
    with user_code_errors(f"Making {found.name}"):
        rules = [Rule.create(found.cls, config.values) for config in drawn]
    _check_compiles_once(rules, [config.values for config in drawn], found.cls.space())

    stream = _small_stream(network)
    examples, vocabulary = stream.examples, stream.vocabulary if network.integer_inputs else None
    widths = (8, 8) if network is MLP else (8,) * len(network.default_widths)
    design = Design(network, examples.shape, stream.outputs, widths, vocabulary=vocabulary)
    if RESETS_UNITS in found.cls.roles and network not in MODELS.values():
        contract.check_units(design)
    kinds = {jax.tree.structure(rule): rule for rule in rules}
    specs = [
        TrialSpec(contract.shaped(rule.method, design), Classification(), task_steps=_TASK, tasks=2)
        for rule in kinds.values()
    ]
    for each, rule in zip(specs, kinds.values(), strict=True):
        contract.check_method(each, rule, first_batch(stream), examples)
    spec = specs[-1]

    def train(rules: Sequence[Rule], start: int = 0, state: TrialState | None = None) -> list[Any]:
        pack, states = Pack(spec, rules, _SEEDS, examples, jax.local_devices()[:1], state), []
        for block in blocks(stream, _SEEDS, _BLOCK, start, training_sets=True):
            pack.train(block.batches, block.start, block.starts_task)
            states.append(pack.state())
        return states

    alike = [other for other in rules if jax.tree.structure(other) == list(kinds)[-1]]
    pair = [alike[0], alike[-1]]
    with user_code_errors(f"Under vmap, {found.name}"):
        whole, twins = train(pair), train([pair[0], pair[0]])
    stored = Snapshot.of(whole[0], {}).restore(outline(spec, pair[0]))
    if not _same((whole[-1], train(pair, _BLOCK, stored)[-1])):
        raise ContractError(
            f"{found.name} gives another result after a resume. Keep all of its state in "
            "learner.memory, and draw randomness from step.key(...)."
        )
    first = slice(len(_SEEDS))
    if not _same(jax.tree.map(lambda leaf: leaf[first], (whole[-1], twins[-1]))):
        raise ContractError(
            f"A trial of {found.name} depends on the others in its pack. Make each hook a function "
            "of its own arguments alone."
        )


def check_own(specs: Sequence[PackSpec]) -> None:
    """Traces once each structure and each setting that has a part from outside this project."""
    distinct = {(spec.trial_spec, jax.tree.structure(spec.rules[0])): spec for spec in specs}
    for spec in distinct.values():
        method, trial, stream = spec.rules[0].method, spec.trial_spec, spec.experiment.stream
        parts = method.parts if isinstance(method, Combination) else (method,)
        if _any_own(trial.design.model, *map(type, (*parts, *trial.measures))):
            contract.check_method(trial, spec.rules[0], first_batch(stream), stream.examples)
    for spec in {spec.experiment: spec for spec in specs}.values():
        trial, stream = spec.trial_spec, spec.experiment.stream
        if _any_own(type(stream.shift)) or (_any_own(trial.design.model) and trial.before_task):
            batch = first_batch(stream)
            contract.check_task(stream.name, trial, spec.rules[0], batch, stream.examples)
    for design in {
        spec.trial_spec.design for spec in specs if RESETS_UNITS in spec.method.cls.roles
    }:
        if design.model not in MODELS.values():
            contract.check_units(design)


def _small_stream(network: type[Model]) -> Stream:
    """Two short tasks on embedded data of the kind that a model takes."""
    sizes = 2, _TASK, _BATCH
    if issubclass(network, Decoder):
        return TextStream(text.load("pydoc"), RenamedTokens(), *sizes, context=8, evaluation=0)
    data = datasets.load("sample")
    examples = inputs.prepare(data, pool=4 if network is MLP else 1)
    if network.integer_inputs:  # Sixteen coarse pixels stand in for a sequence of bytes.
        pixels = inputs.prepare_tokens(data, pool=7).inputs
        examples = Examples(pixels, None, None, pixels.shape[1:])
    return ArrayStream(data, examples, Permuted(), *sizes, evaluation=0)


def _any_own(*classes: type) -> bool:
    return any(map(components.is_own, classes))


def _check_compiles_once(
    rules: Sequence[Rule], values: Sequence[Mapping[str, Value]], space: Space
) -> None:
    """Configs that agree in all their static values must share a program."""
    programs: dict[tuple[Any, ...], Any] = {}
    for rule, config in zip(rules, values, strict=True):
        static = tuple(static_values(config, space).values())
        structure = jax.tree.structure(rule.with_first_moment())
        if programs.setdefault(static, structure) != structure:
            raise ContractError(
                f"{type(rule.method).__name__} would be compiled again for each new value of "
                f"{', '.join(space) or 'its optimiser'}. Keep numbers in the fields that "
                "searched(...) declares, and derive no static field from them."
            )


def _same(pair: tuple[Any, Any]) -> bool:
    leaves = zip(*map(jax.tree.leaves, pair), strict=True)
    return all(np.array_equal(one, other, equal_nan=True) for one, other in leaves)
