"""The candidates that a long sweep times, with CPU devices standing in for a GPU."""

import dataclasses
import json

import jax
import pytest

from core import tuning
from core.engine import device_layout
from core.engine.compiler_options import WithOptions
from launch.planning import agreement, candidates, plan, provenance
from launch.runtime import backend
from launch.runtime.signals import Stopped
from launch.settings.keys import Keys
from launch.store import folder
from launch.store.store import Store
from launch.training import timing
from tests.launch import tiny
from tests.launch.test_accelerators import chips, experiments, manifest

AS_A_GPU = tuning.Tuning(bare_products=True, timed=True)
SGD = {"optimizer": "sgd", "lr": [0.1, 0.03], "l2": 0.01}


@pytest.fixture
def long(monkeypatch):
    """Every sweep counts as long, and each timing takes one block."""
    monkeypatch.setattr(candidates, "LONG_SECONDS", 0)
    monkeypatch.setattr(timing, "TIMED_SECONDS", 0)


@pytest.fixture
def choose(long, tmp_path, monkeypatch):
    """Times Online's only pack at the given speeds. Returns whether it is fused, and what ran."""
    (spec,) = plan.structures(experiments(methods=["online"], configs=2, seeds=1, pool=7, hp=SGD))
    hardware = dataclasses.replace(backend.configure(), tuning=AS_A_GPU)
    out = folder.locate(str(tmp_path))
    folder.update_manifest(out, lambda stored: provenance.describe([spec], stored))

    def run(fused, **keys):
        timed = []

        def rate(candidate):
            timed.append(candidate.name)
            return 1e-9 * (fused() if candidate.name == "fused" else 1)

        monkeypatch.setattr(timing, "trial_steps_per_second", rate)
        chosen = timing.tuned([spec], 1, Store(out, {}), hardware, Keys(**keys))
        return spec.layout(chosen).tuning.fuser, timed

    return run


def test_a_quicker_fuser_that_agrees_wins_and_is_not_timed_again(choose):
    assert choose(lambda: 2, dry_run=True) == (False, [])
    assert choose(lambda: 2) == (True, ["default", "fused"])
    assert choose(lambda: 2) == (True, [])
    assert choose(lambda: 2, deterministic=True) == (False, [])


def test_a_fuser_that_is_no_quicker_loses(choose):
    assert choose(lambda: 1.02) == (False, ["default", "fused"])
    assert choose(lambda: 2) == (False, [])


@pytest.mark.parametrize("wrong", [lambda bias: bias * 1.1, lambda bias: bias * jax.numpy.nan])
def test_a_quicker_fuser_with_a_planted_error_in_one_bias_loses(choose, wrong, monkeypatch, capsys):
    call = WithOptions.__call__

    def miscompiled(*arguments):
        leaves, structure = jax.tree.flatten(call(*arguments))
        first = next(index for index, leaf in enumerate(leaves) if leaf.ndim == 4)
        leaves[first] = wrong(leaves[first])
        return structure.unflatten(leaves)

    monkeypatch.setattr(WithOptions, "__call__", miscompiled)
    assert choose(lambda: 2) == (False, ["default", "fused"])
    assert "fused is not used: its results differ" in capsys.readouterr().out


def test_a_fuser_that_the_compiler_refuses_loses(choose, monkeypatch, capsys):
    unknown = property(lambda it: {"xla_no_such_option": True} if it.fuser else {})
    monkeypatch.setattr(tuning.Tuning, "compiler_options", unknown)
    monkeypatch.setattr(device_layout, "_program", device_layout._program.__wrapped__)
    assert choose(lambda: 2) == (False, ["default", "fused"])
    assert "XLA failed" in capsys.readouterr().out


@pytest.mark.parametrize(("end", "again"), [(SystemExit, False), (Stopped, True)])
def test_a_candidate_that_crashed_a_launch_is_not_tried_again(choose, end, again, capsys):
    def ends():
        raise end

    with pytest.raises(end):
        choose(ends)
    assert choose(lambda: 1)[1] == ["default", "fused"] * again
    assert ("crashed a launch" in capsys.readouterr().out) != again


@pytest.mark.slow
def test_a_long_sweep_packs_as_was_quickest_and_a_resume_packs_alike(tmp_path, monkeypatch):
    timed, measure = [], timing.trial_steps_per_second

    def narrow_is_quicker(candidate):
        timed.append(candidate.spec.layout(candidate.hardware).trials_per_device)
        assert measure(candidate) > 0
        return 1e-6 / timed[-1]

    tiny.unbroken()
    monkeypatch.setattr(timing, "trial_steps_per_second", narrow_is_quicker)
    monkeypatch.setattr(timing, "TIMED_SECONDS", 0)
    monkeypatch.setattr(agreement, "_STEPS", tiny.BLOCK)  # So that no further program compiles.
    monkeypatch.setattr(backend.tuning, "current", lambda: tuning.Tuning(timed=True))
    tiny.run(tmp_path / "short")
    assert timed == []

    monkeypatch.setattr(candidates, "LONG_SECONDS", 0)
    tiny.stop(tmp_path / "long", 9)  # Four of these blocks are timed, and three compared.
    assert timed == [2, 1]
    chosen = {"trials_per_device": 1, "convolutions_in_turn": False}
    assert manifest(tmp_path / "long")["packing"] == {"cpu": {"permuted-sample-mlp": chosen}}
    (attempt,) = (tmp_path / "long" / "timings").iterdir()
    assert json.loads(attempt.read_text())["outcome"] == "won"
    with tiny.watch() as seen:
        tiny.close(tiny.run(tmp_path / "long"), tiny.unbroken())
    assert timed == [2, 1]
    assert {trials for _, trials in seen} == {3}


def test_timing_stops_at_its_share_of_the_work(long, tmp_path, monkeypatch):
    (spec,) = plan.structures(experiments(methods=["cbp"], seeds=30, hp={"optimizer": "adam"}))
    hardware, rates = dataclasses.replace(backend.configure(), tuning=AS_A_GPU), []
    out = folder.locate(str(tmp_path))
    folder.update_manifest(out, lambda stored: provenance.describe([spec], stored))
    monkeypatch.setattr(timing, "trial_steps_per_second", lambda _: rates.append(1e18) or 1e18)
    assert len(candidates.packings(spec, hardware)) == 3
    chosen = timing.tuned([spec], 1, Store(out, {}), hardware, Keys())
    assert list(chosen.packing) == [spec.experiment.name]
    assert len(rates) == 1


def test_convolutions_are_timed_in_turn_and_vmapped():
    with tuning.use(tuning.TPU):
        asked = experiments(
            model="resnet18", methods=["cbp"], hp={"optimizer": "adam"}, configs=8, seeds=4
        )
        options = candidates.packings(next(plan.structures(asked)), chips(1, 2**33))
    assert [(it.name, len(it.spec.trials)) for it in options] == [
        ("default", plan.IN_TURN),
        ("32 per device, vmapped", 32),
        ("8 per device, vmapped", 8),
    ]
