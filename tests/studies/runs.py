"""A small table of runs, which tests rewrite as other programs would export it."""

import numpy as np
import pandas as pd

RUNS = pd.DataFrame(
    [
        (method, lr, seed, round(base - lr + 0.001 * seed, 4))
        for method, base in (("sgd", 0.6), ("ours", 0.8))
        for lr in (0.01, 0.1)
        for seed in range(3)
    ],
    columns=["method", "hp.lr", "seed", "test_accuracy"],
)
MEANS = {
    ("ours", "lr=0.01"): 0.791,
    ("ours", "lr=0.1"): 0.701,
    ("sgd", "lr=0.01"): 0.591,
    ("sgd", "lr=0.1"): 0.501,
}
METHOD, LR, SEED, SCORE = (RUNS[name] for name in RUNS)
UNIQUE = np.random.default_rng(0).random(len(RUNS))


def means(table, metric="test_accuracy"):
    return table.groupby(["method", "config"])[metric].mean().round(6).to_dict()


def notes(table):
    return " ".join(table.attrs["notes"])
