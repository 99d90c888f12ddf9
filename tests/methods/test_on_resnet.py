"""What the methods do to convolutions and to BatchNorm."""

import dataclasses

import jax
import numpy as np
import pytest

from core import MLP, Design, ResNet18
from methods import METHODS
from tests.harness import ADAM, SGD, TINY_RESNET, Stepper, batches

VALUES = {
    "l2_init": {"strength": 0.01},
    "redo": {"period": 25, "threshold": 1.0},
    "hare_tortoise": {"period": 4, "momentum": 0.5},
    "shrink_perturb": {"shrink": 0.5, "noise": 0.1},
    "cbp": {"decay": 0.9, "maturity": 2, "replacement_rate": 0.05},
}


@pytest.mark.slow
@pytest.mark.parametrize("method", ["online", "layer_norm", "crelu", *VALUES])
def test_fits_a_batch(method):
    ours = Stepper(METHODS[method], SGD | VALUES.get(method, {}), TINY_RESNET)
    ((x, y),) = batches(TINY_RESNET, 1)
    losses = [float(ours.step(x, y).loss) for _ in range(40)]
    assert losses[-1] < 0.7 * losses[0]
    assert (ours.learner.units_reset > 0) == (method in ("redo", "cbp"))


def test_tortoise_averages_batch_norm_statistics():
    ours = Stepper(METHODS["hare_tortoise"], SGD | VALUES["hare_tortoise"], TINY_RESNET)
    ours.step(*batches(TINY_RESNET, 1)[0])
    hare, tortoise = (m.stem.norm.statistics for m in (ours.learner.model, ours.learner.memory))
    assert np.abs(hare.mean).min() > 0
    np.testing.assert_allclose(tortoise.mean, hare.mean / 2, rtol=1e-6)
    np.testing.assert_allclose(tortoise.variance, (hare.variance + 1) / 2, rtol=1e-6)


def test_shrink_perturb_scales_norms_and_restarts_their_statistics():
    ours = Stepper(METHODS["shrink_perturb"], SGD | VALUES["shrink_perturb"], TINY_RESNET)
    ((x, y),) = batches(TINY_RESNET, 1)
    ours.step(x, y)
    before, after = ours.learner.model.stem.norm, ours.hook("between_tasks", x, y).model.stem.norm
    np.testing.assert_allclose(after.scale, 0.5 * before.scale + 0.1, rtol=1e-6)
    assert (after.statistics.mean == 0).all()
    assert (after.statistics.variance == 1).all()


def test_l2_init_remembers_no_norm_parameters():
    ours = Stepper(METHODS["l2_init"], ADAM | VALUES["l2_init"], TINY_RESNET)
    assert sorted(leaf.ndim for leaf in jax.tree.leaves(ours.learner.memory)) == [1, 2, *[4] * 5]


@pytest.mark.parametrize(
    ("model", "classes", "widths"), [(MLP, 10, (120,) * 3), (ResNet18, 100, (48, 96, 192, 384))]
)
def test_matched_crelu_has_the_papers_widths(model, classes, widths):
    design = Design(model, (32, 32, 3), classes, model.default_widths)
    crelu = METHODS["crelu"]().shape(design)
    assert METHODS["crelu_matched"]().shape(design) == dataclasses.replace(crelu, widths=widths)
