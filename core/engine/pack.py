"""A pack: configs by seeds, trained together by one compiled program."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, PyTree, Shaped

from core import diagnostics, points, probe
from core.data import Batches, Evaluation, Examples, column
from core.engine import trial
from core.engine.device_layout import DeviceLayout, EagerLayout
from core.engine.source import Source
from core.engine.trial import Columns, Position, TrialSpec, TrialState
from core.method import Learner
from core.nn.model import Design, Model
from core.nn.named import with_arrays
from core.objectives import Classification
from core.probe import Probe
from core.random import unseal_keys
from core.rule import Rule


class Pack:
    """Holds the state of its trials on the devices. Trials are numbered config by config.

    Args:
        spec: What the trials have in common.
        rules: One per config, all of one structure.
        seeds: The seeds that every config is trained on.
        examples: The data set.
        devices: Where to train, or a layout on them. None trains a single trial on plain arrays,
            for debugging.
        state: The trials' state on a leading trial axis, if they have begun.
    """

    def __init__(
        self,
        spec: TrialSpec,
        rules: Sequence[Rule],
        seeds: Sequence[int],
        examples: Examples,
        devices: DeviceLayout | Sequence[Any] | None,
        state: TrialState | None = None,
    ) -> None:
        self.spec, self._method, self._count = spec, type(rules[0].method), 0
        if isinstance(devices, Sequence):
            devices = DeviceLayout.plan(len(rules), len(seeds), devices)
        self.layout = devices or EagerLayout()
        self._rules = self.layout.place(stack(rules), "config")
        self._seeds = self.layout.place(np.array(seeds, np.int32), "seed")
        self._examples = self.layout.place(examples, "pack")
        self._given = self.layout.place(dict(spec.start or {}), "pack")
        if state is None:
            self._state: TrialState = self._start()
        else:
            self._state = self.layout.place(state, "trial")

    def train(self, batches: Sequence[Batches], count: int, starts_task: bool) -> None:
        """Starts a block of steps, with one `Batches` per seed, once the last block is over.

        It returns while the block runs, so that the host can prepare the next.
        """
        self._train(batches, count, starts_task)

    def lower(self, batches: Sequence[Batches], evaluations: Sequence[Evaluation]) -> None:
        """Lowers the programs that train a block and measure a task, under an `AbstractLayout`."""
        self._train(batches, 0, True)
        if evaluations:
            self._measure(evaluations)
            if self.spec.records(Probe):
                self._probe(batches, evaluations)

    def wait(self) -> None:
        """Returns when the devices are idle."""
        jax.block_until_ready(self._state.diverged)

    def measure(
        self, steps: int, evaluations: Sequence[Evaluation]
    ) -> dict[str, Shaped[np.ndarray, " trials"]]:
        """Returns the columns of the task of `steps` steps that just ended."""
        found, sums = self.layout.fetch((self._measure(evaluations), self._state.tally))
        online = points.means(sums.means(steps), self.spec.online, steps, self.spec.points)
        # These stay NaN at the last task, which has no next one to be measured on.
        missing = np.full(len(found["units_reset"]), np.nan, np.float32)
        defaults = dict.fromkeys(self.spec.next_task_columns, missing)
        return defaults | diagnostics.finish(found) | online

    def probe(
        self, batches: Sequence[Batches], evaluations: Sequence[Evaluation]
    ) -> dict[str, Shaped[np.ndarray, " trials"]]:
        """Returns the columns of `Probe`, after the block of `batches` has ended a task."""
        return self.layout.fetch(self._probe(batches, evaluations))

    def diverged(self) -> Bool[np.ndarray, " trials"]:
        """Returns whether each trial's training loss or weights have ever stopped being finite."""
        return self.layout.fetch(self._state.diverged)

    def state(self) -> TrialState:
        """Returns the trials' state, on the host."""
        return self.layout.fetch(self._state)

    def models(self) -> Model:
        """Returns the models that are scored, on the host."""
        return self.layout.fetch(self._evaluated())

    def _train(self, batches: Sequence[Batches], count: int, starts_task: bool) -> None:
        per = ("trial", "config", "seed", "seed", "pack", "pack")
        program = self.layout.program(trial.train, self.spec, per, donate=True)
        placed = self.layout.place(stack(batches), "seed")
        position = self._position(count, starts_task)
        self.wait()
        self._state = program(
            self._state, self._rules, self._seeds, placed, self._examples, position
        )
        self._count = count + len(batches[0].indices)

    def _measure(self, evaluations: Sequence[Evaluation]) -> Columns:
        spec, state, program = self.spec, self._state, self.layout.program
        found = {"units_reset": state.learner.units_reset}
        shared = self._examples, self._seeds, self.layout.place(np.int32(self._count), "pack")
        per = ("trial", "seed", "pack", "seed", "pack")
        evaluated = functools.cache(self._evaluated)
        for name in evaluations[0].sets:
            stacked = stack([it.sets[name] for it in evaluations])
            if splits := stacked.scored_splits:
                placed = self.layout.place(stacked, "seed")
                scores = program(trial.score, spec.objective, per)(evaluated(), placed, *shared)
                found |= {column(name, it): scores[it] for it in scores if it.startswith(splits)}
        for ahead in (False, True):
            measures = tuple(it for it in spec.task_measures if it.on_next_task == ahead)
            samples = [it.next_sample if ahead else it.sample for it in evaluations]
            if measures and samples[0] is not None:
                models = state.learner.model, self._initial_model()
                measuring = dataclasses.replace(spec, measures=measures)
                inspect = program(trial.inspect, measuring, ("trial", *per, "trial"))
                sample = self.layout.place(stack(samples), "seed")
                found |= inspect(*models, sample, *shared, state.source)
        if spec.source.names:
            found |= program(_measure_source, spec.source, ("trial",))(state)
        return found

    def _probe(self, batches: Sequence[Batches], evaluations: Sequence[Evaluation]) -> Columns:
        spec, place, program = self.spec, self.layout.place, self.layout.program
        first = [
            dataclasses.replace(it, indices=it.indices[:1], targets=it.targets[:1], transition=None)
            for it in batches
        ]
        step, sample = place(stack(first), "seed"), [it.sample for it in evaluations]
        per = ("trial", "config", "seed", "seed", "pack", "pack", "seed")
        given = self._state, self._rules, self._seeds, step, self._examples
        *models, inputs = program(trial.probe_copies, spec, per)(
            *given, self._position(self._count, True), place(stack(sample), "seed")
        )
        # One program trains both networks, and those of all methods with the same design.
        classifies = isinstance(spec.objective, Classification)
        train = program(probe.fit, classifies, ("trial", "trial", "seed"))
        return {
            name: train(model, inputs, self._seeds)
            for name, model in zip(Probe.names, models, strict=True)
        }

    def _position(self, count: int, starts_task: bool) -> Position:
        start: Any = np.int32(count), np.bool_(starts_task), np.int32(self.spec.tasks)
        return self.layout.place(Position(*start), "pack")

    def _start(self) -> TrialState:
        start = self.layout.program(trial.start, self.spec, ("trial", "config", "seed"))
        return start(self._drawn(), self._rules, self._seeds)

    def _initial_model(self) -> Model:
        if not self._method.defines("prepare"):
            return self._drawn()
        return self.layout.program(_prepare, None, ("trial", "config"))(self._drawn(), self._rules)

    def _drawn(self) -> Model:
        # Drawing weights is slow to compile, so all methods of a design share this program.
        slots = self.layout.place(np.zeros(self.layout.configs, np.int32), "config")
        draw = self.layout.program(_initial_model, self.spec.design, ("config", "seed"))
        if not self._given:
            return draw(slots, self._seeds)
        replace = self.layout.program(_given_weights, None, ("trial", "pack"))
        return replace(draw(slots, self._seeds), self._given)

    def _evaluated(self) -> Model:
        # Choosing the model apart from scoring it lets all methods share one scoring program.
        if not self._method.defines("evaluated"):
            return self._state.learner.model
        choose = self.layout.program(_evaluated, None, ("trial", "config"))
        return choose(self._state.learner, self._rules)


def outline(spec: TrialSpec, rule: Rule) -> TrialState:
    """Returns the shapes and types of one trial's state."""
    start = functools.partial(trial.start, spec)
    return jax.eval_shape(start, spec.design.outline, jax.tree.map(_as_array, rule), np.int32(0))


def stack(trees: Sequence[PyTree]) -> PyTree:
    """Joins trees of one structure into one tree with a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack([_as_array(leaf) for leaf in leaves]), *trees)


def _as_array(leaf: Any) -> np.ndarray | Array:
    if type(leaf) is int:
        return np.asarray(leaf, np.int32)  # The type of step counts, also in 64-bit mode.
    return np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.result_type(leaf)))


def _initial_model(design: Design, _slot: Array, seed: Array) -> Model:
    return trial.initial_model(design, seed)


def _given_weights(_: None, model: Model, weights: dict[str, Array]) -> Model:
    return with_arrays(model, weights)


def _prepare(_: None, model: Model, rule: Rule) -> Model:
    return rule.method.prepare(model)


def _evaluated(_: None, learner: Learner, rule: Rule) -> Model:
    return rule.method.evaluated(unseal_keys(learner))


def _measure_source(source: Source, state: TrialState) -> Columns:
    return dict(source.measure(unseal_keys(state.source)))
