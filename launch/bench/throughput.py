"""Trial-steps per second, beside the limits and PyTorch, all taking turns in one process."""

import contextlib
import dataclasses
import importlib
import logging
import platform
import re
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from core.engine.cost import step_cost
from core.extras import installed
from launch.bench import checkout, limits, workloads
from launch.bench.contest import Contender, alternate, peak_bytes
from launch.planning.plan import PackSpec
from launch.planning.probe import Probe
from launch.runtime import backend
from launch.settings.presets import PRESETS
from launch.settings.presets.design import METHODS

Figures = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Options:
    """The keys of the command, and the folder that holds the synthetic data."""

    folder: Path
    rounds: int = 5
    seconds: float = 1.5
    precision: str = "float32"
    configs: int = 8
    seeds: int = 2
    against: str | None = None


def usual_precision() -> str:
    """Returns the precision that a new sweep gets on this machine."""
    return "tf32" if backend.configure(cache=False).accelerated else "float32"


def mlp(options: Options) -> Figures:
    """The CIFAR MLP under Adam, and under SGD."""
    keys = workloads.batched(options.folder, "mlp", "online", options.configs, options.seeds)
    permuted, sgd = keys | {"streams": ["permuted"]}, workloads.under_sgd(keys)
    figures = _measure({"shuffled": keys, "permuted": permuted, "sgd": sgd}, options)
    # The paper's search draws the two optimisers equally often.
    rates = [figures["workloads"][name]["trial_steps_per_second"] for name in ("shuffled", "sgd")]
    figures["workloads"]["sgd"]["times_pytorch"] = None  # PyTorch runs Adam.
    return figures | {"paper_mix_trial_steps_per_second": statistics.harmonic_mean(rates)}


def methods(options: Options) -> Figures:
    """The same with each of the paper's methods."""
    shape = options.configs, options.seeds
    work = {name: workloads.batched(options.folder, "mlp", name, *shape) for name in METHODS}
    figures = _measure(work, options, peer=False)
    for row in figures["workloads"].values():
        row["share_of_online"] = row["flops"] / figures["workloads"]["online"]["flops"]
    return figures


def upgd(options: Options) -> Figures:
    """UPGD-W at batch 1, alone and in a pack."""
    sizes = {"single": 1, "pack": options.configs}
    return _measure({k: workloads.streaming(options.folder, n) for k, n in sizes.items()}, options)


def resnet(options: Options) -> Figures:
    """ResNet-18 under Adam, in the largest pack that is planned."""
    keys = workloads.batched(options.folder, "resnet18", "online", options.configs, options.seeds)
    return _measure({"pack": keys}, options)


def gpt(options: Options) -> Figures:
    """The GPTs of preset=language-quick and preset=nanogpt, in packs of up to `configs`."""
    figures = {}
    for preset in ("language-quick", "nanogpt"):
        (setting,), keys = (
            PRESETS[preset],
            workloads.language(options.folder, preset, options.configs),
        )
        figures[preset] = found = _measure({"pack": keys}, options)
        tokens, pack = setting.batch_size * setting.context, found["workloads"]["pack"]
        rates = {"ours": pack["trial_steps_per_second"], **found["peers"]}
        found["tokens_per_second"] = {name: tokens * rate for name, rate in rates.items()}
    return figures


def _measure(work: Mapping[str, dict[str, Any]], options: Options, peer: bool = True) -> Figures:
    hardware = backend.configure(cache=False)
    with backend.precision(options.precision), contextlib.ExitStack() as stack:
        probes = {
            k: Probe(workloads.first_pack(keys, hardware), hardware) for k, keys in work.items()
        }
        warm_ups = {name: probe.warm_up() for name, probe in probes.items()}
        peak = peak_bytes()
        ours = {name: _contender(probe) for name, probe in probes.items()}
        best = {"flops": limits.products(hardware), "bytes": limits.bandwidth(hardware)}
        peers = _peers(next(iter(probes.values())).spec, options, hardware) if peer else {}
        other = {}
        if options.against:
            found = checkout.contenders(Path(options.against), work, options.precision)
            other = {f"{name} against": run for name, run in stack.enter_context(found).items()}
        rates = alternate(best | ours | other | peers, options.rounds, options.seconds)
    fastest = max((rates[name] for name in peers), default=None)

    def row(name: str, spec: PackSpec) -> Figures:
        rate, earlier = rates[name], rates.get(f"{name} against")
        # PyTorch has all of a CPU's cores, but only one of several GPUs.
        devices = len(spec.layout(hardware).devices) if hardware.accelerated else 1
        flops = rate * step_cost(spec.trial_spec.design, spec.experiment.setting.batch_size).flops
        block = spec.block_length(hardware) * len(spec.trials) / rate
        return {
            "configs": len(spec.configs),
            "seeds": len(spec.seeds),
            "trial_steps_per_second": rate,
            "flops": flops,
            "share_of_products": flops / rates["flops"],
            # The least that a step moves: it reads and writes its state once.
            "share_of_bandwidth": rate * 2 * spec.state_bytes / rates["bytes"],
            "times_pytorch": fastest and rate / devices / fastest,
            "times_other_checkout": earlier and rate / earlier,
            "compile_seconds": max(warm_ups[name] - block, 0),
        }

    return {
        "device": str(hardware),
        "processor": _processor(),
        "limits": {"flops": rates["flops"], "bytes_per_second": rates["bytes"]},
        "peers": {name: rates[name] for name in peers},
        "peak_bytes": peak,
        "workloads": {name: row(name, probe.spec) for name, probe in probes.items()},
    }


def _processor() -> str:
    """The CPU's name, which only Linux's list of processors gives in full."""
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor()


def _contender(probe: Probe) -> Contender:
    return lambda seconds: len(probe.spec.trials) / probe.step_seconds(seconds)


def _peers(spec: PackSpec, options: Options, hardware: backend.Hardware) -> dict[str, Contender]:
    if not installed("torch"):
        return {}
    pytorch = importlib.import_module("launch.bench.pytorch")
    device = "gpu" if pytorch.torch.cuda.is_available() else "cpu"
    if device != hardware.devices[0].platform:
        logging.warning("PyTorch and JAX find different hardware, so they are not compared.")
        return {}
    peers = {"pytorch_eager": pytorch.contender(spec, options.precision, compiled=False)}
    variants = {"pytorch_compiled": False} | ({"pytorch_graphed": True} if device == "gpu" else {})
    for name, graphed in variants.items():
        try:
            peers[name] = pytorch.contender(spec, options.precision, compiled=True, graphed=graphed)
        except RuntimeError as error:
            logging.warning("%s failed, and is left out: %s", name, error)
    return peers
