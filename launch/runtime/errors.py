"""Failures that a launch recovers from."""

import jax

from core.errors import InputError


class LeaseExpired(Exception):
    """A claim was not renewed in time, so another launch may have taken it over."""


def out_of_memory(error: BaseException) -> bool:
    """Returns whether an error means that a device or the host could not allocate an array."""
    if isinstance(error, InputError):
        return False
    # On a CPU, XLA calls some of these failures INTERNAL.
    reported = "RESOURCE_EXHAUSTED" in str(error) or "out of memory" in str(error).lower()
    from_jax = isinstance(error, jax.errors.JaxRuntimeError | ValueError)
    return isinstance(error, MemoryError) or (from_jax and reported)
