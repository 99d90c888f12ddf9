"""CBP and ReDo against the outputs of their authors' code."""

import itertools
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from core import MLP, Conv, Dense, Design, Forward, Hidden, Model, UnitPaths
from core.nn.units import relative
from core.objectives import Classification
from methods import CBP, ReDo, standalone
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


def as_flax(params):
    """A recording's layers as Flax holds them, and the units between them."""
    tree = {
        f"layer_{index}": {
            "kernel": jnp.moveaxis(weight, (0, 1), (-1, -2)),
            "bias": jnp.array(bias),
        }
        for index, (weight, bias) in enumerate(arrays_of(params))
    }
    return tree, [UnitPaths.find(tree, *it, layout="in_out") for it in itertools.pairwise(tree)]


def from_flax(tree):
    return [(jnp.moveaxis(it["kernel"], (-1, -2), (0, 1)), it["bias"]) for it in tree.values()]


@pytest.mark.parametrize("name", ["cbp.json"])
def test_standalone_cbp_in_flaxs_layout(reference_dir, name):
    def loss(params, x, y):
        seen = [x]
        for layer in params.values():
            z = seen[-1] @ layer["kernel"] + layer["bias"][None]
            seen.append(jax.nn.relu(z))
        return Classification().loss(z, y), seen[1:-1]

    for case in json.loads((reference_dir / name).read_text())["cases"]:
        hp, (params, units) = case["hyperparameters"], as_flax(case["initial_params"])
        optimizer = standalone.cbp(
            optax.chain(optax.add_decayed_weights(hp["weight_decay"]), optax.sgd(hp["lr"])),
            units,
            replacement_rate=hp["replacement_rate"],
            maturity=hp["maturity_threshold"],
            decay=hp["decay_rate"],
            utility=hp["utility"].removesuffix("_contribution"),
        )
        ages = [jnp.asarray(ages, jnp.int32) for ages in case["initial_ages"]]
        state = eqx.tree_at(lambda it: [at.age for at in it.memory], optimizer.init(params), ages)

        @jax.jit
        def train(params, state, x, y, optimizer=optimizer):
            gradients, hidden = jax.grad(loss, has_aux=True)(params, x, y)
            updates, state = optimizer.update(gradients, state, params, activations=hidden)
            return optax.apply_updates(params, updates), state

        for step in case["steps"]:
            params, state = train(params, state, jnp.array(step["x"]), jnp.int32(step["y"]))
            close([layer.utility for layer in state.memory], step["utility_raw_after"])
            close([layer.age for layer in state.memory], step["ages_after"])
            close([layer.due for layer in state.memory], step["accumulator_after"])
        before = arrays_of(step["params_after_sgd"])
        assert_replaced(from_flax(params), before, case["params_after_replacement"])


@pytest.mark.parametrize("name", ["redo.json"])
def test_standalone_redo_in_flaxs_layout(reference_dir, name):
    for case in json.loads((reference_dir / name).read_text())["cases"]:
        params, units = as_flax(case["params"])
        # An optimiser that takes no step, and whose moments are all 1 after this update.
        still = optax.chain(optax.trace(0.0), optax.scale(0.0))
        optimizer = standalone.redo(still, units, period=1, threshold=case["threshold"])
        hidden = [jnp.moveaxis(jnp.array(h), 1, -1) for h in case["activations"]]
        given = optax.tree.ones_like(params), optimizer.init(params), params
        updates, state = jax.jit(optimizer.update)(*given, activations=hidden)
        assert state.units_reset == sum(map(len, case["dormant"]))
        after = from_flax(optax.apply_updates(params, updates))
        assert_replaced(after, from_flax(params), case["params_after"])
        moments = from_flax(state.inner[0].trace), arrays_of(case["adam_moments_kept"])
        close(*map(jax.tree.leaves, moments))
