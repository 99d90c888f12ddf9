"""The answers to "how many does it take?", for seeds, tasks and configs."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from studies.report.brief import UNCLEAR, Brief
from studies.resampling.losses import LOSES, least_enough
from studies.table.grid import Grid
from studies.text.wording import capital, count, listing


def printed(
    brief: Brief, needed: pd.DataFrame, noun: str, reason: str, beside: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns a report's `short` answer and its `summary`.

    Args:
        brief: Formats the sweep's names and numbers.
        needed: For each `setting` and `method`, the amount that is `needed`, or NaN if unknown.
        noun: What is counted, as in "seed".
        reason: What it means to be enough. `{tolerance}` stands for the difference that matters.
        beside: By setting, further cells of its row.
    """
    rows, table = brief.subjects(needed), []
    for setting, own in rows.groupby("setting"):
        most, unknown = own["needed"].max(), own.loc[own["needed"].isna(), "method"]
        cells = {f"{capital(noun)}s needed": UNCLEAR if pd.isna(most) else f"{most:,.0f}"}
        cells |= beside.get(str(setting), {})
        if rows["method"].nunique() > 1 and rows["needed"].hasnans:
            everyone = len(unknown) == len(own)
            cells["Not yet clear for"] = "any method" if everyone else brief.who(unknown, 2)
        table.append({"setting": setting} | cells)
    whom = f" for {brief.who(rows['method'])}" * (rows["method"].nunique() == 1)
    short = f"The data cannot tell how many {noun}s are enough{whom}."
    if len(known := rows.dropna(subset="needed")):
        settings, most = set(known["setting"]), int(known["needed"].max())
        counts = rows[rows["setting"].isin(settings)].groupby("setting")["needed"]
        where = brief.where(settings) if len(settings) < len(brief.labels.settings) else ""
        if (counts.count() == counts.size()).all():
            scope = f"{whom or ' for every method'}{where}"
        elif len(settings) == 1:
            scope = f" for {len(known)} of {count(counts.size().max(), 'method')}{where}"
        else:
            scope = " wherever the data can tell"
        grids = [grid for grid in brief.sweep.grids if grid.setting in settings]
        sizes = {it.measure: it.tolerance for it in sorted(grids, key=lambda it: it.tolerance)}
        tolerance = " or ".join(f"{size:g} in {measure}" for measure, size in sizes.items())
        short = (
            f"{count(most, noun)} {'is' if most == 1 else 'are'} enough{scope}: "
            f"{reason.format(tolerance=tolerance)}."
        )
    return {"short": short, "summary": brief.by_setting(table)}


def of_losses(brief: Brief, lost: pd.DataFrame, noun: str, reason: str) -> dict[str, Any]:
    """Returns the `short` answer, `summary` and `legend` for a table from `losses.table`."""
    name, beside, needed = f"{noun}s", {}, []
    for setting, rows in lost.groupby("setting"):
        enough = least_enough(rows, name)
        needed += [(setting, method, enough.get(method)) for method in rows["method"].unique()]
    least = brief.subjects(lost[lost[name] == 1])
    for setting, rows in least.groupby("setting"):
        mean = brief.shown(rows["loss"].mean(), str(setting))
        beside[setting] = {f"{'Mean regret' if len(rows) > 1 else 'Regret'} with 1 {noun}": mean}
    table = pd.DataFrame(needed, columns=pd.Index(["setting", "method", "needed"]))
    found = printed(brief, table.astype({"needed": float}), noun, reason, beside)
    too_few = brief.claims(least, {LOSES: f"1 {noun} is too few for {{who}}"})
    unknown = brief.subjects(table)["needed"].isna().all()
    found["short"] = " ".join(too_few if too_few and unknown else [found["short"], *too_few])
    legend = f"Regret is how much worse the chosen config is in held-out {brief.sweep.measure}:"
    return found | {"legend": legend}


def in_words(
    grid: Grid, rows: pd.DataFrame, name: str, cheaper: Callable[[int], str], dearer: str
) -> str:
    """Says what is enough for each method, what loses, and what the data leaves open.

    Args:
        grid: The setting.
        rows: Its table of `studies.resampling.losses`.
        name: The column of amounts.
        cheaper: Describes choosing with an amount, as in "choosing on 2 seeds".
        dearer: Describes what that is set against, as in "choosing on 6 seeds".
    """
    rows = rows if (control := rows["method"].isin(grid.controls)).all() else rows[~control]
    enough, sentences = least_enough(rows, name), []
    for amount in sorted(set(enough.values())):
        methods = [method for method, least in enough.items() if least == amount]
        whom = "every method" if len(methods) == rows["method"].nunique() else listing(methods, 12)
        sentences.append(f"{cheaper(amount)} is enough for {whom}.")
    if enough:
        sentences.append(
            f"enough means that {dearer} would gain under {grid.tolerance:g} in held-out "
            f"{grid.measure}."
        )
    losing = rows[rows["verdict"] == LOSES].drop_duplicates("method", keep="last")
    for amount, group in losing.groupby(name):
        sentences.append(
            f"against {dearer}, {cheaper(int(str(amount)))} loses {costs(grid, group)}."
        )
    if rest := sorted(set(rows["method"]) - set(enough)):
        sentences.append(
            f"the data cannot tell how many {name} are enough for {listing(rest, 12)}."
        )
    return " ".join(map(capital, sentences))


def costs(grid: Grid, rows: pd.DataFrame) -> str:
    """As in "test accuracy: 0.0120 for redo and 0.0080 for cbp"."""
    rows = rows.sort_values(["loss", "method"], ascending=[False, True])
    pairs = zip(rows["loss"], rows["method"], strict=True)
    sizes = listing((f"{grid.shown(loss)} for {method}" for loss, method in pairs), 12)
    return f"{grid.measure}: {sizes}"
