"""Does a method keep what it learned? Scores on earlier tasks, beside how well they were learned.

Configs are chosen on the sweep's metric, as in `comparison`. With `test_accuracy` this shows what
a method that was tuned for plasticity costs in retention, and `metric=retained_accuracy` tunes
for retention.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from studies import schema
from studies.figures import dots, lines, retention
from studies.report import standings, verdicts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest
from studies.resampling.family import Family
from studies.resampling.intervals import Limits, over_seeds
from studies.resampling.matrix import Matrices
from studies.resampling.online import HELD_OUT
from studies.resampling.tuned import TunedMethods
from studies.schema import UNDECIDED
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import listing, quantity, spoken

NEEDS = Needs(measures=("retention",), preset="retention")

_RETAINS = {"better": "retain{s} more", "worse": "retain{s} less"}
_CLAIMS = {
    "better": "{who} retain{s} more than {other}",
    "worse": "{who} retain{s} less than {other}",
    "trades": "{who} learn{s} new tasks better but retain{s} less than {other}",
}
_LEARNS = {"better": "learn{s} new tasks better", "worse": "learn{s} new tasks worse"}


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Compares the tuned methods in final average, learning, backward transfer and forgetting.

    One correction for multiple comparisons covers all four measures, in every setting.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The most splits of the seeds to average over. Under 1,000 counts as 1,000.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report with these tables, less any that would be empty.

            - `scores`: each method's four measures, with their formulas.
            - `differences`: each method minus the baseline or, without one, minus the best method.
            - `overall`: the differences from the baseline as means over the settings.
            - `curves`: the mean score on the tasks so far, after each task.
            - `matrix`: the score on each task after training on each task.
            - `configs`: each config's learning score and final average, and the Pareto front.

            The figures are `front`, `matrix`, `curves` and `differences`.

    Raises:
        InputError: An argument is wrong, or no setting has the measure `retention`, 2 seeds and 2
            tasks.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("retention", _lacks)
    matrices = list(filter(None, map(Matrices.of, grids)))
    tuned = [
        [
            TunedMethods(grid.reporting(it.name, it.goal, it.scores), baseline, draws, seed)
            for it in own.measures
        ]
        for grid, own, baseline in zip(grids, matrices, map(sweep.baseline, grids), strict=True)
    ]
    family = Family([it for own in tuned for it in own])
    settings = [
        _Setting(grid, own, [Contest(it, family) for it in methods])
        for grid, own, methods in zip(grids, matrices, tuned, strict=True)
    ]
    tables = {
        "scores": stacked(it.scores for it in settings),
        "differences": stacked(it.differences for it in settings),
        "overall": family.overall,
        "curves": stacked(it.curves() for it in settings),
        "matrix": stacked(it.matrices.table(it.final.tuned.weights) for it in settings),
        "configs": stacked(it.configs() for it in settings),
    }
    return Report(
        name="retention",
        question="Which methods keep what they learned on earlier tasks?",
        findings={it.grid.setting: " ".join([it.claims(), *it.scope()]) for it in settings},
        **_printed(Brief(sweep), settings),
        tables={name: table for name, table in tables.items() if len(table)},
        plots=_plots(sweep, tables, settings),
        notes=(*notes, *(note for it in settings for note in it.notes())),
        advice=_advice(settings),
    )


def _lacks(grid: Grid) -> str | None:
    if Matrices.of(grid) is None:
        return (
            "the measure `retention` in all its trials. It is recorded in training, so run the "
            "sweep with measures=[retention] and another out="
        )
    return shortfall(grid.with_unscored_tasks(), seeds=2, tasks=2)


@dataclass(frozen=True, eq=False)
class _Setting:
    """One setting, with a comparison of its methods in each of the four retention measures."""

    grid: Grid
    matrices: Matrices
    contests: Sequence[Contest]

    @property
    def final(self) -> Contest:
        """The comparison in the final average."""
        return self.contests[0]

    @property
    def reference(self) -> str:
        """The baseline or, without one, the method with the best final average."""
        return self.final.baseline or self.final.leader

    @cached_property
    def scores(self) -> pd.DataFrame:
        columns = ["setting", "method", "metric", "score", "ci_low", "ci_high", "goal"]
        return pd.concat(
            _within(contest.scores[columns], it.limits).assign(formula=it.formula)
            for it, contest in zip(self.matrices.measures, self.contests, strict=True)
        )

    @cached_property
    def differences(self) -> pd.DataFrame:
        pairs = [(name, self.reference) for name in self.grid.methods if name != self.reference]
        return pd.concat(
            _within(contest.judge(pairs).drop(columns="seeds_needed"), it.limits.of_difference)
            for it, contest in zip(self.matrices.measures, self.contests, strict=True)
        )

    @property
    def measure(self) -> str:
        """What the matrices hold, as in "test accuracy"."""
        return quantity(f"test_{self.matrices.kind}", self.grid.text)

    def of_final(self, table: pd.DataFrame) -> pd.DataFrame:
        """Returns the rows of `scores` or `differences` that hold the final average."""
        return table[table["metric"] == self.matrices.measures[0].name]

    def curves(self) -> pd.DataFrame:
        whole, methods = self.matrices.grid, list(self.grid.methods)
        curves = self.final.tuned.curves(self.matrices.averages).reshape(whole.seeds, -1)
        keys = {"setting": whole.setting, "method": np.repeat(methods, whole.tasks)}
        keys |= {"task": np.tile(whole.values("task")[0, 0].astype(int), len(methods))}
        averages = over_seeds("average", curves, Limits.of(whole.metric))
        return pd.DataFrame({**keys, "metric": whole.metric, **averages})

    def configs(self) -> pd.DataFrame:
        """Returns each config's means over all seeds, and whether it is on its method's front."""
        final, learning = (it.grid.merit().mean(axis=1).round(12) for it in self.contests[:2])
        methods = np.repeat(list(self.grid.methods), list(self.grid.budgets.values()))
        sign = self.matrices.grid.sign
        columns = {"setting": self.grid.setting, "method": methods}
        columns |= {"metric": f"test_{self.matrices.kind}", "learning": sign * learning}
        columns |= {"final_average": sign * final}
        points = np.column_stack([learning, final])
        front = np.concatenate([_on_front(points[span]) for span in self.grid.methods.values()])
        table = pd.DataFrame({**columns, "on_front": front})
        return table.join(self.grid.configs.drop(columns="parameters"))

    def claims(self) -> str:
        """Says who retains more or less than the reference, and how well they learn beside that."""
        reference, final, learning = self.reference, *self.matrices.measures[:2]
        if len(self.grid.contenders) == 1:
            end, start = self.scores.loc[self.scores["method"] == reference, "score"].iloc[:2]
            return (
                f"The {self.measure} of {reference} is {start:.3f} on a task just "
                f"learned, and {end:.3f} on the same tasks at the end."
            )
        rows = self.differences[self.differences["method"].isin(self.grid.contenders)]
        rows = rows.pivot(index=["about", "method"], columns="metric", values="verdict")
        sentences, keys = [], [final.name, learning.name, "about"]
        for _, alike in rows.reset_index().groupby(keys):
            retains, learns, about = alike[keys].iloc[0]
            parts = [it for it in (_LEARNS.get(learns), _RETAINS.get(retains)) if it]
            does = (" and " if learns == retains else " but ").join(parts)
            if does := does.format(s="s" * (len(alike) == 1)):
                sentences.append(
                    f"{listing(alike['method'])} {does} than {reference}{verdicts.scope(about)}."
                )
        if (undecided := rows[final.name] == UNDECIDED).any():
            who = listing(sorted(rows.index.get_level_values("method")[undecided]))
            who = "any method" if undecided.all() and len(rows) > 1 else who
            sentences.append(
                f"The data cannot tell the retention of {who} from that of {reference}."
            )
        return " ".join(sentences)

    def scope(self) -> list[str]:
        """Says what the configs were chosen on, and whether the tasks are a sample."""
        chosen = self.grid.tuned or self.grid.searches.selection is not None
        sentences = [f"Configs were chosen on {spoken(self.grid.criterion.selector)}."]
        sample, tasks = self.matrices.sample, self.matrices.grid.tasks
        sampled = [f"Each seed scores a random sample of {sample} of the {tasks:,} tasks."]
        return sentences * bool(chosen) + sampled * (sample < tasks)

    def notes(self) -> list[str]:
        lost = not np.isfinite(self.matrices.measures[1].scores).all()
        return [
            f"{self.grid.setting}: in learning, backward transfer and forgetting, a diverged trial "
            "has the worst value of any trial. The matrix leaves it out from then on."
        ] * lost


def _on_front(points: Float[np.ndarray, "config 2"]) -> Bool[np.ndarray, " config"]:
    """Marks the Pareto front: the rows that no other row dominates."""
    leads = points[None] - points[:, None]
    passed = (leads.min(axis=-1) >= 0) & (leads.max(axis=-1) > 0)
    return passed.sum(axis=1) == 0


def _within(table: pd.DataFrame, limits: Limits) -> pd.DataFrame:
    ends = table.filter(regex="(low|high)$")
    return table.assign(**{str(name): ends[name].clip(*limits) for name in ends})


def _printed(brief: Brief, settings: Sequence[_Setting]) -> dict[str, Any]:
    meaning = f"final {' or '.join(sorted({it.measure for it in settings}))} on all tasks"
    if not (compared := [it for it in settings if len(it.grid.contenders) > 1]):
        scores = pd.concat(it.of_final(it.scores) for it in settings)
        scores = scores.rename(columns={"ci_low": "low", "ci_high": "high"})
        short = standings.ALONE.format(brief.who(it.reference for it in settings))
        return {"short": short, **brief.estimates(scores, "score", meaning, sign="")}
    rows = pd.concat((it.of_final(it.differences) for it in compared), ignore_index=True)
    learning = pd.concat(
        it.differences[it.differences["metric"] == it.matrices.measures[1].name] for it in compared
    )
    trades = (rows["verdict"] == "worse") & (learning["verdict"].to_numpy() == "better")
    other = brief.who(rows["against"])
    found = rows.assign(verdict=rows["verdict"].mask(trades, "trades"))
    short = brief.finding(found, _CLAIMS, "{who} retains more or less than {other}", other=other)
    return {
        "short": short,
        **brief.estimates(rows, "difference", f"{meaning}, minus that of {other}"),
    }


def _advice(settings: Sequence[_Setting]) -> str:
    metric = settings[0].matrices.grid.metric
    if any(it.grid.tuned and not schema.is_retained(it.grid.metric) for it in settings):
        return f"Next: to choose configs for retention, add metric={metric}"
    if any(UNDECIDED in {*verdicts.against_reference(it.final)["verdict"]} for it in settings):
        return f"Next: to settle what is unclear, add search=settle metric={metric}"
    return "Next: study=probe asks whether the networks can still learn."


def _plots(
    sweep: Sweep, tables: dict[str, pd.DataFrame], settings: Sequence[_Setting]
) -> dict[str, Plot]:
    score = " or ".join(sorted({it.measure for it in settings}))
    sampled = " Each seed scores a random sample of the tasks." * any(
        it.matrices.sample < it.matrices.grid.tasks for it in settings
    )
    plots = {
        "front": Plot(
            f"The mean {score} on all tasks at the end, against that on a task just learned. A "
            "point is a config, averaged over all seeds. Filled: its method's Pareto front. Of the "
            f"other configs, the half that learns best is shown.{sampled}",
            partial(retention.fronts, sweep, tables["configs"]),
        ),
        "matrix": Plot(
            f"The {score} on each task after training on each task. {HELD_OUT}{sampled}",
            partial(retention.matrices, sweep, tables["matrix"]),
        ),
        "curves": Plot(
            f"The mean {score} on the tasks so far. {HELD_OUT} Intervals: 95% over seeds.{sampled}",
            partial(
                lines.by_method,
                sweep,
                tables["curves"],
                "task",
                {"average": f"Average {score}"},
            ),
        ),
    }
    if len(tables["differences"]):
        plots["differences"] = Plot(
            "Differences between tuned methods, on held-out seeds. Bars: 95% intervals over seeds "
            f"and draws of the configs. Filled: holds after Holm's correction.{sampled}",
            partial(dots.differences, sweep, tables["differences"]),
        )
    return plots
