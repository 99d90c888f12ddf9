"""From what the user wrote after `dataset=` and `data=` to the reader for it."""

import os
import re
from pathlib import Path

import platformdirs

from core.errors import InputError, unknown
from streams.datasets import cifar, embedded, mini_imagenet, mnist, own
from streams.datasets.dataset import Dataset
from streams.datasets.target_kinds import KINDS

_EMBEDDED = {"sample": embedded.sample, "sums": embedded.sums, "bits": embedded.bits}
_ON_DISK = {
    "cifar10": cifar.CIFAR10.load,
    "cifar100": cifar.CIFAR100.load,
    "mnist": mnist.MNIST.load,
    "fashion_mnist": mnist.FASHION_MNIST.load,
    "emnist": mnist.EMNIST.load,
    "mini_imagenet": mini_imagenet.load,
}
NAMES = ("sample", *_ON_DISK, "sums", "bits")


def load(
    dataset: str,
    data: str | os.PathLike[str] | None = None,
    *,
    size: int | None = None,
    targets: str | None = None,
) -> Dataset:
    """Reads a data set. Raises `InputError` if it is missing or damaged.

    Args:
        dataset: One of `NAMES`, or the path of an npz, Parquet or CSV file or a folder of images.
        data: The folder where named data sets lie or are downloaded to. By default that is a
            per-user cache folder, and Keras's folder is searched too.
        size: Resizes your own images to this many pixels a side.
        targets: Whether the targets of your own data are `classes` or `values`. Without it, they
            must show which: see docs/data.md.
    """
    if targets not in (None, *KINDS):
        raise unknown("kind of targets", targets, KINDS)
    if targets is not None and dataset in NAMES:
        raise InputError(f"targets= describes your own data. Leave it out for {dataset}.")
    if size is not None and (type(size) is not int or size < 1):
        raise InputError(f"size={size} is not valid. Give a whole number of pixels, at least 1.")
    if size is not None and dataset in NAMES:
        raise InputError(f"size= resizes your own images. To shrink those of {dataset}, use pool=.")
    if dataset in _EMBEDDED:
        return _EMBEDDED[dataset]()
    if dataset in _ON_DISK:
        return _ON_DISK[dataset](roots(data))
    return own.load(label(dataset), local("dataset", dataset), size, targets)


def label(dataset: str) -> str:
    """The short name of a data set, as in `Dataset.name`, without reading it."""
    if dataset in NAMES:
        return dataset
    path = local("dataset", dataset)
    looks_like_path = path.name != str(dataset) or path.suffix or os.path.exists(path)
    if not (dataset and looks_like_path):
        raise InputError(f"{unknown('data set', dataset, NAMES)} Or give the path of your own.")
    return re.sub(r"(?i)(?<=.)\.(npz|parquet|[ct]sv(\.gz)?)$", "", path.name)


def roots(data: str | os.PathLike[str] | None) -> list[Path]:
    """Returns the folders in which named data sets are sought. Downloads go to the first."""
    if data is None:
        keras = Path(os.environ.get("KERAS_HOME") or "~/.keras").expanduser()
        return [platformdirs.user_cache_path("plasticity-bench") / "data", keras / "datasets"]
    root = local("data", data)
    if os.path.isfile(root):
        raise InputError(
            f"data={data} is a file. Give the folder that holds it (data={root.parent}), "
            f"or, for a data set of your own, dataset={data}."
        )
    return [root]


def local(key: str, path: str | os.PathLike[str]) -> Path:
    """Returns the absolute path that a key gives, which must be on this machine."""
    if "://" in os.fspath(path):
        raise InputError(
            f"{key}={path} is not on this machine. Copy or mount it, and give that path."
        )
    return Path(os.path.abspath(os.path.expanduser(path)))
