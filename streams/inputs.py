"""Data sets' inputs, read once for a launch and made ready for the device."""

import contextlib
import functools
from collections.abc import Callable, Collection

import numpy as np
from jaxtyping import Float, Shaped

from core.data import Examples
from core.errors import InputError
from streams.datasets import Dataset, text
from streams.datasets.target_kinds import KINDS, UnclearTargetsError

_CHUNK = 4096
_LARGEST_TOKEN = 2**24  # Data sets hold float32, which rounds larger whole numbers.


class Reader:
    """Reads each data set once, and prepares its inputs once in each way.

    Args:
        load: Reads a data set, given its name and `targets=`.
        targets: What the user has said the targets are: `classes`, `values`, or None.
        known: The fingerprints of the data that the sweep's folder was trained on. Targets that
            could be of either kind are read as they were then.
        data: The folder of named data sets, from which texts are read.
    """

    def __init__(
        self,
        load: Callable[..., Dataset],
        targets: str | None,
        known: Collection[str],
        data: str | None = None,
    ) -> None:
        self._load, self._targets, self._known = load, targets, known
        self.dataset = functools.cache(self._dataset)
        self.examples = functools.cache(self._examples)
        self.corpus = functools.cache(lambda name, tokenizer: text.load(name, data, tokenizer))

    def _dataset(self, name: str) -> Dataset:
        try:
            return self._load(name, targets=self._targets)
        except UnclearTargetsError:
            for kind in KINDS if self._known else ():
                with contextlib.suppress(InputError):
                    if (found := self._load(name, targets=kind)).fingerprint in self._known:
                        return found
            raise

    def _examples(self, name: str, pool: int, scaling: str, tokens: bool) -> Examples:
        dataset = self.dataset(name)
        return prepare_tokens(dataset, pool) if tokens else prepare(dataset, pool, scaling)


def prepare(dataset: Dataset, pool: int = 1, scaling: str = "standard") -> Examples:
    """Returns the training inputs followed by the test inputs.

    Args:
        dataset: The data set.
        pool: The side of the squares of pixels that are averaged into one.
        scaling: `standard` gives each channel of the training inputs mean 0 and deviation 1.
            `symmetric` maps bytes to [-1, 1], and `unit` to [0, 1]; both leave floats alone.
            `none` changes nothing.
    """
    inputs = _pooled(np.concatenate([dataset.train_inputs, dataset.test_inputs]), pool)
    centre, deviation = 0.0, 1.0
    if scaling == "standard":
        centre, deviation = _moments(inputs[: len(dataset.train_inputs)])
    elif scaling == "symmetric" and inputs.dtype == np.uint8:
        centre = deviation = 127.5
    elif scaling == "unit" and inputs.dtype == np.uint8:
        deviation = 255.0
    shape = inputs.shape[1:]
    centre, scale = (
        np.broadcast_to(values, shape).astype(np.float32).ravel()
        for values in (centre, 1 / deviation)
    )
    return Examples(inputs.reshape(len(inputs), -1), centre, scale, shape)


def prepare_tokens(dataset: Dataset, pool: int = 1) -> Examples:
    """Returns the training and test inputs for a model with `integer_inputs`: unscaled int32."""
    inputs = _pooled(np.concatenate([dataset.train_inputs, dataset.test_inputs]), pool)
    wrong = (inputs != np.round(inputs)) | (inputs < 0) | (inputs >= _LARGEST_TOKEN)
    if wrong.any():
        raise InputError(
            f"The model has integer_inputs, but {dataset.name} holds the input {inputs[wrong][0]}. "
            f"Give a data set of whole numbers from 0 to {_LARGEST_TOKEN - 1:,}."
        )
    return Examples(inputs.astype(np.int32).reshape(len(inputs), -1), None, None, inputs.shape[1:])


def _pooled(inputs: Shaped[np.ndarray, "examples ..."], pool: int) -> np.ndarray:
    if pool == 1 or inputs.ndim != 4:
        return inputs
    count, height, width, channels = inputs.shape
    if pool > min(height, width):
        raise InputError(f"pool={pool} is larger than the {height}x{width} images. Lower it.")
    height, width = height // pool, width // pool
    squares = inputs[:, : height * pool, : width * pool].reshape(
        count, height, pool, width, pool, channels
    )
    means = squares.mean((2, 4), dtype=np.float32)
    return (means.round() if inputs.dtype == np.uint8 else means).astype(inputs.dtype)


def _moments(
    inputs: Shaped[np.ndarray, "examples ... channels"],
) -> tuple[Float[np.ndarray, " channels"], Float[np.ndarray, " channels"]]:
    """Each channel's mean and deviation, in float64 without a float64 copy of everything."""
    flat, channels = inputs.reshape(len(inputs), -1), inputs.shape[-1]
    mean = flat.mean(0, dtype=np.float64).reshape(-1, channels).mean(0)
    centre = np.tile(mean, flat.shape[1] // channels)
    squares = np.zeros(flat.shape[1])
    for start in range(0, len(flat), _CHUNK):
        centred = flat[start : start + _CHUNK] - centre
        squares += np.einsum("ij,ij->j", centred, centred)
    deviation = np.sqrt(squares.reshape(-1, channels).mean(0) / len(flat))
    return mean, np.where(deviation > 0, deviation, 1)
