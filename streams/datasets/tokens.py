"""A sequence of tokens, in memory or in files that may be larger than it."""

import dataclasses
import functools
import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from streams.datasets.damage import reading

_FIX = "Give uint16 tokens in a .bin file, as nanoGPT writes them, or whole numbers in a .npy file."
_CHUNK = 2**22
_ROWS_PER_MAPPING = 256


@dataclasses.dataclass(frozen=True)
class TokenFile:
    """Tokens on disk. Each read maps the file anew, so that the pages it touched are given back."""

    path: Path
    dtype: np.dtype
    offset: int
    length: int

    @classmethod
    def open(cls, path: Path) -> "TokenFile":
        """Describes a `.bin` file of uint16, or a `.npy` file of one axis of whole numbers."""
        with reading(path, "tokens", _FIX):
            if not os.path.getsize(path):
                raise ValueError("it is empty")
            if path.suffix.lower() == ".npy":
                found = np.lib.format.open_memmap(path, "r")
            else:
                found = np.memmap(path, "<u2", "r")
                # The upper halves of 32-bit tokens would be taken for every second token.
                lower, upper = found[:_CHUNK:2], found[1:_CHUNK:2]
                if len(upper) and upper.max() < 4 and lower.max() >= 16:
                    raise ValueError("every second token is near 0, as if they had 32 bits")
            if found.ndim != 1 or found.dtype.kind not in "iu":
                raise ValueError(f"it holds {found.dtype} of shape {found.shape}")
        return cls(path, found.dtype, found.offset, len(found))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, where: Any) -> Int[np.ndarray, "..."]:
        with reading(self.path, "tokens", "Leave the file in place while a launch reads it."):
            return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.length)[where])


Piece = np.ndarray | TokenFile


@dataclasses.dataclass(frozen=True, eq=False)
class Tokens:
    """Positions `start` to `stop` of some arrays or files, taken end to end."""

    pieces: tuple[Piece, ...]
    start: int
    stop: int

    @classmethod
    def of(cls, pieces: Sequence[Piece]) -> "Tokens":
        """Returns all the tokens of the pieces."""
        return cls(tuple(pieces), 0, sum(map(len, pieces)))

    def __len__(self) -> int:
        return self.stop - self.start

    def cut(self, count: int) -> tuple["Tokens", "Tokens"]:
        """Returns the first `count` tokens and the rest. It reads nothing."""
        at = min(self.start + count, self.stop)
        return Tokens(self.pieces, self.start, at), Tokens(self.pieces, at, self.stop)

    def rows(self, starts: Int[np.ndarray, " rows"], length: int) -> Int[np.ndarray, "rows length"]:
        """Returns the `length` tokens from each of these positions on."""
        found, edges = np.empty((len(starts), length), np.int32), self._edges
        for first in range(0, len(starts), _ROWS_PER_MAPPING):
            some = slice(first, first + _ROWS_PER_MAPPING)
            positions = self.start + starts[some, None].astype(np.int64) + np.arange(length)
            owners = edges.searchsorted(positions, "right") - 1
            for owner in np.flatnonzero(np.bincount(owners.ravel())):
                own = owners == owner
                found[some][own] = self.pieces[owner][positions[own] - edges[owner]]
        return found

    def chunks(self) -> Iterator[Int[np.ndarray, " tokens"]]:
        """Yields all tokens in order, a few million at a time."""
        for piece, edge in zip(self.pieces, self._edges, strict=False):
            stop = min(self.stop - edge, len(piece))
            for first in range(max(self.start - edge, 0), stop, _CHUNK):
                yield piece[first : min(first + _CHUNK, stop)]

    @functools.cached_property
    def summary(self) -> tuple[str, int, int]:
        """A hash of the tokens, their minimum (or 0 if that is lower) and their maximum."""
        digest, smallest, largest = hashlib.sha256(), 0, 0
        for chunk in self.chunks():
            digest.update(np.ascontiguousarray(chunk).data)
            smallest, largest = min(smallest, int(chunk.min())), max(largest, int(chunk.max()))
        return digest.hexdigest(), smallest, largest

    @functools.cached_property
    def _edges(self) -> Int[np.ndarray, " edges"]:
        return np.cumsum([0, *map(len, self.pieces)])


def holds_tokens(path: Path) -> bool:
    """Returns whether a file is named as one of tokens."""
    return path.suffix.lower() in (".bin", ".npy")


def declared_vocabulary(folder: Path) -> int | None:
    """Returns the `vocab_size` in the `meta.pkl` that nanoGPT may write beside its tokens."""
    if not (path := folder / "meta.pkl").is_file():
        return None
    with reading(path, "nanoGPT's description", "Write it again, or remove it."):
        with path.open("rb") as file:
            size = _PlainValues(file).load().get("vocab_size")
        return size and int(size)


class _PlainValues(pickle.Unpickler):
    """Imports nothing, so a pickle cannot run code."""

    def find_class(self, module: str, name: str, /) -> Any:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
