"""Online: the baseline."""

from core import Method


class Online(Method):
    """Plain training, with nothing but the shared L2 term."""
