"""Packs, blocks, estimates, and the programs that accelerators would be given."""

import dataclasses
import functools
import tempfile

import jax
import numpy as np
import pytest

import launch
import streams
from core.engine import trial
from core.engine.device_layout import DeviceLayout, over_pack
from core.engine.pack import stack
from launch.planning import estimate, plan
from launch.planning.probe import Probe
from launch.runtime import backend
from launch.training import training
from streams.loader import blocks

KEYS = {"streams": ["permuted"], "widths": [8], "measures": "none"}


class Reached(Exception):
    """Ends a launch at the point where it would start to train."""


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """Makes a launch on hardware with some changes, and returns its packs and that hardware."""
    real = backend.configure()

    def stop(specs, *_, **__):
        raise Reached(specs)

    def run(changes=(), **keys):
        hardware = dataclasses.replace(real, **dict(changes))
        monkeypatch.setattr(backend, "configure", lambda *_, **__: hardware)
        monkeypatch.setattr(training, "train", stop)
        with pytest.raises(Reached) as reached:
            launch.run(**KEYS | keys, out=tempfile.mkdtemp(dir=tmp_path))
        return reached.value.args[0], hardware

    return run


def test_packs_hold_every_trial_once_and_fit_the_memory(launched):
    keys = {"methods": ["online", "cbp"], "configs": 14, "seeds": 5}
    roomy, _ = launched(**keys)
    memory = 2.5 * max(spec.trial_bytes for spec in roomy)
    specs, hardware = launched({"memory": memory}, **keys)
    trials = [trial for spec in specs for trial in spec.trials]
    assert len(trials) == 2 * 14 * 5
    assert set(trials) == {trial for spec in roomy for trial in spec.trials}
    assert len(specs) > len(roomy) == 4
    for spec in specs:
        layout = DeviceLayout.plan(len(spec.configs), len(spec.seeds), hardware.devices)
        assert layout.trials_per_device * spec.trial_bytes <= memory
        assert len({config.values["optimizer"] for config in spec.configs}) == 1


class Lengthening(streams.Stationary):
    def task_length(self, index, tasks, steps):
        return steps + 60 * index


def test_blocks_divide_every_task_where_they_can(launched):
    def length(**keys):
        seventy_steps = {"latency": plan.BLOCK_SECONDS / 70, "flops": 1e30, "bandwidth": 1e30}
        specs, hardware = launched(seventy_steps, methods=["online"], **keys)
        return specs[0].block_length(hardware)

    assert [length(steps=30), length(steps=1000)] == [30, 50]
    assert length(steps=997) in (69, 70)
    assert length(steps=1000, streams=[Lengthening]) == 20


def test_an_estimate_adds_up_what_the_probe_measures(tmp_path, monkeypatch, capsys):
    timing = estimate.Timing(compiling=7, step=0.5, task=2)
    monkeypatch.setattr(estimate, "_measure", lambda *_: timing)
    keys = {"streams": ["permuted", "noisy"], "methods": ["online"], "tasks": 3, "steps": 10}
    keys |= {"configs": 8, "seeds": 4}
    costs = launch.run(**KEYS | keys, dry_run=True, out=tmp_path / "sweep")
    assert costs["seconds"].tolist() == [3 * (10 * 0.5 + 2)] * 4
    said = capsys.readouterr().out
    assert "64 to train, of 64" in said
    assert "2 to compile, for 4 packs" in said
    assert "about 0:01:38" in said  # 4 x 21 + 2 x 7
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize(("step", "warned"), [(0.001, True), (0.00001, False)])
def test_only_a_sweep_of_over_a_day_is_announced(step, warned, launched, monkeypatch, capsys):
    monkeypatch.setattr(estimate, "_measure", lambda *_: estimate.Timing(1, step, 0))
    launched(methods=["online"], seeds=3, tasks=100, steps=8_640_000, hp={"optimizer": "sgd"})
    assert ("about 10.0 days" in capsys.readouterr().out) == warned


@pytest.mark.slow
def test_a_probe_trains_on_past_the_streams_end(launched):
    keys = {"configs": 1, "seeds": 1, "tasks": 1, "steps": 5, "hp": {"optimizer": "adam"}}
    (spec,), hardware = launched(methods=["online"], **keys)
    probe = Probe(spec, hardware)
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
    platform, model, precision, expected, launched, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    keys = {"model": model, "methods": ["cbp"], "configs": 3, "hp": {"optimizer": "adam"}}
    (spec,), _ = launched({"memory": 1e12, "flops": 1e15, "bandwidth": 1e15}, **keys)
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
    program = over_pack(functools.partial(trial.train, spec.trial_spec), per, layout.devices)
    with backend.precision(precision):
        traced = jax.jit(program).trace(*(layout.place(*argument) for argument in arguments))
        text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert expected in text
    assert "callback" not in text
