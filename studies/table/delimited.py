"""Finds the tables in delimited text: their separator, header and rows, with line numbers."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from studies.table.headers import Headers
from studies.table.reading import Reading
from studies.wording import count, listing

_SEPARATORS = ",;\t| "
_LINES_SEARCHED = 100
_BYTES_SEARCHED = 1 << 20


@dataclass(frozen=True)
class _Header:
    start: int
    end: int
    separator: str
    cells: list[str]


def read_text(data: bytes, headers: Headers, reading: Reading) -> list[pd.DataFrame]:
    """One frame of text cells per header line, since files get pasted together."""
    data = _as_utf8(data, reading)
    first = _first_header(data, headers, reading)
    if first.separator == " ":  # aligned in columns
        data = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", data)
        first = _first_header(data, headers, reading)
    if not headers.is_header(first.cells):
        return [pd.DataFrame(columns=pd.Index(first.cells))]
    found = [first, *_later_headers(data, first, headers)]
    ends = [header.start for header in found[1:]] + [len(data)]
    frames, line, position = [], 1, 0
    for header, end in zip(found, ends, strict=True):
        line += data.count(b"\n", position, header.end)
        position = header.end
        frames.append(_rows(data, header, end, line, reading))
    return frames


def _as_utf8(data: bytes, reading: Reading) -> bytes:
    """UTF-8 without byte-order marks, each line ending in one line feed."""
    start = data[:200]
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif start.count(0) > len(start) / 3:
        encodings = ["utf-16-be" if start[0] == 0 else "utf-16-le"]
    else:
        encodings = [] if data.isascii() else ["utf-8", "cp1252", "latin-1"]
    for encoding in encodings:
        try:
            data = data.decode(encoding).replace("\ufeff", "").encode()
        except UnicodeError:
            continue
        if not encoding.startswith("utf"):
            reading.notes.append(
                f"The file is not UTF-8, and was read as {encoding}. If names look wrong, save it "
                "as UTF-8."
            )
        break
    if b"\0" in data[:_BYTES_SEARCHED].rstrip(b"\0"):
        reading.refuse("this is not delimited text, Parquet or xlsx. Save it as one of those.")
    data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data.rstrip(b"\0\x1a") + b"\n"


def _readings(data: bytes, start: int) -> list[_Header]:
    """The line at `start`, split at each possible separator."""
    end = data.index(b"\n", start) + 1
    line = data[start : min(end - 1, start + 100_000)].decode(errors="replace")
    return [
        _Header(start, end, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
        for mark in _SEPARATORS
    ]


def _first_header(data: bytes, headers: Headers, reading: Reading) -> _Header:
    starts = [match.start() for match in re.finditer(rb"(?m)^.", data[:_BYTES_SEARCHED])]
    if data[:100].lstrip().startswith((b'{"', b"[{", b"{\n", b"[\n", b"<")):
        reading.refuse("this looks like JSON or HTML. Save it as CSV, or pass a DataFrame.")
    lines = [header for start in starts[:_LINES_SEARCHED] for header in _readings(data, start)]
    # A title may well mention "method" and "seed", so the line with most of our names wins.
    if named := [line for line in lines if headers.is_header(line.cells)]:
        return max(named, key=lambda line: len(set(map(headers.ours, line.cells)) - {None}))
    # With no name to go by, the header is the first line as wide as most are.
    wide = [line for line in lines if sum(map(bool, line.cells)) > 2]
    wide = [line for line in wide if line.separator != " "] or wide
    if not wide:
        reading.refuse("found no table. It needs a header line, then one line per result.")
    usual, _ = Counter((line.separator, len(line.cells)) for line in wide).most_common(1)[0]
    return next(line for line in wide if (line.separator, len(line.cells)) == usual)


def _later_headers(data: bytes, first: _Header, headers: Headers) -> list[_Header]:
    name = next(cell.strip() for cell in first.cells if headers.ours(cell) == "method")
    starts = set()
    for spelling in {name, name.lower(), name.upper(), name.title()}:
        word = re.escape(spelling.encode())
        # The word leads and the look behind follows, since only then is the search fast.
        hits = re.compile(rb'%b(?<!\w%b)(?=[\s,;|"])' % (word, word)).finditer(data, first.end)
        starts |= {data.rfind(b"\n", 0, hit.start()) + 1 for hit in hits}
    later = []
    for start in sorted(starts):
        splits = (line for line in _readings(data, start) if len(line.cells) > 3)
        named = (line for line in splits if line.separator != " " or first.separator == " ")
        later += [line for line in named if headers.is_header(line.cells)][:1]
    return later


def _rows(
    data: bytes, header: _Header, end: int, first_line: int, reading: Reading
) -> pd.DataFrame:
    body = memoryview(data)[header.end : end]
    names = [str(position) for position in range(len(header.cells))]
    if not body:
        return pd.DataFrame(columns=pd.Index(header.cells))
    ragged: list[pyarrow.csv.InvalidRow] = []

    def is_remark(text: str) -> bool:
        marks = _SEPARATORS.strip() + "\t\x1a"
        bare = text.strip().strip(marks)
        return bare.startswith("#") or bare.count(header.separator) < min(2, len(names) - 2)

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip" if is_remark(row.text) else "error"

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
        place = reading.place(first_line + row.number - 1)
        reading.refuse(
            f"{place} has {count(row.actual_columns, 'cell')}, "
            f"and the header has {len(names)}: {row.text[:80]!r}. Complete or remove it, and put "
            f"quotes around any value that holds {header.separator!r}."
        )
    frame = table.to_pandas()
    skipped = [row.number - 1 for row in ragged]
    lines = first_line + np.delete(np.arange(len(frame) + len(skipped)), skipped)
    if data.count(b"\n", header.end, end) > len(frame) + len(skipped):
        breaks = sum(frame[name].str.count("\n").to_numpy() for name in names)  # in quoted cells
        lines += np.cumsum(breaks) - breaks
    if remarks := [first_line + row.number - 1 for row in ragged if re.search(r"\w", row.text)]:
        reading.notes.append(
            f"Skipped what is no row of the table: {reading.unit} {listing(remarks)}."
        )
    return frame.set_axis(lines).set_axis(header.cells, axis="columns")
