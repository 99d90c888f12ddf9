"""python docs/results/replay_race.py: the race on the small sweep, and at the paper's size."""

from pathlib import Path

import numpy as np
import pandas as pd

import studies
from launch.settings.presets.design import METHODS

CONFIGS, SEEDS = 40, 20


def enlarged(rows, random):
    """A synthetic table of one setting and method, with the spread of these real rows.

    A config has a real config's mean curve, moved by about the gap between neighbouring real
    configs. Each of its trials adds that config's own deviation on a random seed, with either sign.
    """
    first, shape = rows.iloc[0], rows[["config", "seed", "task"]].nunique()
    real = rows.sort_values(["config", "seed", "task"])["test_accuracy"].to_numpy().reshape(shape)
    means = real.mean(axis=1, keepdims=True)
    # What a seed does to all configs alike changes no ranking.
    deviations = real - means - (real - means).mean(axis=0)
    deviations *= np.sqrt(shape["seed"] / (shape["seed"] - 1))
    scores = means[:, 0, -1] if first["score_rule"] == "final" else means.mean(axis=(1, 2))
    gap = np.median(np.diff(np.sort(scores)))
    parents = random.integers(shape["config"], size=CONFIGS)
    noise = deviations[parents[:, None], random.integers(shape["seed"], size=(CONFIGS, SEEDS))]
    signs = random.choice([-1, 1], (CONFIGS, SEEDS, 1))
    curves = means[parents] + random.normal(0, gap, (CONFIGS, 1, 1)) + signs * noise
    keys = dict(
        zip(["config", "seed", "task"], np.indices(curves.shape).reshape(3, -1), strict=True)
    )
    same = first[["setting", "method", "score_rule"]].to_dict()
    return pd.DataFrame(same | keys | {"test_accuracy": curves.clip(0, 1).ravel()})


small = studies.load(Path(__file__).with_name("small.parquet"))
small, random = small[small["method"].isin(METHODS)], np.random.default_rng(0)
large = pd.concat(enlarged(rows, random) for _, rows in small.groupby(["setting", "method"]))
for title, table in (("The small sweep", small), ("Synthetic, at the paper's size", large)):
    rows = studies.budget.run(table).tables["regret"].query("method == 'all'")
    means = rows.set_index(["search", "setting"])
    shown = {
        "race's share of steps": means["cost_share"]["race"] / means["cost_share"]["full"],
        "regret": means["regret"]["race"],
        "regret with one seed": means["regret"]["seeds=1"],
    }
    print(title, pd.DataFrame(shown).round(4).to_string(), sep="\n")
