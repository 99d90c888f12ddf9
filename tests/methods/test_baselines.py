"""The baselines that have no recorded outputs of their authors' code, against plain NumPy."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core import Design, InputError, Model, zero_head
from core.nn.initializers import he_uniform
from core.nn.models import MODELS
from launch.settings import components
from methods import METHODS
from methods.reset_head import distances
from methods.silences import SIZE, Silences
from tests.harness import ADAM, SGD, TINY_MLP, TINY_RESNET, Stepper, batches, dense_layers
from tests.methods.test_rules import assert_same, begin, by_differences, cross_entropy

pytestmark = pytest.mark.usefixtures("float64")


def logits(layers, x, activation=lambda z: np.maximum(z, 0)):
    h = np.asarray(x)
    for weight, bias in layers[:-1]:
        h = activation(h @ weight.T + bias)
    return h @ layers[-1][0].T + layers[-1][1]


def descend(arrays, loss, lr=0.1):
    for array, slope in zip(arrays, by_differences(loss, arrays), strict=True):
        array -= lr * slope


def assert_near(model, layers):
    for found, expected in zip(*map(jax.tree.leaves, (dense_layers(model), layers)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-8, rtol=0)


def test_leaky_relu():
    ours = Stepper(METHODS["leaky_relu"], SGD | {"slope": 0.3})
    layers = dense_layers(ours.learner.model)
    for x, y in batches(TINY_MLP, 2):
        ours.step(x, y)
        descend(
            jax.tree.leaves(layers),
            lambda x=x, y=y: cross_entropy(logits(layers, x, lambda z: np.maximum(z, 0.3 * z)), y),
        )
    assert_near(ours.learner.model, layers)


@pytest.mark.parametrize(
    ("method", "values"),
    [("leaky_relu", {"slope": 0.0}), ("aid", {"p": 1.0}), ("injection", {"after": 0.5})],
)
def test_at_neutral_values_a_wrapped_model_trains_as_online_does(method, values):
    design = dataclasses.replace(TINY_MLP, initializer=he_uniform)
    ours, online = (Stepper(METHODS[it], SGD | values, design) for it in (method, "online"))
    for batch in batches(design, 3):
        ours.step(*batch)
        online.step(*batch)
    assert_same(ours.learner.model, dense_layers(online.learner.model))
    assert ours.design.parameter_count == design.parameter_count


def test_a_slope_outlasts_a_fresh_model():
    method = components.method("leaky_relu+shrink_perturb").cls
    ours = Stepper(method, SGD | {"slope": 0.3, "shrink": 0.5, "noise": 0.1})
    (batch,) = batches(TINY_MLP, 1)
    ours.learner = ours.hook("between_tasks", *batch)
    layers = dense_layers(ours.learner.model)
    expected = cross_entropy(logits(layers, batch[0], lambda z: np.maximum(z, 0.3 * z)), batch[1])
    np.testing.assert_allclose(ours.step(*batch).loss, expected)


def test_aid_keeps_one_side_of_each_element_and_scores_their_mean():
    design = dataclasses.replace(TINY_MLP, widths=(8, 8))
    ours, ((x, y),) = (
        Stepper(METHODS["aid"], SGD | {"lr": 0.0, "p": 0.8}, design),
        batches(design, 1, 2000),
    )
    layers = dense_layers(ours.learner.model)
    mean = logits(layers, x, lambda z: 0.8 * np.maximum(z, 0) + 0.2 * np.minimum(z, 0))
    np.testing.assert_allclose(ours.learner.model(x, training=False).outputs, mean, atol=1e-12)

    masks = []
    for _ in range(2):
        seen = [np.asarray(it) for it in (x, *ours.step(x, y).activations)]
        for (weight, bias), before, h in zip(layers, seen, seen[1:], strict=False):
            z = before @ weight.T + bias
            positive = np.isclose(h, np.maximum(z, 0))
            np.testing.assert_allclose(h[~positive], np.minimum(z, 0)[~positive])
            masks.append(np.ma.array(positive, mask=z == 0).astype(float))
    assert [mask.mean() for mask in masks] == pytest.approx([0.8] * 4, abs=0.015)
    # Layers and steps draw independently.
    assert [(masks[0] * it).mean() for it in masks[1:]] == pytest.approx([0.64] * 3, abs=0.02)


@pytest.mark.parametrize("depth", [1, 2])
def test_reset_head(depth):
    ours, plain = begin("reset_head", ADAM | {"layers": depth})
    before, *after = batches(TINY_MLP, 3)
    ours.step(*before)
    plain.step(*before)
    fresh = dense_layers(jax.jit(ours.context(*before).fresh_model)())
    ours.learner = ours.hook("between_tasks", *before)
    plain.layers[-depth:] = fresh[-depth:]
    for moment in (plain.m, plain.v):
        moment[-depth:] = jax.tree.map(np.zeros_like, moment[-depth:])
    for batch in after:
        ours.step(*batch)
        plain.step(*batch)
    assert_same(ours.learner.model, plain.layers)


@pytest.mark.parametrize(("method", "values"), [("reset_head", {}), ("injection", {"after": 0.5})])
def test_a_model_without_a_head_is_refused(method, values):
    class Headless(TINY_MLP.model):
        output_layers = Model.output_layers
        __init__ = TINY_MLP.model.__init__

    with pytest.raises(InputError, match=r"names no head.*output_layers"):
        Stepper(METHODS[method], SGD | values, dataclasses.replace(TINY_MLP, model=Headless))


def test_spectral():
    ours, plain = begin("spectral", SGD | {"strength": 0.05, "lr": 0.5})
    us = [np.ones(len(bias)) for _, bias in plain.layers]

    def pull(layer, part):
        w = plain.layers[layer][part]
        if part == 1:
            return 0.05 * 4 * (w @ w) * w
        v = w.T @ us[layer] / np.linalg.norm(w.T @ us[layer])
        sigma = np.linalg.norm(w @ v)
        us[layer] = w @ v / sigma
        return 0.05 * 4 * (sigma**2 - 1) * sigma * np.outer(us[layer], v)

    for x, y in batches(TINY_MLP, 5):
        ours.step(x, y)
        plain.step(x, y, pull)
    assert_same(ours.learner.model, plain.layers)


def test_spectral_reaches_the_largest_singular_values_of_kernels_and_counts_norms():
    ours = Stepper(METHODS["spectral"], SGD | {"strength": 0.5}, TINY_RESNET)
    method, step = ours.rule.method, ours.context(*batches(TINY_RESNET, 1)[0])
    learner = eqx.tree_at(lambda it: it.model.stem.norm.scale, ours.learner, jnp.full(4, 2.0))
    learner = zero_head(learner, step)
    learner = jax.lax.fori_loop(0, 2000, lambda _, it: method.before_step(it, step), learner)
    kernels = [leaf for leaf in jax.tree.leaves(learner.model) if leaf.ndim > 1]
    sigmas = np.array([np.linalg.norm(np.reshape(it, (len(it), -1)), 2) for it in kernels])
    assert sigmas[-1] == 0
    np.testing.assert_allclose(method.penalty(learner), 0.5 * (((sigmas**2 - 1) ** 2).sum() + 36))


def inject(ours, batch, task, tasks=8):
    ours.count = task * ours.task_steps
    step = dataclasses.replace(ours.context(*batch), tasks=tasks)
    return jax.jit(lambda it: ours.rule.method.between_tasks(it, step))(ours.learner), step


def test_injection():
    ours, (first, *later) = (
        Stepper(METHODS["injection"], SGD | {"after": 0.25}),
        batches(TINY_MLP, 3),
    )
    ours.step(*first)
    assert eqx.tree_equal(inject(ours, first, task=3)[0], ours.learner)
    encoder, *old = dense_layers(ours.learner.model)
    ours.learner, step = inject(ours, first, task=2)
    new, copy = (dense_layers(jax.jit(step.fresh_model)())[1:] for _ in range(2))

    def outputs(x):
        return logits([encoder, *old], x) + logits([encoder, *new], x) - logits([encoder, *copy], x)

    for x, y in later:
        ours.step(x, y)
        descend(jax.tree.leaves([encoder, new]), lambda x=x, y=y: cross_entropy(outputs(x), y))
    assert_near(ours.learner.model, [encoder, *new])
    np.testing.assert_allclose(ours.learner.model(x, training=False).outputs, outputs(x), atol=1e-8)


@pytest.mark.slow
def test_injection_changes_no_output_of_a_resnet():
    ours = Stepper(METHODS["injection"], SGD | {"after": 0.0}, TINY_RESNET)
    (batch,) = batches(TINY_RESNET, 1)
    ours.step(*batch)
    before, after = ours.learner.model, inject(ours, batch, task=1)[0].model
    assert np.abs(before.head.weight - after.head.weight).min() > 0
    call = jax.jit(lambda it: [it(batch[0], training=mode).outputs for mode in (False, True)])
    np.testing.assert_allclose(call(after), call(before), atol=1e-12)


def test_trac_goes_on_from_a_head_that_the_protocol_has_zeroed():
    ours, (batch,) = Stepper(METHODS["trac"], SGD), batches(TINY_MLP, 1)
    for _ in range(60):
        ours.step(*batch)
    ours.learner, old = zero_head(ours.learner, ours.context(*batch)), ours.learner.memory
    start, slope = (it.layers[-1].weight for it in (old.start, ours.step(*batch).gradients))
    delta = (0 - start) / (old.scales.sum() + 1e-8) - 0.1 * slope
    scale = ours.learner.memory.scales.sum()
    assert scale > 0.01
    np.testing.assert_allclose(ours.learner.model.layers[-1].weight, start + scale * delta)


@pytest.mark.parametrize("share", [0.0, 0.5, 0.9, 1.0])
def test_silences_of_any_length_give_the_exact_quantile(share):
    generator = np.random.default_rng(0)
    lengths = generator.integers(1, [20, 3 * SIZE, 2], size=(500, 3)).astype(np.int32)
    lengths[:, 2] = lengths[::3, 0] = 0
    lengths[:2, 1] = SIZE - 1, SIZE
    record, _ = jax.lax.scan(lambda it, new: (it.add(new), None), Silences.empty(3), lengths)
    expected = [np.quantile(it[it > 0], share, method="inverted_cdf") for it in lengths.T[:2]]
    assert record.quantile(share).tolist() == [*expected, 0]


def test_a_full_list_of_long_silences_keeps_their_share():
    lengths = np.tile([5, 2000, 2000, 3000], SIZE).astype(np.int32)[:, None]
    record, _ = jax.lax.scan(lambda it, new: (it.add(new), None), Silences.empty(1), lengths)
    assert [record.quantile(it).item() for it in (0.2, 0.3, 0.7, 0.8)] == [5, 2000, 2000, 3000]


def test_an_actor_and_a_critic_each_have_a_last_hidden_layer():
    assert distances(Design(MODELS["actor_critic"], (4,), 3, (5, 6)).outline) == [2, 1, 2, 1]
    assert distances(TINY_RESNET.outline) == [2, 1]


def test_snr_resets_a_leaky_unit_that_is_never_positive():
    method = components.method("leaky_relu+snr").cls
    values = SGD | {"lr": 0.0, "slope": 0.1, "quantile": 0.9, "update_every": 1}
    ours, ((x, y),) = Stepper(method, values, task_steps=20), batches(TINY_MLP, 1, size=1)
    for _ in range(11):
        activations = ours.step(x, y).activations
        if ours.count == 10:
            negative = sum(int((h < 0).sum()) for h in activations)
            assert ours.learner.units_reset == 0
    assert ours.learner.units_reset == negative > 0
