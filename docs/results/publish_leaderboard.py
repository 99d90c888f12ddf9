"""python docs/results/publish_leaderboard.py FOLDER: ships a finished `preset=leaderboard` sweep.

It writes the tables and the figure of the manual and the package, and prints the manual's table.
"""

import sys
from pathlib import Path

import pandas as pd

import studies
from studies.report import exports, leaderboard
from studies.table.labels import Labels

HERE = Path(__file__).parent
MARKS = {"better": " ↑", "worse": " ↓", "equivalent": " =", "open": " ?"}


def cell(row):
    digits = 0 if row["metric"] == "online_return" else 3
    if row["verdict"] == "baseline":
        return f"({row['score']:.{digits}f})"
    return f"{row['difference']:+z.{digits}f}{MARKS[row['verdict']]}"


def markdown(rows, labels):
    """A row for each method, in the order of its mean place, with a control last."""
    methods = rows.groupby("method")
    table = rows.assign(cell=rows.apply(cell, axis=1)).pivot(
        index="method", columns="setting", values="cell"
    )
    table["retained_loss"] = methods["retained_loss"].mean().map("{:.1f}".format)
    for name in ("relative_flops", "relative_parameters"):
        table[name] = methods[name].max().map("{:.1f}".format)
    table = table.loc[methods["place"].mean().sort_values().index]
    lines = ([labels.method(name), *cells] for name, cells in table.iterrows())
    return "\n".join(f"| {' | '.join(line)} |" for line in [["method", *table], *lines])


if __name__ == "__main__":
    reports = studies.run("comparison", sys.argv[1])
    tables = reports["comparison"].tables
    rows = pd.DataFrame(tables["leaderboard"]).query("not shipped")
    (HERE / "leaderboard.csv").write_text(exports.csv(tables["settled"]))
    (HERE / "leaderboard.png").write_bytes(
        reports["comparison"].figures["leaderboard"].encoded("png")
    )
    Path(str(leaderboard.SHIPPED)).write_text(exports.csv(rows.drop(columns=["shipped", "place"])))
    print(markdown(rows, Labels.of(reports.sweep)))
