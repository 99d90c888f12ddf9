"""Finds the tables in delimited text: their separator, header and rows, with line numbers."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from studies.reading.columns.headers import Headers
from studies.reading.reading import Reading
from studies.text.wording import count

_SEPARATORS = ",;\t| "
_LINES_SEARCHED = 100


@dataclass(frozen=True)
class _Line:
    """A line of the text, split at one separator."""

    start: int
    end: int
    separator: str
    cells: list[str]


def read_text(text: str, headers: Headers, reading: Reading) -> list[pd.DataFrame]:
    """One frame of text cells per header line, since files get pasted together."""
    first = _first_header(text, headers, reading)
    if first.separator == " ":  # aligned in columns
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
        first = _first_header(text, headers, reading)
    found = [first, *_later_headers(text, first, headers)]
    ends = [header.start for header in found[1:]] + [len(text)]
    frames, line, position = [], 1, 0
    for header, end in zip(found, ends, strict=True):
        line += text.count("\n", position, header.end)
        position = header.end
        frames.append(_rows(text[header.end : end].encode(), header, line, reading))
    return frames


def _splits(text: str, start: int) -> list[_Line]:
    end = text.index("\n", start) + 1
    line = text[start : min(end - 1, start + 100_000)]
    return [
        _Line(start, end, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
        for mark in _SEPARATORS
        if mark != " " or not re.search(r"[;\t|]|\D,|,\D", line)
    ]


def _first_header(text: str, headers: Headers, reading: Reading) -> _Line:
    starts = zip(range(_LINES_SEARCHED), re.finditer(r"(?m)^.", text), strict=False)
    lines = [line for _, match in starts for line in _splits(text, match.start())]
    widths = Counter((line.separator, len(line.cells)) for line in lines)
    first = {(line.separator, len(line.cells)): line for line in reversed(lines)}
    # A row of results may hold our names too, as values, but it holds numbers beside them.
    lines = [
        line
        for line in lines
        if line is first[line.separator, len(line.cells)]
        or not any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in line.cells)
    ]

    def rank(line: _Line) -> tuple[int, ...]:
        # A title may mention "method" and "seed", but no other line is as wide as it is.
        alike = widths[line.separator, len(line.cells)]
        names = headers.count(line.cells)
        divided = line.separator != " " and sum(map(bool, line.cells)) > 1
        trusted = alike > 1 or (divided and names > 1)
        return trusted * names, divided, len(line.cells) > 1, alike * len(line.cells)

    header = max(lines, key=rank, default=None)
    if header is None or not any(rank(header)[:3]):
        reading.refuse("found no table. It needs a header line, then one line per result.")
    return header


def _later_headers(text: str, first: _Line, headers: Headers) -> list[_Line]:
    cells = [cell.strip() for cell in first.cells if cell.strip()]
    name = max(cells, key=lambda cell: (headers.ours(cell) == "method", headers.is_score(cell)))
    starts = set()
    for spelling in map(re.escape, {name, name.lower(), name.upper(), name.title()}):
        # The lookbehind comes after the word, since only then is the search fast.
        hits = re.compile(rf'{spelling}(?<!\w{spelling})(?=[\s,;|"])').finditer(text, first.end)
        starts |= {text.rfind("\n", 0, hit.start()) + 1 for hit in hits}

    def is_header(line: _Line) -> bool:
        if line.separator == " " and len(line.cells) != len(first.cells):
            return False
        return line.cells == first.cells or headers.count(line.cells) > 2

    later = (next(filter(is_header, _splits(text, start)), None) for start in sorted(starts))
    return [line for line in later if line]


def _rows(body: bytes, header: _Line, first_line: int, reading: Reading) -> pd.DataFrame:
    names = [str(position) for position in range(len(header.cells))]
    if not body:
        return pd.DataFrame(columns=pd.Index(header.cells))
    ragged: list[pyarrow.csv.InvalidRow] = []

    def is_remark(text: str) -> bool:
        bare = text.strip().strip(_SEPARATORS)
        return bare.startswith("#") or bare.count(header.separator) < min(2, len(names) - 2)

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip" if is_remark(row.text) or not re.search(r"\w", row.text) else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged or is_remark(ragged[-1].text):
            reading.refuse(f"cannot be split into cells ({error}). Look for an unclosed quote.")
        row = ragged[-1]
        reading.refuse(
            f"{reading.place(first_line + row.number - 1)} has "
            f"{count(row.actual_columns, 'cell')}, and the header has {len(names)}: "
            f"{row.text[:80]!r}. Complete or remove it, and put quotes around any value that "
            f"holds {header.separator!r}."
        )
    frame = table.to_pandas()
    skipped = [row.number - 1 for row in ragged]
    lines = first_line + np.delete(np.arange(len(frame) + len(skipped)), skipped)
    if body.count(b"\n") > len(frame) + len(skipped):
        breaks = sum(frame[name].str.count("\n").to_numpy() for name in names)  # in quoted cells
        lines += np.cumsum(breaks) - breaks
    if remarks := [first_line + row.number - 1 for row in ragged if re.search(r"\w", row.text)]:
        reading.notes.append(f"Skipped what is no row of the table: {reading.places(remarks)}.")
    return frame.set_axis(lines).set_axis(header.cells, axis="columns")
