"""The claims that the studies make, each with test tables and a way to find it in a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from studies import registry
from studies.checks import earlier, tables
from studies.checks.scores import Real
from studies.errors import InputError
from studies.report.report import Report
from studies.resampling import losses
from studies.resampling.intervals import LEVEL
from studies.table.grid import ALL, Grid
from studies.table.sweep import Results, Sweep

_COLUMNS = ("train_accuracy", "test_accuracy", "online_accuracy")


@dataclass(frozen=True)
class Claim:
    """One thing that a study may say.

    Attributes:
        build: Makes a table from real scores, in which the claim is true or false.
        made: Whether a report's tables hold the claim. Its sentences are made from those.
    """

    study: str
    name: str
    build: Callable[[Real, bool], pd.DataFrame]
    made: Callable[[Report], bool]

    def rate(self, grids: Sequence[Grid], true: bool, repeats: int, seed: int = 0) -> float:
        """Returns how often the study errs: it misses the `true` claim, or makes the false one."""
        random, errors = np.random.default_rng([seed, true]), 0
        for _ in range(repeats):
            grid = grids[int(random.integers(len(grids)))]
            real = Real(grid, str(random.choice(list(grid.tuned))), random)
            report = registry.module(self.study).run(self.build(real, true), draws=200)
            errors += self.made(report) != true
        return errors / repeats

    def rates(self, grids: Sequence[Grid], repeats: int, seed: int = 0) -> dict[str, str]:
        """Returns both rates as a row of text."""
        false, missed = (f"{self.rate(grids, true, repeats, seed):.0%}" for true in (False, True))
        return {"Study": f"`{self.study}`", "Claim": self.name, "False": false, "Missed": missed}


def real_grids(results: Results) -> list[Grid]:
    """Returns the settings of a sweep like `preset=small`, from which the tables are built."""
    grids = [
        grid
        for grid in Sweep.of(results).grids
        if all(map(grid.has, _COLUMNS)) and {"dormant_share", "hp.beta1"} <= set(grid.table)
        if grid.seeds >= 4 and grid.tasks >= 6 and len(grid.tuned) >= 6
        if min(grid.budgets.values()) >= 10
    ]
    if not grids:
        raise InputError(
            "Calibration needs a sweep like preset=small: accuracies, diagnostics and Adam, with "
            "at least 6 methods, 10 configs, 4 seeds and 6 tasks. Give docs/results/small.parquet."
        )
    return grids


def _has(table: str, **cells: object) -> Callable[[Report], bool]:
    """A test of whether some row of a report's table has these cells. A tuple gives a choice."""

    def made(report: Report) -> bool:
        wanted = {name: it if isinstance(it, tuple) else (it,) for name, it in cells.items()}
        return bool(report.tables[table][list(wanted)].isin(wanted).all(axis="columns").any())

    return made


def _bounded(report: Report) -> bool:
    return bool(report.tables["differences"]["high"].item() < tables.SMALL_GAIN)


def _one_is_enough(name: str) -> Callable[[Report], bool]:
    def made(report: Report) -> bool:
        rows = report.tables["loss"]
        return losses.least_enough(rows, name) == dict.fromkeys(rows["method"], 1)

    return made


def _protocol_leads(report: Report) -> bool:
    return bool((report.tables["agreement"]["better_than"] != "").any())


def _estimate_leads(report: Report) -> bool:
    return (report.tables["correlations"]["p_behind_first"] >= 1 - LEVEL).sum() == 1


def _learns_but_forgets(report: Report) -> bool:
    verdicts = report.tables["differences"].set_index("metric")["verdict"]
    return (verdicts["learning_accuracy"], verdicts["final_average"]) == ("better", "worse")


_DECIDED, _TREND = ("better", "worse"), ("rises", "falls")
_DIFFERS, _LOSES = _has("differences", verdict=_DECIDED), _has("loss", verdict=losses.LOSES)
_ENOUGH = _has("shortfall", enough=True)
_MATTERS = partial(_has, "importance", method=ALL, verdict="matters")
_KNOB = partial(_has, "effects", hyperparameter="knob")
_AGAINST_BEST = _has("focus", role="best other", verdict=_DECIDED)

CLAIMS = (
    Claim("comparison", "better or worse: unpaired halves, gain 0.05", tables.halves, _DIFFERS),
    Claim("comparison", "the same: paired, on half the seeds, gain 0.02", tables.paired, _DIFFERS),
    Claim("comparison", "the same: raced halves, gain 0.05", tables.raced, _DIFFERS),
    Claim(
        "comparison",
        "the same: over three settings, gain 0.02",
        tables.three_settings,
        _has("overall", verdict=_DECIDED),
    ),
    Claim("comparison", "the same: with the seeds advised", tables.as_advised, _DIFFERS),
    Claim("comparison", "any gain is below 0.02", tables.below_the_gain, _bounded),
    Claim(
        "comparison",
        "the focus against the best of 6 others, gain 0.05",
        tables.among_equals,
        _AGAINST_BEST,
    ),
    Claim("crelu", "crelu is better or worse", tables.crelu, _DIFFERS),
    Claim(
        "protocols",
        "there is a ranking of methods",
        tables.halves,
        _has("agreement", methods_differ=True),
    ),
    Claim("protocols", "one protocol does better", tables.early_tasks_mislead, _protocol_leads),
    Claim(
        "generalization",
        "train and test correlate",
        tables.train_follows_test,
        _has("correlation", verdict=("positive", "negative")),
    ),
    Claim(
        "generalization",
        "the link differs among the best",
        tables.link_breaks_at_the_top,
        _has("correlation", verdict=("weaker", "stronger")),
    ),
    Claim("seeds", "one seed is enough", tables.one_seed_is_enough, _one_is_enough("seeds")),
    Claim("seeds", "few seeds lose", tables.few_seeds_lose, _LOSES),
    Claim("tasks", "one task is enough", tables.one_task_is_enough, _one_is_enough("tasks")),
    Claim("tasks", "few tasks lose", tables.stopping_early_loses, _LOSES),
    Claim("budget", "the race loses for a method", tables.stopping_early_loses, _LOSES),
    Claim("configs", "some number of configs is enough", tables.plateau, _ENOUGH),
    Claim("configs", "the same: 80 configs, 4 noisy seeds", tables.noisy_plateau, _ENOUGH),
    Claim(
        "importance",
        "one of Adam's values matters",
        tables.beta_matters,
        _MATTERS(hyperparameter=("beta1", "beta2", "eps")),
    ),
    Claim(
        "importance", "the learning rate matters", tables.lr_matters, _MATTERS(hyperparameter="lr")
    ),
    Claim(
        "importance",
        "the same: for the focus alone",
        tables.lr_matters_to_the_focus,
        _MATTERS(method="new", hyperparameter="lr"),
    ),
    Claim(
        "importance",
        "widen the range",
        tables.best_lr_is_the_highest,
        _has("importance", widen=True),
    ),
    Claim(
        "sensitivity",
        "a drawn value costs 0.2",
        tables.drawn_value_costs,
        _KNOB(verdict="sensitive"),
    ),
    Claim(
        "sensitivity",
        "a grid's value costs 0.02",
        tables.grid_value_costs,
        _KNOB(verdict="sensitive"),
    ),
    Claim("sensitivity", "all values are alike", tables.grid_value_is_free, _KNOB(verdict="flat")),
    Claim(
        "adaptation",
        "late tasks go better or worse",
        tables.slower_learning,
        _has("changes", verdict=_DECIDED),
    ),
    Claim(
        "retention",
        "it retains more or less, gain 0.1",
        earlier.retains_more,
        _has("differences", metric="final_average", verdict=_DECIDED),
    ),
    Claim(
        "retention",
        "it learns better but retains less",
        earlier.learning_costs,
        _learns_but_forgets,
    ),
    Claim(
        "retention",
        "backward transfer or forgetting differs",
        earlier.forgets_less,
        _has("differences", metric=("backward_transfer", "forgetting"), verdict=_DECIDED),
    ),
    Claim(
        "probe",
        "behind or ahead of a fresh network",
        earlier.behind_a_fresh_network,
        _has("gaps", verdict=("behind", "ahead")),
    ),
    Claim(
        "forgetting",
        "the score rises or falls",
        tables.steady_fall,
        _has("forgetting", verdict=_TREND),
    ),
    Claim(
        "forgetting",
        "it ends below its peak",
        tables.fall_after_a_peak,
        _has("forgetting", peak_verdict="declines"),
    ),
    Claim(
        "plasticity", "plasticity rises or falls", tables.steady_fall, _has("loss", verdict=_TREND)
    ),
    Claim(
        "plasticity",
        "it ends below its peak",
        tables.early_collapse,
        _has("loss", peak_verdict="declines"),
    ),
    Claim(
        "diagnostics",
        "the score rises or falls",
        tables.steady_fall,
        _has("changes", verdict=_TREND),
    ),
    Claim(
        "diagnostics",
        "dormant units grow",
        tables.dormancy_grows,
        _has("changes", dormancy_verdict=("grows", "grows most")),
    ),
    Claim(
        "diagnostics",
        "they grow most under one method",
        tables.dormancy_grows_most,
        _has("changes", dormancy_verdict="grows most"),
    ),
    Claim("utility", "one estimate leads", tables.one_estimate_leads, _estimate_leads),
)
