"""Sample plasticity and the utility correlations, against NumPy and SciPy."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from core import MLP, Design, InputError
from core.nn.initializers import uniform
from core.objectives import Regression
from methods import SGDW
from methods.upgd import SamplePlasticity, UtilityCorrelations
from methods.upgd.measures import spearman
from tests.harness import TINY_RESNET, Stepper

pytestmark = pytest.mark.usefixtures("float64")

DESIGN = Design(MLP, (3,), 1, (6,), initializer=uniform)
X, Y = np.array([0.3, -0.4, 0.1]), 0.7


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def parts(w):
    return w[:18].reshape(6, 3), w[18:24], w[24:30], w[30]


def loss(w):
    w1, b1, w2, b2 = parts(w)
    return (w2 @ np.maximum(w1 @ X + b1, 0) + b2 - Y) ** 2


def measured(measure, lr):
    stepper = Stepper(SGDW, {"lr": lr, "weight_decay": 0.0}, DESIGN, objective=Regression())
    batch = jnp.asarray(X[None]), jnp.full((1, 1), Y)
    step, feedback = stepper.context(*batch), stepper.step(*batch)
    values = jax.jit(lambda learner: measure(learner, step, feedback))(stepper.learner)
    assert set(values) == set(measure.names)
    return values, feedback, flat(stepper.learner.model)


@pytest.mark.parametrize(("lr", "helps"), [(0.05, True), (5.0, False)])
def test_plasticity_is_the_share_of_the_loss_that_is_removed(lr, helps):
    values, feedback, after = measured(SamplePlasticity(), lr)
    share = 1 - loss(after) / loss(flat(feedback.model))
    assert (share > 0) == helps
    assert values["plasticity"] == pytest.approx(max(share, 0))


def test_correlations_are_those_of_the_weights_before_the_update():
    values, feedback, _ = measured(UtilityCorrelations(), 0.5)
    w, g = flat(feedback.model), flat(feedback.gradients)
    truth = [loss(w * keep) - loss(w) for keep in 1 - np.eye(len(w))]
    assert truth.count(0) > 1  # Silent units, whose weights tie.
    w1, b1, w2, _ = parts(w)
    h = np.maximum(w1 @ X + b1, 0)
    s = 2 * w2**2 * (h > 0)
    curvature = np.concatenate([np.outer(s, X**2).ravel(), s, 2 * h**2, [2]])
    estimates = {
        "first_order": -g * w,
        "second_order": -g * w + curvature * w**2 / 2,
        "squared_gradient": g**2,
        "magnitude": np.abs(w),
    }
    for name, estimate in estimates.items():
        expected = stats.spearmanr(estimate, truth).statistic
        assert values[f"utility_{name}"] == pytest.approx(expected), name


def test_a_constant_has_no_correlation():
    rows = jnp.array([[1.0, 1, 1], [3, 2, 1]])
    np.testing.assert_allclose(spearman(rows, jnp.array([1.0, 2, 5])), [0, -1])


@pytest.mark.parametrize(
    ("design", "cause"),
    [(TINY_RESNET, "ResNet18"), (dataclasses.replace(DESIGN, widths=(2000,)), "has 10,001")],
)
def test_utility_is_refused_where_it_cannot_be_measured(design, cause):
    with pytest.raises(InputError, match=cause):
        UtilityCorrelations().check(design)
