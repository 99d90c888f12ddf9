"""The work that is timed: the keys of real launches, on synthetic images of the real shapes."""

from pathlib import Path
from typing import Any

import numpy as np

from launch.planning import experiment, plan
from launch.planning.plan import PackSpec
from launch.runtime.backend import Hardware
from launch.settings import presets
from launch.settings.parsing import check

_EXAMPLES = 20_000
# Small enough for nothing to diverge, and many enough to fill an accelerator.
_RATES = [float(f"{rate:.4g}") for rate in np.geomspace(1e-3, 1e-4, 64)]
_ADAM = {"optimizer": "adam", "lr": _RATES, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_MECHANISMS = {
    "redo": {"period": 200},
    "hare_tortoise": {"period": 200},
    "cbp": {"maturity": 0, "replacement_rate": 1e-3},
}
"""The values of the paper's search at which methods act most often, and a maturity of 0."""


def write_data(folder: Path) -> None:
    """Random pixels and labels, shaped like CIFAR-10, CIFAR-100 and MNIST, and random tokens."""
    generator = np.random.default_rng(0)
    for name, shape, classes in [
        ("mlp", (32, 32, 3), 10),
        ("resnet18", (32, 32, 3), 100),
        ("streaming", (28, 28), 10),
    ]:
        images = generator.integers(256, size=(_EXAMPLES, *shape), dtype=np.uint8)
        labels, test = np.arange(_EXAMPLES) % classes, slice(1000)
        arrays = {"x_train": images, "y_train": labels, "x_test": images[test]}
        np.savez(folder / f"{name}.npz", **arrays, y_test=labels[test], allow_pickle=False)
    generator.integers(65, size=100_000, dtype="<u2").tofile(folder / "tokens.bin")


def batched(folder: Path, model: str, method: str, configs: int, seeds: int) -> dict[str, Any]:
    """The paper's setting for a model, under Adam."""
    return {
        "preset": "paper",
        "dataset": str(folder / f"{model}.npz"),
        "model": model,
        "streams": ["shuffled"],
        "methods": [method],
        "configs": configs,
        "seeds": seeds,
        "hp": _ADAM | {"l2": 1e-4} | _MECHANISMS.get(method, {}),
    }


def under_sgd(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys of `batched` with SGD in Adam's place."""
    kept = {name: values for name, values in given["hp"].items() if name not in _ADAM}
    return given | {"hp": kept | {"optimizer": "sgd", "lr": _RATES}}


def streaming(folder: Path, configs: int) -> dict[str, Any]:
    """UPGD-W on permuted inputs, one example at a time, on the 784-300-150-10 network."""
    return {
        "preset": "upgd",
        "dataset": str(folder / "streaming.npz"),
        "methods": ["upgd"],
        "configs": configs,
        "seeds": 1,
        "measures": ["none"],
        "hp": {"lr": _RATES, "sigma": 0.1, "beta_utility": 0.9999, "weight_decay": 0.01},
    }


def language(folder: Path, preset: str, configs: int) -> dict[str, Any]:
    """The GPT of a preset under Adam, on as many different tokens as Tiny Shakespeare has."""
    return {
        "preset": preset,
        "dataset": str(folder / "tokens.bin"),
        "streams": ["stationary"],
        "methods": ["online"],
        "configs": configs,
        "seeds": 1,
        "hp": _ADAM | {"l2": 0.0, "optimizer.clip": 0.0},
    }


def structure(given: dict[str, Any]) -> PackSpec:
    """Returns the first pack of `plan.structures` for these keys, not yet sized for a device."""
    keys = check(given)
    return next(plan.structures(experiment.prepare(presets.resolve(given["preset"], keys), keys)))


def first_pack(given: dict[str, Any], hardware: Hardware) -> PackSpec:
    """Returns the pack that a launch with these keys would begin with."""
    return plan.fit(structure(given), hardware)[0]
