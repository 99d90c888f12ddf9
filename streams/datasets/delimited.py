"""Reads a CSV file of examples into an Arrow table of numbers and labels."""

import csv
import re
import unicodedata
from pathlib import Path

import charset_normalizer
import pyarrow
import pyarrow.csv

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_LINES_SEARCHED = 20


def read(path: Path, labels: tuple[str, ...]) -> pyarrow.Table:
    """The table below the first line that names one of `labels`. Raises `ValueError`."""
    with pyarrow.input_stream(path) as file:
        matches = charset_normalizer.from_bytes(file.read(), threshold=2, cp_isolation=_ENCODINGS)
    # The library ranks by how much like prose the text looks, which says little about a table.
    text = str(min(matches, key=lambda match: match.encoding != "utf_8", default=""))
    lines = text.lstrip("\ufeff").rstrip("\x1a").replace("−", "-").splitlines()
    start, separator, names = _header(lines, labels)
    rows = [line for line in lines[start + 1 :] if line.strip(',;\t| "') and line[0] != "#"]
    body = "\n".join(rows)
    if not rows:
        raise ValueError("it has no rows below its header")
    # 1,234 may be a thousand. Only 0,5 or 1,25 shows that commas are decimal marks.
    commas = separator != "," and re.search(r"\b0,\d|\d,(\d{1,2}|\d{4,})\b", body)
    positions = [str(position) for position in range(len(names))]
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(f"{body}\n".encode()),
        pyarrow.csv.ReadOptions(column_names=positions, block_size=1 << 24),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(decimal_point="," if commas else "."),
    )
    # A column without a name is an index, or follows a trailing separator.
    named = {name: table[position] for position, name in enumerate(names) if name}
    if twice := [name for name in named if names.count(name) > 1]:
        raise ValueError(f"two of its columns are called {twice[0]!r}")
    for name, column in named.items():
        if pyarrow.types.is_string(column.type):
            _check_text(name, column.to_pylist(), "," if commas else ".")
            _check_classes(name, column.to_pylist() if name.lower() in labels else [])
    return pyarrow.table(named)


def _header(lines: list[str], labels: tuple[str, ...]) -> tuple[int, str, list[str]]:
    for start, line in enumerate(lines[:_LINES_SEARCHED]):
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            if sum(map(bool, names)) > 1 and any(name.lower() in labels for name in names):
                return start, separator, names
    first = next(filter(None, lines), "")
    raise ValueError(
        "it needs a header with a column called `label`, and commas, semicolons or tabs between "
        f"the columns, but it starts with {first[:60]!r}"
    )


def _check_text(name: str, cells: list[str], mark: str) -> None:
    """Refuses text among numbers, which would make a class of `n/a`, or of each target value."""
    number = re.compile(rf"\s*[-+]?(\d+\{mark}?\d*|\{mark}\d+)([eE][-+]?\d+)?\s*")
    odd = [row for row, cell in enumerate(cells) if not number.fullmatch(cell)]
    numeric = sum(bool(re.fullmatch(r"[-+−\d.,%\s]+", cell)) for cell in cells)
    if odd and numeric > 0.8 * len(cells):
        raise ValueError(
            f"column {name!r} holds {cells[odd[0]][:40]!r} (in row {odd[0]}, from 0), where a "
            f"number like 1234{mark}5 should be"
        )


def _check_classes(name: str, cells: list[str]) -> None:
    """Refuses two spellings of one label, and a last row of totals, which would become classes."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(map(str.strip, cells)):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if len(plain) > 1 and spellings.setdefault(plain, label) != label:  # A and a are letters.
            raise ValueError(f"column {name!r} holds both {spellings[plain]!r} and {label!r}")
    if cells and cells.count(cells[-1]) == 1 and cells[-1].lower() in ("total", "sum", "mean"):
        raise ValueError(f"its last row, {cells[-1]!r}, is no example")
