"""The error for wrong input from the user."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The error for wrong input from the user. Its message names the cause and the fix."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """Returns the error for a name that is not among `valid`. It suggests the closest match."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")
