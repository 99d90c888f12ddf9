"""Parquet and CSV: a column of labels beside a column of images or lists, or beside numbers."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from jaxtyping import Bool
from pyarrow import types

from core.errors import InputError
from streams.datasets import delimited, images
from streams.datasets.arrays import Split
from streams.datasets.damage import reading
from streams.datasets.folders import split_named

_LABELS = ("label", "labels", "fine_label", "target", "class", "y")
_CLASSES = ("fine_label", "class")
_INPUTS = ("image", "img", "pixel_values", "features", "embedding", "x")
_SPLITS = ("split", "set", "subset", "partition", "is_test", "is_train")
# Columns such as a row number would leak the label in a table that is sorted by class.
_NOT_FEATURES = ("id", "idx", "index", "coarse_label", "unnamed: 0", *_SPLITS)
_LIKE_LABEL = re.compile(
    r"(?i)(.*[\W_])?(label|target|class)(s|es)?([\W_]?(name|id|idx|index|\d+))?"
)


def is_csv(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def read(train: Sequence[Path], test: Sequence[Path], size: int | None) -> tuple[Split, Split]:
    """Joins each split's shards. The first shard decides which columns are read."""
    columns: list[str] = []
    inputs, labels, splits, called_classes = [], [], [], False
    for path in (*train, *test):
        kind = "CSV" if is_csv(path) else "Parquet"
        with reading(path, kind, "Correct that and save the file again."):
            if is_csv(path):
                table = delimited.read(path, _LABELS)
            else:
                with pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as file:
                    table = file.read()
            columns = columns or _choose_columns(table.schema)
            called_classes |= columns[0].lower() in _CLASSES or columns[0] in _class_labels(
                table.schema
            )
            if missing := [name for name in columns if name not in table.schema.names]:
                raise ValueError(f"it lacks the column {missing[0]!r}, which {train[0]} has")
            labels.append(_labels(table, columns[0]))
            inputs.append(_inputs(table, columns[1:], path))
            by_file = np.full(len(table), "test" if path in test else "train")
            splits.append(by_file if test else _splits(table))
    split = np.concatenate(splits)
    if not (split == "train").any():
        raise ValueError("it has no training rows")
    x, y = _join(inputs, size), _join(labels, None)
    held_out = "test" if (split == "test").any() else "validation"

    def part(rows: Bool[np.ndarray, " n"]) -> Split:
        return Split(x[rows], y[rows], called_classes)

    return part(split == "train"), part(split == held_out)


def _splits(table: pyarrow.Table) -> np.ndarray:
    """Each row's split, if a column names it. Otherwise all rows train."""
    name = next((name for name in table.schema.names if name.lower() in _SPLITS), None)
    if name is None:
        return np.full(len(table), "train")
    values, rows = np.unique(_values(table[name], name).astype(str), return_inverse=True)
    if odd := [value for value in values.tolist() if not split_named(value)]:
        raise ValueError(
            f"its column {name!r} seems to name the splits, but holds {odd[0]!r}; write train or "
            "test there, or rename the column"
        )
    return np.array([split_named(value) for value in values], str)[rows]


def _join(shards: Sequence[Any], size: int | None) -> np.ndarray:
    def form(shard: Any) -> str:
        if isinstance(shard, list):
            return "images"
        return "strings" if shard.dtype.kind == "U" else f"numbers of shape {shard.shape[1:]}"

    shards = [shard for shard in shards if len(shard)]
    forms = set(map(form, shards))
    if len(forms) > 1:
        raise ValueError(f"its files disagree: one column holds {' and '.join(sorted(forms))}")
    if forms == {"images"}:
        return images.decode([image for shard in shards for image in shard], size)
    return np.concatenate(shards)


def _choose_columns(schema: pyarrow.Schema) -> list[str]:
    """The column of labels, and then the columns of inputs."""

    def preferred(names: Sequence[str], preference: Sequence[str]) -> list[str]:
        return [name for wanted in preference for name in names if name.lower() == wanted]

    labels = preferred(schema.names, _LABELS) or _class_labels(schema)
    if not labels:
        raise ValueError(f"none of its columns ({', '.join(schema.names)}) is called `label`")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    others = [
        field
        for field in schema
        if field.name not in (labels[0], *index) and field.name.lower() not in _NOT_FEATURES
    ]
    whole = [field.name for field in others if _is_image(field.type) or _is_list(field.type)]
    if chosen := preferred(whole, _INPUTS)[:1] or whole:
        if len(chosen) > 1:
            raise ValueError(
                f"any of {', '.join(chosen)} could be the input; call one `image` or `features`"
            )
        return [labels[0], *chosen]
    names = [field.name for field in others]
    coordinates = {"x", "y"} <= {name.lower() for name in names}
    leaks = [n for n in names if _LIKE_LABEL.fullmatch(n) or (n.lower() == "y" and not coordinates)]
    if leaks := list(dict.fromkeys([*leaks, *sorted({*_class_labels(schema)} & {*names})])):
        raise ValueError(
            f"beside its labels in {labels[0]!r} it has {', '.join(map(repr, leaks))}, which would "
            "be read as input; drop what is a label, and rename what is a feature"
        )
    numeric = (types.is_integer, types.is_floating, types.is_boolean, types.is_null)
    odd = [field.name for field in others if not any(test(field.type) for test in numeric)]
    if odd or not others:
        raise ValueError(
            "it needs a column of images, a column of lists, or else only numbers beside its labels"
            + (f", but {odd[0]!r} is none of those" if odd else "")
        )
    return [labels[0], *names]


def _class_labels(schema: pyarrow.Schema) -> list[str]:
    """The columns that Hugging Face's metadata declares to be classes."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return [
        name
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    ]


def _labels(table: pyarrow.Table, name: str) -> np.ndarray:
    labels = _values(table[name], name)
    if name in _class_labels(table.schema) and (labels == -1).any():
        raise ValueError(
            f"{(labels == -1).sum():,} of its rows are unlabelled (-1); drop those rows, "
            "or give dataset= a labelled file alone"
        )
    return labels


def _inputs(table: pyarrow.Table, names: Sequence[str], path: Path) -> np.ndarray | list[Any]:
    column = table[names[0]]
    if _is_image(column.type):
        return [_image(cell, row, path) for row, cell in enumerate(column.to_pylist())]
    if _is_list(column.type):
        return _values(column, names[0])
    return np.column_stack([_values(table[name], name) for name in names])


def _image(cell: Any, row: int, path: Path) -> images.Encoded:
    content = cell["bytes"] if isinstance(cell, dict) else cell
    if content is None:
        raise InputError(
            f"Row {row} of {path} holds no image bytes. Drop empty rows, and embed the images "
            "in the file instead of their paths."
        )
    return images.Encoded(content, f"row {row} of {path}")


def _values(column: pyarrow.ChunkedArray, name: str) -> np.ndarray:
    """A column of scalars, or of lists nested to any depth, as one array."""
    values, shape = column.combine_chunks(), [len(column)]
    while True:
        if isinstance(values, pyarrow.ExtensionArray):
            tensor, values = values.type, values.storage
            if isinstance(tensor, pyarrow.FixedShapeTensorType):
                return _values(pyarrow.chunked_array([values]), name).reshape(-1, *tensor.shape)
        if values.null_count:
            row = values.is_null().index(True).as_py() * shape[0] // len(values)
            raise ValueError(f"column {name!r} has missing values (the first in row {row}, from 0)")
        if not _is_list(values.type):
            break
        lengths = np.unique(values.value_lengths().to_numpy())
        if len(lengths) > 1:
            raise ValueError(
                f"the lists in column {name!r} have from {lengths[0]} to {lengths[-1]} entries"
            )
        values, shape = values.flatten(), [*shape, lengths.max(initial=0)]
    array = values.to_numpy(zero_copy_only=False)
    if array.dtype == object and all(isinstance(value, str | bytes) for value in array):
        array = np.array(array.tolist())
    return array.reshape(shape)


def _is_image(kind: Any) -> bool:
    if types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return types.is_binary(kind) or types.is_large_binary(kind)


def _is_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
