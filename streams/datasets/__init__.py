"""Data sets, by name or by path, as NumPy arrays.

>>> from streams import datasets
>>> datasets.load("sample").train_inputs.shape
(5000, 28, 28, 1)
"""

from streams.datasets.catalogue import NAMES, label, load
from streams.datasets.dataset import Dataset

__all__ = ["NAMES", "Dataset", "label", "load"]
