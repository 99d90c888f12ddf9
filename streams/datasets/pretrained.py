"""Finds ResNet-50's pretrained weights, on disk or on the Hugging Face Hub."""

import hashlib
import os
from pathlib import Path

import jax
import numpy as np

from core.errors import InputError
from streams.datasets import hub
from streams.datasets.damage import reading
from streams.datasets.resnet50 import ResNet50

WEIGHTS = "PLASTICITY_BENCH_RESNET50"
# torchvision's first ImageNet weights, which the authors of UPGD use.
_DEFAULT = "timm/resnet50.tv_in1k"
_FILE = "model.safetensors"
_FIX = (
    f"Set {WEIGHTS} to a ResNet-50's name on the Hub, such as timm/resnet50.a1_in1k, "
    f"or to a folder that holds its {_FILE}."
)


def locate(root: Path) -> Path | str:
    """The file of weights, or the Hub's name for them, for the data folder `root`."""
    chosen = os.environ.get(WEIGHTS, "").strip()
    if not chosen:
        beside = root / "resnet50" / _FILE
        return beside if os.path.isfile(beside) else _DEFAULT
    path = Path(chosen).expanduser()
    for file in (path, path / _FILE):
        if os.path.isfile(file):
            return file
    if not hub.is_name(chosen):
        raise InputError(f"There are no weights at {chosen}. {_FIX}")
    return chosen


def identity(weights: Path | str) -> str:
    """What tells these weights from others, without the network or the optional packages."""
    if isinstance(weights, str):
        return weights
    with reading(weights, "weights", _FIX), weights.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load(weights: Path | str) -> ResNet50:
    """Build the network, downloading its weights if need be."""
    hub.require("Computing mini-ImageNet's features", "features", "huggingface_hub", "safetensors")
    from safetensors.numpy import load_file

    file = weights if isinstance(weights, Path) else hub.download(weights, _FILE, _FIX)
    with reading(file, "the weights of a ResNet-50", _FIX):
        network = ResNet50(load_file(file))
        # Tensors of the wrong shapes are the file's fault, so they must fail in here.
        jax.eval_shape(network, np.zeros((1, 32, 32, 3), np.uint8))
    return network
