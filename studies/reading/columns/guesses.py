"""Guesses what a column with an unknown name is.

A guess fills in the mapping that a message proposes. Only for a tracker's export is a guess
applied, and then a note says so.
"""

import re

import pandas as pd

from studies import schema
from studies.reading.columns import naming
from studies.reading.columns.headers import fold, known
from studies.reading.reading import text

_MAYBE_METHOD = ("model", "model name", "variant", "group", "name", "key")
_MAYBE_SEED = re.compile(r"(run|trial|fold)( id| idx| index| number)?")
_OF_ONE_RUN = ("name", "id", "runid", "created", "starttime")
_PATH_OR_DATE = r"^[.~]*/|^\w:\\|://|[/\\].*[/\\.]|^\d{4}-\d\d-\d\d"
_RUN = (*schema.TRIAL, schema.HP)
_ROWS_SEARCHED = 50_000


def is_numeric(cells: pd.Series) -> bool:
    values = text(cells.dropna().head(_ROWS_SEARCHED)).drop_duplicates()
    values = values[values.str.contains(r"\w")].str.lower()
    numbers = values.str.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)? ?%?|-?inf(inity)?|nan|null")
    return bool(len(values)) and bool(numbers.all())


def key_of(table: pd.DataFrame) -> list[str]:
    """The columns that say which trial and task a row belongs to."""
    fixed = [name for name in (*schema.TRIAL, "task") if name in table]
    return fixed + schema.hyperparameters(table.columns)


def has_row_per_run(table: pd.DataFrame) -> bool:
    return any(fold(name) in _OF_ONE_RUN and table[name].is_unique for name in table.columns)


def mapping(table: pd.DataFrame, metric: str | None) -> dict[str, str]:
    """Our name for each unknown column that seems to have one. `metric` keeps its name."""
    unknown = [name for name in table.columns if known(name) in (None, "steps") and name != metric]
    if len(table) > _ROWS_SEARCHED:  # Whole runs are kept, so that their rows can be compared.
        table = pd.concat([table.head(_ROWS_SEARCHED // 2), table.tail(_ROWS_SEARCHED // 2)])
    codes = pd.DataFrame({name: pd.factorize(text(table[name]))[0] for name in table.columns})
    free = [name for name in unknown if not naming.role(name) and codes[name].any()]
    free.sort(key=lambda name: -codes[name].max())
    labels = [name for name in free if _may_be_label(name, table[name])]
    found, row_per_run = _by_name(table, unknown), has_row_per_run(table)

    def groups(*parts: str) -> int:
        """How many groups of rows some columns make. A role stands for the columns that have it."""
        roles = {name: re.sub(r"(?<=^hp\.).*", "", found.get(name, name)) for name in codes.columns}
        names = [name for name in codes.columns if name in parts or roles[name] in parts]
        return int((~codes.duplicated(names)).sum()) if names else 1

    def recurs(name: str) -> bool:
        """Whether a column's values come back under other seeds, as an outcome's do not."""
        seeds = groups(name, "seed") > 1.2 * groups(name)
        return seeds if groups("seed") > 1 else 2 * groups(name) <= len(codes)

    def offer(ours: str, names: list[str], splits: int) -> None:
        lacking = names and ours not in {*table, *found.values()}
        if lacking and groups(*_RUN, "task", names[0]) >= splits * groups(*_RUN, "task"):
            found[names[0]] = ours

    words = [name for name in free if recurs(name) and not is_numeric(table[name])]
    offer("method", [name for name in words if naming.words(name) in _MAYBE_METHOD], 1)
    offer("task", [n for n in free if naming.is_step(n) and n not in labels and not row_per_run], 2)
    offer("seed", [name for name in free if _MAYBE_SEED.fullmatch(naming.words(name))], 2)

    own_seeds = groups("seed") in (1, groups(*_RUN))
    for name in (name for name in labels if name not in found):
        # A rate that changes within a run follows a schedule, unless no two runs share their steps.
        scheduled = groups(*_RUN, "task") == len(codes) and groups(*_RUN, name) > groups(*_RUN)
        scheduled &= 2 * groups("task") <= len(codes) or not recurs(name)
        # A tracker declares a run's name as it does a hyperparameter.
        searched = recurs(name) or (own_seeds and is_numeric(table[name])) or groups("seed") == 1
        if searched if naming.is_declared(name) else naming.is_tuned(name) and not scheduled:
            found[name] = schema.HP

    # A column with an unusual name counts only if hardly any rows are then left alike.
    certain = dict(found)
    pooled = own_seeds and "config" not in table and not schema.hyperparameters(table.columns)
    for name in (n for n in labels if n not in found and recurs(n) and not naming.is_tuned(n)):
        method = "method" not in {*table, *found.values()} and name in words and not row_per_run
        constant = (method or pooled) and groups(*_RUN, name) == groups(*_RUN)
        if constant or groups(*_RUN, "task", name) > groups(*_RUN, "task"):
            found[name] = "method" if method else schema.HP
    found = found if groups(*_RUN, "task") > 0.9 * len(codes) else certain

    short = {n: naming.bare(n).rpartition(".")[2] for n in found if found[n] == schema.HP}
    for name, ours in short.items():
        alone = [*short.values()].count(ours) == 1 and schema.HP + ours not in table
        found[name] += ours if alone else name
    return {name: found[name] for name in unknown if name in found}


def _by_name(table: pd.DataFrame, unknown: list[str]) -> dict[str, str]:
    found = {}
    for ours in (name for name in naming.ROLES if name not in table):
        rivals = [name for name in unknown if naming.role(name) == ours]
        if ours not in schema.TRIAL:
            rivals = [name for name in rivals if is_numeric(table[name])]
        if ours in (*schema.TRIAL, "task"):
            rivals = [name for name in rivals if text(table[name]).nunique() > 1] or rivals
        if rivals and not naming.are_numbered(rivals):
            found[min(rivals, key=lambda name: ("test" not in name.lower(), len(name)))] = ours
    return found


def _may_be_label(header: str, cells: pd.Series) -> bool:
    """False for an outcome, a counter of steps, and a record of where or when a run was made."""
    if header.startswith(("_", "metrics.", "summary.", "tags.", "user_attrs_", "system_attrs_")):
        return False
    if naming.is_tuned(header) or header.startswith("params_"):  # Optuna searched it.
        return True
    outcome = naming.is_step(header) or naming.is_axis(header)
    outcome = outcome or (naming.goal(header) and is_numeric(cells))
    record = naming.is_bookkeeping(header) or text(cells).str.contains(_PATH_OR_DATE).any()
    return not (record or (outcome and not naming.is_declared(header)))
