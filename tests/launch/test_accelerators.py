"""What a launch decides on an accelerator, with CPU devices standing in."""

import dataclasses
import json
import os
import types

import pytest

import launch
from core import tuning
from launch.planning import experiment, packing, plan
from launch.runtime import backend
from launch.runtime.backend import Hardware
from launch.settings import presets
from launch.settings.keys import check
from tests.launch import tiny


def experiments(**given):
    keys = check({"streams": ["permuted"], "widths": [8], "measures": "none"} | given)
    return experiment.prepare(presets.resolve("quick", keys), keys)


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def chips(count, memory):
    device = types.SimpleNamespace(platform="tpu", device_kind="chip")
    return dataclasses.replace(backend.accelerator([device] * count, 2**34), memory=memory)


@pytest.mark.slow
def test_only_a_new_folder_on_an_accelerator_defaults_to_tf32(tmp_path, monkeypatch, capsys):
    tiny.stop(tmp_path / "old", 1)
    monkeypatch.setattr(Hardware, "accelerated", True)
    monkeypatch.setattr(backend, "_ALGORITHMS", dict.fromkeys(backend._ALGORITHMS, "highest"))
    capsys.readouterr()
    tiny.stop(tmp_path / "old", 1)
    assert "tf32" not in capsys.readouterr().out
    tiny.stop(tmp_path / "new", 1)
    assert "gets precision=tf32" in capsys.readouterr().out
    monkeypatch.setattr(Hardware, "accelerated", False)
    tiny.stop(tmp_path / "new", 1)
    assert [manifest(tmp_path / it)["precision"] for it in ("old", "new")] == ["float32", "tf32"]


@pytest.mark.parametrize(
    ("capability", "refused"), [("7.5", True), ("8.0", False), ("gfx90a", False)]
)
def test_bfloat16_is_refused_before_ampere(capability, refused):
    device = types.SimpleNamespace(platform="gpu", device_kind="T4", compute_capability=capability)
    hardware = backend.accelerator([device], 2**34)
    backend.check_precision("tf32", hardware)
    if refused:
        with pytest.raises(launch.InputError, match=r"Ampere.*T4.*precision=float32"):
            backend.check_precision("bfloat16", hardware)
    else:
        backend.check_precision("bfloat16", hardware)


def test_repeatable_kernels_are_asked_for_in_time_or_refused(monkeypatch):
    backend.configure()
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=here")
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    with pytest.raises(launch.InputError, match="too late"):
        backend.configure(deterministic=True)
    monkeypatch.setattr("jax._src.xla_bridge.backends_are_initialized", lambda: False)
    backend.configure(deterministic=True)
    assert "here --xla_gpu_exclude_nondeterministic_ops=true" in os.environ["XLA_FLAGS"]


@pytest.mark.parametrize(("configs", "seeds", "most"), [(19, 10, 16), (21, 20, 7), (13, 3, 1)])
def test_no_device_gets_more_than_it_has_room_for_and_little_is_padding(configs, seeds, most):
    asked = experiments(methods=["cbp"], configs=configs, seeds=seeds, hp={"optimizer": "adam"})
    (whole,) = plan.structures(asked)
    hardware = chips(4, asked[0].examples.inputs.nbytes + (most + 0.5) * whole.peak_bytes)
    specs = plan.fit(whole, hardware)
    held = [spec.layout(hardware).trials_per_device for spec in specs]
    assert sorted(trial for spec in specs for trial in spec.trials) == sorted(whole.trials)
    assert max(held) <= most
    assert 4 * sum(held) <= 1.25 * len(whole.trials)


def test_packs_leave_room_for_the_diagnostics_of_a_small_batch():
    def room(measures):
        asked = experiments(methods=["online"], batch_size=1, measures=measures)
        return plan.room(next(plan.structures(asked)), chips(1, 2**30))

    sample = 512 * 196 * 4  # The inputs alone that diagnostics take gradients on.
    assert room("diagnostics") < min(room("none"), 2**30 / sample)


def test_every_host_gets_a_pack():
    wholes = list(plan.structures(experiments(methods=["online"], configs=8, seeds=4)))
    specs = plan.spread(wholes, hosts=7)
    assert len(specs) >= 7
    assert sorted(t for it in specs for t in it.trials) == sorted(
        t for it in wholes for t in it.trials
    )


@pytest.mark.slow
def test_a_long_sweep_packs_as_was_quickest_and_a_resume_packs_alike(tmp_path, monkeypatch):
    timed, measure = [], packing.trial_steps_per_second

    def narrow_is_quicker(spec, hardware):
        timed.append(spec.layout(hardware).trials_per_device)
        assert measure(spec, hardware) > 0
        return 1e-6 / timed[-1]

    tiny.unbroken()
    monkeypatch.setattr(packing, "trial_steps_per_second", narrow_is_quicker)
    monkeypatch.setattr(packing, "TIMED_SECONDS", 0)
    monkeypatch.setattr(backend.tuning, "current", lambda: tuning.Tuning(timed=True))
    tiny.run(tmp_path / "short")
    assert timed == []

    monkeypatch.setattr(packing, "LONG_SECONDS", 0)
    tiny.stop(tmp_path / "long", 6)  # Four of these blocks are the timing's.
    assert timed == [2, 1]
    chosen = {"trials_per_device": 1, "convolutions_in_turn": False}
    assert manifest(tmp_path / "long")["packing"] == {"cpu": {"permuted-sample-mlp": chosen}}
    with tiny.watch() as seen:
        tiny.close(tiny.run(tmp_path / "long"), tiny.unbroken())
    assert timed == [2, 1]
    assert {trials for _, trials in seen} == {3}


def test_timing_stops_at_its_share_of_the_work(monkeypatch):
    (spec,) = plan.structures(experiments(methods=["cbp"], seeds=30, hp={"optimizer": "adam"}))
    hardware, rates = backend.configure(), []
    monkeypatch.setattr(packing, "LONG_SECONDS", 0)
    monkeypatch.setattr(packing, "trial_steps_per_second", lambda *_: rates.append(1e18) or 1e18)
    assert len(packing.candidates(spec, hardware)) == 3
    assert list(packing.choose([(0, spec)], hardware)) == [spec.experiment.name]
    assert len(rates) == 1


def test_convolutions_are_timed_in_turn_and_vmapped():
    with tuning.use(tuning.TPU):
        asked = experiments(model="resnet18", methods=["cbp"], hp={"optimizer": "adam"})
    options = packing.candidates(next(plan.structures(asked)), chips(1, 2**33))
    found = [(len(spec.trials), option.convolutions_in_turn) for option, spec in options]
    assert found == [(plan.IN_TURN, True), (32, False), (8, False)]


def test_a_forced_tuning_reaches_the_packs_of_a_launch(tmp_path):
    def look(_, pack):
        assert pack.layout.tuning == tuning.GPU

    keys = tiny.only("hare_tortoise")
    with tiny.watch(look) as seen, tuning.use(tuning.GPU):
        found = tiny.run(tmp_path, **keys)
    assert seen
    expected = tiny.unbroken().query("method == 'hare_tortoise'").reset_index(drop=True)
    tiny.close(found, expected[list(found)])
