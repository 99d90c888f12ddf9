"""Matches a table's column names, however they are spelt, to the schema's."""

import json
import re
import shlex
import unicodedata
from collections.abc import Mapping, Sequence

import pandas as pd

from studies import schema
from studies.errors import InputError, suggestion
from studies.table.reading import Reading
from studies.wording import listing

_FIXED = {name.replace("_", ""): name for name in schema.COLUMNS}
_PERCENT = re.compile(r"[\s_]*[(\[]?(in )?(%|percent|pct)[)\]]?$", re.IGNORECASE)
_HYPERPARAMETER = re.compile(r"hp[\W_]+(.+)", re.IGNORECASE)

# These only fill in the mapping that a message proposes. Nothing is read by a guess.
_GUESSES = {
    "method": r"algo|method|agent|approach",
    "seed": r"seed|repeat|replicate",
    "setting": r"^env|dataset|benchmark|problem",
    "task": r"^task",
    "config": r"^(config|cfg)(id|name)?$",
    "validation_accuracy": r"^(val|dev).*acc|acc.*val",
    "train_accuracy": r"train.*acc|acc.*train",
    "test_accuracy": r"(test|eval).*acc|acc.*test|^acc",
}
_NOT_TUNED = r"loss|acc|time|date|created|step|epoch|^(run)?(name|id)$|^index$|^unnamed|^$"


class Headers:
    """The user's `columns=` mapping, and the schema's own names in any case and punctuation."""

    def __init__(self, columns: Mapping[str, str] | None, metric: str | None = None) -> None:
        self._metric = metric
        if not isinstance(columns, Mapping | None):
            raise InputError(
                f"columns is {columns!r}. It must map the table's column names to ours, "
                "as in columns='{algo: method, lr: hp.lr}'."
            )
        self._mapping = {str(theirs): _target(ours) for theirs, ours in (columns or {}).items()}
        self._folded = {_fold(theirs): ours for theirs, ours in self._mapping.items()}

    def ours(self, header: str) -> str | None:
        """The schema's name for a header, if it has one."""
        return self._mapping.get(header) or self._folded.get(_fold(header)) or _known(header)

    def is_header(self, cells: Sequence[str]) -> bool:
        return {"method", "seed"} <= {self.ours(cell) for cell in cells}

    def rename(self, headers: Sequence[str], reading: Reading) -> list[str]:
        """Our name for each header. One that is not ours keeps its own, as a diagnostic."""
        names = [self.ours(header) or header.strip() for header in headers]
        for position, name in enumerate(names):
            if name and (first := names.index(name)) != position:
                reading.refuse(
                    f"columns {first + 1} ({headers[first]!r}) and {position + 1} "
                    f"({headers[position]!r}) both mean {name}. Rename or remove one."
                )
        return names

    def check(self, headers: Sequence[str], reading: Reading) -> None:
        """Refuses a table that lacks a needed column, and proposes the mapping to give."""
        present = {_fold(header) for header in headers}
        for theirs in self._mapping:
            if _fold(theirs) not in present:
                reading.refuse(
                    f"columns= names {theirs!r}, which it lacks. {suggestion(theirs, headers)}"
                )
        names = {self.ours(header) or "" for header in headers}
        lacking = [name for name in ("method", "seed") if name not in names]
        measures = {*schema.METRICS, *schema.LOSSES}
        if not (self._metric or names & measures or "online_return" in headers):
            lacking.append("test_accuracy")
        if "config" not in names and not schema.hyperparameters(names):
            lacking.append("config (or hyperparameters, as hp.NAME)")
        if lacking:
            proposal = json.dumps(self._propose(headers, names), ensure_ascii=False)
            reading.refuse(
                f"found no column for {listing(lacking)}. Its columns are "
                f"{listing(map(repr, headers), most=40)}. Add what is missing, or map its names to "
                f"ours, checking this guess: {shlex.quote(f'columns={proposal}')}"
            )

    def metric_in(self, table: pd.DataFrame, reading: Reading) -> str:
        """The column of `table` that `metric=` names."""
        wanted = self.ours(str(self._metric)) or str(self._metric)
        numeric = [name for name in table.select_dtypes("number") if table[name].notna().any()]
        numeric = [str(name) for name in numeric if name not in (*schema.TRIAL, "task")]
        found = [name for name in numeric if name == wanted or _fold(name) == _fold(wanted)]
        if not found:
            reading.refuse(
                f"metric={self._metric} is none of its numeric columns. "
                f"{suggestion(wanted, numeric)}"
            )
        return wanted if wanted in found else found[0]

    def _propose(self, headers: Sequence[str], taken: set[str]) -> dict[str, str]:
        proposal = dict(self._mapping)
        for header in (header for header in headers if not self.ours(header)):
            free = (name for name in _GUESSES if name not in {*taken, *proposal.values()})
            guess = next((name for name in free if re.search(_GUESSES[name], _fold(header))), None)
            if guess or not re.search(_NOT_TUNED, _fold(header)):
                proposal[header] = guess or schema.HP + header.strip()
        for name in ("method", "seed", "test_accuracy"):
            if name not in {*taken, *proposal.values()}:
                proposal[f"YOUR_{name.upper()}_COLUMN"] = name
        return proposal


def says_percent(header: str) -> bool:
    return bool(_PERCENT.search(header.strip()))


def _fold(header: str) -> str:
    plain = _PERCENT.sub("", unicodedata.normalize("NFKC", header).strip())
    return re.sub(r"[\W_]+", "", plain).casefold()


def _known(header: str) -> str | None:
    if header.startswith(schema.HP) and header == header.strip():
        return header  # exactly our spelling: `hp.T` and `hp.t` may be two hyperparameters
    if match := _HYPERPARAMETER.fullmatch(header.strip()):
        return schema.HP + re.sub(r"\s+", "_", match[1].lower())
    return _FIXED.get(_fold(header))


def _target(name: object) -> str:
    if known := _known(str(name)):
        return known
    valid = [*schema.COLUMNS, "hp.NAME"]
    raise InputError(
        f"columns= maps to {name!r}, which is no column of ours. Their name goes first and ours "
        f"second. {suggestion(name, valid)}"
    )
