import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core import map_units, reset_units
from methods import CReLU, LayerNorm, Online
from tests.harness import ADAM, TINY_MLP, TINY_RESNET, Stepper, batches


def reset(ours, chosen, x, y):
    return eqx.filter_jit(lambda learner: reset_units(learner, chosen, ours.context(x, y)))(
        ours.learner
    )


def outputs(model, x):
    return eqx.filter_jit(model)(x, training=True).outputs


@pytest.mark.parametrize("method", [Online, CReLU])
@pytest.mark.parametrize("design", [TINY_MLP, TINY_RESNET], ids=["mlp", "resnet"])
def test_resetting_a_silent_unit_leaves_the_outputs_alone(method, design):
    ours = Stepper(method, ADAM, design)
    ((x, y),) = batches(design, 1)
    sizes = [units.size for units in ours.learner.model.hidden()]
    for layer in range(len(sizes)):
        chosen = [(np.arange(size) == 1) & (index == layer) for index, size in enumerate(sizes)]
        loud = ours.learner.model
        silent = map_units(
            lambda leaf, mask, part, _: jnp.where(mask & (part == "incoming"), 0, leaf),
            loud,
            chosen,
        )
        ours.learner = ours.learner.replace(model=silent)
        after = reset(ours, chosen, x, y).model
        assert np.abs(after.hidden()[layer].producer.weight[1]).min() > 0
        assert np.abs(outputs(silent, x) - outputs(loud, x)).max() > 1e-3
        np.testing.assert_allclose(outputs(after, x), outputs(silent, x), atol=1e-6)
        ours.learner = ours.learner.replace(model=loud)


def test_a_reset_unit_gets_neutral_norms_and_its_neighbours_keep_theirs():
    ours = Stepper(LayerNorm, ADAM, TINY_RESNET)
    ours.learner = jax.tree.map(lambda leaf: jnp.full_like(leaf, 7), ours.learner)
    chosen = [np.array([False, True, False, False]), np.zeros(4, bool)]
    after = reset(ours, chosen, *batches(TINY_RESNET, 1)[0])
    block = after.model.blocks[0]
    batch_norm, layer_norm = block.first.norm, block.inner.norm
    for ones in (batch_norm.scale, batch_norm.statistics.variance, layer_norm.scale):
        assert ones.tolist() == [7, 1, 7, 7]
    moment = after.optimizer_state.nu.blocks[0].first.norm.scale
    for zeros in (batch_norm.offset, batch_norm.statistics.mean, layer_norm.offset, moment):
        assert zeros.tolist() == [7, 0, 7, 7]
    untouched = after.model.stem, after.model.blocks[1], after.model.head, block.second.norm
    assert all((leaf == 7).all() for leaf in jax.tree.leaves(untouched))


def test_magnitudes_follow_a_unit_through_both_halves_of_crelu():
    design = dataclasses.replace(TINY_MLP, widths=(3,))
    (units,) = Stepper(CReLU, ADAM, design).learner.model.hidden()
    outgoing = np.abs(units.consumers[0].weight)
    expected = [outgoing[:, [unit, unit + 3]].mean() for unit in range(3)]
    np.testing.assert_allclose(units.outgoing_magnitude(), expected, rtol=1e-6)
    assert units.mean(jnp.array([[1.0, 2, 3, 5, 0, 1]])).tolist() == [3, 1, 2]
