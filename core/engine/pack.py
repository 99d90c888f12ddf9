"""A pack: configs by seeds, trained together by one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, PyTree, Shaped

from core.data import Batches, EvalSet, Examples
from core.engine import trial
from core.engine.device_layout import DeviceLayout, Per, over_pack
from core.engine.trial import Position, TrialSpec, TrialState
from core.method import Learner
from core.nn.model import Design, Model
from core.random import unseal_keys
from core.rule import Rule


class Pack:
    """Holds the state of its trials on the devices. Trials are numbered config by config.

    Args:
        problem: What the trials have in common.
        rules: One per config, all of one structure.
        seeds: The seeds that every config is trained on.
        examples: The data set.
        devices: Where to train.
        state: The trials' state on a leading trial axis, if they have begun.
    """

    def __init__(
        self,
        problem: TrialSpec,
        rules: Sequence[Rule],
        seeds: Sequence[int],
        examples: Examples,
        devices: Sequence[Any],
        state: TrialState | None = None,
    ) -> None:
        self.problem = problem
        self.layout = DeviceLayout.plan(len(rules), len(seeds), devices)
        self._method = type(rules[0].method)
        self._rules = self.layout.place(stack(rules), "config")
        self._seeds = self.layout.place(np.array(seeds, np.int32), "seed")
        self._examples = self.layout.place(examples, "pack")
        if state is None:
            self._state: TrialState = self._start()
        else:
            self._state = self.layout.place(state, "trial")

    def train(self, batches: Sequence[Batches], count: int, starts_task: bool) -> None:
        """Starts a block of steps, with one `Batches` per seed, once the last block is over.

        It returns while the block runs, so that the host can prepare the next.
        """
        per = ("trial", "config", "seed", "seed", "pack", "pack")
        program = self._program(trial.train, self.problem, per, donate=True)
        seated = self.layout.place(stack(batches), "seed")
        position: Any = np.int32(count), np.bool_(starts_task)
        placed = self.layout.place(Position(*position), "pack")
        self.wait()
        self._state = program(self._state, self._rules, self._seeds, seated, self._examples, placed)

    def wait(self) -> None:
        """Returns when the devices are idle."""
        jax.block_until_ready(self._state.diverged)

    def measure(
        self, steps: int, eval_sets: Sequence[EvalSet]
    ) -> dict[str, Shaped[np.ndarray, " trials"]]:
        """What the task of `steps` steps that just ended gives, with one `EvalSet` per seed."""
        found, learner = {"units_reset": self._state.learner.units_reset}, self._state.learner
        seated = self.layout.place(stack(eval_sets), "seed")
        if splits := eval_sets[0].examined:
            program = self._program(trial.score, self.problem.objective, ("trial", "seed", "pack"))
            scores = program(self._evaluated(), seated, self._examples)
            found |= {name: score for name, score in scores.items() if name.startswith(splits)}
        if self.problem.task_measures:
            program = self._program(trial.inspect, self.problem, ("trial", "trial", "seed", "pack"))
            initial = self._start().learner.model
            found |= program(learner.model, initial, seated.sample, self._examples)
        found, tally = self.layout.fetch((found, self._state.tally))
        return found | tally.means(steps)

    def diverged(self) -> Bool[np.ndarray, " trials"]:
        """Whether each trial's training loss or weights have ever stopped being finite."""
        return self.layout.fetch(self._state.diverged)

    def state(self) -> TrialState:
        """The trials' state, on the host."""
        return self.layout.fetch(self._state)

    def models(self) -> Model:
        """The models that are scored, on the host."""
        return self.layout.fetch(self._evaluated())

    def _start(self) -> TrialState:
        # Drawing weights is slow to compile, so all methods of a design share this program.
        slots = self.layout.place(np.zeros(self.layout.configs, np.int32), "config")
        draw = self._program(_initial_model, self.problem.design, ("config", "seed"))
        start = self._program(trial.start, self.problem, ("trial", "config"))
        return start(draw(slots, self._seeds), self._rules)

    def _evaluated(self) -> Model:
        # Choosing the model apart from scoring it lets all methods share one scoring program.
        if not self._method.defines("evaluated"):
            return self._state.learner.model
        return self._program(_evaluated, None, ("trial", "config"))(
            self._state.learner, self._rules
        )

    def _program(
        self, function: Callable[..., Any], static: Any, per: tuple[Per, ...], donate: bool = False
    ) -> Callable[..., Any]:
        return _program(function, static, per, self.layout.devices, donate)


def outline(problem: TrialSpec, rule: Rule) -> TrialState:
    """The shapes and types of one trial's state."""
    start = functools.partial(trial.start, problem)
    return jax.eval_shape(start, problem.design.outline, jax.tree.map(_as_array, rule))


def stack(trees: Sequence[PyTree]) -> PyTree:
    """Trees of one structure as one tree with a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack([_as_array(leaf) for leaf in leaves]), *trees)


def _as_array(leaf: Any) -> np.ndarray | Array:
    if type(leaf) is int:
        return np.asarray(leaf, np.int32)  # The type of step counts, also in 64-bit mode.
    return np.asarray(leaf, jax.dtypes.canonicalize_dtype(np.result_type(leaf)))


def _initial_model(design: Design, _slot: Array, seed: Array) -> Model:
    return trial.initial_model(design, seed)


def _evaluated(_: None, learner: Learner, rule: Rule) -> Model:
    return rule.method.evaluated(unseal_keys(learner))


@functools.cache
def _program(
    function: Callable[..., Any],
    static: Any,
    per: tuple[Per, ...],
    devices: tuple[Any, ...],
    donate: bool,
) -> Callable[..., Any]:
    """One lifted function per structure, so that JAX finds its compiled programs again."""
    return over_pack(functools.partial(function, static), per, devices, donate)
