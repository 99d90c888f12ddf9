"""Which method is better? Sections 4.2 and D.4 of the paper, and paired tests beyond it."""

import itertools
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from studies.figures import dots, heatmaps, lines
from studies.report.exports import latex_table, latex_text
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest, contests
from studies.resampling.intervals import SPREAD, spread
from studies.resampling.rankings import kendall_tau
from studies.resampling.selection import Draws, settled
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.wording import listing, spoken

__all__ = ["run"]


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """Tunes each method on half of the seeds and reports it on the rest; tests pairs of them."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("comparison", partial(shortfall, seeds=2))
    held = contests(grids, draws, seed)
    main = [contest for contest in held if contest.metric == contest.grid.metric]
    tables = {
        "scores": stacked(contest.scores() for contest in held),
        "differences": stacked(contest.against_baseline(len(grids)) for contest in held),
        "pairs": stacked(contest.all_pairs(len(grids)) for contest in held),
        "rank_agreement": _rank_agreement(held),
        "best_configs": stacked(_best_configs(grid, Draws(draws, seed)) for grid in grids),
        "curves": stacked(contest.curves() for contest in held),
    }
    tables = {name: table for name, table in tables.items() if len(table)}
    leaders = pd.concat(contest.scores().sort_values(["rank", "method"]) for contest in main)
    return Report(
        name="comparison",
        question="Which method is better?",
        findings={contest.grid.setting: _finding(contest, len(grids)) for contest in main},
        summary=leaders[["setting", "method", "score", "low", "high"]].rename(columns=SPREAD),
        tables=tables,
        plots=_plots(sweep, tables, main),
        notes=notes,
        latex={"scores": _latex(main, len(grids))},
    )


def _rank_agreement(held: list[Contest]) -> pd.DataFrame:
    """Kendall's tau between every two rankings, on the methods that both have."""
    rows = []
    for first, second in itertools.product(held, repeat=2):
        shared = [method for method in first.grid.methods if method in second.grid.methods]
        if len(shared) > 1:
            sides = (
                c.reported[:, list(map(c.tuned.methods.index, shared))] for c in (first, second)
            )
            rows.append(
                {
                    "setting": first.grid.setting,
                    "metric": first.metric,
                    "other_setting": second.grid.setting,
                    "other_metric": second.metric,
                    **spread("kendall_tau", kendall_tau(*sides), main=True),
                }
            )
    return pd.DataFrame(rows)


def _best_configs(grid: Grid, draws: Draws) -> pd.DataFrame:
    """The config to use from now on. All seeds chose it, so its score here is optimistic."""
    scores = settled(grid.scores().mean(axis=1))
    best = draws.select(grid.methods, on=scores)
    table = grid.configs.iloc[best].drop(columns="parameters").reset_index(drop=True)
    keys = pd.DataFrame({"setting": grid.setting, "method": list(grid.methods)})
    return keys.assign(score_on_all_seeds=scores[best]).join(table)


def _finding(contest: Contest, settings: int) -> str:
    scores = contest.scores().sort_values(["rank", "method"])
    leader, score, first = scores.iloc[0][["method", "score", "p_first"]]
    result = f"{score:.4f} {spoken(contest.metric)} on held-out seeds"
    if len(scores) == 1:
        return f"{leader} is the only method, with {result}."
    pairs, baseline = contest.all_pairs(settings), contest.against_baseline(settings)
    decided = pairs[pairs["verdict"] == "better"]
    if decided.empty and (baseline["verdict"] == "cannot tell").all():
        last = scores.iloc[-1]
        return (
            f"The data cannot tell any two methods apart on {contest.grid.seeds} seeds, allowing "
            f"for the number of comparisons. Held-out {spoken(contest.metric)} runs from "
            f"{last['score']:.4f} ({last['method']}) to {score:.4f} ({leader})."
        )
    beaten = sorted(decided.loc[decided["method"] == leader, "against"])
    rivals = sorted(set(scores["method"]) - {leader, *beaten})
    if not rivals:
        standing = "It beats every other method."
    elif beaten:
        standing = f"It beats {listing(beaten)}; its lead over {listing(rivals)} is within noise."
    else:
        standing = "Among all pairs of methods, its lead over each is within noise."
    sentences = [
        f"{leader} leads with {result}, and is first in {first:.0%} of splits.",
        standing,
    ]
    for verdict in ("better", "worse"):
        rows = baseline[baseline["verdict"] == verdict].sort_values("difference", ascending=False)
        named = [f"{m} ({d:+.4f})" for m, d in zip(rows["method"], rows["difference"], strict=True)]
        if named:
            sentences.append(f"{verdict.title()} than {contest.baseline}: {listing(named, 20)}.")
    if contest.baseline and (baseline["verdict"] != "better").all():
        sentences.append(f"No method is shown to beat a tuned {contest.baseline}.")
    return " ".join(sentences)


def _latex(main: list[Contest], settings: int) -> str:
    columns = {}
    for contest in main:
        verdicts = contest.against_baseline(settings).set_index("method")["verdict"]
        marks = verdicts.map({"better": r"$^\uparrow$", "worse": r"$^\downarrow$"}).dropna()
        columns[latex_text(contest.grid.setting)] = {
            row["method"]: _latex_cell(row, marks.get(row["method"], ""))
            for row in contest.scores().to_dict("records")
        }
    methods = sorted({method for column in columns.values() for method in column})
    rows = [[latex_text(m), *(column.get(m, "--") for column in columns.values())] for m in methods]
    comment = (
        "Needs booktabs. Held-out accuracy [spread over splits]. Bold: highest mean. Arrows: "
        "better or worse than online, by paired tests with Holm's correction."
    )
    return latex_table(["Method", *columns], rows, comment)


def _latex_cell(row: Mapping[Hashable, Any], mark: str) -> str:
    score = rf"\textbf{{{row['score']:.3f}}}" if row["rank"] == 1 else f"{row['score']:.3f}"
    return rf"{score}{mark} {{\scriptsize [{row['low']:.3f}, {row['high']:.3f}]}}"


def _plots(sweep: Sweep, tables: dict[str, pd.DataFrame], main: list[Contest]) -> dict[str, Plot]:
    def on_metric(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["metric"] != "train_accuracy"]

    plots = {
        "scores": Plot(
            "The paper's Figure 2a: each method tuned on half of the seeds and scored on the "
            "rest. Bars: spread over splits.",
            partial(dots.scores, sweep, tables["scores"]),
        )
    }
    if "differences" in tables:
        plots["differences"] = Plot(
            "Paired differences from a tuned Online, each seed scored with the config that the "
            "others choose. Bars: 95% intervals over seeds. Filled: holds after Holm's correction.",
            partial(dots.differences, sweep, on_metric(tables["differences"])),
        )
    if "rank_agreement" in tables:
        plots["rank_agreement"] = Plot(
            "The paper's Figure 2b: Kendall's tau between the rankings of methods, averaged over "
            "splits. Shuffled scores give 0.",
            partial(heatmaps.agreement, tables["rank_agreement"]),
        )
        plots["ranks"] = Plot(
            "The paper's Figure 14: each method's rank; 1 is the best.",
            partial(heatmaps.ranks, tables["scores"]),
        )
    if any(contest.grid.tasks > 1 for contest in main):
        metrics = " or ".join(sorted({spoken(contest.metric) for contest in main})).capitalize()
        plots["curves"] = Plot(
            "Accuracy over tasks, each seed with the config that the others choose. Bands: "
            "t-intervals over seeds.",
            partial(
                lines.by_method, sweep, on_metric(tables["curves"]), "task", {"accuracy": metrics}
            ),
        )
    return plots
