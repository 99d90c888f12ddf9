"""The Vision Transformer, the small convolutional networks and He's initialisers."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core import MLP, Attention, Design, InputError, ViT
from core.engine.contract import check_units
from core.nn.initializers import INITIALIZERS
from core.nn.models import ConvNet2, ConvNet3
from methods import METHODS
from methods.crelu import CRELU
from tests.harness import ADAM, Stepper, batches

TINY_VIT = Design(ViT, (6, 8, 2), 3, (8, 12))


def test_attention_agrees_with_equinoxs():
    ours = jax.jit(lambda key: Attention(TINY_VIT, 128, key=key))(jax.random.key(0))
    theirs = eqx.tree_at(
        lambda it: [p.weight for p in (it.query_proj, it.key_proj, it.value_proj, it.output_proj)],
        eqx.nn.MultiheadAttention(2, 128, key=jax.random.key(1)),
        [layer.weight for layer in (ours.query, ours.key, ours.value, ours.output)],
    )
    x = jnp.asarray(np.random.default_rng(0).normal(size=(2, 5, 128)))
    with jax.numpy_dtype_promotion("standard"):
        expected = eqx.filter_jit(jax.vmap(theirs))(x, x, x)
    np.testing.assert_allclose(eqx.filter_jit(ours)(x), expected, atol=1e-5)


def test_the_default_has_the_parameters_of_vit_tiny():
    block = 4 * (192 * 192 + 192) + 2 * 192 * 768 + 768 + 192 + 4 * 192
    rest = (48 + 1) * 192 + 192 + 65 * 192 + 2 * 192 + (192 + 1) * 100
    assert Design(ViT, (32, 32, 3), 100, ViT.default_widths).parameter_count == 12 * block + rest


@pytest.mark.slow
def test_dropout_acts_in_training_alone_and_cbp_resets_feed_forward_units():
    values = ADAM | {"decay": 0.9, "maturity": 2, "replacement_rate": 0.02}
    ours, ((x, y),) = Stepper(METHODS["cbp"], values, TINY_VIT), batches(TINY_VIT, 1)

    @jax.jit
    def outputs(model, key):
        return [model(x, training=mode, key=key).outputs for mode in (True, False)]

    one, other = (outputs(ours.learner.model, jax.random.key(seed)) for seed in (0, 1))
    assert np.abs(one[0] - other[0]).min() > 0
    np.testing.assert_array_equal(one[1], other[1])
    losses = [float(ours.step(x, y).loss) for _ in range(40)]
    assert losses[-1] < 0.5 * losses[0]
    assert ours.learner.units_reset > 0


def test_fire_treats_a_transformers_queries_and_keys_alone():
    ours = Stepper(METHODS["fire"], ADAM | {"iterations": 40}, TINY_VIT)
    before, after = ours.learner.model, ours.hook("between_tasks", *batches(TINY_VIT, 1)[0]).model
    changed = jax.tree.map(lambda old, new: bool(np.any(old != new)), before, after)
    assert sum(jax.tree.leaves(changed)) == 2
    for layer in (after.blocks[0].attention.query, after.blocks[0].attention.key):
        np.testing.assert_allclose(layer.weight @ layer.weight.T, np.eye(8), atol=1e-4)


@pytest.mark.parametrize("design", [TINY_VIT, Design(ConvNet2, (20, 20, 1), 3, (2, 3, 4))])
def test_a_unit_reaches_the_outputs_by_its_declared_weights_alone(design):
    check_units(dataclasses.replace(design, activation=CRELU))


@pytest.mark.parametrize(("model", "flat"), [(ConvNet2, 400), (ConvNet3, 512)])
def test_the_convolutions_leave_the_published_number_of_features(model, flat):
    layers = Design(model, (32, 32, 3), 2, model.default_widths).outline.layers
    assert layers[len(model.kernels)].weight.shape[1] == flat


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (Design(ViT, (6,), 3, (8, 8)), "needs images"),
        (Design(ViT, (8, 8, 1), 3, (8,)), r"widths=\[64,256,256\]"),
        (Design(ConvNet3, (23, 23, 1), 3, (2, 2, 2)), "at least 24x24"),
        (Design(ConvNet3, (24, 24, 1), 3, (2, 2)), "3 numbers of filters"),
    ],
)
def test_what_does_not_fit_is_refused(design, message):
    with pytest.raises(InputError, match=message):
        design.build(key=jax.random.key(0))


@pytest.mark.parametrize(("name", "gains"), [("he_uniform", [2, 1]), ("he_normal", [2, 2])])
def test_hes_initialisers(name, gains):
    design = Design(MLP, (100,), 100, (100,), initializer=INITIALIZERS[name])
    layers = jax.jit(design.build)(key=jax.random.key(0)).layers
    assert [100 * np.var(it.weight) for it in layers] == pytest.approx(gains, rel=0.05)
    assert not np.any([it.bias for it in layers])
    if name == "he_uniform":
        bounds = [np.abs(it.weight).max() for it in layers]
        assert bounds == pytest.approx(np.sqrt([6 / 100, 3 / 100]), rel=0.01)


@pytest.mark.parametrize("shape", [(30, 170), (40, 10, 3, 3)])
def test_glorots_initialiser_draws_the_variance_that_it_states(shape):
    initializer = INITIALIZERS["glorot_uniform"]
    weight, bias = initializer(jax.random.key(0), shape)
    assert np.var(weight) == pytest.approx(initializer.variance(shape), rel=0.05)
    assert np.abs(weight).max() == pytest.approx(np.sqrt(3 * initializer.variance(shape)), rel=0.01)
    assert not bias.any()
