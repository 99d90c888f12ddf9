"""Gives each column its type: labels stay text, and numbers are read as people write them."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from studies import schema
from studies.table.reading import Reading
from studies.wording import listing

_MISSING = ["", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "–", "—", "#num!"]
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)"
_TRUE = ["true", "t", "yes", "y", "1", "1.0", "wahr", "vrai"]
_FALSE = ["false", "f", "no", "n", "0", "0.0", "falsch", "faux", *_MISSING]
_ONE = 1 + 1e-6  # a float32 mean of ones can pass 1


def typed(frame: pd.DataFrame, percent: set[str], reading: Reading) -> pd.DataFrame:
    """`frame` with the schema's types. The headers of the `percent` columns say "%"."""
    measures = [frame[name] for name in schema.ACCURACIES if name in frame]
    # No accuracy reaches 1,000, so these columns show which mark is the decimal one.
    comma = any(_is_text(cells) and _text(cells).str.contains(",").any() for cells in measures)
    columns = {}
    for name in frame.columns:
        cells = frame[name]
        if name in ("setting", "method", "config"):
            columns[name] = _labels(cells, reading)
        elif name == "seed":
            columns[name] = _seeds(cells, reading)
        elif name == "task":
            columns[name] = _tasks(cells, comma, reading)
        elif name in schema.ACCURACIES:
            columns[name] = _fractions(cells, name in percent, reading)
        elif name in schema.LOSSES:
            columns[name] = _required_numbers(cells, comma, reading)
        elif name == "diverged":
            columns[name] = _flags(cells, reading)
        elif name == "score_rule":
            columns[name] = _score_rules(cells, reading)
        else:
            columns[name] = numbers_or_text(cells, comma)
    return pd.DataFrame(columns, copy=False)


def _is_text(cells: pd.Series) -> bool:
    return not is_numeric_dtype(cells)


def _text(cells: pd.Series) -> pd.Series:
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).where(cells.notna(), "").astype(str)
    cells = cells.fillna("") if cells.hasnans else cells
    stripped = cells.str.strip()
    return cells if stripped.equals(cells) else stripped  # a column of labels is large


def _numbers(cells: pd.Series, comma: bool) -> tuple[pd.Series, pd.Series]:
    """The cells' values, and which cells are neither a number nor empty."""
    unreadable = pd.Series(False, cells.index)
    if not _is_text(cells):
        return cells.astype(float), unreadable
    text = _text(cells)
    if not comma:  # under decimal commas, 1.000 is a thousand
        try:
            return _parse(text.where(text != "")), unreadable
        except pa.ArrowInvalid:
            pass
    text = text.str.lower().str.replace("−", "-").str.replace("^'|[ \xa0\u202f%]", "", regex=True)
    group = "." if comma else ","
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{group}'’]\d{{3}})+([.,]\d*)?")
    text = text.mask(grouped, text[grouped].str.replace(f"[{group}'’]", "", regex=True))
    text = text.str.replace(",", ".")
    readable = text.str.fullmatch(_NUMBER)
    return _parse(text.where(readable)), ~readable & ~text.isin(_MISSING)


def _parse(text: pd.Series) -> pd.Series:
    # Arrow rounds correctly, so that a CSV file gives the very numbers that were written to it.
    values = pa.array(text, pa.large_string(), from_pandas=True).cast(pa.float64())
    return pd.Series(values.to_numpy(zero_copy_only=False), text.index, name=text.name)


def _required_numbers(cells: pd.Series, comma: bool, reading: Reading) -> pd.Series:
    values, unreadable = _numbers(cells, comma)
    reading.refuse_cells(cells, unreadable, "Write one number there, or leave it empty.")
    return values


def numbers_or_text(cells: pd.Series, comma: bool = False) -> pd.Series:
    if not _is_text(cells):
        return cells
    text = _text(cells)
    codes, distinct = pd.factorize(text)  # a hyperparameter has few values, on many rows
    words = pd.Series(distinct)
    values, unreadable = _numbers(words, comma)
    # "none" is a value of its own, as in clip=none.
    if unreadable.any() or (words.str.lower() == "none").any():
        return text.where(text != "")
    return pd.Series(values.to_numpy()[codes], cells.index)


def _labels(cells: pd.Series, reading: Reading) -> pd.Series:
    text = _text(cells)
    reading.refuse_cells(text, text == "", "Fill it in, or remove the row.")
    return text


def _seeds(cells: pd.Series, reading: Reading) -> pd.Series:
    """Whole numbers if all of them are. Any other labels stay text."""
    if cells.dtype == np.int64:
        return cells
    text = _labels(cells, reading).str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    return text.astype(np.int64) if text.str.fullmatch(r"-?[0-9]{1,18}").all() else text


def _tasks(cells: pd.Series, comma: bool, reading: Reading) -> pd.Series:
    if _is_text(cells):
        cells = _text(cells).str.replace(r"(?i)^t(ask)?[ _-]?", "", regex=True)
    values, _ = _numbers(cells, comma)
    whole = values.between(0, 2**53) & (values == values.round())
    reading.refuse_cells(cells, ~whole, "Number the tasks in the order of training, from 0 or 1.")
    return values.astype(np.int64)


def _fractions(cells: pd.Series, percent: bool, reading: Reading) -> pd.Series:
    """Accuracies between 0 and 1. Whether bare numbers above 1 are percentages is decided later."""
    marked = pd.Series(percent, cells.index)
    if _is_text(cells):
        cells = _text(cells).str.replace(",", ".")
        marked |= cells.str.endswith("%")
    values = _required_numbers(cells, False, reading)
    values = values.where(np.isfinite(values))
    outside = (values < 0) | (values > 100 * _ONE)
    reading.refuse_cells(cells, outside, "An accuracy lies between 0 and 1, or 0 and 100%.")
    if marked.any():
        reading.notes.append(f"Read {cells.name} as percentages.")
        values = values.mask(marked, _from_percent(values))
    return values


def scale_percentages(table: pd.DataFrame, reading: Reading) -> None:
    """Turns columns of bare percentages into fractions, and refuses a mix of the two."""
    names = [name for name in schema.ACCURACIES if name in table and (table[name] > _ONE).any()]
    if not names:
        return
    values = table[names]
    largest = values.max(axis="columns")
    low = (largest > 0) & (largest < 1)
    # A row below 1 may be a trial at a chance level of 1%. It is suspect if it would pass for an
    # ordinary result as a fraction, or if nine in ten of its method's rows are as low.
    ordinary = ~(100 * values > 1.25 * values.max()).any(axis="columns")
    usual = low.groupby([table["setting"], table["method"]]).transform("mean") > 0.9
    if (suspect := low & (ordinary | usual)).any():
        first = int(suspect.to_numpy().argmax())
        reading.refuse_cells(
            values[names[0]],
            values[names[0]] > _ONE,
            f"That is a percentage, but {values[names[0]].iloc[first]:g} at "
            f"{reading.place(table.index[first])} may be a fraction. Use one scale. If all are "
            f"percentages, name the column '{names[0]} (%)'.",
        )
    for name in names:
        table[name] = _from_percent(table[name])
    reading.notes.append(f"Read {listing(names)} as percentages, since values exceed 1.")


def _from_percent(values: pd.Series) -> pd.Series:
    return (values / 100).round(15)  # 50.7005 / 100 is not quite 0.507005


def _flags(cells: pd.Series, reading: Reading) -> pd.Series:
    if is_bool_dtype(cells):
        return cells.fillna(False).astype(bool)
    text = _text(cells).str.lower()
    reading.refuse_cells(cells, ~text.isin(_TRUE + _FALSE), "Write true or false.")
    return text.isin(_TRUE)


def _score_rules(cells: pd.Series, reading: Reading) -> pd.Series:
    text = _text(cells).str.lower()
    reading.refuse_cells(cells, ~text.isin(schema.SCORE_RULES), "Write mean or final.")
    return text
