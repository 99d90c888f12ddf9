"""Random keys and generators, each a function of the seed, a purpose, and a step or task.

No generator state is carried along, so a trial is the same whatever it is packed with and wherever
it was interrupted, and all configs of a seed get the same random numbers.
"""

import zlib
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray, PyTree, UInt32

from core.threefry import THREEFRY


def device_key(seed: Int[ArrayLike, ""], purpose: str, index: Int[ArrayLike, ""]) -> PRNGKeyArray:
    """Derives a JAX random key. In a method's hook, `Step.key` supplies the seed and the step.

    Args:
        seed: The trial's seed. It may be traced.
        purpose: Any name, such as `"noise"`. Different names give independent keys.
        index: A step or a task. It may be traced.

    Returns:
        A key that depends on these three alone.
    """
    key = jax.random.key(seed, impl=THREEFRY)
    return jax.random.fold_in(jax.random.fold_in(key, _number(purpose)), index)


def host_generator(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Returns a NumPy generator that depends on the arguments alone."""
    return np.random.default_rng(
        np.random.SeedSequence(seed, spawn_key=(_number(purpose), *indices))
    )


class _SealedKey(eqx.Module):
    words: UInt32[Array, "..."]
    generator: Any = eqx.field(static=True)


def seal_keys(tree: PyTree) -> PyTree:
    """The tree with its keys as plain integers, which NumPy and a checkpoint can hold."""

    def seal(leaf: Any) -> Any:
        if not jnp.issubdtype(getattr(leaf, "dtype", int), jax.dtypes.prng_key):
            return leaf
        return _SealedKey(jax.random.key_data(leaf), jax.random.key_impl(leaf))

    return jax.tree.map(seal, tree)


def unseal_keys(tree: PyTree) -> PyTree:
    """The inverse of `seal_keys`."""

    def unseal(node: Any) -> Any:
        sealed = isinstance(node, _SealedKey)
        return jax.random.wrap_key_data(node.words, impl=node.generator) if sealed else node

    return jax.tree.map(unseal, tree, is_leaf=lambda node: isinstance(node, _SealedKey))


def _number(purpose: str) -> int:
    return zlib.crc32(purpose.encode()) >> 1
