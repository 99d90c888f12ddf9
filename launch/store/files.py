"""Files on a disk or in a bucket, written so that a failure leaves what is stored as it was."""

import contextlib
import os
import pathlib
import time
import uuid
from collections.abc import Iterator

from etils import epath

from core.errors import InputError

_ABANDONED_SECONDS = 3600
_CLIENTS = ("gcsfs", "google", "aiohttp")
"""A bucket's clients have error types of their own, and are not always installed."""


def remote(path: epath.Path) -> bool:
    """Whether a path lies in a bucket."""
    return "://" in os.fspath(path)


@contextlib.contextmanager
def writing(path: epath.Path) -> Iterator[None]:
    """Turns a failure to write, such as a full disk, into a message."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not type(error).__module__.startswith(_CLIENTS):
            raise
        reason = getattr(error, "strerror", None) or error
        if remote(path) and isinstance(error, FileNotFoundError):
            reason = "there is no such bucket"
        raise InputError(
            f"Cannot write {path}: {reason}. Nothing stored is damaged. Make room or gain access "
            "and run the command again, or choose another folder with out=."
        ) from error


def write(path: epath.Path, content: bytes, durable: bool = True) -> None:
    """Writes a file that appears whole or not at all; if `durable`, even across a power cut."""
    with writing(path):
        if remote(path):  # An object appears when its upload ends.
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            with open(partial, "wb") as stream:
                stream.write(content)
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def listing(folder: epath.Path) -> list[epath.Path]:
    """A folder's entries by name, without hidden ones. A folder that is missing has none."""
    try:
        return sorted(path for path in folder.iterdir() if path.name[0] != "." and path != folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def copy(source: epath.Path, target: epath.Path) -> None:
    """Copies a file or a folder, between disks and buckets alike."""
    if source.is_dir():
        for entry in listing(source):
            copy(entry, target / entry.name)
    else:
        write(target, source.read_bytes())


def remove(path: epath.Path) -> None:
    """Deletes a file or a folder, as far as it can: what stays behind only takes room."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmtree()
        else:
            path.unlink()


def sweep_up(folder: epath.Path) -> None:
    """Deletes the files that killed launches were in the middle of writing."""
    if not remote(folder):
        for partial in pathlib.Path(folder).glob(".*.partial"):
            with contextlib.suppress(OSError):
                if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                    partial.unlink()
