"""What a launch decides on an accelerator, with CPU devices standing in."""

import dataclasses
import json
import os
import pathlib
import types

import pytest

import launch
from core import tuning
from launch.planning import experiment, plan
from launch.runtime import backend
from launch.runtime.backend import Hardware
from launch.settings import presets
from launch.settings.parsing import check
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


def test_packs_leave_the_host_room_to_save_and_resume_them():
    (whole,) = plan.structures(experiments(methods=["cbp"], seeds=20, hp={"optimizer": "adam"}))
    hardware = chips(8, 2**33)
    assert plan.fit(whole, hardware) == [whole]
    hardware = dataclasses.replace(hardware, host_memory=100 * whole.state_bytes)
    assert 16 <= max(len(spec.trials) for spec in plan.fit(whole, hardware)) <= 25


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/slurm/job", "slurm/memory.max"),
        ("4:memory:/slurm/job", "memory/slurm/memory.limit_in_bytes"),
    ],
)
def test_the_hosts_memory_is_the_lowest_of_its_limits(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("3000000\n")
    read = pathlib.Path.read_text
    monkeypatch.setattr(backend, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(
        pathlib.Path, "read_text", lambda it: f"{line}\n" if it.name == "cgroup" else read(it)
    )
    assert backend._host_memory() == 3_000_000
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2")
    assert backend._host_memory() == 2**21


@pytest.mark.parametrize(
    ("configs", "steps", "expected"),
    [(1, 10**6, [(1, 2), (1, 1)]), (5, 10**6, [(4, 3), (1, 2), (1, 1)]), (1, 10, [(1, 3)])],
)
def test_three_seeds_on_two_cores_are_padded_only_in_a_short_run(configs, steps, expected):
    asked = experiments(
        methods=["cbp"], configs=configs, seeds=3, steps=steps, hp={"optimizer": "adam"}
    )
    hardware = backend.configure()
    hardware = dataclasses.replace(hardware, devices=hardware.devices[:2])
    specs = plan.fit(next(plan.structures(asked)), hardware)
    assert [(len(spec.configs), len(spec.seeds)) for spec in specs] == expected


def test_a_large_model_keeps_no_first_moment_and_resumes_a_checkpoint_with_one(
    tmp_path, monkeypatch
):
    keys = tiny.only("cbp")
    keys["hp"] |= {"beta1": 0.0}
    expected = tiny.run(tmp_path / "with", **keys)
    tiny.stop(tmp_path / "resumed", 3, **keys)
    monkeypatch.setattr(plan, "SMALL_MODEL", 0)

    def look(_, pack):
        assert pack.state().learner.optimizer_state.mu is None

    with tiny.watch(look) as seen:
        tiny.close(tiny.run(tmp_path / "resumed", **keys), expected)
    assert seen[0][0] == 3 * tiny.BLOCK


def test_a_forced_tuning_reaches_the_packs_of_a_launch(tmp_path):
    def look(_, pack):
        assert pack.layout.tuning == tuning.GPU

    keys = tiny.only("hare_tortoise")
    with tiny.watch(look) as seen, tuning.use(tuning.GPU):
        found = tiny.run(tmp_path, **keys)
    assert seen
    expected = tiny.unbroken().query("method == 'hare_tortoise'").reset_index(drop=True)
    tiny.close(found, expected[list(found)])
