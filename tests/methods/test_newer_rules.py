"""The newer methods and the controls against plain NumPy versions, and combinations."""

import dataclasses
import math

import jax
import numpy as np
import pytest

from core import InputError
from core.nn.initializers import uniform
from launch.settings import components
from methods import METHODS
from tests.harness import ADAM, SGD, TINY_MLP, TINY_RESNET, Stepper, batches, dense_layers
from tests.methods.test_rules import (
    Plain,
    assert_same,
    begin,
    by_differences,
    cross_entropy,
    forward,
    fresh_rows,
    gradients,
)

pytestmark = pytest.mark.usefixtures("float64")


def test_full_reset_starts_over_from_other_weights():
    ours, _ = begin("full_reset", ADAM)
    first, (before, *after) = dense_layers(ours.learner.model), batches(TINY_MLP, 4)
    ours.step(*before)
    plain = Plain(dense_layers(jax.jit(ours.context(*before).fresh_model)()), ADAM)
    assert np.abs(plain.layers[0][0] - first[0][0]).min() > 0
    ours.learner = ours.hook("between_tasks", *before)
    for x, y in after:
        ours.step(x, y)
        plain.step(x, y)
    assert_same(ours.learner.model, plain.layers)


@pytest.mark.parametrize(
    ("design", "bound"),
    [(TINY_MLP, math.sqrt(3)), (dataclasses.replace(TINY_MLP, initializer=uniform), 1)],
)
def test_weight_clipping(design, bound):
    values = SGD | {"lr": 3.0, "kappa": 0.4}
    ours = Stepper(METHODS["weight_clipping"], values, design)
    plain = Plain(dense_layers(ours.learner.model), values)
    for x, y in batches(TINY_MLP, 4):
        ours.step(x, y)
        plain.step(x, y)
        for layer in plain.layers:
            limit = 0.4 * bound / math.sqrt(layer[0].shape[1])
            layer[:] = [np.clip(array, -limit, limit) for array in layer]
    assert np.abs(plain.layers[-1][1]).max() == limit
    assert_same(ours.learner.model, plain.layers)


def test_regrama():
    ours, plain = begin("regrama", SGD | {"period": 2, "threshold": 0.7})
    for count, (x, y) in enumerate(batches(TINY_MLP, 4)):
        if count == 2:
            activity = [np.abs(weight).mean(1) for weight, _ in gradients(plain.layers, x, y)[:-1]]
            dormant = [a / (a.mean() + 1e-9) <= 0.7 for a in activity]
            assert all(units.any() for units in dormant)
            for layer, units in enumerate(dormant):
                plain.layers[layer][0][units] = fresh_rows(ours, x, y, layer)[units]
                plain.layers[layer][1][units] = 0
            for layer, units in enumerate(dormant):
                plain.layers[layer + 1][0][:, units] = 0
        ours.step(x, y)
        plain.step(x, y)
    assert_same(ours.learner.model, plain.layers)


def test_parseval():
    design = dataclasses.replace(TINY_MLP, widths=(5, 4))
    ours = Stepper(METHODS["parseval"], SGD | {"strength": 1e-3}, design)
    plain = Plain(dense_layers(ours.learner.model), SGD)
    for weight, _ in plain.layers[:-1]:
        np.testing.assert_allclose(weight @ weight.T, 2 * np.eye(len(weight)), atol=1e-12)
    online = dense_layers(Stepper(METHODS["online"], SGD, design).learner.model)
    np.testing.assert_array_equal(plain.layers[-1][0], online[-1][0])

    def pull(layer, part):
        w = plain.layers[layer][part]
        if part == 1 or layer == 2:
            return 0
        return 1e-3 * (64 / len(w)) ** 2 * 4 * (w @ w.T - 2 * np.eye(len(w))) @ w

    for x, y in batches(design, 5):
        ours.step(x, y)
        plain.step(x, y, pull)
    assert_same(ours.learner.model, plain.layers)
    with pytest.raises(InputError, match="parseval cannot run on ResNet18"):
        ours.rule.method.shape(TINY_RESNET)


def test_normalize_project():
    ours = Stepper(METHODS["normalize_project"], SGD | {"lr": 0.5})
    layers = dense_layers(ours.learner.model)
    norms = [[np.ones(n), np.zeros(n)] for n in TINY_MLP.widths]
    arrays, sizes = jax.tree.leaves((layers, norms)), [np.linalg.norm(w) for w, _ in layers[:-1]]
    for x, y in batches(TINY_MLP, 2):
        slopes = by_differences(
            lambda x=x, y=y: cross_entropy(forward(layers, x, norms=norms)[0], y), arrays
        )
        for array, slope in zip(arrays, slopes, strict=True):
            array -= 0.5 * slope
        for (weight, _), size in zip(layers[:-1], sizes, strict=True):
            weight *= size / np.linalg.norm(weight)
        ours.step(x, y)
    for found, expected in zip(jax.tree.leaves(ours.learner.model), arrays, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8, rtol=0)
    assert len(jax.eval_shape(ours.rule.method.init, TINY_RESNET.outline)) == 5  # Each convolution.


def test_fourier():
    model, ((x, _),) = Stepper(METHODS["fourier"], SGD).learner.model, batches(TINY_MLP, 1)
    h = np.asarray(x)
    for weight, bias in dense_layers(model):
        z = h @ weight.T + bias
        h = np.concatenate([np.sin(z), np.cos(z)], axis=1)
    np.testing.assert_allclose(model(x, training=True).outputs, z, atol=1e-12)


def test_snr():
    batch, task, values = 25, 24, ADAM | {"lr": 0.3, "quantile": 0.6, "update_every": 2}
    ours = Stepper(METHODS["snr"], values, task_steps=task)
    plain = Plain(dense_layers(ours.learner.model), values)
    units = [(layer, unit) for layer, size in enumerate(TINY_MLP.widths) for unit in range(size)]
    silence, threshold = dict.fromkeys(units, 0), dict.fromkeys(units, 10)
    records, seen_thresholds = {unit: [] for unit in units}, set()

    def end_silence(unit):
        records[unit] += [silence[unit]] * (silence[unit] > 0)
        silence[unit] = 0

    def reset_the_overdue(x, y):
        for layer, unit in units:
            if silence[layer, unit] >= threshold[layer, unit]:
                for state in (plain.layers, plain.m, plain.v):
                    state[layer][0][unit] = state[layer][1][unit] = state[layer + 1][0][:, unit] = 0
                plain.layers[layer][0][unit] = fresh_rows(ours, x, y, layer)[unit]
                end_silence((layer, unit))

    for count, (x, y) in enumerate(batches(TINY_MLP, 7 * task, size=batch)):
        reset_the_overdue(x, y)
        if count and count % task == 0:
            ours.learner = ours.hook("between_tasks", x, y)
        for unit in (unit for unit in units if count and count % (2 * task) == 0):
            usual = np.quantile(records[unit] or [0], 0.6, method="inverted_cdf")
            new = usual if usual < threshold[unit] else 2 * threshold[unit]
            threshold[unit], records[unit] = min(max(new, 100 / batch), task), []
            seen_thresholds.add(threshold[unit])
        seen = forward(plain.layers, x)[1][1:]
        ours.step(x, y)
        plain.step(x, y)
        for layer, unit in units:
            if seen[layer][:, unit].any():
                end_silence((layer, unit))
            else:
                silence[layer, unit] += 1
    assert {4, 20, 24} <= seen_thresholds  # The floor, a doubling and the cap were all reached.
    for found, expected in zip(
        *map(jax.tree.leaves, (ours.learner.model, plain.layers)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_combination_applies_each_part_with_its_own_memory():
    values = SGD | {"strength": 0.7, "period": 2, "momentum": 0.8}
    ours = Stepper(components.method("l2_init+hare_tortoise").cls, values)
    start, tortoise = dense_layers(ours.learner.model), dense_layers(ours.learner.model)
    hare = Plain(dense_layers(ours.learner.model), values)
    for count, (x, y) in enumerate(batches(TINY_MLP, 5), start=1):
        ours.step(x, y)
        hare.step(x, y, lambda i, part: 0.7 * (hare.layers[i][part] - start[i][part]))
        tortoise = jax.tree.map(lambda slow, fast: 0.8 * slow + 0.2 * fast, tortoise, hare.layers)
        if count % 2 == 0:
            hare.layers = jax.tree.map(np.copy, tortoise)
    assert_same(ours.rule.method.evaluated(ours.learner), tortoise)
