"""The contract check: every built-in method passes it, and each kind of breach is explained."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from equinox.internal import unvmap_max

import core
import launch
from core.combination import combine
from core.engine import contract
from core.engine.pack import Pack
from core.engine.trial import TrialSpec
from core.rule import Rule
from launch.settings import components, configs, hooks
from launch.settings.presets.design import QUICK
from methods import METHODS
from streams import SHIFTS, TextShift, datasets, inputs
from streams.arrays import ArrayStream
from streams.loader import blocks, first_batch
from tests.harness import SGD, synthetic_images


@pytest.mark.parametrize("name", [*METHODS, "layer_norm+cbp+l2_init"])
def test_the_hooks_of_built_in_methods_are_pure_and_keep_shapes_and_types(name):
    """The part of the contract that tracing shows. The next test also trains and resumes."""
    data, method = synthetic_images(), components.method(name)
    stream = ArrayStream(data, inputs.prepare(data), SHIFTS["permuted"](), 2, 4, 8)
    (config,) = configs.draw("check", QUICK[0].replace(configs=1), method, {})
    rule = Rule.create(method.cls, config.values)
    design = contract.shaped(rule.method, core.Design(core.MLP, stream.input_shape, 3, (4,)))
    spec = TrialSpec(design, stream.objective, task_steps=4, tasks=2)
    contract.check_method(spec, rule, first_batch(stream), stream.examples)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*METHODS, "layer_norm+cbp+l2_init"])
def test_built_in_methods_keep_the_contract(name):
    space = METHODS[name].space() if name in METHODS else {"maturity": None}
    launch.check_method(name, hp={key: 3 for key in ("period", "maturity") if key in space})


class Snapshots(core.Method):
    """Goes on from its own copy of the last step's model."""

    def init(self, model):
        return {"last": core.parameters(model)}

    def before_step(self, learner, step):
        return learner.replace(model=eqx.combine(learner.memory["last"], learner.model))

    def after_step(self, learner, step, feedback):
        return learner.replace(memory={"last": core.parameters(learner.model)})


@pytest.mark.parametrize("shift", [it for it in SHIFTS if not issubclass(SHIFTS[it], TextShift)])
def test_methods_at_neutral_values_equal_online_on_every_shift_of_arrays(shift):
    images = synthetic_images(train=1400, shape=(5, 5, 1), classes=6)
    data = datasets.load("bits") if shift == "slow_regression" else images
    stream = ArrayStream(
        data, inputs.prepare(data), SHIFTS[shift](), tasks=2, steps=4, batch_size=8
    )
    design = core.Design(core.MLP, stream.examples.shape, stream.outputs, (4,))
    spec = TrialSpec(design, stream.objective, before_task=stream.shift.before_task())
    parts = map(components.method, ["l2_init", "weight_clipping", "hare_tortoise", Snapshots])
    # One program for them all. The tortoise is the hare, and returns at every step.
    neutral = combine(tuple((part.name, part.cls) for part in parts))
    values = SGD | {"strength": 0.0, "kappa": 1e6, "momentum": 0.0, "period": 1}

    def train(method):
        pack = Pack(spec, [Rule.create(method, values)], [0], stream.examples, jax.devices()[:1])
        for block in blocks(stream, [0], 2):
            pack.train(block.batches, block.start, block.starts_task)
        return jax.tree.leaves((pack.state().tally, pack.models()))

    for found, expected in zip(train(neutral), train(METHODS["online"]), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_an_optax_optimiser_may_keep_a_key_in_its_state():
    class Noisy(core.Method):
        lr: float = core.searched(0.1, 0.01)

        def optimizer(self):
            return optax.noisy_sgd(self.lr, key=jax.random.key(0))

    with jax.numpy_dtype_promotion("standard"):
        launch.check_method(Noisy)


class Branches(core.Method):
    period: int = core.searched(2, 3)

    def before_step(self, learner, step):
        return learner if step.count % self.period else learner.replace(memory=None)


class ForgetsToReturn(core.Method):
    def after_step(self, learner, step, feedback):
        learner.replace(memory=None)


class ChangesType(core.Method):
    def init(self, model):
        return jnp.zeros((), jnp.int32)

    def after_step(self, learner, step, feedback):
        return learner.replace(memory=feedback.loss)


class GrowsMemory(core.Method):
    def after_step(self, learner, step, feedback):
        return learner.replace(memory=feedback.gradients)


class PenalisesPerUnit(core.Method):
    def penalty(self, learner):
        return jnp.square(learner.model.layers[0].bias)


class DrawsOnTheHost(core.Method):
    def before_step(self, learner, step):
        noise = np.random.default_rng().normal()
        return learner.replace(model=jax.tree.map(lambda w: w + float(noise), learner.model))


class CallsBack(core.Method):
    def before_step(self, learner, step):
        shape = jax.ShapeDtypeStruct((), jnp.float32)
        factor = jax.pure_callback(_drifting, shape, step.count)
        return learner.replace(model=jax.tree.map(lambda w: w * factor, learner.model))


def _drifting(_, calls=itertools.count()):  # noqa: B008
    return np.float32(1 - 1e-3 * next(calls))


class PeeksAtOthers(core.Method):
    size: float = core.searched(core.LogUniform(0.01, 0.1))

    def before_step(self, learner, step):
        own = (self.size * 1e6).astype(jnp.int32)
        others = unvmap_max(own) != -unvmap_max(-own)
        shrunk = jax.tree.map(lambda w: jnp.where(others, w / 2, w), learner.model)
        return learner.replace(model=shrunk)


class Recompiles(core.Method):
    size: float = core.searched(core.LogUniform(0.01, 0.1))
    cached: float = eqx.field(static=True, default=0.0)

    def __post_init__(self):
        self.cached = 2 * self.size

    def penalty(self, learner):
        return self.cached * core.squared_norm(learner.model)


class Misspells(core.Method):
    def penalty(self, learner):
        return learner.modle


class Quiet(core.Method):
    def penalty(self, learner):
        return 0.0


class MisspellsHook(Quiet):
    def between_task(self, learner, step):
        return learner


class InventsHook(Quiet):
    def on_task_end(self, learner, step):
        return learner


class AssignsField(core.Method):
    def after_step(self, learner, step, feedback):
        self.anchor = learner.model


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (Branches, r"Branches.before_step fails at .*test_contract.py, line \d+.*core.when"),
        (ForgetsToReturn, "after_step must return a Learner"),
        (ChangesType, r"gives memory as float32\[\], which must be int32\[\]"),
        (GrowsMemory, "Create all state in init"),
        (PenalisesPerUnit, r"penalty gives its result as float32\[8\], which must be float32\[\]"),
        (DrawsOnTheHost, r"each time that it is traced.*step.key"),
        (CallsBack, "after a resume"),
        (PeeksAtOthers, "depends on the others in its pack"),
        (Recompiles, "compiled again for each new value of size"),
        (Misspells, "Misspells.penalty fails at .*AttributeError.*modle"),
        (MisspellsHook, r"between_task is no hook, .*Did you mean between_tasks\?"),
        (AssignsField, r"cannot assign to field 'anchor'.*learner.replace\(memory="),
    ],
)
def test_a_breach_says_what_to_change(method, message):
    with pytest.raises(launch.InputError, match=message):
        launch.check_method(method)


def restart(method, learner):
    return method.before_steps(learner)


class Helped(core.Method):
    def between_tasks(self, learner, step):
        return core.when(True, self.shrink, restart(self, learner))

    def shrink(self, learner):
        return learner

    def before_steps(self, learner):
        return learner

    def _after_step(self, learner):
        return learner

    def describe(self):
        return "For a notebook."


class Inherits(Helped):
    def between_tasks(self, learner, step):
        return learner


class Aliases(core.Method):
    def after_steps(self, learner, step):
        return learner

    between_tasks = after_steps


class Dispatches(core.Method):
    def between_tasks(self, learner, step):
        return getattr(self, f"after_step{self.version}")(learner)

    def after_step1(self, learner):
        return learner


@pytest.mark.parametrize("method", [Helped, Inherits, Aliases, Dispatches])
def test_helpers_are_not_taken_for_misspelt_hooks(method, caplog):
    hooks.check_names(components.method(method))
    assert not caplog.records


def test_an_unused_function_with_a_hooks_arguments_is_pointed_out(caplog):
    hooks.check_names(components.method(InventsHook))
    assert "InventsHook.on_task_end is no hook" in caplog.text
