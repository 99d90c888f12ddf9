"""Whole launches: the host's share of the time, the quick preset, and growth with size."""

import contextlib
import functools
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from launch import sweep
from launch.bench import workloads
from launch.bench.contest import isolated, peak_bytes
from launch.bench.throughput import Figures, Options
from launch.planning import provenance
from launch.planning.plan import PackSpec
from launch.planning.probe import Probe
from launch.runtime import backend
from launch.runtime.backend import Hardware
from launch.settings.parsing import check
from launch.store import folder
from launch.store.store import Store
from launch.training import training
from launch.training.running import RunningPack
from launch.training.saver import Saver


def host(options: Options) -> Figures:
    """The training thread's processor time, and its wait for a save, over the wall time."""
    hardware, out = backend.configure(), folder.locate(str(options.folder / "host"))
    given = _mlp(options) | {"tasks": 1, "evaluation": 0}
    with backend.precision(options.precision):
        probe = Probe(workloads.first_pack(given, hardware), hardware)
        probe.warm_up()
        length = probe.spec.block_length(hardware)
        step = probe.step_seconds(0)
        count = round(4 * options.rounds * options.seconds / step / length)
        spec = workloads.first_pack(given | {"steps": max(count, 1) * length}, hardware)
        _compile(spec, hardware)
        folder.update_manifest(out, functools.partial(provenance.describe, [spec]))
        keys, began, busy = check(given), time.perf_counter(), time.thread_time()
        with contextlib.redirect_stdout(io.StringIO()):
            training.train([spec], Store(out), hardware, keys)
        loop = (time.thread_time() - busy) / (time.perf_counter() - began)
    with Saver(Store(out)) as saver:
        began = time.perf_counter()
        saver.save(RunningPack(spec, probe.pack, {}), 1)
        saving = time.perf_counter() - began
    _, inspecting = probe.scoring_seconds()  # With nothing to score, that leaves the diagnostics.
    return {
        "loop_share": loop,
        "save_seconds": saving,
        "diagnostics_share": inspecting / (probe.spec.experiment.setting.steps * step),
        "host_share": loop + saving / keys.checkpoint_every,
    }


def quick(options: Options) -> Figures:
    """The main command's wall time, with an empty compilation cache and then with a full one."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(options.folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def seconds(name: str) -> float:
        command = [
            sys.executable,
            "-m",
            "launch.tpu",
            "study=seeds",
            f"out={options.folder / name}",
        ]
        began = time.perf_counter()
        subprocess.run(command, env=os.environ | cache, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return {"cold_seconds": seconds("cold"), "warm_seconds": seconds("warm")}


def scaling(options: Options) -> Figures:
    """One pack against ten times its trials and ten times its steps, compilation left out."""
    base = _mlp(options) | {"tasks": 1, "steps": 50, "evaluation": 256}
    grown = {"trials": {"seeds": 10 * options.seeds}, "steps": {"tasks": 10}}
    seconds, peak = isolated(_launch, base, options.folder)
    figures = {"seconds": seconds, "peak_bytes": peak}
    for name, change in grown.items():
        longer, higher = isolated(_launch, base | change, options.folder)
        figures |= {f"{name}_time_ratio": longer / seconds, f"{name}_memory_ratio": higher / peak}
    return figures


def _mlp(options: Options) -> dict[str, Any]:
    keys = workloads.batched(options.folder, "mlp", "online", options.configs, options.seeds)
    return keys | {"precision": options.precision}


def _compile(spec: PackSpec, hardware: Hardware) -> None:
    probe = Probe(spec, hardware)
    probe.warm_up()
    probe.scoring_seconds()


def _launch(keys: dict[str, Any], scratch: Path) -> tuple[float, int]:
    hardware = backend.configure()
    with backend.precision(keys["precision"]):
        _compile(workloads.first_pack(keys, hardware), hardware)
    with contextlib.redirect_stdout(io.StringIO()):
        began = time.perf_counter()
        sweep.run(**keys, out=tempfile.mkdtemp(dir=scratch))
    return time.perf_counter() - began, peak_bytes()
