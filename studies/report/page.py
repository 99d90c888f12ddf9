"""The report as HTML that needs no network, no script and no other file."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from studies import schema
from studies.report.exports import displayed
from studies.table.sweep import Sweep
from studies.wording import printable, spoken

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
    numeric=lambda table: [pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes],
    printable=printable,
    spoken=spoken,
)


def document(sweep: Sweep, images: Images, **content: Any) -> str:
    """Returns the whole of `index.html`. The template names the `content` that it takes."""
    shown = sweep.manifest.keys() - {"spaces"}  # They would fill pages.
    manifest = {key: _described(value) for key, value in sweep.manifest.items() if key in shown}
    template = _TEMPLATES.get_template("index.html")
    return template.render(images=images, contents=_contents(sweep), manifest=manifest, **content)


def fragment(images: Images, **content: Any) -> str:
    """Returns the same studies for a notebook's output cell."""
    return _TEMPLATES.get_template("notebook.html").render(images=images, **content)


def _contents(sweep: Sweep) -> pd.DataFrame:
    """What the table holds in each setting, before anything is left out."""
    table = sweep.table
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
        "score rule": table.groupby("setting")["score_rule"].first(),
    }
    for name, describe in {
        "metric": lambda grid: spoken(grid.metric),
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
