"""A machine with GPUs, as far as a stand-in for NVIDIA's driver shows one. JAX finds the CPU."""

import ctypes
import os
import threading
import types

import jax
import pytest

import launch
from launch import requeue, slurm
from launch.commands import submission
from launch.runtime import backend, gpus
from launch.settings import parsing
from tests.launch import processes, tiny


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The function gives this machine some GPUs, and JAX's plugin unless told otherwise."""
    jax.devices()
    platforms, library = jax.config.values["jax_platforms"], ctypes.CDLL
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(gpus, "_locks", {})
    jax.config.update("jax_platforms", None)

    def install(count, plugin="cuda", status=0):
        driver = types.SimpleNamespace(
            cuInit=lambda _: status,
            cuDeviceGetCount=lambda found: found.__setitem__(0, count) or 0,
            cuDeviceGet=lambda device, number: device.__setitem__(0, number) or 0,
            cuDeviceGetUuid_v2=lambda name, device: name.__setitem__(0, device.value) or 0,
        )
        monkeypatch.setattr(
            "ctypes.CDLL", lambda *a, **k: driver if a[0] == "libcuda.so.1" else library(*a, **k)
        )
        monkeypatch.setattr("core.extras.accelerator", lambda: plugin)

    yield install
    for lock in gpus._locks.values():
        lock.release()
    jax.config.update("jax_platforms", platforms)


@pytest.mark.parametrize("status", [0, 803])  # The second: driver and library differ in version.
def test_a_launch_whose_plugin_failed_trains_nothing(status, machine, tmp_path):
    machine(1, status=status)
    with pytest.raises(launch.InputError, match=r"only the CPU.*\[cuda\].*JAX_PLATFORMS=cpu"):
        tiny.run(tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_the_cpu_is_fine_if_it_was_asked_for_or_no_gpu_is_ours(machine, caplog):
    machine(0, status=100)
    assert not backend.configure().accelerated
    machine(1)
    jax.config.update("jax_platforms", "cpu")
    assert not backend.configure().accelerated
    assert not caplog.records
    assert not gpus._locks


def test_an_installation_for_the_cpu_is_told_of_the_gpu(machine, caplog):
    machine(1, plugin=None)
    backend.configure()
    assert 'To use the GPU: pip install -e ".[cuda]"' in caplog.text


def test_a_backend_that_cannot_start_is_no_traceback(machine, monkeypatch):
    def fail():
        raise RuntimeError("Unable to initialize backend 'cuda'")

    machine(1)
    monkeypatch.setattr(jax, "local_devices", fail)
    with pytest.raises(launch.InputError, match=r"Unable to initialize.*nvidia-smi"):
        backend.configure()


@pytest.mark.parametrize("plugin", [None, "cuda"])
def test_a_shard_that_asked_for_a_gpu_does_not_train_without(plugin, machine, tmp_path, capsys):
    machine(0, plugin, status=100)
    given = parsing.check(tiny.KEYS | {"out": tmp_path / "sweep"})
    with pytest.raises(SystemExit, match="2"):
        requeue.Shard(vars(given), gpus=1, visible_gpus="3")()
    assert "asked for gpus=1" in capsys.readouterr().err
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3"
    assert not (tmp_path / "sweep").exists()


def test_a_second_launch_waits_for_the_gpu_unless_both_leave_room(machine, monkeypatch, capsys):
    machine(2)
    gpus.reserve()
    gpus.reserve()  # A notebook launches again.
    first = list(gpus._locks.values())
    assert len(first) == 2
    monkeypatch.setattr(gpus, "_locks", {})
    with pytest.raises(launch.InputError, match="that started this launch holds"):
        gpus.reserve()
    os.environ.clear()
    with monkeypatch.context() as sharing:
        sharing.setenv("XLA_CLIENT_MEM_FRACTION", "0.4")
        gpus.reserve(wait=False)
    second = threading.Thread(target=gpus.reserve)
    second.start()
    processes.until(lambda: "Waiting for another launch" in capsys.readouterr().out)
    assert not gpus._locks
    for lock in first:
        lock.release()
    second.join()
    assert len(gpus._locks) == 2


@pytest.mark.parametrize(
    ("count", "visible", "given", "expected"),
    [
        (4, None, "array=2 gpus=2", ["0,1", "2,3"]),
        (2, "5,7", "array=3", ["5", "7", "5"]),
        (0, None, "array=2", [None, None]),
    ],
)
def test_local_shards_get_gpus_of_their_own(
    count, visible, given, expected, machine, tmp_path, monkeypatch
):
    machine(count)
    if visible:
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
    submitted = []
    monkeypatch.setattr(submission, "_submit", lambda shards, *_: submitted.extend(shards) or [])
    slurm.command([*tiny.arguments(tmp_path / "sweep"), "executor=local", *given.split()])
    assert [shard.visible_gpus for shard in submitted] == expected
    assert {bool(shard.gpus) for shard in submitted} == {count > 0}
    assert ('"tf32"' in (tmp_path / "sweep/manifest.json").read_text()) == (count > 0)


def test_local_shards_that_ask_for_a_missing_gpu_are_refused(machine, tmp_path):
    machine(0)
    with pytest.raises(launch.InputError, match="Give gpus=0"):
        slurm.command(tiny.arguments(tmp_path / "sweep", executor="local", gpus=1))
    assert not (tmp_path / "sweep").exists()


def test_xla_gets_no_cache_of_tuned_kernels_beside_a_users_own_cache():
    from jax._src import compiler

    def folder():
        options = compiler.get_compile_options(1, 1)
        return options.executable_build_options.debug_options.xla_gpu_per_fusion_autotune_cache_dir

    jax.config.update("jax_persistent_cache_enable_xla_caches", "all")
    assert folder()
    backend.configure()
    assert not folder()
