"""A user's own data: an npz file, Parquet, or a folder of images per class."""

import os
import zipfile
from pathlib import Path

import numpy as np

from core.errors import InputError
from streams.datasets import folders, image_folder, images, parquet
from streams.datasets.arrays import Split, assemble
from streams.datasets.damage import reading
from streams.datasets.dataset import Dataset

_FORMATS = "an npz file, a Parquet file or folder, or a folder of images per class"
_FIX = "Correct that and save the data again."


def load(name: str, path: Path) -> Dataset:
    """Read the file or folder at `path`. A file's first bytes tell its format."""
    with reading(path, "a data set", _FIX):
        if not os.path.exists(path):
            raise InputError(f"{path} does not exist. Give dataset= a name, or {_FORMATS}.")
        return assemble(name, *(_read_folder(path) if path.is_dir() else _read_file(path)))


def _read_folder(path: Path) -> tuple[Split, Split | None]:
    files = folders.visible_files(path)
    if tables := [file for file in files if file.suffix.lower() == ".parquet"]:
        return parquet.read(*folders.by_split(path, tables))
    train, test = image_folder.find(path, files)
    inputs, labels = images.decode([*train, *test]), np.array([*train.values(), *test.values()])
    count = len(train)
    return Split(inputs[:count], labels[:count]), Split(inputs[count:], labels[count:])


def _read_file(path: Path) -> tuple[Split, Split | None]:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        return parquet.read([path], [])
    if start.startswith(b"PK"):
        return _read_npz(path)
    if start == b"vers":
        raise InputError(
            f"{path} looks like a Git LFS pointer. Run `git lfs pull` to get the data."
        )
    raise InputError(f"{path} is not in a format that can be read. Give dataset= {_FORMATS}.")


def _read_npz(path: Path) -> tuple[Split, Split | None]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        if not members:
            raise InputError(
                f"{path} holds no NumPy arrays. Extract it, or give dataset= {_FORMATS}."
            )
        keys = {member.removesuffix(".npy").lower(): member for member in members}

        def array(key: str) -> np.ndarray:
            if key not in keys:
                raise InputError(
                    f"{path} has no array {key}, only {', '.join(keys)}. Save it with the keys "
                    "x_train and y_train, and optionally x_test and y_test."
                )
            with archive.open(keys[key]) as file:
                if b"'|O'" in file.read(128):
                    raise InputError(
                        f"{key} in {path} holds Python objects, which could run code when read. "
                        "Save numbers of one shape (np.stack) or strings (.astype(str))."
                    )
                file.seek(0)
                return np.lib.format.read_array(file, allow_pickle=False)

        def split(suffix: str) -> Split:
            return Split(array(f"x{suffix}"), array(f"y{suffix}"))

        train = split("" if "x" in keys and "x_train" not in keys else "_train")
        for suffix in ("_test", "_validation", "_valid", "_val"):
            if f"x{suffix}" in keys or f"y{suffix}" in keys:
                return train, split(suffix)
        return train, None
