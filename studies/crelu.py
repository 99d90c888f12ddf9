"""Does CReLU gain from its activation, or from its extra parameters? Section D.6 of the paper."""

from functools import partial

import pandas as pd

from studies.figures import dots
from studies.report.report import Plot, Report, stacked
from studies.resampling.contest import Contest, contests
from studies.table.grid import Grid
from studies.table.sweep import Results, Sweep, shortfall
from studies.wording import spoken

__all__ = ["run"]

_WIDE, _MATCHED = "crelu", "crelu_matched"


def run(results: Results, *, draws: int = 1000, seed: int = 0) -> Report:
    """The comparison of methods with parameter counts, and CReLU against its narrower self."""
    sweep = Sweep.of(results)
    grids, notes = sweep.grids_for("crelu", _lacks)
    held = contests(grids, draws, seed)
    sizes = pd.concat(map(_sizes, grids))
    scores = stacked(contest.scores() for contest in held).merge(sizes, how="left")
    differences = stacked(_differences(contest, len(grids)) for contest in held)
    tested = differences[differences["metric"] != "train_accuracy"]
    return Report(
        name="crelu",
        question="Does CReLU gain from its activation, or from its extra parameters?",
        findings={str(name): _finding(rows, sizes) for name, rows in tested.groupby("setting")},
        summary=tested[["setting", "method", "against", "difference", "verdict"]],
        tables={"scores": scores, "differences": differences},
        plots={
            "scores": Plot(
                "The paper's Figure 17: the comparison with crelu_matched, a CReLU network "
                "narrowed to the parameter count of the others. Bars: spread over splits.",
                partial(dots.scores, sweep, scores),
            )
        },
        notes=notes,
    )


def _lacks(grid: Grid) -> str | None:
    if _MATCHED not in grid.methods:
        return f"the method {_MATCHED}, which study=crelu trains"
    return shortfall(grid, seeds=2, methods=2)


def _sizes(grid: Grid) -> pd.DataFrame:
    counts = pd.to_numeric(grid.configs["parameters"], errors="coerce")
    largest = pd.Series([counts.iloc[span].max() for span in grid.methods.values()], dtype=float)
    columns = {"method": list(grid.methods), "parameters": largest.round().astype("Int64")}
    return pd.DataFrame({"setting": grid.setting, **columns})


def _differences(contest: Contest, settings: int) -> pd.DataFrame:
    methods, baseline = contest.grid.methods, contest.baseline or ""
    wanted = [(_WIDE, _MATCHED), (_MATCHED, baseline), (_WIDE, baseline)]
    pairs = [pair for pair in wanted if set(pair) <= set(methods)]
    return contest.judge(pairs or [(_MATCHED, m) for m in methods if m != _MATCHED], settings)


def _finding(rows: pd.DataFrame, sizes: pd.DataFrame) -> str:
    counts = sizes[sizes["setting"] == rows["setting"].iloc[0]].dropna()
    counted = {
        m: f"{m} ({n:,} parameters)"
        for m, n in zip(counts["method"], counts["parameters"], strict=True)
    }
    sentences = []
    for row in rows.to_dict("records"):
        # A count is given where its method is first named.
        first, second = (counted.pop(row[side], row[side]) for side in ("method", "against"))
        claim = (
            f"The data cannot tell {first} from {second}"
            if row["verdict"] == "cannot tell"
            else f"{first} is {row['verdict']} than {second}"
        )
        sentences.append(
            f"{claim}: {row['difference']:+.4f} in {spoken(row['metric'])} (95% interval "
            f"{row['low']:+.4f} to {row['high']:+.4f})."
        )
    return " ".join(sentences)
