"""Ranks, and how far two rankings agree, for many rankings at once."""

import numpy as np
from jaxtyping import Float, Int


def ranks(scores: Float[np.ndarray, "*batch item"]) -> Float[np.ndarray, "*batch item"]:
    """1 for the highest score. Ties share their mean rank."""
    above, below = (_count_below(side).astype(float) for side in (-scores, scores))
    return (above + scores.shape[-1] - below + 1) / 2


def kendall_tau(
    first: Float[np.ndarray, "*batch item"], second: Float[np.ndarray, "*batch item"]
) -> Float[np.ndarray, "*batch"]:
    """Kendall's tau-b along the last axis; 0 where one side ties everything.

    SciPy takes one pair of rankings at a time, and a study compares millions.
    """
    below = [_count_below(first), _count_below(second)]
    # An item makes an untied pair with each item below it.
    untied = np.sqrt(below[0].sum(axis=-1, dtype=float) * below[1].sum(axis=-1, dtype=float))
    x, y = (np.moveaxis(side, -1, 0).copy() for side in np.broadcast_arrays(*below))
    balance = np.zeros_like(x)
    for gap in range(1, len(x)):
        balance[gap:] += np.sign(x[gap:] - x[:-gap]) * np.sign(y[gap:] - y[:-gap])
    return balance.sum(axis=0) / np.maximum(untied, 1)


def _count_below(scores: Float[np.ndarray, "*batch item"]) -> Int[np.ndarray, "*batch item"]:
    items = scores.shape[-1]
    order = np.argsort(scores, axis=-1)
    rises = np.diff(np.take_along_axis(scores, order, -1), prepend=-np.inf) > 0
    places = np.arange(items, dtype=np.min_scalar_type(-items - 1))  # narrow types compare faster
    below = np.empty(scores.shape, places.dtype)
    np.put_along_axis(below, order, np.maximum.accumulate(places * rises, axis=-1), -1)
    return below
