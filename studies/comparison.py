"""Which method is better? Sections 4.2 and D.4 of the paper, and paired tests beyond it."""

import itertools
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, Unpack

import pandas as pd

from studies import verdicts
from studies.criterion import Analysis
from studies.figures import dots, heatmaps, lines
from studies.report.exports import latex_table, latex_text
from studies.report.report import Plot, Report, stacked
from studies.resampling import overall
from studies.resampling.contest import Contest, contests
from studies.resampling.intervals import spread
from studies.resampling.rankings import kendall_tau
from studies.resampling.selection import Draws, settled
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall

__all__ = ["run"]


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Tunes each method on half of the seeds and reports it on the rest; tests pairs of them."""
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("comparison", partial(shortfall, seeds=2))
    by_setting = contests(sweep, grids, draws, seed)
    main, held = [each[0] for each in by_setting], list(itertools.chain(*by_setting))
    tables = {
        "scores": stacked(contest.scores for contest in held),
        "differences": stacked(contest.against_baseline for contest in held),
        "overall": overall.differences(main),
        "pairs": stacked(contest.all_pairs for contest in held),
        "rank_agreement": _rank_agreement(held),
        "best_configs": stacked(_best_configs(grid, Draws(draws, seed)) for grid in grids),
        "curves": stacked(contest.curves() for contest in held),
    }
    leaders = pd.concat(contest.scores.sort_values(["rank", "method"]) for contest in main)
    return Report(
        name="comparison",
        question="Which method is better?",
        findings={contest.grid.setting: verdicts.in_one_setting(contest) for contest in main},
        overall=verdicts.over_settings(tables["overall"], grids),
        summary=leaders[["setting", "method", "score", "ci_low", "ci_high"]],
        tables={name: table for name, table in tables.items() if len(table)},
        plots=_plots(sweep, tables, main),
        notes=notes,
        latex={"scores": _latex(main)},
    )


def _rank_agreement(held: list[Contest]) -> pd.DataFrame:
    """Kendall's tau between every two rankings, on the methods that both have."""
    rows = []
    for first, second in itertools.product(held, repeat=2):
        shared = [method for method in first.grid.methods if method in second.grid.methods]
        if len(shared) > 1:
            sides = (c.by_split[0][:, list(map(c.methods.index, shared))] for c in (first, second))
            rows.append(
                {
                    "setting": first.grid.setting,
                    "metric": first.grid.metric,
                    "other_setting": second.grid.setting,
                    "other_metric": second.grid.metric,
                    **spread("kendall_tau", kendall_tau(*sides), main=True),
                }
            )
    return pd.DataFrame(rows)


def _best_configs(grid: Grid, draws: Draws) -> pd.DataFrame:
    """The config to use from now on. All seeds chose it, so its score here is optimistic."""
    scores = grid.sign * settled(grid.merit().mean(axis=1))
    best = draws.select(grid.methods, on=settled(grid.selection().mean(axis=1)))
    table = grid.configs.iloc[best].drop(columns="parameters").reset_index(drop=True)
    keys = pd.DataFrame({"setting": grid.setting, "method": list(grid.methods)})
    return keys.assign(score_on_all_seeds=scores[best]).join(table)


def _latex(main: list[Contest]) -> str:
    columns = {}
    for contest in main:
        judged = contest.against_baseline.set_index("method")["verdict"]
        marks = judged.map({"better": r"$^\uparrow$", "worse": r"$^\downarrow$"}).dropna()
        columns[latex_text(contest.grid.setting)] = {
            row["method"]: _latex_cell(row, marks.get(row["method"], ""))
            for row in contest.scores.to_dict("records")
        }
    methods = sorted({method for column in columns.values() for method in column})
    rows = [[latex_text(m), *(column.get(m, "--") for column in columns.values())] for m in methods]
    comment = (
        "Needs booktabs. Held-out score [95% interval over seeds and draws of the configs]. Bold: "
        "best mean. Arrows: better or worse than the baseline, after Holm's correction."
    )
    return latex_table(["Method", *columns], rows, comment)


def _latex_cell(row: Mapping[Hashable, Any], mark: str) -> str:
    score = rf"\textbf{{{row['score']:.3f}}}" if row["rank"] == 1 else f"{row['score']:.3f}"
    return rf"{score}{mark} {{\scriptsize [{row['ci_low']:.3f}, {row['ci_high']:.3f}]}}"


def _plots(sweep: Sweep, tables: dict[str, pd.DataFrame], main: list[Contest]) -> dict[str, Plot]:
    def on_metric(table: pd.DataFrame) -> pd.DataFrame:
        metrics = {contest.grid.setting: contest.grid.metric for contest in main}
        return table[table["metric"] == table["setting"].map(metrics)]

    plots = {
        "scores": Plot(
            "The paper's Figure 2a: each method tuned on half of the seeds and scored on the "
            "rest. Bars: 95% intervals over seeds and draws of the configs.",
            partial(dots.scores, sweep, tables["scores"]),
        )
    }
    if len(tables["differences"]):
        plots["differences"] = Plot(
            "Each tuned method minus the tuned baseline, on held-out seeds. Bars: 95% intervals "
            "over seeds and draws of the configs. Filled: holds after Holm's correction.",
            partial(dots.differences, sweep, on_metric(tables["differences"])),
        )
    if len(tables["rank_agreement"]):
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
        metrics = sweep.measure.capitalize()
        plots["curves"] = Plot(
            f"{metrics} over tasks, each seed with the configs that other seeds choose. Bands: "
            "t-intervals over seeds.",
            partial(
                lines.by_method, sweep, on_metric(tables["curves"]), "task", {"accuracy": metrics}
            ),
        )
    return plots
