"""The shared optimisers and the schedule around them, against plain NumPy."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from core import restart_schedule
from core.optimizers import create
from core.schedule import Schedule
from methods import METHODS
from tests.harness import ADAM, SGD, TINY_MLP, Stepper, batches, dense_layers
from tests.methods.test_rules import Plain, assert_same, begin, gradients

pytestmark = pytest.mark.usefixtures("float64")

MUON = ADAM | {"optimizer": "muon", "lr": 0.05}
MUON |= {"optimizer.momentum": 0.8, "optimizer.adam_lr": 0.01, "optimizer.weight_decay": 0.3}


def test_momentum():
    ours, plain = begin("online", SGD | {"optimizer.momentum": 0.7})
    for x, y in batches(TINY_MLP, 4):
        ours.step(x, y)
        plain.m = jax.tree.map(lambda m, g: 0.7 * m + g, plain.m, gradients(plain.layers, x, y))
        plain.layers = jax.tree.map(lambda w, m: w - 0.1 * m, plain.layers, plain.m)
    assert_same(ours.learner.model, plain.layers)


def test_adamw_decays_beside_adams_step():
    ours = Stepper(METHODS["online"], ADAM | {"optimizer": "adamw", "optimizer.weight_decay": 2.0})
    plain = Plain(dense_layers(ours.learner.model), ADAM)
    for x, y in batches(TINY_MLP, 4):
        ours.step(x, y)
        before = jax.tree.map(np.copy, plain.layers)
        plain.step(x, y)
        plain.layers = jax.tree.map(lambda w, old: w - 0.01 * 2 * old, plain.layers, before)
    assert_same(ours.learner.model, plain.layers)


def test_adamw_does_not_decay_norms():
    values = ADAM | {"optimizer": "adamw", "optimizer.weight_decay": 2.0}
    ours = Stepper(METHODS["layer_norm"], values)
    model, state = ours.learner.model, ours.learner.optimizer_state
    updates, _ = ours.rule.transformation().update(optax.tree.zeros_like(model), state, model)
    assert not np.any(updates.norms[0].scale)
    np.testing.assert_allclose(updates.layers[0].weight, -0.02 * model.layers[0].weight)


def test_muon_orthogonalises_hidden_weights_and_leaves_the_rest_to_adam():
    ours = Stepper(METHODS["online"], MUON)
    plain = Plain(dense_layers(ours.learner.model), ADAM)
    momenta = [np.zeros_like(weight) for weight, _ in plain.layers[:-1]]
    for x, y in batches(TINY_MLP, 4):
        ours.step(x, y)
        found, before = gradients(plain.layers, x, y), jax.tree.map(np.copy, plain.layers)
        plain.step(x, y)
        for index, m in enumerate(momenta):
            g, w = found[index][0], before[index][0]
            m += 0.2 * (g - m)
            ahead = 0.2 * g + 0.8 * m
            # Newton-Schulz applies a polynomial to the singular values.
            left, s, right = np.linalg.svd(ahead / (np.linalg.norm(ahead) + 1e-7), False)
            for _ in range(5):
                s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
            gain = np.sqrt(max(1, w.shape[0] / w.shape[1]))
            plain.layers[index][0] = (1 - 0.05 * 0.3) * w - 0.05 * gain * (left * s) @ right
    assert_same(ours.learner.model, plain.layers)


@pytest.mark.parametrize("values", [MUON, SGD | {"optimizer.momentum": 0.9}], ids=["muon", "sgd"])
def test_a_reset_clears_momentum(values):
    cbp = {"decay": 0.9, "maturity": 0, "replacement_rate": 0.2}
    ours, (batch,) = Stepper(METHODS["cbp"], values | cbp), batches(TINY_MLP, 1, size=64)
    ours.step(*batch)
    after = ours.hook("before_step", *batch)
    reset = np.asarray(after.memory[0].age == 0)
    before, found = (
        optax.tree.get(it.optimizer_state, "trace").layers[0].weight for it in (ours.learner, after)
    )
    assert np.any(before[reset])
    np.testing.assert_array_equal(found, np.where(reset[:, None], 0, before))


@pytest.mark.parametrize("method", ["online", "sgdw"])
def test_clipping_and_warm_up_apply_to_shared_and_own_optimisers(method):
    values = SGD | {"weight_decay": 0.0, "optimizer.clip": 0.8, "optimizer.warmup": 0.5}
    ours = Stepper(METHODS[method], values, task_steps=6)
    layers, clipped = dense_layers(ours.learner.model), []
    for share, (x, y) in zip([0, 1 / 3, 2 / 3, 1, 1, 1], batches(TINY_MLP, 6), strict=True):
        ours.step(x, y)
        found = gradients(layers, x, y)
        norm = np.sqrt(sum(np.square(leaf).sum() for leaf in jax.tree.leaves(found)))
        clipped.append(norm > 0.8)
        rate = 0.1 * share * min(1, 0.8 / norm)
        layers = jax.tree.map(lambda w, g, rate=rate: w - rate * g, layers, found)
    assert set(clipped[1:]) == {False, True}
    assert_same(ours.learner.model, layers)


def shares(values, **fields):
    """The share of the learning rate at each step of two tasks, of 10 and 20 steps."""
    schedule = create(Schedule, {f"optimizer.{name}": value for name, value in values.items()})
    first = Stepper(METHODS["online"], SGD).context(None, None)

    def share(count):
        lengths = {"task_steps": jnp.where(count < 10, 10, 20).astype(jnp.int32)}
        ends = jnp.array([10, 30], jnp.int32)
        step = dataclasses.replace(first, count=count, task_ends=ends, **lengths, **fields)
        return schedule.scaled(jnp.ones(()), step)

    return np.asarray(jax.vmap(share)(jnp.arange(30, dtype=jnp.int32)))


def test_a_schedule_spans_the_trial_unless_it_restarts():
    np.testing.assert_allclose(shares({"decay": "linear"}), np.linspace(1, 0, 31)[:-1])
    both = np.r_[np.linspace(1, 0, 11)[:-1], np.linspace(1, 0, 21)[:-1]]
    np.testing.assert_allclose(shares({"decay": "linear", "restart": True}), both)
    np.testing.assert_allclose(shares({"decay": "linear"}, before_task=(restart_schedule,)), both)


def test_cosine_and_steps():
    cosine = optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup_steps=6, decay_steps=30)
    with jax.numpy_dtype_promotion("standard"):
        expected = [cosine(count) for count in range(30)]
    np.testing.assert_allclose(shares({"decay": "cosine", "warmup": 0.2}), expected, atol=1e-6)
    cosine = optax.warmup_cosine_decay_schedule(0.0, 1.0, 6, 30, end_value=0.1)
    with jax.numpy_dtype_promotion("standard"):
        expected = [cosine(count) for count in range(30)]
    found = shares({"decay": "cosine", "warmup": 0.2, "floor": 0.1})
    np.testing.assert_allclose(found, expected, atol=1e-6)
    expected = np.repeat([1, 0.2, 0.04, 0.008], [9, 9, 6, 6])
    np.testing.assert_allclose(shares({"decay": "steps"}), expected)
