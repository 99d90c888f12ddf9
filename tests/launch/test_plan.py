"""Packs, blocks, estimates, and the programs that accelerators would be given."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from core.engine import trial
from core.engine.device_layout import DeviceLayout, over_pack
from core.engine.pack import stack
from launch.planning import estimate, experiment, plan
from launch.planning.probe import Probe
from launch.runtime import backend
from launch.settings import presets
from launch.settings.keys import check
from launch.store import folder
from launch.store.store import Store
from streams.loader import blocks


def experiments(**given):
    keys = check({"streams": ["permuted"], "widths": [8], "measures": "none"} | given)
    return experiment.prepare(presets.resolve("quick", keys), keys)


def test_packs_hold_every_trial_once_and_fit_the_memory():
    (entry,) = experiments(methods=["online", "cbp"], configs=14, seeds=5)
    (largest,) = sorted(spec.trial_bytes for spec in plan.structures([entry]))[-1:]
    hardware = dataclasses.replace(backend.configure(), memory=2.5 * largest)
    specs = plan.plan([entry], hardware)
    assert sorted(trial for spec in specs for trial in spec.trials) == sorted(entry.trials())
    assert len(specs) > 4
    for spec in specs:
        layout = DeviceLayout.plan(len(spec.configs), len(spec.seeds), hardware.devices)
        assert layout.trials_per_device * spec.trial_bytes <= hardware.memory
        assert len({config.values["optimizer"] for config in spec.configs}) == 1


def test_blocks_divide_the_task_where_they_can():
    hardware = dataclasses.replace(backend.configure(), latency=2 / 70, flops=1e30, bandwidth=1e30)

    def length(steps):
        return plan.plan(experiments(methods=["online"], steps=steps), hardware)[0].block_length(
            hardware
        )

    assert [length(30), length(1000)] == [30, 50]
    assert length(997) in (69, 70)


def test_an_estimate_adds_up_what_the_probe_measures(tmp_path, monkeypatch, capsys):
    timing = estimate.Timing(compiling=7, step=0.5, task=2)
    monkeypatch.setattr(estimate, "_measure", lambda *_: timing)
    hardware, out = backend.configure(), folder.locate(str(tmp_path / "sweep"))
    asked = experiments(streams=["permuted", "noisy"], methods=["online"], tasks=3, steps=10)
    costs = estimate.dry_run(Store(out).unfinished(plan.plan(asked, hardware)), 64, hardware)
    assert costs["seconds"].tolist() == [3 * (10 * 0.5 + 2)] * 4
    said = capsys.readouterr().out
    assert "64 to train, of 64" in said
    assert "2 to compile, for 4 packs" in said
    assert "about 0:01:38" in said  # 4 x 21 + 2 x 7
    assert not out.exists()


@pytest.mark.parametrize(("step", "warned"), [(0.001, True), (0.00001, False)])
def test_only_a_sweep_of_over_a_day_is_announced(step, warned, monkeypatch, capsys):
    monkeypatch.setattr(estimate, "_measure", lambda *_: estimate.Timing(1, step, 0))
    hardware = backend.configure()
    asked = experiments(methods=["online"], tasks=100, steps=8_640_000, hp={"optimizer": "sgd"})
    specs = plan.plan(asked, hardware)
    estimate.warn_if_long([(0, spec) for spec in specs], hardware)
    assert ("about 10.0 days" in capsys.readouterr().out) == warned


def test_a_probe_trains_on_past_the_streams_end():
    hardware = backend.configure()
    asked = experiments(
        methods=["online"], configs=1, seeds=1, tasks=1, steps=5, hp={"optimizer": "adam"}
    )
    probe = Probe(plan.plan(asked, hardware)[0], hardware)
    probe.warm_up()
    probe.step_seconds(0)
    probe.scoring_seconds()
    assert probe.pack.state().learner.optimizer_state.count.tolist() == [10]


@pytest.mark.parametrize(
    ("platform", "model", "precision", "expected"),
    [
        ("cuda", "mlp", "tf32", "precision = [HIGH, HIGH]"),
        ("tpu", "mlp", "bfloat16", "lhs_precision_type = bf16"),
        ("cuda", "resnet18", "float32", "stablehlo.convolution"),
        ("tpu", "resnet18", "float32", "precision = [HIGHEST, HIGHEST]"),
    ],
)
@pytest.mark.smoke
def test_the_training_program_lowers_for_accelerators(
    platform, model, precision, expected, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    asked = experiments(model=model, methods=["cbp"], configs=3, hp={"optimizer": "adam"})
    (spec,) = plan.structures(asked)
    layout = DeviceLayout.plan(3, 4, jax.devices())
    block = next(iter(blocks(spec.experiment.stream, spec.seeds, 10)))
    state = jax.tree.map(lambda leaf: np.zeros((12, *leaf.shape), leaf.dtype), spec.outline)
    arguments = [
        (state, "trial"),
        (stack(spec.rules), "config"),
        (np.array(spec.seeds, np.int32), "seed"),
        (stack(block.batches), "seed"),
        (spec.experiment.examples, "pack"),
        (trial.Position(np.int32(0), np.True_, np.int32(1)), "pack"),
    ]
    per = [kind for _, kind in arguments]
    program = over_pack(functools.partial(trial.train, spec.problem), per, layout.devices)
    with backend.precision(precision):
        export = jax.export.export(jax.jit(program), platforms=[platform])
        text = export(*(layout.place(*argument) for argument in arguments)).mlir_module()
    assert expected in text
    assert "callback" not in text
