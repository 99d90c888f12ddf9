"""The check's work on JAX's devices. Each job runs in a process of its own."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

import launch
from core import extras, tuning
from core.errors import InputError
from launch.bench import limits
from launch.check import cases
from launch.check.cases import Case, Outcome
from launch.check.findings import Machine, Speed
from launch.planning.probe import Probe
from launch.planning.request import Request
from launch.prepared import Launch
from launch.runtime import backend, gpus
from launch.runtime.backend import Hardware
from launch.settings.parsing import check
from launch.training import training

REFERENCE = tuning.Tuning(native_windows=True, reorder="rows")
"""The CPU reference's tuning. No backend uses it, so the reference runs different programs."""

_LOSSES = ("online_loss", "train_loss", "test_loss", "units_reset")
_RETURNS = ("online_loss", "online_return")
_TIMED_SECONDS = 1.5


def on_devices(folder: Path, precision: str | None) -> Iterator[Machine | Outcome]:
    """Yields the machine, each case as a launch trains it, and one case with a save and resume."""
    yield (machine := _start(precision))
    for case in _installed():
        yield train(case_keys(case, folder / case.name, machine.devices, machine.precision))
    yield train_with_pause(case_keys(cases.RESETS, folder / "resumed", machine.devices, "float32"))


def on_one_cpu(folder: Path, seeds: int) -> Iterator[Outcome]:
    """Yields each case as trained in float32 on a single CPU device, by other programs."""
    os.environ.pop("XLA_FLAGS", None)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    with tuning.use(REFERENCE):
        for case in _installed():
            yield train(case_keys(case, folder / case.name, seeds, "float32"))


def timing(folder: Path, precision: str) -> Iterator[Speed]:
    """Yields the speed of training, with the devices' limits."""
    hardware = backend.configure()
    configs, seeds = (20, 10) if hardware.accelerated else (4, 1)
    hp = {**cases.MLP.keys["hp"], "lr": np.geomspace(1e-3, 1e-4, configs).round(6)}
    keys = {"preset": "paper", "dataset": "sample", "methods": "online", "out": folder, "hp": hp}
    sweep, _ = _sweep(keys | {"configs": configs, "seeds": seeds * len(hardware.devices)})
    with backend.precision(precision):
        spec = sweep.specs(hardware)[0]
        probe = Probe(spec, hardware, length=200 if hardware.accelerated else 20)
        probe.warm_up()
        rate = len(spec.trials) / probe.step_seconds(_TIMED_SECONDS)
        del probe  # The limits need its memory.
        products, bandwidth = (
            limit(hardware)(_TIMED_SECONDS) for limit in (limits.products, limits.bandwidth)
        )
    yield Speed(rate, rate * spec.cost.flops, products, rate * 2 * spec.state_bytes, bandwidth)


def case_keys(case: Case, out: Path, seeds: int, precision: str) -> dict[str, Any]:
    """Returns the keys of a case's launch."""
    return {**case.keys, "out": out, "seeds": seeds, "precision": case.precision(precision)}


def train(keys: dict[str, Any]) -> Outcome:
    """Launches a sweep, and reads back what it has stored."""
    table = launch.run(**keys).sort_values(["config", "seed", "task"])
    sweep, hardware = _sweep(keys)
    devices = {}
    for spec in sweep.specs(hardware):
        placed = spec.layout(hardware).place(np.arange(len(spec.trials)), "trial")
        for shard in placed.addressable_shards:
            number = hardware.devices.index(shard.device)
            devices |= {spec.trials[index]: number for index in np.ravel(shard.data)}
    trials, store = sorted(devices), sweep.store()
    store.refresh()
    weights = {}
    for archive in set(store.models.archives.values()):
        for part in archive.parts:
            arrays = archive.load(part).state
            for row, trial in enumerate(part.trials):
                weights[trial, archive.step] = {name: it[row] for name, it in arrays.items()}
    first, last = sweep.experiments[0].stream.ends.tolist()
    updates = {
        name: np.stack([(weights[t, last][name] - weights[t, first][name]).ravel() for t in trials])
        for name in weights[trials[0], last]
    }
    columns = _RETURNS if "online_return" in table else _LOSSES
    scores = {name: table[name].to_numpy(float).reshape(len(trials), -1) for name in columns}
    return Outcome(scores, updates, [devices[trial] for trial in trials])


def train_with_pause(keys: dict[str, Any]) -> Outcome:
    """Trains a sweep's first task and saves it. A launch then goes on from the checkpoint."""
    sweep, hardware = _sweep(keys)
    store = sweep.store()
    sweep.register(store, hardware)
    specs = [dataclasses.replace(spec, until=1) for spec in sweep.specs(hardware)]
    with backend.precision(keys["precision"]):
        training.train(specs, store, hardware, sweep.keys)
    saved = sweep.store().checkpoints
    for spec in specs:  # A launch would pass over a missing or damaged one, and start again.
        if any(saved.step(trial) != spec.stop for trial in spec.trials):
            raise OSError("A checkpoint that was just written is not there.")
        saved.load(spec.trials, saved.sources(spec.trials))
    return train(keys)


def _installed() -> list[Case]:
    return [case for case in cases.CASES if case is not cases.PPO or extras.installed("gymnax")]


def _start(precision: str | None) -> Machine:
    gpus.reserve(wait=False)
    hardware = backend.configure()
    if not hardware.accelerated and gpus.expected():
        raise InputError(
            "This machine has a GPU, but JAX was installed without CUDA. Run "
            f"`{extras.install_command('cuda')}`, or set JAX_PLATFORMS=cpu to check the CPU."
        )
    backend.check_precision(precision, hardware)
    return Machine(
        hardware.devices[0].device_kind,
        len(hardware.devices),
        (precision or "tf32") if hardware.accelerated else "float32",
        " ".join(hardware.devices[0].client.platform_version.split()),
        [case.name for case in _installed()],
    )


def _sweep(keys: dict[str, Any]) -> tuple[Launch, Hardware]:
    hardware = backend.configure()
    return Launch.of(check(keys), Request.of(None, "none"), hardware.accelerated), hardware
