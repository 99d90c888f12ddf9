"""The tables, columns and figures of every study. `report.json` has those of release 0.1.0."""

import json

import numpy as np
import pandas as pd

import studies

_MEASURES = (
    *studies.schema.ACCURACIES,
    *studies.schema.LOSSES,
    "plasticity",
    "dormant_share",
    "effective_rank",
    "weight_norm",
    *(f"utility_{name}" for name in ("second_order", "first_order", "squared_gradient")),
    *(f"utility_{name}" for name in ("magnitude", "random")),
)


def contents():
    methods = ["online", "crelu", "crelu_matched", "full_reset"]
    keys = ["method", "hp.lr", "seed", "task"]
    table = pd.MultiIndex.from_product([methods, [1, 2, 3], range(4), range(6)], names=keys)
    table = table.to_frame(index=False).assign(steps=10, parameters=100)
    random = np.random.default_rng(0)
    table = table.assign(**{name: random.random(len(table)) for name in _MEASURES})
    return {
        name: {
            **{f"{key}.csv": list(found.columns) for key, found in report.tables.items()},
            **{f"{key}.pdf": [] for key in report.figures},
            **{f"{key}.tex": [] for key in report.latex},
        }
        for name, report in studies.run("all", table, draws=5).items()
    }


if __name__ == "__main__":
    print(json.dumps(contents()))
