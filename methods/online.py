"""Online: the baseline."""

from core import Method


class Online(Method):
    """The baseline: plain training, with nothing but the shared optimisers' L2 term."""
