"""Applies a shift's change of the weights before a task to the copies of the model too.

Otherwise a copy could restore the old weights. A copy lies in the model itself, in the optimiser's
state, or in the method's memory. A copy in memory is changed only if a hook writes it into the
model or scores it, so the weights that a penalty pulls towards are left alone.
"""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from core.boundary import Action
from core.combination import Combination
from core.engine.dataflow import COMPUTED, sources
from core.engine.user_errors import ContractError
from core.method import Feedback, Learner, Method, Step
from core.nn.filters import nodes_of, parameters
from core.nn.model import Model
from core.nn.wrappers import Wrapper

Edit = Callable[[Model], Model]
Copy = dict[int, int]
"""For the index of a leaf of the model, the index of its copy among another tree's leaves."""


def everywhere(action: Action, method: Method, learner: Learner, step: Step) -> Learner:
    """Applies `action` to the learner and to each copy of the model, and returns the learner."""
    model, after = learner.model, action(learner, step)

    def plainly(copy: Model) -> Model:
        return action(learner.replace(model=copy), step).model

    def with_frozen(old: Model, new: Model) -> Model:
        return _replaced(new, _edited(plainly, old, old, _frozen(old)))

    def edit(copy: Model) -> Model:
        whole = eqx.combine(copy, model)
        edited = with_frozen(whole, plainly(whole))
        return jax.tree.map(
            lambda old, new: None if old is None else new, copy, edited, is_leaf=_is_none
        )

    def remembered(part: Method, memory: PyTree) -> PyTree:
        if part.defines("map_copies"):
            return part.map_copies(memory, edit)
        found = _in_memory(part, learner.replace(memory=memory), step)
        return _replaced(memory, _edited(edit, model, memory, found))

    # Where the action itself has changed the optimiser's state, that change is kept.
    old, new = (jax.tree.leaves(it.optimizer_state) for it in (learner, after))
    found = _edited(plainly, model, learner.optimizer_state, _in_optimizer(model, step))
    state = {at: jnp.where(new[at] == old[at], leaf, new[at]) for at, leaf in found.items()}
    memories = [remembered(*pair) for pair in _parts(method, after.memory)]
    return after.replace(
        model=with_frozen(model, after.model),
        optimizer_state=_replaced(after.optimizer_state, state),
        memory=jax.tree.structure(after.memory).unflatten(jax.tree.leaves(memories)),
    )


def check(method: Method, learner: Learner, step: Step) -> None:
    """Refuses a method that may bring back weights from an array that is no plain copy of them."""
    changed = _changed(step.before_task, learner, step)
    sizes = [leaf.size for leaf in jax.tree.leaves(learner.model)]
    for part, memory in _parts(method, learner.memory):
        if not changed or not jax.tree.leaves(memory) or part.defines("map_copies"):
            continue
        own = learner.replace(memory=memory)
        known = {at for copy in _in_memory(part, own, step) for at in copy.values()}
        filled, returns = _exchange(part, own, step)
        for at, (path, leaf) in enumerate(jax.tree.leaves_with_path(memory)):
            both = changed & filled[at] & returns[at]
            if at not in known and any(leaf.size >= sizes[index] for index in both):
                raise ContractError(
                    f"The shift changes the weights before each task, and {type(part).__name__} "
                    f"may bring the old ones back from memory{jax.tree_util.keystr(path)}. Define "
                    "map_copies(self, memory, edit), and return the memory with edit(copy) for "
                    "each copy of the model in it, or as it is if there is none."
                )
    for path in _back_from_optimizer(method, learner, step, changed) if changed else ():
        raise ContractError(
            f"The shift changes the weights before each task, and {type(method).__name__} may "
            f"bring the old ones back from optimizer_state{path}. Let the optimiser's init start "
            "that array as a copy of the parameters, or keep it in learner.memory."
        )


def reached(method: Method, learner: Learner, step: Step) -> bool:
    """Returns whether `everywhere` changes an array that the shift's actions alone would leave."""

    def touched(act: Action) -> set[int]:
        found = sources(lambda it: act(it, step), learner)
        return {index for index, origins in enumerate(found) if origins != {index}}

    return any(
        touched(lambda *given, action=action: everywhere(action, method, *given)) - touched(action)
        for action in step.before_task
        if _changed([action], learner, step)
    )


def _is_none(node: Any) -> bool:
    return node is None


def _parts(method: Method, memory: PyTree) -> Iterator[tuple[Method, PyTree]]:
    if not isinstance(method, Combination):
        yield method, memory
        return
    for pair in zip(method.parts, memory, strict=True):
        yield from _parts(*pair)


def _changed(actions: Sequence[Action], learner: Learner, step: Step) -> set[int]:
    """The indices of the model's leaves that some action changes."""
    found = (sources(lambda it, act=act: act(it, step).model, learner) for act in actions)
    return {index for each in found for index, origins in enumerate(each) if origins != {index}}


def _frozen(model: Model) -> list[Copy]:
    """The copies that wrappers keep inside the model."""
    leaves, structure = jax.tree.flatten(model)
    wrappers, found = nodes_of(Wrapper, structure.unflatten(range(len(leaves)))), []
    for wrapper in wrappers:
        wrappers += nodes_of(Wrapper, wrapper.network)
        for copy in wrapper.frozen_copies():
            both = (jax.tree.leaves(it, is_leaf=_is_none) for it in (wrapper.network, copy))
            found.append({index: at for index, at in zip(*both, strict=True) if at is not None})
    return found


def _in_optimizer(model: Model, step: Step) -> list[Copy]:
    return _plain_copies(step.fresh_optimizer_state, model)


def _in_memory(method: Method, learner: Learner, step: Step) -> list[Copy]:
    """The arrays that `init` copies from the model, and that a hook can bring back."""
    if not (found := _plain_copies(method.init, learner.model)):
        return []
    _, returns = _exchange(method, learner, step)
    found = [{index: at for index, at in copy.items() if index in returns[at]} for copy in found]
    return [copy for copy in found if copy]


def _plain_copies(init: Callable[[Model], PyTree], model: Model) -> list[Copy]:
    copies, seen = collections.defaultdict(dict), collections.Counter()
    for at, (index, *others) in enumerate(sources(init, model)):
        if not others and index != COMPUTED:
            copies[seen[index]][index] = at
            seen[index] += 1
    return list(copies.values())


def _back_from_optimizer(
    method: Method, learner: Learner, step: Step, changed: set[int]
) -> Iterator[str]:
    """Yields the paths of the optimiser's arrays from which a hook could restore old weights.

    Such an array is computed from the `changed` weights, but is no plain copy of them.
    """
    feedback, held = _feedback(learner, step), jax.tree.leaves_with_path(learner.optimizer_state)

    def models(state: PyTree) -> list[Model]:
        own = learner.replace(optimizer_state=state)
        return [it.model for it in _after_hooks(method, own, step, feedback)]

    def updated(model: Model) -> PyTree:
        optimizer: Any = optax.with_extra_args_support(step.optimizer)
        extra = method.optimizer_arguments(learner, step, feedback)
        state = learner.optimizer_state
        return optimizer.update(feedback.gradients, state, parameters(model), **extra)[1]

    returning = set().union(*sources(models, learner.optimizer_state)) - {COMPUTED}
    returning -= {at for copy in _in_optimizer(learner.model, step) for at in copy.values()}
    weights = jax.tree.leaves(learner.model)
    for at, origins in enumerate(sources(updated, learner.model) if returning else ()):
        path, leaf = held[at]
        if at in returning and any(leaf.shape == weights[it].shape for it in origins & changed):
            yield jax.tree_util.keystr(path)


def _feedback(learner: Learner, step: Step) -> Feedback:
    """A stand-in with the right shapes."""
    shapes = jax.eval_shape(lambda model: step.forward(model).activations, learner.model)
    activations = jax.tree.map(jnp.zeros_like, shapes)
    return Feedback(learner.model, jnp.zeros(()), activations, parameters(learner.model))


def _after_hooks(method: Method, learner: Learner, step: Step, feedback: Feedback) -> list[Learner]:
    return [
        method.between_tasks(learner, step),
        method.before_step(learner, step),
        method.after_step(learner, step, feedback._replace(model=learner.model)),
        learner.replace(model=method.evaluated(learner), memory=method.init(learner.model)),
    ]


def _exchange(
    method: Method, learner: Learner, step: Step
) -> tuple[list[set[int]], list[set[int]]]:
    """Traces how values flow between the model and the method's memory.

    Returns two lists with an entry for each leaf of the memory: the indices of the model's leaves
    that flow into that leaf, and the indices of the model's leaves that it flows into.
    """

    def hooks(model: Model, memory: PyTree) -> list[tuple[Model, PyTree]]:
        own = learner.replace(model=model, memory=memory)
        return [(it.model, it.memory) for it in _after_hooks(method, own, step, feedback)]

    feedback, weights = _feedback(learner, step), len(jax.tree.leaves(learner.model))
    total = weights + len(jax.tree.leaves(learner.memory))
    found = sources(hooks, learner.model, learner.memory)
    origins = [set().union(*found[index::total]) for index in range(total)]
    for between in range(weights, total):  # A value may pass through several arrays of the memory.
        for each in origins:
            if between in each:
                each |= origins[between]
    return (
        [each & set(range(weights)) for each in origins[weights:]],
        [{i for i in range(weights) if at in origins[i]} for at in range(weights, total)],
    )


def _edited(edit: Edit, model: Model, holder: PyTree, copies: Sequence[Copy]) -> dict[int, Array]:
    """The edited copies, by their index in `holder`. The model supplies what a copy lacks."""
    weights, held, found = jax.tree.leaves(model), jax.tree.leaves(holder), {}
    for copy in copies:
        parts = {index: held[at].astype(weights[index].dtype) for index, at in copy.items()}
        edited = jax.tree.leaves(edit(_replaced(model, parts)))
        found |= {at: edited[index].astype(held[at].dtype) for index, at in copy.items()}
    return found


def _replaced(tree: PyTree, new: Mapping[int, Array]) -> PyTree:
    leaves, structure = jax.tree.flatten(tree)
    return structure.unflatten(new.get(index, leaf) for index, leaf in enumerate(leaves))
