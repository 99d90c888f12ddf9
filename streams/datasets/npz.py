"""Reads the splits of an npz file, by the names of its arrays."""

import re
import zipfile
from pathlib import Path

import numpy as np

from core.errors import InputError
from streams.datasets.arrays import Split
from streams.datasets.folders import split_named

_ROLES = {
    "x": ("x", "images", "inputs", "features", "data"),
    "y": ("y", "labels", "label", "targets", "target"),
}
_SPLIT = re.compile(r"(?i)test|valid|eval|hold|held|split|(\b|_)(te|va|val|dev)(\b|_)")
_SAVE = "Save it with the keys x_train and y_train, and optionally x_test and y_test."


def read(path: Path) -> tuple[Split, Split | None]:
    """Returns the training split of an npz file, and its test split if it has one.

    Arrays are found by name: `x_test`, `test_x`, `Xtest` and `test_images` all mean test inputs.
    """
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if not keys:
            raise InputError(f"{path} holds no NumPy arrays. Extract it, or save it as CSV.")
        # Of two arrays with one meaning, the plainer name wins: x_train over train_data.
        meant = {_meaning(key): key for key in sorted(keys, key=lambda key: (-len(key), key))}

        def array(key: str) -> np.ndarray:
            with archive.open(f"{key}.npy") as file:
                if b"'|O'" in file.read(128):
                    raise InputError(
                        f"{key} in {path} holds Python objects, which could run code when read. "
                        "Save numbers of one shape (np.stack) or strings (.astype(str))."
                    )
                file.seek(0)
                return np.lib.format.read_array(file, allow_pickle=False)

        def split(name: str | None) -> Split:
            for role in (role for role in _ROLES if (role, name) not in meant):
                wanted = f"{role}_{name}" if name else role
                advice = _SAVE if name else "Save the inputs as x, and their targets as y."
                raise InputError(f"{path} has no array {wanted}, only {', '.join(keys)}. {advice}")
            return Split(array(meant["x", name]), array(meant["y", name]))

        splits = {name for role, name in meant if role}
        # The first of these that the file has says whether its training arrays name their split.
        telling = (("x", "train"), ("y", None), ("y", "train"), ("x", None))
        home = next((name for role, name in telling if (role, name) in meant), "train")
        train = split(home)
        for name in (name for name in ("test", "validation") if name in splits):
            return train, split(name)
        for key in (key for key in keys if key not in (meant["x", home], meant["y", home])):
            if _SPLIT.search(key) or _holds_examples(archive, key, train.inputs):
                raise InputError(
                    f"{path} has no x_test, but its array {key} may be a test split. {_SAVE}"
                )
        return train, None


def _meaning(key: str) -> tuple[str | None, str | None]:
    """An array's role, `x` or `y`, and its split."""
    for role, names in _ROLES.items():
        if key.lower() in names:
            return role, None
        either = "|".join(names)
        found = re.fullmatch(rf"(?:{either})[_-]?([a-z]+)|([a-z]+?)[_-]?(?:{either})", key.lower())
        if found and (split := split_named(found[1] or found[2])):
            return role, split
    return None, None


def _holds_examples(archive: zipfile.ZipFile, key: str, inputs: np.ndarray) -> bool:
    with archive.open(f"{key}.npy") as file:
        if np.lib.format.read_magic(file) != (1, 0):
            return False
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
    return len(shape) > 1 and shape[0] > 1 and shape[1:] == inputs.shape[1:]
