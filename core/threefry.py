"""JAX's default generator, Threefry-2x32 (Salmon et al., 2011), with its rounds unrolled.

The numbers are those of `jax.random.key`. On a CPU, JAX runs the rounds as a loop over whole
arrays, which is several times slower to run and to compile than one fused pass.
"""

import math

import jax
import jax.extend.random
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt, UInt32

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = np.uint32(0x1BD11BDA)

Key = UInt32[Array, "2"]
Words = UInt32[Array, "*shape"]


@jax.jit
def _hash(key: Key, counters: Words) -> tuple[Words, Words]:
    schedule = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    left, right = jnp.broadcast_to(schedule[0], counters.shape), counters + schedule[1]
    for block in range(1, 6):
        for bits in _ROTATIONS[(block - 1) % 2]:
            left = lax.add(left, right)
            high = lax.shift_left(right, np.uint32(bits))
            low = lax.shift_right_logical(right, np.uint32(32 - bits))
            right = lax.bitwise_xor(lax.bitwise_or(high, low), left)
        left = lax.add(left, schedule[block % 3])
        right = lax.add(right, lax.add(schedule[(block + 1) % 3], np.uint32(block)))
    return left, right


def word_pairs(key: PRNGKeyArray, count: int) -> tuple[Words, Words]:
    """Draws random bits at two 32-bit words per hash, where `jax.random.bits` gets one.

    Args:
        key: A Threefry key, such as `Step.key` returns.
        count: The number of pairs.

    Returns:
        Two uint32 arrays shaped `[count]`.
    """
    return _hash(jax.random.key_data(key), _counters((count,)))


def _counters(shape: tuple[int, ...]) -> Words:
    return lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)


def _seed(seed: Array) -> Key:
    return jnp.stack([jnp.uint32(0), seed.astype(jnp.uint32)])


def _split(key: Key, shape: tuple[int, ...]) -> UInt32[Array, "*shape 2"]:
    return jnp.stack(_hash(key, _counters(shape)), axis=-1)


def _fold_in(key: Key, data: ArrayLike) -> Key:
    return jnp.stack(_hash(key, jnp.asarray(data, jnp.uint32)))


def _random_bits(key: Key, width: int, shape: tuple[int, ...]) -> UInt[Array, "*shape"]:
    left, right = _hash(key, _counters(shape))
    if width == 64:
        return (left.astype(jnp.uint64) << np.uint64(32)) | right.astype(jnp.uint64)
    return (left ^ right).astype(f"uint{width}")


THREEFRY = jax.extend.random.define_prng_impl(
    key_shape=(2,),
    seed=_seed,
    split=_split,
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="unrolled_threefry",
    tag="ufry",
)
