"""What cannot be done is refused before anything of its size is built."""

import jax
import pytest

import launch
from core import LogUniform
from launch import tpu
from launch.planning import limits
from launch.runtime import backend
from launch.runtime.errors import out_of_memory
from launch.settings.presets import PRESETS
from tests.launch import tiny


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": 1e9}, "at most 100,000"),
        ({"batch_size": 1e7}, "at most 262,144"),
        ({"tasks": 1e8, "steps": 1}, "at most 1,000,000"),
        ({"widths": [10**18]}, "at most 1,000,000"),
        ({"seeds": 1e5, "configs": 100}, "10,000,000 trials"),
        ({"seeds": 1000, "configs": 8, "tasks": 1e5}, "800,000,000 rows"),
        ({"configs": 1e9, "hp": {"lr": LogUniform(1e-4, 1)}}, "at most 100,000"),
        ({"widths": [100_000, 100_000]}, "parameters, and the limit is 2,000,000,000"),
        ({"widths": [30_000, 30_000]}, "a device has 6.0 GB"),
        ({"widths": [50_000], "batch_size": 200_000}, "a device has 6.0 GB"),
    ],
)
def test_the_impossible_is_refused_at_once(keys, message, dry_run, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "_host_memory", lambda: 6e9)
    with pytest.raises(launch.InputError, match=message):
        launch.run(**keys, methods="online", streams="permuted", dry_run=dry_run, out=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", PRESETS)
def test_the_limits_leave_room_for_five_times_the_seeds_of_any_preset(preset):
    settings = [it.replace(seeds=5 * it.seeds) for it in PRESETS[preset]]
    assert limits.check_counts(settings, {}) is None


def test_asking_for_more_configs_than_a_space_holds_is_no_fault():
    setting = PRESETS["quick"][0].replace(configs=10**9, methods=("online",))
    assert limits.check_counts([setting], {}) is None


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (jax.errors.JaxRuntimeError("INTERNAL: Error dispatching: Out of memory allocating"), True),
        (ValueError("RESOURCE_EXHAUSTED: Allocation of 9 bytes"), True),
        (MemoryError(), True),
        (jax.errors.JaxRuntimeError("INTERNAL: Compilation failed"), False),
        (launch.InputError("It ran out of memory"), False),
    ],
)
def test_a_failure_to_allocate_is_known_under_any_name(error, expected):
    assert out_of_memory(error) == expected


def test_a_finished_sweep_traces_no_model_and_reads_no_table(tmp_path, monkeypatch, capsys):
    tiny.run(tmp_path)
    for slow in ("core.engine.contract.shaped", "launch.store.results.read"):
        monkeypatch.setattr(slow, lambda *_, slow=slow: pytest.fail(f"It called {slow}."))
    tpu.command(tiny.arguments(tmp_path))
    assert "nothing to train" in capsys.readouterr().out
