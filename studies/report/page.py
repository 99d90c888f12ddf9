"""The report as HTML that needs no network, no script and no other file."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from studies import schema
from studies.report import spaces, terminal
from studies.report.exports import displayed, numeric
from studies.store import raced
from studies.store.manifest import Manifest
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import TEXT_UNIT, count, listing, printable, spoken

Images = Mapping[str, Mapping[str, bytes]]
"""PNG files by study and figure."""

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("studies.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    base64=lambda data: base64.b64encode(data).decode(),
    displayed=displayed,
    numeric=numeric,
    counted=count,
    printable=printable,
    spoken=spoken,
)
_TEMPLATES.tests["command"] = terminal.is_command
_TEMPLATES.globals["paper"] = "Experimental Design for Nonstationary Optimization"


def document(sweep: Sweep, images: Images, **content: Any) -> str:
    """Returns the whole of `index.html`. The template names the `content` that it takes."""
    manifest = sweep.manifest
    # These would fill pages, or are digests of no use to a reader.
    entries = manifest.replace(spaces={}, settled={}, outputs={}, renamed={}).entries()
    shown = {key: _described(it) for key, it in entries.items() if it not in ({}, "", None)}
    contents = _contents(sweep)
    return _TEMPLATES.get_template("index.html").render(
        images=images,
        contents=contents,
        spaces=spaces.table(sweep),
        summary=_summary(sweep, contents),
        manifest={} if manifest == Manifest() else shown,
        preset=manifest.preset,
        miniature=manifest.miniature_of,
        command=manifest.command,
        **content,
    )


def fragment(images: Images, **content: Any) -> str:
    """Returns the studies as HTML for a notebook's output cell."""
    return _TEMPLATES.get_template("notebook.html").render(images=images, **content)


def _summary(sweep: Sweep, contents: pd.DataFrame) -> str:
    """What was run, in one sentence."""

    def counted(column: str, noun: str) -> str:
        least, most = contents[column].min(), contents[column].max()
        return count(most, noun) if least == most else f"{least:,} to {count(most, noun)}"

    settings = [Labels.of(sweep).setting(name) for name in contents["setting"]]
    where = f" on {'; '.join(settings)}" if len(settings) <= 3 else f" in {len(settings)} settings"
    sizes = [("most configs", "config"), ("seeds", "seed"), ("tasks", "task")]
    fresh = " The seeds include those that search=settle added." * bool(sweep.manifest.plans)
    return (
        f"{count(sweep.table['method'].nunique(), 'method')}{where * (settings != ['results'])}, "
        f"with {listing(counted(*size) for size in sizes)}.{fresh}"
    ) + f" Losses on text are in {TEXT_UNIT}." * any(
        map(sweep.manifest.is_text, sweep.manifest.settings)
    )


def _contents(sweep: Sweep) -> pd.DataFrame:
    """What the table holds in each setting, before anything is left out."""
    table = raced.without_repeats(sweep.table)
    trials = table.groupby(list(schema.TRIAL))["diverged"].any().reset_index()
    by_setting = trials.groupby("setting")
    configs = trials.groupby(["setting", "method"])["config"].nunique()
    columns = {
        "methods": by_setting["method"].nunique(),
        "most configs": configs.groupby("setting").max(),
        "seeds": by_setting["seed"].nunique(),
        "tasks": table.groupby("setting")["task"].nunique(),
        "trials": by_setting.size(),
        "diverged": by_setting["diverged"].sum(),
    }
    for name, describe in {
        "score rule": lambda grid: grid.score_rule,
        "metric": lambda grid: grid.measure,
        "goal": lambda grid: grid.criterion.goal,
        "selected on": lambda grid: spoken(grid.criterion.selector),
        "baseline": sweep.baseline,
    }.items():
        columns[name] = pd.Series({it.setting: describe(it) for it in sweep.grids}, dtype=object)
    return pd.DataFrame(columns).rename_axis("setting").reset_index()


def _described(value: object) -> pd.DataFrame | str:
    """A manifest entry: a table with a column per key if it is a mapping of mappings, else text."""
    if not isinstance(value, Mapping):
        return _text(value)
    if not value or not all(isinstance(inner, Mapping) for inner in value.values()):
        return ", ".join(f"{key} {_text(inner)}" for key, inner in value.items())
    cells = {key: {name: _text(v) for name, v in inner.items()} for key, inner in value.items()}
    return pd.DataFrame(cells).rename_axis(" ").reset_index(allow_duplicates=True)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
