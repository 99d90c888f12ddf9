"""Guesses what a column with an unknown name is, from its name and from how its values vary.

A guess fills in the mapping that a message proposes. Only a tracker's export is read by one, and
then a note states it.
"""

import re

import pandas as pd

from studies import schema
from studies.table.columns import naming
from studies.table.columns.headers import known
from studies.table.reading import text

_MAYBE_METHOD = ("model", "model name", "variant", "group", "name", "key")
_MAYBE_SEED = re.compile(r"(run|trial|fold)( id| idx| index| number)?")
_ROWS_SEARCHED = 50_000


def is_numeric(cells: pd.Series) -> bool:
    values = text(cells.dropna().head(_ROWS_SEARCHED)).drop_duplicates()
    values = values[values.str.contains(r"\w")].str.lower()
    numbers = values.str.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)? ?%?|-?inf(inity)?|nan|null")
    return bool(len(values)) and bool(numbers.all())


def mapping(table: pd.DataFrame, metric: str | None, *, firm: bool = False) -> dict[str, str]:
    """Our name for each unknown column that seems to have one.

    Args:
        table: Columns that are known already have our names.
        metric: The column of scores, which keeps its name.
        firm: For a tracker's export, which has a row per run: leave out what rests on a choice
            between columns, or on a vague name.
    """
    unknown = [name for name in table.columns if known(name) in (None, "steps") and name != metric]
    if len(table) > _ROWS_SEARCHED:  # Whole runs are kept, so that their rows can be compared.
        table = pd.concat([table.head(_ROWS_SEARCHED // 2), table.tail(_ROWS_SEARCHED // 2)])
    codes = pd.DataFrame({name: pd.factorize(text(table[name]))[0] for name in table.columns})
    found = _by_name(table, unknown, codes, firm)
    free = [name for name in unknown if not naming.role(name) and codes[name].any()]
    candidates = [name for name in free if _may_be_tuned(name, table[name], firm)]

    if "method" not in {*table, *found.values()}:
        labels = [
            n for n in free if 2 * codes[n].nunique() <= len(codes) and not is_numeric(table[n])
        ]
        vague = [name for word in _MAYBE_METHOD for name in labels if naming.words(name) == word]
        vague += [] if firm else [n for n in labels if n in candidates and not naming.is_tuned(n)]
        for name in vague[:1]:
            candidates = [other for other in candidates if other != name]
            found |= {} if firm else {name: "method"}

    tuned = _tuned(codes.rename(columns=found), candidates)
    short = [schema.HP + naming.bare(name).rpartition(".")[2] for name in tuned]
    for name, ours in zip(tuned, short, strict=True):
        found[name] = ours if short.count(ours) == 1 and ours not in table else schema.HP + name

    # Where most rows still share their trial and task, a counter may tell them apart.
    for ours, form in () if firm else (("task", naming.STEP), ("seed", _MAYBE_SEED)):
        named = codes.rename(columns=found)
        key, counters = (
            key_of(named),
            [n for n in free if n in named and form.fullmatch(naming.words(n))],
        )
        best = max(counters, key=lambda name: _groups(named, [*key, name]), default=None)
        if best and ours not in named and _groups(named, [*key, best]) >= 2 * _groups(named, key):
            found[best] = ours
    return {name: found[name] for name in unknown if name in found}


def _by_name(
    table: pd.DataFrame, unknown: list[str], codes: pd.DataFrame, firm: bool
) -> dict[str, str]:
    found = {}
    for ours in (name for name in naming.ROLES if name not in table):
        rivals = [name for name in unknown if naming.role(name) == ours]
        if ours not in schema.TRIAL:
            rivals = [name for name in rivals if is_numeric(table[name])]
        if ours in (*schema.TRIAL, "task"):
            rivals = [name for name in rivals if codes[name].any()] or rivals
        if rivals and (len(rivals) == 1 or not firm):
            found[min(rivals, key=lambda name: ("test" not in name.lower(), len(name)))] = ours
    return found


def key_of(table: pd.DataFrame) -> list[str]:
    """The columns that say which trial and task a row belongs to."""
    return [name for name in (*schema.TRIAL, "task") if name in table] + schema.hyperparameters(
        table.columns
    )


def _may_be_tuned(header: str, cells: pd.Series, row_per_run: bool) -> bool:
    if header.startswith(("_", "metrics.", "summary.", "tags.", "user_attrs_", "system_attrs_")):
        return False
    if naming.is_tuned(header) or header.startswith("params_"):  # Optuna searched it.
        return True
    paths = text(cells).str.contains(r"^[.~]*/|^\w:\\|://|[/\\].*[/\\.]|^\d{4}-\d\d-\d\d").any()
    counter = naming.is_step(header) and not (
        row_per_run and header.endswith("s")
    )  # steps=1000 is set
    outcome = not _is_declared(header) and (counter or (naming.goal(header) and is_numeric(cells)))
    return not (paths or outcome or naming.is_bookkeeping(header))


def _is_declared(header: str) -> bool:
    return (
        header.lower().startswith(("params", "config", "hparams")) and naming.bare(header) != header
    )


def _tuned(codes: pd.DataFrame, candidates: list[str]) -> list[str]:
    """The hyperparameters among `candidates`.

    A hyperparameter tells the runs of one seed apart, and comes back under other seeds. An outcome
    or a run's name would leave every config with a single seed.
    """
    given = key_of(codes)
    config = [name for name in given if name not in ("seed", "task")]
    seed = ["seed"] if "seed" in codes else []

    def seeds_per_config(columns: list[str]) -> float:
        return _groups(codes, [*config, *seed, *columns]) / _groups(codes, [*config, *columns])

    one_seed = seeds_per_config([]) == 1
    chosen = [
        name
        for name in candidates
        if naming.is_tuned(name)
        or (_is_declared(name) and (one_seed or seeds_per_config([name]) > 1))
    ]
    if _groups(codes, given) == len(codes) and ("task" in codes or "config" in codes):
        # The rows are told apart already. A rate that changes within a run follows a schedule.
        fixed = config if "config" in codes else [*config, *seed]
        chosen = [n for n in chosen if _groups(codes, [*fixed, n]) == _groups(codes, fixed)]
    labelled = "config" in codes or schema.hyperparameters(codes.columns)
    rest = [name for name in candidates if name not in chosen]
    while rest:
        rest.remove(best := max(rest, key=lambda name: seeds_per_config([*chosen, name])))
        seeds = seeds_per_config([*chosen, best])
        if _groups(codes, [*given, *chosen, best]) > _groups(codes, [*given, *chosen]):
            chosen += [best] if seeds > 1.2 or one_seed else []
        elif one_seed:  # Nothing is left to tell apart, but an outcome would seldom repeat.
            repeats = 2 * codes[best].nunique() <= len(codes)
            chosen += [best] if repeats and not labelled and "task" not in codes else []
        elif not labelled and seeds >= 2:  # Every run may have a seed of its own.
            own_seeds = _groups(codes, [*config, *seed]) == _groups(codes, seed)
            chosen += [best] if own_seeds and seeds < seeds_per_config(chosen) else []
    return chosen


def _groups(codes: pd.DataFrame, columns: list[str]) -> int:
    return int((~codes.duplicated(columns)).sum()) if columns else 1
