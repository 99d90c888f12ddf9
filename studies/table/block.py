"""Cuts a setting's rows down to a complete block: every config on every seed and task.

Nothing is imputed. A filled-in score would carry what selection saw into what is reported.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from studies.text.wording import count, listing

_MISSING = -1

Block = tuple[Int[np.ndarray, "config seed task"], pd.DataFrame]


def complete_block(rows: pd.DataFrame, notes: list[str]) -> Block:
    """The index of the row for each config, seed and task, and each config's method and label.

    `rows` are those that have a score. What had to be left out is added to `notes`. If that is most
    of them, the block is empty: the rest would answer for a different experiment.
    """
    config = rows.groupby(["method", "config"]).ngroup().to_numpy()
    seed, seeds = pd.factorize(rows["seed"], sort=True)
    _, first, trial = np.unique(config * len(seeds) + seed, return_index=True, return_inverse=True)
    trials = rows[["method", "config", "seed"]].iloc[first]
    by_trial, tasks = _rows_by_trial(rows, trial, notes)
    final = bool((rows["score_rule"].head(1) == "final").any())
    empty = np.empty((0, 0, 0), int), trials[["method", "config"]][:0]

    # Leaving out tasks, and not the trials that lack them, may save a method or more of the rows.
    options = []
    for kept in _task_choices(by_trial != _MISSING, trials["method"]):
        lost = f"left out task {listing(tasks[~kept])} (counted from 0), which some trials lack."
        found = [] if kept.all() else [lost]
        block, configs = _on_shared_seeds(by_trial[:, kept], trials, found)
        last, used = tasks[kept].max(), block.size
        if final:  # Only the last task is scored, so gaps before it lose nothing.
            used = (rows["task"] <= last).sum() * block[..., 0].size // len(trials)
        worth = 2 * used >= len(rows), block.shape[1] > 1, configs["method"].nunique(), last, used
        options.append((worth, (block, configs), found))
    if not options:
        return empty
    (*_, used), best, found = max(options, key=lambda option: option[0])
    notes += found
    if 2 * used < len(rows):
        notes.append(
            f"only {used:,} of its {count(len(rows), 'row')} belong to configs with the same "
            "seeds and tasks, so nothing is concluded from them. Run the missing trials, or keep "
            "only the configs, seeds and tasks that you mean to compare."
        )
        return empty
    return best


def _task_choices(
    scored: Bool[np.ndarray, "trial task"], method: pd.Series
) -> list[Bool[np.ndarray, " task"]]:
    """Returns masks of tasks to keep: all, and those without a gap up to each possible end.

    The ends are the last task, and the last that half, or all, of every method's trials have.
    """
    shares = pd.DataFrame(scored).groupby(method.to_numpy()).mean().min().to_numpy()
    ends = {end for least in (0, 0.5, 1) for end in np.flatnonzero(shares >= least)[-1:]}
    cut = [scored[scored[:, end]].all(axis=0) & (np.arange(len(shares)) <= end) for end in ends]
    whole = [np.ones(len(shares), bool)] if scored.all(axis=1).any() and scored.size else []
    return whole + [kept for kept in cut if not kept.all()]


def _on_shared_seeds(
    by_trial: Int[np.ndarray, "trial task"], trials: pd.DataFrame, notes: list[str]
) -> Block:
    """The block of the trials that have all these tasks."""
    trial_config = trials.groupby(["method", "config"]).ngroup().to_numpy()
    configs = trials[["method", "config"]].drop_duplicates().reset_index(drop=True)
    trial_seed, seeds = pd.factorize(trials["seed"], sort=True)
    method = pd.factorize(configs["method"])[0]
    whole = (by_trial != _MISSING).all(axis=1)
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
    return by_trial[slot[kept][:, kept_seeds]], configs[kept].reset_index(drop=True)


def _rows_by_trial(
    rows: pd.DataFrame, trial: Int[np.ndarray, " row"], notes: list[str]
) -> tuple[Int[np.ndarray, "trial task"], pd.Index]:
    """Row indices on the tasks that most trials have, and those tasks."""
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
    return by_trial, tasks[common]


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
    """Chooses the seeds to keep: at least two if possible, then for most methods, then trials."""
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
