"""The causal Transformers, and every method on them."""

import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from core import GPT, GPT2, Classification, Design, InputError, tuning
from core.engine import contract, cost
from core.engine.trial import TrialSpec
from core.nn.initializers import small_normal
from core.rule import Rule
from launch.runtime import backend
from launch.settings import components, configs
from launch.settings.presets.language import LANGUAGE_QUICK
from methods import METHODS
from methods.crelu import CRELU
from streams import Stationary
from streams.datasets import text
from streams.loader import first_batch
from streams.text.stream import TextStream

TINY = Design(GPT, (6,), 256, (16, 8), vocabulary=256, heads=2)
TOKENS = np.random.default_rng(0).integers(256, size=(2, 6), dtype=np.int32)


@pytest.mark.parametrize("design", [TINY, dataclasses.replace(TINY, model=GPT2, heads=3)])
def test_no_position_sees_a_later_token_or_another_example(design):
    model = jax.jit(design.build)(key=jax.random.key(0))
    call = jax.jit(lambda tokens: model(tokens, training=True).outputs)
    for position in range(6):
        changed = TOKENS.copy()
        changed[0, position] ^= 1
        moved = np.any(call(changed) != call(TOKENS), axis=-1)
        assert moved.tolist() == [[at >= position for at in range(6)], [False] * 6]


def test_gpt2_has_the_published_number_of_parameters():
    design = Design(GPT2, (1024,), 50_257, (768, *[3072] * 12), heads=12)
    assert design.parameter_count == 124_439_808


def test_gpt2_starts_with_smaller_weights_where_it_adds_to_the_skip_path():
    design = Design(GPT2, (4,), 8, (64, 64, 64), initializer=small_normal)
    _, block = jax.jit(design.build)(key=jax.random.key(0)).blocks
    layers = block.attention.query, block.expand, block.attention.output, block.contract
    assert [float(np.std(it.weight)) for it in layers] == pytest.approx(
        [0.02, 0.02, 0.01, 0.01], rel=0.05
    )
    assert small_normal.variance((64, 64)) == pytest.approx(
        float(np.var(block.expand.weight)), rel=0.1
    )


def test_a_unit_reaches_the_outputs_by_its_declared_weights_alone():
    contract.check_units(dataclasses.replace(TINY, activation=CRELU))


@pytest.mark.parametrize("name", METHODS)
def test_every_method_takes_a_step_or_is_refused_by_name(name):
    stream = TextStream(text.load("pydoc"), Stationary(), 2, 2, 2, context=6, evaluation=0)
    (config,) = configs.draw("", LANGUAGE_QUICK[0].replace(configs=1), components.method(name), {})
    rule = Rule.create(METHODS[name], config.values)
    if name == "upgd_second_order":
        with pytest.raises(InputError, match=f"{name} cannot run on GPT"):
            contract.shaped(rule.method, TINY)
        return

    def step(rule, learner, step):
        after, _, scores = rule.step(rule.method.between_tasks(learner, step), step)
        return jax.tree.structure(after) == jax.tree.structure(learner), scores["loss"].shape

    spec = TrialSpec(contract.shaped(rule.method, TINY), Classification(), task_steps=2, tasks=2)
    assert contract.ask(step, spec, rule, first_batch(stream), stream.examples) == (True, ())


@pytest.mark.parametrize(
    ("precision", "capability", "heads", "fused"),
    [
        ("bfloat16", "9.0", 2, True),
        ("tf32", "9.0", 2, False),
        ("bfloat16", "7.5", 2, False),
        ("bfloat16", "9.0", 4, False),
    ],
)
def test_a_pack_asks_for_cudnns_attention_where_it_applies(
    monkeypatch, precision, capability, heads, fused
):
    """The GPU is a stand-in: this traces the gradient under both vmaps, and runs nothing."""
    kernels = pytest.importorskip("jax._src.cudnn.fused_attention_stablehlo")
    gpu = SimpleNamespace(device_kind="NVIDIA stand-in", compute_capability=capability)
    monkeypatch.setattr(kernels, "check_cudnn_version", lambda: 91_000)
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    outline = dataclasses.replace(TINY, heads=heads).outline
    models = jax.tree.map(lambda it: jax.ShapeDtypeStruct((2, 3, *it.shape), it.dtype), outline)
    gradient = jax.grad(lambda model, x: jnp.square(model(x, training=True).outputs).sum())
    with tuning.use(tuning.GPU), backend.precision(precision, SimpleNamespace(accelerated=True)):
        traced = jax.make_jaxpr(jax.vmap(jax.vmap(gradient, (0, None))))(
            models, np.stack([TOKENS] * 2)
        )
    assert any("dot_product_attention_bwd" in it for it in cost.primitives(traced)) == fused
