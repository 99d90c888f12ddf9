"""The error for input that the user can mend."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's input is wrong. The message names the cause and the fix."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is none of `valid`, with the nearest one that is."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")
