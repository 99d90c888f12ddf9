"""The data sets that need no files from the user."""

from importlib import resources

import numpy as np

from streams.datasets.dataset import Dataset


def sample() -> Dataset:
    """6,000 images of Fashion-MNIST (Xiao et al., 2017; Zalando's licence lies beside them).

    They are the first 500 of each class in the official training split and the first 100 of each
    class in the official test split, in the official order.
    """
    path = resources.files("streams.datasets") / "sample" / "fashion-mnist.npz"
    with path.open("rb") as file, np.load(file) as arrays:
        return Dataset(
            "sample", arrays["x_train"], arrays["y_train"], arrays["x_test"], arrays["y_test"], 10
        )


def sums() -> Dataset:
    """Synthetic regression: five inputs uniform in ±0.5, and the sum of the first two."""
    # NumPy freezes RandomState's stream but not Generator's, and the fingerprint must not drift.
    inputs = np.random.RandomState(0).uniform(-0.5, 0.5, (101_000, 5)).astype(np.float32)
    targets = inputs[:, :1] + inputs[:, 1:2]
    train, test = slice(100_000), slice(100_000, None)
    return Dataset("sums", inputs[train], targets[train], inputs[test], targets[test], None)


def bits() -> Dataset:
    """Synthetic: vectors of 20 bits, one for each pattern of the last 5, in both splits.

    The shift `slow_regression` sets the other 15 and the targets, which are all 0 here.
    """
    inputs = (np.arange(32)[:, None] >> np.arange(20)[::-1] & 1).astype(np.float32)
    targets = np.zeros((32, 1), np.float32)
    return Dataset("bits", inputs, targets, inputs, targets, None)
