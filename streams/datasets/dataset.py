"""The one form in which every reader hands over its data."""

import functools
import hashlib
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Shaped


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training and a test split, not normalised.

    Images are `[n, height, width, channels]`: uint8 where the source holds bytes, else float32.
    Feature vectors are float32 `[n, features]`. Class targets are int32 `[n]`, counted from 0.
    For regression `classes` is None and the targets are float32 `[n, outputs]`.
    For a user's own data, `reading` tells the user whether the targets were read as classes.
    """

    name: str
    train_inputs: Shaped[np.ndarray, "train *input"] = field(repr=False)
    train_targets: Shaped[np.ndarray, "train *output"] = field(repr=False)
    test_inputs: Shaped[np.ndarray, "test *input"] = field(repr=False)
    test_targets: Shaped[np.ndarray, "test *output"] = field(repr=False)
    classes: int | None
    reading: str = field(default="", repr=False)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the content alone, whatever its name and the files that it came in."""
        digest = hashlib.sha256(f"{self.classes}".encode())
        for array in (self.train_inputs, self.train_targets, self.test_inputs, self.test_targets):
            digest.update(f"{array.dtype.name}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
        return digest.hexdigest()[:16]
