"""Addressed randomness: every draw is a function of (seed, purpose, step or task).

Nothing is threaded from draw to draw, so a trial is the same whatever it is packed with and
wherever it was interrupted, and all configs of a seed share one draw.
"""

import zlib

import jax
import numpy as np
from jaxtyping import ArrayLike, Int, PRNGKeyArray

from core.threefry import THREEFRY


def device_key(seed: Int[ArrayLike, ""], purpose: str, index: Int[ArrayLike, ""]) -> PRNGKeyArray:
    """The key of a draw inside a compiled program."""
    key = jax.random.key(seed, impl=THREEFRY)
    return jax.random.fold_in(jax.random.fold_in(key, _number(purpose)), index)


def host_generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """The generator of a draw on the host."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(_number(purpose), *indices))
    )


def _number(purpose: str) -> int:
    return zlib.crc32(purpose.encode()) >> 1
