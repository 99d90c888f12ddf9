"""A user's own data: an npz file, Parquet, CSV, or a folder of images per class."""

import os
from pathlib import Path

import numpy as np

from core.errors import InputError
from streams.datasets import folders, image_folder, images, npz, tabular
from streams.datasets.arrays import Split, assemble
from streams.datasets.damage import reading
from streams.datasets.dataset import Dataset
from streams.datasets.target_kinds import UnclearTargetsError

_FORMATS = "an npz file, a Parquet or CSV file or folder, or a folder of images per class"
_TEXT = "For text or tokens, add model=gpt."
_FIX = "Correct that and save the data again."


def load(name: str, path: Path, size: int | None = None, targets: str | None = None) -> Dataset:
    """Reads the file or folder at `path`, with images resized to `size` pixels a side."""
    with reading(path, "a data set", _FIX):
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist. Give dataset= a name, or {_FORMATS}.")
        splits = _read_folder(path, size) if path.is_dir() else _read_file(path, size)
        try:
            return assemble(name, *splits, size, targets)
        except UnclearTargetsError as error:
            raise UnclearTargetsError(f"{path}: {error}") from None


def _read_folder(path: Path, size: int | None) -> tuple[Split, Split | None]:
    files = folders.visible_files(path)
    tables = [file for file in files if file.suffix.lower() == ".parquet"]
    if not tables and not any(file.suffix.lower() in images.SUFFIXES for file in files):
        tables = list(filter(tabular.is_csv, files))
        if not tables and any(file.suffix.lower() in (".txt", ".bin") for file in files):
            raise InputError(f"{path} holds no images and no tables. {_TEXT}")
    if tables:
        return tabular.read(*folders.by_split(path, tables), size)
    train, test = image_folder.find(path, files)
    inputs = images.decode([*train, *test], size)
    labels, count = np.array([*train.values(), *test.values()]), len(train)
    return Split(inputs[:count], labels[:count]), Split(inputs[count:], labels[count:])


def _read_file(path: Path, size: int | None) -> tuple[Split, Split | None]:
    with path.open("rb") as file:
        start = file.read(12)
    if start.startswith(b"PK"):
        return npz.read(path)
    if start == b"version http":
        raise InputError(
            f"{path} looks like a Git LFS pointer. Run `git lfs pull` to get the data."
        )
    if start.startswith(b"PAR1") or tabular.is_csv(path):
        return tabular.read([path], [], size)
    raise InputError(
        f"{path} is not in a format that can be read. Give dataset= {_FORMATS}. {_TEXT}"
    )
