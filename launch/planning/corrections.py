"""Checks whether a bug of an earlier release affects the trials that the manifest has unchecked.

That depends on the user's own classes or data. So this traces the current code, and tests whether
it reaches the place where the bug was.
"""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from etils import epath

from core import RESETS_UNITS, Dense, Learner, Method, Model, Step, map_layers, parameters
from core.engine import contract, copies
from core.engine.user_errors import user_code_errors
from core.method import HOOKS
from core.nn.filters import nodes_of
from core.nn.model import Partitioned
from core.reset import other_arrays
from core.rule import Rule
from launch.planning.experiment import Experiment, MethodConfigs
from launch.settings import components, labels
from launch.settings.configs import Config
from methods import L2Init, ResetHead
from streams.loader import first_batch
from studies import schema
from studies.store.corrections import UNCORRECTED, Verdicts, resolved
from studies.store.folder import read_paused, read_results
from studies.store.manifest import Manifest


def verdicts(experiments: Sequence[Experiment], stored: Manifest, folder: epath.Path) -> Verdicts:
    """Returns the fault, or None, of each unchecked method that these experiments have."""
    found, rows = {}, None
    for entry in experiments:
        unchecked, kept = stored.unchecked.get(entry.name, {}), stored.settings.get(entry.name, {})
        other_data = kept.get("dataset_hash") != entry.identity.get("dataset_hash")
        if other_data and any("data" in faults for faults in unchecked.values()):
            found[entry.name] = dict.fromkeys(unchecked, "data")
            continue
        for search in (it for it in entry.searches if it.method.name in unchecked):
            rows, name = _rows(folder) if rows is None else rows, search.method.name
            named = rows["method"].isin([name, name + UNCORRECTED])
            own = rows[named & (rows["setting"] == entry.name)]
            with user_code_errors(f"Checking the stored trials of {name}"):
                found.setdefault(entry.name, {})[name] = _fault(entry, search, own, unchecked[name])
    return found


def entered(stored: Manifest, found: Verdicts, new: Manifest) -> Manifest:
    """Returns the stored manifest with the verdicts of the launch that `new` describes."""
    settings, unchecked = dict(stored.settings), dict(stored.unchecked)
    for name in unchecked.keys() & new.settings.keys():
        if "data" in found.get(name, {}).values():  # The right trials use the data as it is now.
            settings[name] = {**settings[name], "dataset_hash": new.settings[name]["dataset_hash"]}
        # The data is checked for all methods at once, and a later change to it is no misreading.
        unchecked[name] = {
            method: [it for it in faults if it != "data"]
            for method, faults in unchecked[name].items()
        }
    return resolved(stored.replace(settings=settings, unchecked=unchecked), found)


def _rows(folder: epath.Path) -> Any:
    columns = [*schema.TRIAL, "units_reset"]
    tables = read_results(folder, columns), read_paused(folder).reindex(columns=columns)
    return pd.concat([table for table in tables if len(table)] or tables[:1])


def _fault(
    entry: Experiment, search: MethodConfigs, rows: Any, possible: Sequence[str]
) -> str | None:
    method, parts = search.method, components.parts(search.method)
    source = {name: search.configs[0].values[name] for name in entry.setting.stream.space()}
    begun = [Config(it, source | labels.values(it, method.cls)) for it in rows["config"].unique()]
    configs = begun or search.configs  # A checkpoint within the first task has no rows.
    penalises = any(it.values.get("l2") for it in configs) or any(
        issubclass(part, L2Init) or (components.is_own(part) and _acts(part)) for part in parts
    )
    resets = RESETS_UNITS in method.cls.roles or (rows["units_reset"] > 0).any()
    resets = resets or any(issubclass(part, ResetHead) for part in parts)

    def fault(rule: Rule, learner: Learner, step: Step) -> str | None:
        model, state = learner.model, learner.optimizer_state
        if copies.reached(rule.method, learner, step):
            return "copies"
        if resets and other_arrays(state, parameters(model)):
            return "reset"
        if isinstance(model, Partitioned):  # It is newer than the faults below.
            return None
        if "dense" in possible and _dense_ranks(model, step) - {2}:
            return "dense"
        if (
            "rms_norm" in possible
            and penalises
            and jax.tree.leaves(nodes_of(eqx.nn.RMSNorm, model))
        ):
            return "rms_norm"
        return None

    rules = [entry.rule(method, config) for config in configs]
    for rule in {jax.tree.structure(it): it for it in rules}.values():
        spec = entry.trial_spec(rule)
        if found := contract.ask(fault, spec, rule, first_batch(entry.stream), entry.examples):
            return found
        if resets and "reset_to_zero" in possible and _zeroing_was_wrong(rule, spec.design.outline):
            return "reset"
    return None


def _acts(part: type[Method]) -> bool:
    """Whether a class has a hook in which it may have used `core.weights`."""
    return any(map(part.defines, set(HOOKS) - {"shape"}))


def _dense_ranks(model: Model, step: Step) -> set[int]:
    """The numbers of axes of the inputs that the model gives its `Dense` layers."""
    ranks = set()

    class Watched(Dense):
        def __call__(self, x: jax.Array) -> jax.Array:
            ranks.add(x.ndim)
            return super().__call__(x)

    step.forward(map_layers(lambda it: Watched(**vars(it)) if type(it) is Dense else it, model))
    return ranks


def _zeroing_was_wrong(rule: Rule, outline: Model) -> bool:
    """Whether the optimiser has state that starts above zero, or that covers part of the model."""

    def sizes(tree: Any) -> list[int]:
        return [leaf.size for leaf in jax.tree.leaves(tree) if leaf.size > 1]

    params = jax.tree.map(lambda it: np.ones(it.shape, it.dtype), parameters(outline))
    kept = nodes_of(Model, jax.jit(rule.transformation().init)(params))
    return any(
        sizes(it) not in ([], sizes(params))
        or any(map(np.any, jax.device_get(jax.tree.leaves(it))))
        for it in kept
    )
