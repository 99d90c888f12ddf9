"""Cuts a setting's rows down to a complete block: every config on every seed and task.

Nothing is imputed. A filled-in score would carry what selection saw into what is reported.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from studies.wording import count, listing

_MISSING = -1


def complete_block(
    rows: pd.DataFrame, notes: list[str]
) -> tuple[Int[np.ndarray, "config seed task"], pd.DataFrame]:
    """The index of the row for each config, seed and task, and each config's method and label.

    `rows` are those that have a score. What had to be left out is added to `notes`. If that is most
    of them, the block is empty: the rest would answer for a different experiment.
    """
    config = rows.groupby(["method", "config"]).ngroup().to_numpy()
    configs = rows[["method", "config"]].iloc[np.unique(config, return_index=True)[1]]
    configs = configs.reset_index(drop=True)
    seed, seeds = pd.factorize(rows["seed"], sort=True)
    trials, trial = np.unique(config * len(seeds) + seed, return_inverse=True)
    trial_config, trial_seed = np.divmod(trials, len(seeds))
    method = pd.factorize(configs["method"])[0]

    by_trial = _rows_by_trial(rows, trial, notes)
    whole = (by_trial != _MISSING).all(axis=1) & (by_trial.shape[1] > 0)
    if not whole.any():
        return np.empty((0, 0, 0), int), configs[:0]
    if not whole.all():
        first = int(np.argmin(whole))
        notes.append(
            f"left out {count(int((~whole).sum()), 'trial')} with no score on some tasks, such as "
            f"{_names(configs.iloc[[trial_config[first]]])[0]}, seed {seeds[trial_seed[first]]}."
        )
    by_trial, trial_config, trial_seed = by_trial[whole], trial_config[whole], trial_seed[whole]

    if not _seeds_are_shared(trial_config, trial_seed, method):
        notes.append(
            "the trials do not share their seeds, so each config's seeds are matched in the order "
            "of their labels. Differences between methods are noisier than with shared seeds."
        )
        trial_seed = pd.Series(trial_seed).groupby(trial_config).cumcount().to_numpy()
        seeds = pd.Index([f"number {n + 1}" for n in range(trial_seed.max() + 1)])
    slot = np.full((len(configs), len(seeds)), _MISSING)
    slot[trial_config, trial_seed] = np.arange(len(by_trial))
    present = slot != _MISSING
    kept_seeds = _best_seeds(present, method)
    kept = np.asarray(present[:, kept_seeds].all(axis=1))
    if not kept_seeds.all():
        notes.append(
            f"left out seed {listing(seeds[~kept_seeds])}, which not every config has, so that all "
            f"are compared on the same {count(int(kept_seeds.sum()), 'seed')}."
        )
    if not kept.all():
        lacking = [
            f"{name} lacks seed {listing(seeds[kept_seeds & ~has], most=3)}"
            for name, has in zip(_names(configs[~kept]), present[~kept], strict=True)
        ]
        notes.append(
            f"left out {count(len(lacking), 'config')}, so that all are compared on the same "
            f"seeds: {listing(lacking, most=3)}."
        )
    block = by_trial[slot[kept][:, kept_seeds]]
    if 2 * block.size < len(rows):
        notes.append(
            f"only {block.size:,} of its {count(len(rows), 'row')} belong to configs with the same "
            "seeds and tasks, so nothing is concluded from them. Run the missing trials, or keep "
            "only the configs, seeds and tasks that you mean to compare."
        )
        return np.empty((0, 0, 0), int), configs[:0]
    return block, configs[kept].reset_index(drop=True)


def _rows_by_trial(
    rows: pd.DataFrame, trial: Int[np.ndarray, " row"], notes: list[str]
) -> Int[np.ndarray, "trial task"]:
    """Row indices, on the tasks that most trials have."""
    task, tasks = pd.factorize(rows["task"], sort=True)
    # A diverged trial is often not logged to its end. Its last row stands for the rest.
    last = pd.Series(task).groupby(trial).idxmax().to_numpy()
    stopped = np.flatnonzero(rows["diverged"].to_numpy()[last] & (task[last] < len(tasks) - 1))
    ended = np.bincount(task[last[stopped]] + 1, minlength=len(tasks)).cumsum()
    common = 2 * (np.bincount(task) + ended) > len(last)
    if not common.all():
        notes.append(
            f"left out task {listing(tasks[~common])} (counted from 0), which half of the trials "
            "or more lack."
        )
    column = np.cumsum(common) - 1
    by_trial = np.full((len(last), common.sum()), _MISSING)
    used = common[task]
    by_trial[trial[used], column[task[used]]] = rows.index[used]
    for index in stopped:
        by_trial[index, column[task[last[index]]] + 1 :] = rows.index[last[index]]
    return by_trial


def _seeds_are_shared(
    config: Int[np.ndarray, " trial"],
    seed: Int[np.ndarray, " trial"],
    method: Int[np.ndarray, " config"],
) -> bool:
    """False where each method, or each trial, was given seeds of its own."""
    methods_per_seed = pd.Series(method[config]).groupby(seed).nunique()
    everywhere = (methods_per_seed == len(np.unique(method[config]))).any()
    return bool(everywhere) and (len(np.unique(seed)) < len(seed) or len(np.unique(config)) == 1)


def _best_seeds(
    present: Bool[np.ndarray, "config seed"], method: Int[np.ndarray, " config"]
) -> Bool[np.ndarray, " seed"]:
    """The seeds that keep two seeds if possible, then most methods, then most trials."""
    by_method = np.stack([present[method == index].any(axis=0) for index in np.unique(method)])
    common = [present[present.any(axis=1)].all(axis=0), by_method.all(axis=0)]
    candidates = np.unique(np.vstack([present, *common]), axis=0)

    def worth(seeds: Bool[np.ndarray, " seed"]) -> tuple[int, ...]:
        kept = present[:, seeds].all(axis=1)
        trials = kept.sum() * seeds.sum()
        return trials > 0, seeds.sum() > 1, len(np.unique(method[kept])), trials, seeds.sum()

    return max(candidates, key=worth)


def _names(configs: pd.DataFrame) -> list[str]:
    return [f"{method}/{config}" for method, config in configs.itertuples(index=False)]
