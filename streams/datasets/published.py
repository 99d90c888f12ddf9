"""Finds a published data set on disk, judges it by its content, and downloads it if it is missing.

A data set is a few parts, such as CIFAR-10's six batches, each with a known size and checksum.
A layout says how those parts may lie on disk: under which names, in which folders or archives,
and in which encoding. Every layout leads to the same bytes, so one check and one parser serve all.
"""

import gzip
import hashlib
import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from core.errors import InputError
from streams.datasets.damage import reading
from streams.datasets.dataset import Dataset
from streams.datasets.download import MIRROR, Download, DownloadError

_FIX = "Replace it, or delete it and run again to download it."


@dataclass(frozen=True)
class Part:
    """One file of a data set: its size, and any `algorithm:digest` that vouches for it."""

    size: int
    checksums: tuple[str, ...] = ()

    def matches(self, content: bytes) -> bool:
        return any(
            hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digest
            for algorithm, digest in (checksum.split(":") for checksum in self.checksums)
        )


@dataclass(frozen=True)
class Layout:
    """The parts' file names, gzipped or not, and where they or their archives may lie."""

    files: tuple[str, ...]
    folders: tuple[str, ...]
    archives: tuple[str, ...] = ()
    convert: Callable[[bytes], bytes] = bytes

    def places(self, root: Path) -> Iterator[Path]:
        """The folders that hold every file, and then the archives."""
        folders = [root / folder for folder in self.folders]
        for folder in folders:
            if all(_stored(folder / name) for name in self.files):
                yield folder
        for folder in folders:
            yield from filter(os.path.isfile, (folder / name for name in self.archives))


@dataclass(frozen=True)
class Publication:
    """A published data set. `twin` is another that has the same file names."""

    name: str
    title: str
    parts: tuple[Part, ...]
    layouts: tuple[Layout, ...]
    downloads: tuple[Download, ...]
    parse: Callable[[str, Sequence[bytes]], Dataset]
    twin: tuple[str, tuple[Part, ...]] | None = None

    def load(self, roots: Sequence[Path]) -> Dataset:
        """Read the first sound copy under `roots`. If there is none, download into the first."""
        twins: dict[str, None] = {}
        if dataset := self._find(roots, twins):
            return dataset
        failures: dict[str, None] = {}
        for download in self.downloads:
            try:
                download.fetch(self.name, roots[0])
            except DownloadError as error:
                failures[str(error)] = None
                continue
            if dataset := self._find(roots, twins):
                return dataset
        first = self.downloads[0]
        failed = f", and could not be downloaded ({'; '.join(failures)})" if failures else ""
        raise InputError(
            f"{self.title} is not in {' or '.join(map(str, roots))}{failed}. {''.join(twins)}"
            f"Put {', '.join(first.files)} from {first.mirrors[0]} into {roots[0] / first.folder}, "
            f"or name the folder that has it with data=DIR, or set {MIRROR} to a mirror of yours."
        )

    def _find(self, roots: Sequence[Path], twins: dict[str, None]) -> Dataset | None:
        faults = []
        for root in roots:
            for layout in self.layouts:
                for place in layout.places(root):
                    try:
                        return self._read(place, layout)
                    except _TwinError as error:
                        twins[f"{error} "] = None
                    except InputError as error:
                        faults.append(error)
        if faults:
            raise faults[0]
        return None

    def _read(self, place: Path, layout: Layout) -> Dataset:
        with reading(place, self.title, _FIX):
            files = _read_files(place, layout.files)
            contents = [self._verify(index, *file, layout) for index, file in enumerate(files)]
            del files  # Decoded pickles would otherwise be held twice while parsing.
            return self.parse(self.name, contents)

    def _verify(self, index: int, path: Path, stored: bytes, layout: Layout) -> bytes:
        part = self.parts[index]
        with reading(path, self.title, _FIX):
            unzipped = gzip.decompress(stored) if stored.startswith(b"\x1f\x8b\x08") else stored
            content = layout.convert(unzipped)
            if len(content) != part.size:
                raise ValueError(f"it holds {len(content):,} bytes in place of {part.size:,}")
            if not part.checksums or part.matches(content) or part.matches(unzipped):
                return content
            if self.twin and self.twin[1][index].matches(content):
                raise _TwinError(f"{path} belongs to {self.twin[0]}, which has the same names.")
            raise ValueError("its content differs from the published file's")


class _TwinError(InputError):
    """The file is sound but another data set's, so the search goes on."""


def _stored(path: Path) -> Path | None:
    # Unlike Path.is_file, this passes over a folder that we may not enter.
    return next(filter(os.path.isfile, (path, path.with_name(f"{path.name}.gz"))), None)


def _read_files(place: Path, names: Sequence[str]) -> list[tuple[Path, bytes]]:
    """The named files of a folder or an archive. Nothing is ever extracted to disk."""
    if place.is_dir():
        paths = [_stored(place / name) or place / name for name in names]
        return [(path, path.read_bytes()) for path in paths]

    def name_of(member: str) -> str:
        return PurePosixPath(member).name.removesuffix(".gz")

    if place.suffix in (".zip", ".npz"):
        with zipfile.ZipFile(place) as archive:
            members = [member for member in archive.namelist() if name_of(member) in names]
            found = {name_of(member): archive.read(member) for member in members}
    else:
        found = {}
        with tarfile.open(place) as archive:
            for member in archive:
                if name_of(member.name) in names and (file := archive.extractfile(member)):
                    found[name_of(member.name)] = file.read()
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"it lacks {', '.join(missing)}")
    return [(place, found[name]) for name in names]
