"""Recognises tables that are not one row per trial and task, and points to the manual's recipe."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from studies import schema
from studies.table.columns import naming
from studies.table.reading import Reading, text

_MEASURE_NAMES = ("metric", "metric name", "measure", "variable", "key", "tag", "name")
_SPLIT = re.compile(r"(?i)train(ing)?|test|val(id(ation)?)?|dev|eval")
_MATRIX_AXIS = re.compile(
    r"\b(task|train(ed|ing)?|eval(uated)?|test(ed)?|scored|exp|experience|stage|after|row|col|i|j)\b"
)


def _message(shape: str, section: str) -> str:
    return (
        f"{shape}. The studies need one row per run and task. A few lines of pandas make that: see "
        f'"{section}" in docs/tables.md.'
    )


PRINTED = _message(
    "this holds printed Python dictionaries, which are not JSON. With a key per task, it is a "
    "wide table too",
    "A column per task",
)


def check_cells(table: pd.DataFrame, names: Sequence[str], reading: Reading) -> None:
    """Refuses lists or dictionaries in the columns `names`."""
    for name in (name for name in names if not pd.api.types.is_numeric_dtype(table[name])):
        cells = text(table[name].head(100))
        for form, kind in ((r"\{.*:.*\}", "Dictionaries"), (r"(array\()?\[.*\d.*\].*", "Lists")):
            if cells.str.fullmatch(f"(?s){form}").any():
                shape = f"the cells of {name[:60]!r} hold {kind.lower()}"
                reading.refuse(_message(shape, f"{kind} in cells"))


def check_wide(table: pd.DataFrame, reading: Reading) -> None:
    """Refuses scores that are spread over a column per run or per task."""
    # The export of a W&B chart calls its columns `RUN - METRIC`.
    charted = [name for name in table.columns if " - " in name and not name.endswith("_step")]
    numbered = [
        name
        for name in table.columns
        if re.search(r"\d", name) and (naming.goal(name) or _counts(name) or name.isdecimal())
    ]
    forms = Counter(re.sub(r"\d+", "#", name) for name in numbered)
    spread = [n for n in numbered if forms[re.sub(r"\d+", "#", n)] > (1 if _counts(n) else 2)]
    if names := charted if len(charted) > 1 else spread:
        per_run = names is charted or "task" in table or _counts(names[0]) in ("seed", "run")
        unit = "run" if per_run else "task"
        shape = f"this is a wide table, with a column per {unit}, such as {names[0][:60]!r}"
        reading.refuse(_message(shape, f"A column per {unit}"))


def _counts(header: str) -> str | None:
    found = re.search(r"\b(task|t|stage|exp|seed|run) \d+", naming.words(header))
    return found and found[1]


def check_rows(table: pd.DataFrame, reading: Reading) -> None:
    """Refuses a table with a row for each measure, or for each pair of tasks."""
    sample = table.head(50_000)
    for name in (
        name for name in sample.columns if not name.startswith((*schema.TRIAL, schema.HP))
    ):
        values = text(sample[name]).unique()
        kind = naming.goal if naming.words(name) in _MEASURE_NAMES else _SPLIT.fullmatch
        if 1 < len(values) < 100 and sum(bool(kind(value)) for value in values) > len(values) / 2:
            shape = f"this table has a row per measure, which {name!r} names"
            reading.refuse(_message(shape, "A row per measure"))
    axes = [
        n
        for n in sample.columns
        if _MATRIX_AXIS.search(naming.words(n)) and naming.role(n) != "seed"
    ]
    tasks = pd.DataFrame(
        {name: text(sample[name]).str.extract(r"^\D*(\d{1,4})(?:\.0)?$")[0] for name in axes}
    )
    for pair in map(list, itertools.combinations(axes, 2)):
        pairs = tasks[pair].dropna().drop_duplicates()
        few = min(pairs.nunique())
        alike = (
            len({*pairs[pair[0]], *pairs[pair[1]]}) <= few + 1
        )  # One may count from 1, or start untrained.
        if few > 1 and alike and len(pairs) >= few * (few + 1) / 2:
            shape = f"this is an accuracy matrix, with a row per {pair[0]!r} and {pair[1]!r}"
            reading.refuse(_message(shape, "An accuracy matrix"))
