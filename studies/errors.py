"""Errors for input that the user can correct."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Raised when an argument, a file or a table is wrong. The message names the cause and fix."""


class CannotAnswerError(InputError):
    """Raised when a table is valid, but lacks something that one study needs."""


def suggestion(name: object, valid: Iterable[str]) -> str:
    """The end of a message about a misspelt name: the nearest valid one, then all of them."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}Choose from: {', '.join(names)}."
