"""Each of the paper's eight rules against a plain NumPy version of it."""

import jax
import numpy as np
import pytest

from core.nn.initializers import lecun_normal
from methods import METHODS
from tests.harness import ADAM, SGD, TINY_MLP, Stepper, batches, dense_layers

pytestmark = pytest.mark.usefixtures("float64")


def forward(layers, x, *, crelu=False, norms=None):
    """The logits, and each layer's input."""
    seen = [np.asarray(x)]
    for index, (weight, bias) in enumerate(layers[:-1]):
        z = seen[-1] @ weight.T + bias
        if norms:
            z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
            z = z * norms[index][0] + norms[index][1]
        seen.append(np.maximum(np.concatenate([z, -z], 1) if crelu else z, 0))
    return seen[-1] @ layers[-1][0].T + layers[-1][1], seen


def cross_entropy(logits, y):
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(y)), np.asarray(y)])


def gradients(layers, x, y):
    logits, seen = forward(layers, x)
    error = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    error = (error - np.eye(logits.shape[1])[np.asarray(y)]) / len(y)
    found = []
    for (weight, _), h in zip(layers[::-1], seen[::-1], strict=True):
        found.insert(0, [error.T @ h, error.sum(0)])
        error = (error @ weight) * (h > 0)
    return found


def by_differences(loss, arrays):
    def slope(array, index):
        array[index] += 1e-6
        above = loss()
        array[index] -= 2e-6
        below = loss()
        array[index] += 1e-6
        return (above - below) / 2e-6

    return [np.reshape([slope(a, i) for i in np.ndindex(a.shape)], a.shape) for a in arrays]


class Plain:
    """SGD or Adam on nested lists, with a step count for every element."""

    def __init__(self, layers, values):
        self.layers, self.values = layers, values
        self.restart()

    def restart(self):
        self.m, self.v, self.t = (jax.tree.map(np.zeros_like, self.layers) for _ in range(3))

    def step(self, x, y, extra=lambda layer, part: 0):
        hp, found = self.values, gradients(self.layers, x, y)
        for layer, part in np.ndindex(len(self.layers), 2):
            w = self.layers[layer][part]
            g = found[layer][part] + hp["l2"] * w + extra(layer, part)
            if hp["optimizer"] == "adam":
                m, v, t = (state[layer][part] for state in (self.m, self.v, self.t))
                t += 1
                m += (1 - hp["beta1"]) * (g - m)
                v += (1 - hp["beta2"]) * (g * g - v)
                g = m / (1 - hp["beta1"] ** t) / (np.sqrt(v / (1 - hp["beta2"] ** t)) + hp["eps"])
            w -= hp["lr"] * g


def begin(method, values):
    ours = Stepper(METHODS[method], values)
    return ours, Plain(dense_layers(ours.learner.model), values)


def fresh_rows(ours, x, y, layer):
    shape = ours.learner.model.layers[layer].weight.shape
    return np.array(lecun_normal(ours.context(x, y).key(f"reset layer {layer}"), shape)[0])


def assert_same(model, layers):
    for found, expected in zip(*map(jax.tree.leaves, (dense_layers(model), layers)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("optimizer", [SGD, ADAM], ids=["sgd", "adam"])
def test_online_with_l2(optimizer):
    ours, plain = begin("online", optimizer | {"l2": 0.05})
    for x, y in batches(TINY_MLP, 6):
        ours.step(x, y)
        plain.step(x, y)
    assert_same(ours.learner.model, plain.layers)


def test_l2_init():
    ours, plain = begin("l2_init", ADAM | {"strength": 0.7})
    start = dense_layers(ours.learner.model)
    for x, y in batches(TINY_MLP, 6):
        ours.step(x, y)
        plain.step(x, y, lambda i, part: 0.7 * (plain.layers[i][part] - start[i][part]))
    assert_same(ours.learner.model, plain.layers)


@pytest.mark.parametrize("method", ["layer_norm", "crelu"])
def test_architectures_and_no_l2_on_norms(method):
    ours = Stepper(METHODS[method], SGD | {"l2": 0.05})
    layers = dense_layers(ours.learner.model)
    norms = [[np.ones(n), np.zeros(n)] for n in TINY_MLP.widths if method == "layer_norm"]
    arrays = jax.tree.leaves((layers, norms))
    for x, y in batches(TINY_MLP, 2):

        def loss(x=x, y=y):
            logits, _ = forward(layers, x, crelu=method == "crelu", norms=norms)
            penalty = sum(np.square(array).sum() for array in jax.tree.leaves(layers))
            return cross_entropy(logits, y) + 0.05 / 2 * penalty

        for array, slope in zip(arrays, by_differences(loss, arrays), strict=True):
            array -= 0.1 * slope
        ours.step(x, y)
    for found, expected in zip(jax.tree.leaves(ours.learner.model), arrays, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8, rtol=0)


def test_shrink_perturb_restarts_adam():
    ours, plain = begin("shrink_perturb", ADAM | {"shrink": 0.6, "noise": 0.1})
    for count, (x, y) in enumerate(batches(TINY_MLP, 6)):
        if count == 3:
            fresh = dense_layers(jax.jit(ours.context(x, y).fresh_model)())
            plain.layers = jax.tree.map(lambda w, new: 0.6 * w + 0.1 * new, plain.layers, fresh)
            plain.restart()
            ours.learner = ours.hook("between_tasks", x, y)
        ours.step(x, y)
        plain.step(x, y)
    assert_same(ours.learner.model, plain.layers)


def test_hare_tortoise():
    ours, hare = begin("hare_tortoise", ADAM | {"period": 3, "momentum": 0.8})
    tortoise = dense_layers(ours.learner.model)
    for count, (x, y) in enumerate(batches(TINY_MLP, 8), start=1):
        ours.step(x, y)
        hare.step(x, y)
        tortoise = jax.tree.map(lambda slow, fast: 0.8 * slow + 0.2 * fast, tortoise, hare.layers)
        if count % 3 == 0:
            hare.layers = jax.tree.map(np.copy, tortoise)
    assert_same(ours.learner.model, hare.layers)
    assert_same(ours.rule.method.evaluated(ours.learner), tortoise)


def test_redo():
    ours, plain = begin("redo", ADAM | {"period": 3, "threshold": 0.7})
    resets = 0
    for count, (x, y) in enumerate(batches(TINY_MLP, 9)):
        if count in (3, 6):
            activity = [np.abs(h).mean(0) for h in forward(plain.layers, x)[1][1:]]
            dormant = [a / (a.mean() + 1e-9) <= 0.7 for a in activity]
            assert all(units.any() for units in dormant)
            resets += sum(units.sum() for units in dormant)
            for layer, units in enumerate(dormant):
                plain.layers[layer][0][units] = fresh_rows(ours, x, y, layer)[units]
                plain.layers[layer][1][units] = 0
                plain.m[layer][0][units] = plain.v[layer][0][units] = 0
            for layer, units in enumerate(dormant):
                for state in (plain.layers, plain.m, plain.v):
                    state[layer + 1][0][:, units] = 0
        ours.step(x, y)
        plain.step(x, y)
    # The reset that the ninth step makes due waits until after a task's evaluation.
    assert_same(ours.learner.model, plain.layers)
    assert int(ours.learner.units_reset) == resets


@pytest.mark.parametrize("optimizer", [SGD, ADAM], ids=["sgd", "adam"])
@pytest.mark.smoke
def test_cbp(optimizer):
    ours, plain = begin("cbp", optimizer | {"decay": 0.9, "maturity": 2, "replacement_rate": 0.23})
    ages, utilities = ([np.zeros(n) for n in TINY_MLP.widths] for _ in range(2))
    due, chosen, resets = [0.0, 0.0], [[], []], 0
    for x, y in batches(TINY_MLP, 14):
        for layer, units in enumerate(chosen):
            resets += len(units)
            for state in (plain.layers, plain.m, plain.v, plain.t):
                state[layer][0][units] = state[layer][1][units] = state[layer + 1][0][:, units] = 0
            plain.layers[layer][0][units] = fresh_rows(ours, x, y, layer)[units]
            ages[layer][units] = utilities[layer][units] = 0
        seen = forward(plain.layers, x)[1][1:]
        ours.step(x, y)
        plain.step(x, y)
        for layer, (age, utility) in enumerate(zip(ages, utilities, strict=True)):
            age += 1
            outgoing = np.abs(plain.layers[layer + 1][0]).mean(0)
            utility += 0.1 * (np.abs(seen[layer]).mean(0) * outgoing - utility)
            eligible = np.flatnonzero(age > 2)
            due[layer] += 0.23 * len(eligible)
            order = np.argsort((utility / (1 - 0.9**age))[eligible], kind="stable")
            chosen[layer] = eligible[order][: int(due[layer])]
            due[layer] -= len(chosen[layer])
    assert_same(ours.learner.model, plain.layers)
    assert int(ours.learner.units_reset) == resets > 15


def test_cbp_breaks_ties_towards_the_lowest_index():
    ours = Stepper(METHODS["cbp"], SGD | {"decay": 0.9, "maturity": 0, "replacement_rate": 0.3})
    ((x, y),) = batches(TINY_MLP, 1)
    ours.step(0 * x, y)  # Every unit is silent, so all utilities are zero.
    ages = [ledger.age.tolist() for ledger in ours.hook("before_step", x, y).memory]
    assert ages == [[0, 0, 1, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("method", "neutral"),
    [
        ("l2_init", {"strength": 0.0}),
        ("redo", {"period": 1000, "threshold": 0.5}),
        ("hare_tortoise", {"period": 2, "momentum": 0.0}),
        ("cbp", {"decay": 0.9, "maturity": 0, "replacement_rate": 0.0}),
    ],
)
def test_neutral_values_give_online(method, neutral):
    ours, online = Stepper(METHODS[method], ADAM | neutral), Stepper(METHODS["online"], ADAM)
    for x, y in batches(TINY_MLP, 6):
        ours.step(x, y)
        online.step(x, y)
    assert_same(ours.rule.method.evaluated(ours.learner), dense_layers(online.learner.model))


def test_neutral_shrink_perturb_gives_online_under_sgd():
    ours = Stepper(METHODS["shrink_perturb"], SGD | {"shrink": 1.0, "noise": 0.0})
    online = Stepper(METHODS["online"], SGD)
    for x, y in batches(TINY_MLP, 3):
        ours.learner = ours.hook("between_tasks", x, y)
        ours.step(x, y)
        online.step(x, y)
    assert_same(ours.learner.model, dense_layers(online.learner.model))
