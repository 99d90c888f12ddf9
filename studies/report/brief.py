"""What a study prints: one finding over all settings and one table, under display names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from studies import schema
from studies.store.corrections import UNCORRECTED
from studies.store.fresh import CONFIG
from studies.table.labels import Labels, built_in
from studies.table.sweep import Sweep
from studies.text.wording import capital, listing, number

UNCLEAR = "unclear"
"""What a printed table says where the data does not decide."""
TRIED = " among the configs tried"
MEAN = ""
"""The setting of rows that hold a mean over the settings. No real setting has this name."""

_MOST_LONG_ROWS = 6
_MARKS = {schema.UNDECIDED: "", "open": "", "equivalent": "="}


@dataclass(frozen=True, eq=False)
class Brief:
    """Builds the sentences and the summary table that a study prints for one sweep."""

    sweep: Sweep

    @cached_property
    def labels(self) -> Labels:
        return Labels.of(self.sweep)

    @cached_property
    def focus(self) -> str | None:
        """The method that `focus` names, or else the user's own if a launch trained only one.

        The variants and earlier versions of that method do not count as further ones.
        """
        sweep, manifest = self.sweep, self.sweep.manifest
        if given := sweep.analysis.get("focus"):
            return sweep.named(given)
        current = (name for name in sweep.methods if not name.endswith(UNCORRECTED))
        newest = {name.partition("@")[0]: name for name in sorted(sorted(current), key=len)}
        bases = {stem: manifest.origins.get(stem, stem) for stem in newest}
        own = [
            newest[stem]
            for stem, base in bases.items()
            if newest[stem] in manifest.labels or (manifest.launched and not built_in(base))
            if base == stem or base not in newest
        ]
        return own[0] if len(own) == 1 and own[0] != sweep.analysis.get("baseline") else None

    def contenders(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the rows of the methods that are not controls, or all rows if there are none."""
        found = rows[~rows["method"].isin(self.sweep.controls)]
        return found if len(found) else rows

    def subjects(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Returns the rows that a finding is about: the focus method's, or else `contenders`."""
        focused = rows[rows["method"] == self.focus]
        return focused if len(focused) else self.contenders(rows)

    def who(self, methods: Iterable[object], most: int = 4) -> str:
        """Names a few methods in the user's order, and counts the rest."""
        wanted = set(methods)
        return self.labels.some((name for name in self.sweep.order if name in wanted), most)

    def where(self, settings: Collection[str]) -> str:
        """Returns the words, such as " on Permuted", that confine a finding to some settings."""
        everywhere = len(self.labels.settings)
        if len(names := sorted(set(settings))) >= everywhere:
            return " in every setting" * (everywhere > 1)
        if len(names) > 2:
            return f" in {len(names)} of {everywhere} settings"
        return f" on {listing(map(self.setting, names))}"

    def where_each(self, rows: pd.DataFrame, subject: list[str]) -> str:
        """Returns `where` for a finding about several subjects, whose settings may differ."""
        places = {frozenset(own) for _, own in rows.groupby(subject)["setting"]}
        return self.where(*places) if len(places) == 1 else " in at least one setting"

    def setting(self, name: str) -> str:
        """Returns the shortest name that tells a setting from the others."""
        return "Mean" if name == MEAN else self.labels.distinguishing().get(name, name)

    def claims(self, rows: pd.DataFrame, templates: Mapping[str, str], **words: str) -> list[str]:
        """Returns a sentence for each verdict of `templates` that some of the subjects have.

        Args:
            rows: A `verdict` for each `setting` and `method`, and perhaps what it is `about`.
            templates: By verdict, a sentence without its end. `{who}` stands for the methods, and
                `{s}` for the ending of a verb that has them as its subject.
            words: What the templates' other fields stand for.
        """
        sentences, rows = [], self.subjects(rows)
        for verdict, template in templates.items():
            if (found := rows[rows["verdict"] == verdict]).empty:
                continue
            where = self.where_each(found, ["method"])
            ending = "s" * (found["method"].nunique() == 1)
            claim = template.format(who=self.who(found["method"]), s=ending, **words)
            scope = TRIED * (CONFIG in set(found.get("about", ())))
            sentences.append(f"{claim}{where}{',' * bool(where and scope)}{scope}.")
        return sentences

    def finding(
        self, rows: pd.DataFrame, templates: Mapping[str, str], whether: str, **words: str
    ) -> str:
        """Returns the `claims` or, if there are none, that the data cannot tell `whether`."""
        methods = set(self.subjects(rows)["method"])
        who = self.who(methods) if len(methods) == 1 else "any method"
        undecided = f"The data cannot tell whether {whether.format(who=who, **words)}."
        return " ".join(self.claims(rows, templates, **words)) or undecided

    def by_setting(self, rows: Iterable[dict[Any, Any]]) -> pd.DataFrame:
        """Returns a table of rows that have a `setting`, which it names if there are several."""
        table = pd.DataFrame(rows).fillna("")
        names = table.pop("setting").map(self.setting)
        if len(self.labels.settings) > 1:
            table.insert(0, "Setting", names.mask(names == names.shift(), ""))
        return table

    def shown(self, value: float, setting: str, sign: str = "") -> str:
        """Returns a score or a difference, rounded as its setting's tolerance allows."""
        digits = [grid.digits for grid in self.sweep.grids if setting in (grid.setting, MEAN)]
        return "" if np.isnan(value) else number(value, max(max(digits, default=4) - 1, 0), sign)

    def differences(self, rows: pd.DataFrame, meaning: str) -> dict[str, Any]:
        """Returns a `summary` and `legend` of one method's differences from others."""
        table = self.by_setting(
            {"setting": row["setting"], "Against": self.labels.method(row["against"])}
            | self._cells(row, "difference", "+")
            for row in rows.to_dict("records")
        )
        return {"summary": table, "legend": self._legend(meaning, rows)}

    def estimates(
        self, rows: pd.DataFrame, column: str, meaning: str, sign: str = "+"
    ) -> dict[str, Any]:
        """Returns a report's `summary` and `legend`, for one estimate per setting and method.

        A few estimates get a row each. More get a row per method and a column per setting.

        Args:
            rows: `setting`, `method`, `column`, `low` and `high`, and perhaps a `verdict`. Columns
                whose names start with a capital are added where each estimate has a row.
            column: The estimate's column.
            meaning: What the estimate is, as in "test accuracy minus that of Online".
            sign: "+" for a difference, and "" for a score.
        """
        methods = [name for name in self.sweep.order if name in set(rows["method"])]
        methods.sort(key=self.sweep.controls.count)
        rows = rows.assign(place=rows["method"].map(methods.index), mean=rows["setting"] == MEAN)
        records = rows.sort_values(["mean", "setting", "place"]).to_dict("records")
        if rows["setting"].nunique() == 1 or len(rows) <= _MOST_LONG_ROWS:
            table = self.by_setting(
                {"setting": row["setting"], "Method": self._row_name(row["method"])}
                | self._cells(row, column, sign)
                | {name: cell for name, cell in row.items() if str(name)[0].isupper()}
                for row in records
            )
            if rows["setting"].nunique() == 1:  # The legend names it.
                table = table.drop(columns="Setting", errors="ignore")
            return {"summary": table, "legend": self._legend(meaning, rows)}
        cells: dict[str, dict[str, str]] = {}
        for row in records:
            value, setting = row[column], row["setting"]
            radius = self.shown(max(row["high"] - value, value - row["low"]), setting)
            mark = _MARKS.get(row.get("verdict", schema.UNDECIDED), "*")
            cell = f"{self.shown(value, setting, sign)}{'±' * bool(radius)}{radius}{mark:1}"
            cells.setdefault(setting, {})[row["method"]] = cell
        table = pd.DataFrame(
            [[self._row_name(it), *(own.get(it, "") for own in cells.values())] for it in methods],
            columns=pd.Index(["Method", *map(self.setting, cells)]),
        )
        used = {cell[-1] for own in cells.values() for cell in own.values()}
        keys = {"*": "significant", "=": "within the margin"}
        marks = "".join(f" ({mark} {words})" for mark, words in keys.items() if mark in used)
        if not marks and any(map(only_uncorrected, records)):
            marks = " (none is significant, given the number of tests)"
        return {"summary": table, "legend": f"{capital(meaning)}, ± 95% interval{marks}:"}

    def _cells(self, row: Mapping[Any, Any], column: str, sign: str) -> dict[str, str]:
        value, low, high = (
            self.shown(row[it], row["setting"], sign) for it in (column, "low", "high")
        )
        cells = {capital(column): value, "95% interval": f"[{low}, {high}]" if low else ""}
        if "verdict" in row:
            cells["Verdict"] = "same" if row["low"] == 0 == row["high"] else verdict(row["verdict"])
        return cells

    def _legend(self, meaning: str, rows: pd.DataFrame) -> str:
        where = self.where(set(rows["setting"])) * (rows["setting"].nunique() == 1)
        stricter = any(map(only_uncorrected, rows.to_dict("records")))
        note = " (verdicts allow for the number of tests)" * stricter
        return f"{capital(meaning)}{',' * bool(where)}{where}{note}:"

    def _row_name(self, method: str) -> str:
        return self.labels.method(method) + " (control)" * (method in self.sweep.controls)


def only_uncorrected(row: Mapping[Any, Any]) -> bool:
    """Whether a row's interval leaves out zero, and the corrected test still gives no verdict."""
    return row.get("verdict") == schema.UNDECIDED and bool(row["low"] * row["high"] > 0)


def verdict(stored: str) -> str:
    """Returns a table's verdict as a printed table words it."""
    return UNCLEAR if stored == schema.UNDECIDED else stored
