"""Any Equinox module is a model: what is trained, what is kept, and where its keys come from."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import core
from core.objectives import Masked
from methods import METHODS, Online
from methods.upgd import hesscale
from tests.harness import ADAM, SGD, Stepper, batches


class Everything(core.Model):
    """One of each kind of leaf."""

    depth: int
    name: str
    order: jax.Array
    offsets: core.Buffer
    layers: list
    norm: eqx.nn.RMSNorm
    dropout: eqx.nn.Dropout
    activation: core.Activation
    squash: eqx.nn.Lambda

    def __init__(self, design, *, key):
        keys, width = jax.random.split(key, 3), design.widths[0]
        self.depth, self.name, self.activation = 1, "everything", design.activation
        self.order = jax.random.permutation(keys[0], 6)
        self.offsets = core.Buffer(jnp.linspace(1, 2, 6)[None])
        self.layers = [
            eqx.nn.Linear(6, width, key=keys[1]),
            design.dense(self.activation.copies * width, design.outputs, key=keys[2]),
        ]
        self.norm, self.dropout = eqx.nn.RMSNorm(width), eqx.nn.Dropout(0.5)
        self.squash = eqx.nn.Lambda(lambda x: x / 2)

    def __call__(self, inputs, *, training, key):
        x = self.squash(inputs[:, self.order] + self.offsets.value)
        h = self.dropout(self.activation(jax.vmap(self.norm)(jax.vmap(self.layers[0])(x))), key=key)
        return core.Forward(self.layers[self.depth](h), (h,), self)

    def hidden(self):
        first, last = self.layers[0], self.layers[self.depth]
        return (core.Hidden(first, (last,), (self.norm,), self.activation.copies),)

    def output_layers(self):
        return (self.layers[self.depth],)


DESIGN = core.Design(Everything, (6,), 3, (64,))
((X, Y),) = batches(DESIGN, 1)


@pytest.mark.parametrize(("tokens", "width"), [(4, 4), (3, 4)])
def test_a_dense_layer_acts_on_the_last_axis(tokens, width):
    generator = np.random.default_rng(0)
    weight, bias, x = (generator.normal(size=it) for it in ((4, width), 4, (4, tokens, width)))
    layer = core.Dense(jnp.asarray(weight), jnp.asarray(bias))
    for inputs in (x, x[0], x[0, 0]):
        np.testing.assert_allclose(layer(jnp.asarray(inputs)), inputs @ weight.T + bias, atol=1e-5)


def test_l2_decays_layers_and_leaves_norms_and_buffers_alone():
    plain, decayed = (Stepper(Online, SGD | {"l2": l2}, DESIGN) for l2 in (0.0, 0.5))
    before = plain.learner.model
    plain.step(X, Y), decayed.step(X, Y)
    one, other = plain.learner.model, decayed.learner.model
    gap = one.layers[0].weight - other.layers[0].weight
    np.testing.assert_allclose(gap, 0.1 * 0.5 * before.layers[0].weight, atol=1e-6)
    np.testing.assert_allclose(one.norm.weight, other.norm.weight, atol=1e-7)
    assert (one.norm.weight != before.norm.weight).any()
    assert eqx.tree_equal((other.offsets, other.order), (before.offsets, before.order))
    assert DESIGN.parameter_count == (6 + 1) * 64 + 2 * 64 + (64 + 1) * 3


def test_dropout_depends_on_the_seed_and_the_step_and_is_off_in_scoring():
    model = Stepper(Online, SGD, DESIGN).learner.model

    def activations(seed=0, count=0, training=True):
        step = Stepper(Online, SGD, DESIGN, model, seed=seed).context(X, Y)
        step = dataclasses.replace(step, count=jnp.int32(count))
        return np.asarray(step.forward(model, training=training).activations[0])

    scored, trained = activations(training=False), activations()
    kept = trained != 0
    np.testing.assert_allclose(trained[kept], 2 * scored[kept], rtol=1e-6)
    assert kept.sum() / (scored != 0).sum() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_array_equal(activations(), trained)
    np.testing.assert_array_equal(activations(count=1, training=False), scored)
    np.testing.assert_array_equal(model(X, training=False).activations[0], scored)
    assert (activations(count=1) != trained).any()
    assert (activations(seed=1) != trained).any()
    with pytest.raises(core.InputError, match=r"step\.forward"):
        model(X, training=True)


@pytest.mark.parametrize(
    "name", [name for name in METHODS if "second_order" not in name and "layer_norm" not in name]
)
def test_every_method_traces_on_it_and_keeps_the_state_as_it_is(name):
    space = METHODS[name].space()
    values = {key: getattr(it.values, "low", None) or it.values[-1] for key, it in space.items()}
    own = {} if METHODS[name].defines("optimizer") else ADAM
    ours = Stepper(METHODS[name], own | values, DESIGN, shapes_only=True)

    def run(learner):
        step = ours.context(X, Y)
        return ours.rule.step(ours.rule.method.between_tasks(learner, step), step)[0]

    def described(tree):
        return jax.tree.structure(tree), [(it.shape, it.dtype) for it in jax.tree.leaves(tree)]

    assert described(jax.eval_shape(run, ours.learner)) == described(ours.learner)


def test_a_method_can_replace_a_layer_by_its_attribute():
    model, fresh = (DESIGN.build(key=jax.random.key(seed)) for seed in (0, 1))
    mixed = eqx.tree_at(lambda it: it.layers[1], model, fresh.layers[1])
    assert eqx.tree_equal(mixed.layers, [model.layers[0], fresh.layers[1]])
    assert (mixed.depth, mixed.name, mixed.dropout.p) == (1, "everything", 0.5)


class Stateful(core.Model):
    """Keeps the state of Equinox's BatchNorm in a field."""

    norm: eqx.nn.BatchNorm
    state: eqx.nn.State
    head: core.Dense

    def __init__(self, design, *, key):
        self.norm, self.state = eqx.nn.make_with_state(eqx.nn.BatchNorm)(6, "batch", mode="ema")
        self.head = design.dense(6, 3, key=key)

    def __call__(self, inputs, *, training):
        norm = jax.vmap(self.norm, (0, None), (0, None), axis_name="batch")
        z, state = norm(inputs, self.state)
        return core.Forward(self.head(z), (), eqx.tree_at(lambda it: it.state, self, state))

    def hidden(self):
        return ()


def test_the_state_of_equinoxs_layers_is_carried_and_not_trained():
    design = core.Design(Stateful, (6,), 3, ())
    with jax.numpy_dtype_promotion("standard"):
        ours = Stepper(Online, SGD | {"l2": 1.0}, design)
        ours.step(X, Y)
    model = ours.learner.model
    mean, _ = model.state.get(model.norm.ema_state_index)
    np.testing.assert_allclose(mean, X.mean(0), atol=1e-6)
    assert design.parameter_count == 2 * 6 + (6 + 1) * 3


class Quartic(core.Objective):
    def scores(self, outputs, targets):
        return {"loss": (outputs**4).sum(1)}


@pytest.mark.parametrize(
    "objective", [Masked(core.Classification(), np.array([True, False, True])), Quartic()]
)
def test_hesscale_is_exact_at_the_outputs_under_a_shifts_objective(objective):
    model, labels = Stepper(Online, SGD).learner.model, 2 * (Y % 2)

    def loss(bias):
        changed = eqx.tree_at(lambda it: it.layers[-1].bias, model, bias)
        return objective.loss(changed(X, training=True).outputs, labels)

    exact = jnp.diag(jax.jit(jax.hessian(loss))(model.layers[-1].bias))
    found = jax.jit(lambda: hesscale.diagonal(model, X, labels, objective))()
    np.testing.assert_allclose(found.layers[-1].bias, exact, rtol=1e-4)
