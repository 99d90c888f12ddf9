"""Turns a decoder's failure into a message that names the file."""

import contextlib
from collections.abc import Iterator

from core.errors import InputError


@contextlib.contextmanager
def reading(file: object, kind: str, fix: str) -> Iterator[None]:
    """Report any failure to decode `file`, which should be `kind`, as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(
            f"Cannot read {error.filename or file}: permission denied. Make it readable."
        ) from error
    except MemoryError as error:
        raise InputError(
            f"{file} does not fit in memory. If it really is that large, use fewer or smaller "
            f"examples; otherwise it is damaged. {fix}"
        ) from error
    # Given damaged bytes, zlib, tarfile, pickle, NumPy, Pillow and Arrow raise almost any type.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__
        raise InputError(f"Cannot read {file} as {kind}: {cause}. {fix}") from error
