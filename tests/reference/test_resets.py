"""CBP and ReDo against the outputs of their authors' code."""

import itertools
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from core import MLP, Conv, Dense, Design, Forward, Hidden, Model
from core.nn.units import relative
from methods import CBP, ReDo
from tests.harness import ADAM, Stepper

pytestmark = pytest.mark.usefixtures("float64")
TOLERANCE = 1e-12


class PooledConvs(Model):
    """Convolutions with ReLU, a global average and a dense head."""

    layers: tuple

    def __init__(self, arrays):
        *convs, head = arrays
        self.layers = (*(Conv(w, b, padding=w.shape[-1] // 2) for w, b in convs), Dense(*head))

    def __call__(self, inputs, *, training):
        seen = [inputs]
        for layer in self.layers[:-1]:
            seen.append(jax.nn.relu(layer(seen[-1])))
        return Forward(self.layers[-1](seen[-1].mean((1, 2))), tuple(seen[1:]), self)

    def hidden(self):
        return tuple(Hidden(a, (b,)) for a, b in itertools.pairwise(self.layers))


def arrays_of(params):
    return [(np.array(p["weight"], float), np.array(p["bias"], float)) for p in params]


def stepper(method, values, params):
    arrays = jax.tree.map(jnp.asarray, arrays_of(params))
    *widths, outputs = (len(bias) for _, bias in arrays)
    design = Design(MLP, arrays[0][0].shape[1:2], outputs, tuple(widths))
    if arrays[0][0].ndim == 4:
        return Stepper(method, values, design, PooledConvs(arrays))
    model = eqx.tree_at(lambda m: m.layers, design.outline, tuple(Dense(*a) for a in arrays))
    return Stepper(method, values, design, model)


def close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=TOLERANCE, rtol=0)


def assert_replaced(model, before, params):
    """Recorded entries agree, and those marked as redrawn are neither zero nor what they were."""
    expected = jax.tree.leaves(arrays_of(params))
    for ours, old, theirs in zip(*map(jax.tree.leaves, (model, before)), expected, strict=True):
        redrawn = np.isnan(theirs)
        close([ours[~redrawn]], [theirs[~redrawn]])
        assert (ours != 0)[redrawn].all()
        assert (ours != old)[redrawn].all()


@pytest.mark.parametrize("name", ["cbp.json"])
def test_cbp(reference_dir, name):
    cases = json.loads((reference_dir / name).read_text())["cases"]
    assert cases
    for case in cases:
        hp = case["hyperparameters"]
        values = {
            "optimizer": "sgd",
            "lr": hp["lr"],
            "l2": hp["weight_decay"],
            "decay": hp["decay_rate"],
            "maturity": hp["maturity_threshold"],
            "replacement_rate": hp["replacement_rate"],
            "utility": hp["utility"].removesuffix("_contribution"),
        }
        ours = stepper(CBP, values, case["initial_params"])
        ages = [jnp.asarray(ages, jnp.int32) for ages in case["initial_ages"]]
        ours.learner = eqx.tree_at(
            lambda it: [entry.age for entry in it.memory], ours.learner, ages
        )
        for step in case["steps"]:
            x, y = jnp.asarray(step["x"]), jnp.asarray(step["y"], jnp.int32)
            feedback = ours.step(x, y)
            close([feedback.loss], [step["loss"]])
            close(*map(jax.tree.leaves, (ours.learner.model, arrays_of(step["params_after_sgd"]))))
            close([layer.age for layer in ours.learner.memory], step["ages_at_selection"])
            after = ours.hook("before_step", x, y)
            assert [np.flatnonzero(it.age == 0).tolist() for it in after.memory] == step["replaced"]
            close([layer.utility for layer in after.memory], step["utility_raw_after"])
            close([layer.age for layer in after.memory], step["ages_after"])
            close([layer.due for layer in after.memory], step["accumulator_after"])
        assert_replaced(after.model, ours.learner.model, case["params_after_replacement"])


@pytest.mark.parametrize("name", ["redo.json"])
def test_redo(reference_dir, name):
    cases = json.loads((reference_dir / name).read_text())["cases"]
    assert cases
    for case in cases:
        ours = stepper(ReDo, ADAM | {"period": 1, "threshold": case["threshold"]}, case["params"])
        model, x = ours.learner.model, jnp.moveaxis(jnp.asarray(case["x"]), 1, -1)
        activations = model(x, training=True).activations
        close([jnp.moveaxis(h, -1, 1) for h in activations], case["activations"])
        layers = zip(model.hidden(), activations, strict=True)
        close([relative(units.mean(jnp.abs(h))) for units, h in layers], case["scores"])

        ours.count, ones = case["adam_count_before"], optax.tree.ones_like(model)
        state = optax.ScaleByAdamState(jnp.int32(ours.count), ones, ones)
        ours.learner = ours.learner.replace(optimizer_state=state)
        after = ours.hook("before_step", x, jnp.zeros(len(x), jnp.int32))
        assert after.units_reset == sum(map(len, case["dormant"]))
        assert_replaced(after.model, model, case["params_after"])
        for moment in (after.optimizer_state.mu, after.optimizer_state.nu):
            close(*map(jax.tree.leaves, (moment, arrays_of(case["adam_moments_kept"]))))
        assert after.optimizer_state.count == case["adam_count_after"]
