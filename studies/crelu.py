"""Does CReLU gain from its activation, or from its extra parameters? Section D.6 of the paper."""

import itertools
from functools import partial
from typing import Any, Unpack

import pandas as pd

from studies.figures import dots
from studies.report import costs, standings, verdicts
from studies.report.brief import Brief
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest, contests
from studies.table.criterion import Analysis
from studies.table.grid import Grid
from studies.table.needs import Needs
from studies.table.sweep import Results, Sweep, shortfall
from studies.text.wording import listing

_WIDE, _MATCHED = "crelu", "crelu_matched"

NEEDS = Needs(methods=(_WIDE, _MATCHED), all_if_method=_WIDE)


def run(
    results: Results, *, draws: int = 1000, seed: int = 0, **analysis: Unpack[Analysis]
) -> Report:
    """Compares CReLU with a narrower CReLU that has the parameter count of the other methods.

    Args:
        results: A results table, or a path that `studies.load` reads.
        draws: The number of random splits of the seeds.
        seed: The seed of the resampling.
        **analysis: The keywords of `Analysis`, such as `metric` and `baseline`.

    Returns:
        A report. Table `scores` has each method's held-out score and parameter count, and
            `differences` compares `crelu`, `crelu_matched` and the baseline. The figure is
            `scores`.

    Raises:
        InputError: An argument is wrong, or no setting has `crelu_matched`, another method and 2
            seeds.
    """
    sweep = Sweep.of(results, **analysis)
    grids, notes = sweep.grids_for("crelu", _lacks)
    by_setting = contests(sweep, grids, draws, seed)
    main, held = [each[0] for each in by_setting], list(itertools.chain(*by_setting))
    sizes = costs.table(sweep, grids).reindex(columns=["setting", "method", "parameters"])
    sizes = sizes.astype({"parameters": "Int64"})
    scores = stacked(contest.scores for contest in held).merge(sizes, how="left")
    differences = stacked(map(_differences, held))
    return Report(
        name="crelu",
        question="Does CReLU gain from its activation, or from its extra parameters?",
        findings={contest.grid.setting: _finding(contest, sizes) for contest in main},
        **_printed(Brief(sweep), [_differences(it) for it in main]),
        tables={"scores": scores, "differences": differences},
        plots={
            "scores": Plot(
                "Each tuned method's held-out score, with CReLU also narrowed to the "
                "parameter count of the others (matched). Bars: 95% confidence intervals over "
                "seeds and draws of the configs.",
                partial(dots.scores, sweep, scores),
                after="Figure 17",
            )
        },
        notes=notes,
        advice=verdicts.advice(sweep, main, [_differences(contest) for contest in main]),
    )


def _lacks(grid: Grid) -> str | None:
    if _MATCHED not in grid.methods:
        return f"the method {_MATCHED}, which study=crelu trains"
    return shortfall(grid, seeds=2, methods=2)


def _differences(contest: Contest) -> pd.DataFrame:
    methods, baseline = contest.grid.methods, contest.baseline or ""
    wanted = [(_WIDE, _MATCHED), (_MATCHED, baseline), (_WIDE, baseline)]
    pairs = [pair for pair in wanted if set(pair) <= set(methods)]
    return contest.judge(pairs or [(_MATCHED, m) for m in methods if m != _MATCHED])


def _printed(brief: Brief, differences: list[pd.DataFrame]) -> dict[str, Any]:
    """Returns the printed answer from each setting's first pair, usually the two CReLUs."""
    rows = pd.concat(it[:1] for it in differences)
    method, other = brief.who(rows["method"]), brief.who(rows["against"])
    found = standings.claims(brief, rows, other)
    narrowed = " Matched means narrowed to the parameter count of the other methods."
    return {
        "short": (" ".join(found) or f"The data cannot tell {method} from {other}.") + narrowed,
        **brief.differences(rows, f"{brief.sweep.measure} of {method} minus the other method's"),
    }


def _finding(contest: Contest, sizes: pd.DataFrame) -> str:
    grid, rows = contest.grid, _differences(contest)
    sentences = [verdicts.difference(grid, row) for _, row in rows.iterrows()]
    own = sizes[(sizes["setting"] == grid.setting) & sizes["method"].isin([_WIDE, _MATCHED])]
    counts = own.dropna().sort_values("method")[["method", "parameters"]].to_numpy()
    if len(counts):
        sentences.append(f"{listing(f'{method} has {n:,} parameters' for method, n in counts)}.")
    return " ".join([*sentences, *verdicts.limits(contest, rows)])
