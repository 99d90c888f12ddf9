"""Writes a file so that it appears whole or not at all, on a disk or in a bucket."""

import os
import re
import uuid

from etils import epath

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
"""The name of a file while it is being written. A killed process leaves it behind."""


def remote(path: epath.Path) -> bool:
    """Returns whether a path lies in a bucket."""
    return "://" in os.fspath(path)


def write(path: epath.Path, content: bytes, durable: bool = True) -> None:
    """Writes a file and the folders above it. If `durable`, it also survives a power cut."""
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
