"""Tables of scores, differences and hyperparameters, ready for a paper.

Rows follow the user's order of methods. A control stands last, below a rule.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from studies import schema
from studies.report.costs import RELATIVE
from studies.report.exports import latex_text
from studies.resampling.contest import Contest
from studies.resampling.sequential import Comparison
from studies.resampling.stopping import EQUIVALENT, OPEN
from studies.store.fresh import CONFIG, SEARCH
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from studies.text.wording import capital, listing, number

_MOST_COLUMNS, _LONGEST_HEADING = 3, 28
_BASELINE = "own score"
"""In place of a verdict, marks a row that has the baseline's score and no difference."""
_MARKS = {"better": r"$^\uparrow$", "worse": r"$^\downarrow$", "equivalent": r"$^=$"}
_ARROWS = "Arrows: better (up) or worse (down) than {}"
_TEST = " in a test paired by seed, after Holm's correction over all settings."
_DAGGER = "A dagger: this holds for the configs tried, and is untested for a new search."
_HELD_OUT = "Each config is chosen on other seeds than those scored."

Row = Mapping[Hashable, Any]
Columns = dict[str, dict[str, str]]
"""By heading, and then by method, a cell's LaTeX."""


def scores(sweep: Sweep, contests: Sequence[Contest], costs: pd.DataFrame) -> str:
    """Returns each method's score with its interval, its verdict and its costs."""
    labels, judged = (
        Labels.of(sweep, typeset=True),
        pd.concat(it.against_baseline for it in contests),
    )
    rows = pd.concat(it.scores.assign(best=_best(it)) for it in contests)
    rows = rows.assign(low=rows["ci_low"], high=rows["ci_high"])
    rows = rows.merge(judged[["setting", "method", "verdict", "about"]], how="left")
    sentences = [
        f"{_measures(contests)} of each method{_where(labels, rows)}.",
        _HELD_OUT,
        _brackets(contests),
        "Bold: the best mean.",
    ]
    if baselines := listing(sorted(map(labels.method, set(judged["against"])))):
        sentences += [_ARROWS.format(baselines) + _TEST, *_dagger(judged)]
        if shown := [name for column, name in RELATIVE.items() if column in costs]:
            per_step = " per training step" * ("FLOPs" in shown)
            sentences.append(f"{listing(shown)}{per_step} are relative to {baselines}.")

    def spans(settings: Iterable[str]) -> Columns:
        own = costs[costs["setting"].isin(settings)]
        return {
            name: {
                str(m): _span(it) for m, it in own.dropna(subset=column).groupby("method")[column]
            }
            for column, name in RELATIVE.items()
            if column in own
        }

    return _estimates(sweep, "scores", rows, "score", sentences, spans)


def differences(sweep: Sweep, contests: Sequence[Contest]) -> str:
    """Returns each method minus the baseline, with its interval and its verdict."""
    labels, rows = Labels.of(sweep, typeset=True), pd.concat(it.against_baseline for it in contests)
    baselines = listing(sorted(map(labels.method, set(rows["against"]))))
    sentences = [
        f"{_measures(contests)} of each method minus that of {baselines}{_where(labels, rows)}.",
        _HELD_OUT,
        _brackets(contests),
        _ARROWS.format(baselines) + _TEST,
        *_dagger(rows),
    ]
    return _estimates(sweep, "differences", rows, "difference", sentences)


def settled(sweep: Sweep, rows: pd.DataFrame, found: Sequence[Comparison], measures: str) -> str:
    """Returns the verdicts of `search=settle`, given one row per setting and method."""
    labels = Labels.of(sweep, typeset=True)
    against = listing(sorted({labels.method(it.plan.baseline) for it in found}))
    kinds = {SEARCH: "repeated searches", CONFIG: "seeds of the chosen configs"}
    repeats = [
        f"{' to '.join(dict.fromkeys(map(str, own.agg(['min', 'max']))))} {kinds[str(about)]}"
        for about, own in rows.groupby("about")["repeats"]
    ]
    margins = {it.plan.margin for it in found}
    margin = f"a margin of {margins.pop():g}" if len(margins) == 1 else "its comparison's margin"
    sentences = [
        f"{capital(measures)} of each method minus that of {against}{_where(labels, rows)}.",
        f"Each is a mean over {' or '.join(repeats)}, scored on seeds that chose no config.",
        "Parentheses: the score of the baseline's chosen config.",
        "Brackets: 95% confidence sequences, which hold for all comparisons at once.",
        f"{_ARROWS.format(against)}.",
        *[f"An equals sign: within {margin}."] * (EQUIVALENT in set(rows["verdict"])),
        *["No mark: undecided."] * (OPEN in set(rows["verdict"])),
        *_dagger(rows),
    ]
    levels = pd.DataFrame(
        {"setting": it.setting, "method": it.plan.baseline, "verdict": _BASELINE}
        | {"difference": it.scores[: it.repeats, 1].mean()}
        for it in sorted(found, key=lambda it: -it.repeats)
        if it.about == CONFIG
    )
    # A baseline that has a verdict against another keeps it. Else its longest comparison counts.
    rows = pd.concat([rows, levels]).drop_duplicates(["setting", "method"])
    return _estimates(sweep, "settled", rows, "difference", sentences)


def configs(sweep: Sweep, name: str, chosen: pd.DataFrame, how: str) -> str:
    """Returns the hyperparameters of the `config` that `chosen` has for each setting and method."""
    labels, keys = Labels.of(sweep, typeset=True), ["setting", "method", "config"]
    known = sweep.table[[*keys, *schema.hyperparameters(sweep.table.columns)]].drop_duplicates(keys)
    blocks = []
    for setting, rows in chosen[keys].drop_duplicates().merge(known).groupby("setting"):
        heading = labels.setting(setting) if len(labels.settings) > 1 else "Hyperparameters"
        cells = {row["method"]: _hyperparameters(row) for row in rows.to_dict("records")}
        column = r"p{0.62\linewidth}"
        blocks.append(_tabular(sweep, {latex_text(heading): cells}, column))
    caption = f"The hyperparameters of each method{_where(labels, chosen)}, {how}."
    return _float(name, [caption], blocks, wide=len(blocks) > 1)


def _hyperparameters(row: Row) -> str:
    values = {
        str(name).removeprefix(schema.HP): f"{value:g}" if isinstance(value, float) else value
        for name, value in row.items()
        if str(name).startswith(schema.HP) and not pd.isna(value)
    }
    first = sorted(values, key=lambda name: (name != "optimizer", name != "lr"))
    text = ", ".join(f"{name}={values[name]}" for name in first) or row["config"]
    return rf"\rightskip=0pt plus 1fil {latex_text(text)}"


def _best(contest: Contest) -> pd.Series:
    """Marks the methods that share the best score among those that are no controls."""
    scores = contest.scores
    ranks = scores["rank"].where(scores["method"].isin(contest.grid.contenders))
    return ranks == ranks.min()


def _measures(contests: Sequence[Contest]) -> str:
    return capital(listing(sorted({contest.grid.judged for contest in contests})))


def _where(labels: Labels, rows: pd.DataFrame) -> str:
    names = "; ".join(map(labels.setting, rows["setting"].unique()))
    return f" on {names}" * (names != "results")


def _brackets(contests: Sequence[Contest]) -> str:
    return (
        "Brackets: 95% confidence intervals, which cover the "
        f"{listing(sorted({contest.grid.seeds for contest in contests}))} seeds and, after a "
        "random search, the draw of configs."
    )


def _dagger(rows: pd.DataFrame) -> list[str]:
    return [_DAGGER] * bool(((rows["about"] == CONFIG) & rows["verdict"].isin(_MARKS)).any())


def _estimates(
    sweep: Sweep,
    name: str,
    rows: pd.DataFrame,
    column: str,
    caption: Sequence[str],
    beside: Callable[[Iterable[str]], Columns] = lambda _: {},
) -> str:
    """A column for each setting. Over three settings make further blocks of rows."""
    labels, settings, blocks = Labels.of(sweep, typeset=True), rows["setting"].unique(), []
    titles = labels.distinguishing() if len(labels.settings) > 1 else {}
    for start in range(0, len(settings), _MOST_COLUMNS):
        shown, columns = settings[start : start + _MOST_COLUMNS], {}
        for setting in shown:
            own = rows[rows["setting"] == setting].to_dict("records")
            title = _heading(titles.get(setting, capital(column)))
            columns[title] = {row["method"]: _cell(sweep, row, column) for row in own}
        blocks.append(_tabular(sweep, columns | beside(shown)))
    return _float(name, caption, blocks, wide=len(settings) > 1)


def _heading(text: str) -> str:
    """Returns a column's heading. A long one wraps, so that the table fits the page."""
    if len(text) <= _LONGEST_HEADING:
        return latex_text(text)
    return rf"\parbox[b]{{0.24\linewidth}}{{\centering {latex_text(text)}}}"


def _float(name: str, caption: Sequence[str], blocks: Sequence[str], wide: bool) -> str:
    kind = "table*" if wide else "table"
    # LaTeX defines \@captype inside a float, where a second one would be an error.
    outside = r"\expandafter\ifx\csname @captype\endcsname\relax"
    lines = [
        r"% Needs \usepackage{booktabs}. Inside a table of your own, this gives the rows alone.",
        rf"{outside}\def\scoresend{{\end{{{kind}}}}}\begin{{{kind}}}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{latex_text(' '.join(caption))}}}",
        rf"\label{{tab:{name}}}\smallskip",
        r"\else\def\scoresend{}\fi",
        "\n\\par\\medskip\n".join(blocks),
        r"\scoresend",
    ]
    return "\n".join(lines) + "\n"


def _tabular(sweep: Sweep, columns: Columns, kind: str = "c") -> str:
    labels, present = Labels.of(sweep, typeset=True), {it for own in columns.values() for it in own}
    lines = [rf"\begin{{tabular}}{{@{{}}l{kind * len(columns)}@{{}}}}", r"\toprule"]
    lines += [" & ".join(["Method", *columns]) + r" \\", r"\midrule"]
    for method in sorted((it for it in sweep.order if it in present), key=sweep.controls.count):
        cells = (own.get(method, "--") for own in columns.values())
        lines += [r"\midrule"] * (method in sweep.controls and len(present) > 1)
        lines.append(" & ".join([latex_text(labels.method(method)), *cells]) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _cell(sweep: Sweep, row: Row, column: str) -> str:
    grid = next((it for it in sweep.grids if it.setting == row["setting"]), None)
    digits = grid.digits if grid and grid.metric not in schema.ANY_ACCURACY else 3

    def shown(value: float) -> str:
        text = number(value, digits, "+" * (column == "difference" and row["verdict"] != _BASELINE))
        text = text.replace("inf", r"$\infty$") if np.isinf(value) else text
        return text.replace("-", "$-$").replace("+", "$+$")

    if row["verdict"] == _BASELINE:
        return f"({shown(row[column])})"
    value, low, high = (shown(row[name]) for name in (column, "low", "high"))
    value = rf"\textbf{{{value}}}" if row.get("best") else value
    mark = _MARKS.get(row["verdict"], "")
    mark += r"$^\dagger$" * (bool(mark) and row["about"] != SEARCH)
    return rf"{value}{mark} {{\scriptsize [{low}, {high}]}}"


def _span(ratios: pd.Series) -> str:
    ends = dict.fromkeys(f"{ratio:.2f}" for ratio in (ratios.min(), ratios.max()))
    return "--".join(ends) + r"$\times$"
