"""A pack: configs by seeds, trained together by one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, PyTree, Shaped

from core import trial
from core.data import Batches, Exam, Examples
from core.keys import unseal_keys
from core.method import Learner
from core.model import Design, Model
from core.rule import Rule
from core.seating import Per, Seating, over_pack
from core.trial import Position, Problem, TrialState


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
        problem: Problem,
        rules: Sequence[Rule],
        seeds: Sequence[int],
        examples: Examples,
        devices: Sequence[Any],
        state: TrialState | None = None,
    ) -> None:
        self.problem = problem
        self.seating = Seating.plan(len(rules), len(seeds), devices)
        self._method = type(rules[0].method)
        self._rules = self.seating.place(stack(rules), "config")
        self._seeds = self.seating.place(np.array(seeds, np.int32), "seed")
        self._examples = self.seating.place(examples, "pack")
        if state is None:
            self._state: TrialState = self._start()
        else:
            self._state = self.seating.place(state, "trial")

    def train(self, batches: Sequence[Batches], count: int, starts_task: bool) -> None:
        """Starts a block of steps, with one `Batches` per seed, once the last block is over.

        It returns while the block runs, so that the host can prepare the next.
        """
        per = ("trial", "config", "seed", "seed", "pack", "pack")
        program = self._program(trial.train, self.problem, per, donate=True)
        seated = self.seating.place(stack(batches), "seed")
        position: Any = np.int32(count), np.bool_(starts_task)
        placed = self.seating.place(Position(*position), "pack")
        self.wait()
        self._state = program(self._state, self._rules, self._seeds, seated, self._examples, placed)

    def wait(self) -> None:
        """Returns when the devices are idle."""
        jax.block_until_ready(self._state.diverged)

    def measure(
        self, steps: int, exams: Sequence[Exam]
    ) -> dict[str, Shaped[np.ndarray, " trials"]]:
        """What the task of `steps` steps that just ended gives, with one `Exam` per seed."""
        found, learner = {"units_reset": self._state.learner.units_reset}, self._state.learner
        seated = self.seating.place(stack(exams), "seed")
        if splits := exams[0].examined:
            program = self._program(trial.score, self.problem.objective, ("trial", "seed", "pack"))
            scores = program(self._evaluated(), seated, self._examples)
            found |= {name: score for name, score in scores.items() if name.startswith(splits)}
        if self.problem.task_measures:
            program = self._program(trial.inspect, self.problem, ("trial", "trial", "seed", "pack"))
            initial = self._start().learner.model
            found |= program(learner.model, initial, seated.sample, self._examples)
        found, tally = self.seating.fetch((found, self._state.tally))
        return found | tally.means(steps)

    def diverged(self) -> Bool[np.ndarray, " trials"]:
        """Whether each trial's training loss or weights have ever stopped being finite."""
        return self.seating.fetch(self._state.diverged)

    def state(self) -> TrialState:
        """The trials' state, on the host."""
        return self.seating.fetch(self._state)

    def models(self) -> Model:
        """The models that are scored, on the host."""
        return self.seating.fetch(self._evaluated())

    def _start(self) -> TrialState:
        # Drawing weights is slow to compile, so all methods of a design share this program.
        slots = self.seating.place(np.zeros(self.seating.configs, np.int32), "config")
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
        return _program(function, static, per, self.seating.devices, donate)


def outline(problem: Problem, rule: Rule) -> TrialState:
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
