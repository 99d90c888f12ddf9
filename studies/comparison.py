"""Which method is better? Sections 4.2 and D.4 of the paper, and paired tests beyond it."""

import itertools
from functools import partial
from typing import Unpack

import pandas as pd

from studies.figures import dots, heatmaps, lines
from studies.report import costs, edges, latex, settling, standings, verdicts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest, contests
from studies.resampling.intervals import spread
from studies.resampling.online import HELD_OUT, ChosenConfigs
from studies.resampling.rankings import kendall_tau
from studies.resampling.selection import Draws, settled
from studies.store.fresh import CONFIG
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import capital


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Tunes each method on half of the seeds, scores it on the rest, and tests the differences.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random splits of the seeds.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report with these tables, less any that would be empty.

            - `scores`: each method's held-out score, confidence interval and cost.
            - `differences`: each method minus the baseline, with a verdict.
            - `focus`: the focus method minus the baseline, and minus the best other method.
            - `overall`: the differences as means over the settings.
            - `pairs`: the difference between every two methods.
            - `rank_agreement`: Kendall's tau between the rankings of the methods.
            - `best_configs`: each method's best config on all seeds.
            - `curves`: the metric over tasks.
            - `edges`: the best configs' values that lie at the edge of a searched range.

            The figures are `differences`, `scores`, `rank_agreement`, `ranks` and `curves`, and the
            LaTeX tables `scores`, `differences` and `best_configs`.

            After `search=settle`, the tables are `settled`, `chosen_configs`, `looks`, `repeats`,
            `curves` and `edges`, the figures `settled` and `curves`, and the LaTeX tables `settled`
            and `chosen_configs`. `preset=leaderboard` adds the table and figure `leaderboard`.

    Raises:
        InputError: An argument is wrong, or no setting has 2 seeds.
    """
    brief = Brief(Sweep.of(results, **analysis))
    report = settling.report(brief, draws, seed) or _of_fixed_table(brief, draws, seed)
    return edges.added(report, brief)


def _of_fixed_table(brief: Brief, draws: int, seed: int) -> Report:
    sweep = brief.sweep
    grids, notes = sweep.grids_for("comparison", partial(shortfall, seeds=2))
    by_setting = contests(sweep, grids, draws, seed)
    main, held = [each[0] for each in by_setting], list(itertools.chain(*by_setting))
    cost, focused = costs.table(sweep, grids), standings.of_focus(brief, main)
    tables = {
        "scores": stacked(contest.scores for contest in held).merge(cost, how="left"),
        "differences": stacked(contest.against_baseline for contest in held),
        "focus": focused,
        "overall": main[0].family.overall,
        "pairs": stacked(contest.all_pairs for contest in held),
        "rank_agreement": _rank_agreement(held),
        "best_configs": stacked(_best_configs(grid, Draws(draws, seed)) for grid in grids),
        "curves": stacked(ChosenConfigs(contest.tuned).of_metric() for contest in held),
    }
    typeset = {"scores": latex.scores(sweep, main, cost)}
    if len(tables["differences"]):
        typeset["differences"] = latex.differences(sweep, main)
    how = "as chosen on all seeds"
    typeset["best_configs"] = latex.configs(sweep, "best_configs", tables["best_configs"], how)
    undecided = [brief.subjects(verdicts.against_reference(it)) for it in main]
    return Report(
        name="comparison",
        question="Which method is better?",
        findings={
            contest.grid.setting: verdicts.in_one_setting(contest, focused) for contest in main
        },
        overall=verdicts.over_settings(tables["overall"], grids),
        **standings.printed(brief, main, focused, cost),
        tables={name: table for name, table in tables.items() if len(table)},
        plots=_plots(sweep, tables, main),
        notes=notes,
        latex=typeset,
        advice=verdicts.advice(sweep, main, undecided),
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


def _plots(sweep: Sweep, tables: dict[str, pd.DataFrame], main: list[Contest]) -> dict[str, Plot]:
    def on_metric(table: pd.DataFrame) -> pd.DataFrame:
        metrics = {contest.grid.setting: contest.grid.metric for contest in main}
        return table[table["metric"] == table["setting"].map(metrics)]

    plots = {
        "scores": Plot(
            "Each method's score, with its config chosen on half of the seeds and scored "
            "on the rest. Bars: 95% confidence intervals over seeds and draws of the "
            "configs.",
            partial(dots.scores, sweep, tables["scores"]),
            after="Figure 2a",
        )
    }
    if len(tables["differences"]):
        plots["differences"] = Plot(
            "Each tuned method minus the tuned baseline, on held-out seeds. Bars: 95% intervals "
            "over seeds and draws of the configs. Filled: holds after Holm's correction."
            + " Where the table's column about says config, that is for the configs tried only."
            * bool((tables["differences"]["about"] == CONFIG).any()),
            partial(dots.differences, sweep, on_metric(tables["differences"])),
        )
    if len(tables["rank_agreement"]):
        plots["rank_agreement"] = Plot(
            "Kendall's tau between the rankings of the methods in each setting, by test "
            "and by training score, averaged over splits of the seeds. Unrelated rankings "
            "give 0.",
            partial(heatmaps.agreement, sweep, tables["rank_agreement"]),
            after="Figure 2b",
        )
        plots["ranks"] = Plot(
            "Each tuned method's rank in each setting; 1 is the best.",
            partial(heatmaps.ranks, sweep, tables["scores"]),
            after="Figure 14",
        )
    if any(contest.grid.tasks > 1 for contest in main):
        metrics = capital(sweep.measure)
        plots["curves"] = Plot(
            f"{metrics} over tasks. {HELD_OUT} Intervals: 95% over seeds.",
            partial(
                lines.by_method, sweep, on_metric(tables["curves"]), "task", {"accuracy": metrics}
            ),
        )
    # The page leads with the first figure, and the differences answer the question.
    return dict(sorted(plots.items(), key=lambda plot: plot[0] != "differences"))
