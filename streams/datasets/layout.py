"""How a published data set's files may lie on disk."""

import os
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class Layout:
    """The parts' file names, gzipped or not, and where they or their archives may lie.

    `convert` turns a file's decompressed content into the bytes of its part.
    """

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

    def gaps(self, root: Path) -> Iterator[str]:
        """A sentence on each folder that holds only some of the files."""
        for folder in (root / folder for folder in self.folders):
            missing = [name for name in self.files if not _stored(folder / name)]
            if 0 < len(missing) < len(self.files):
                yield f"{folder} lacks {', '.join(missing)}."

    def read(self, place: Path) -> list[tuple[Path, bytes]]:
        """Each file in one of `places`, and the path to blame for it. Nothing is extracted."""
        if place.is_dir():
            paths = [_stored(place / name) or place / name for name in self.files]
            return [(path, path.read_bytes()) for path in paths]
        read_members = _zip_members if place.suffix in (".zip", ".npz") else _tar_members
        found = dict(read_members(place, self.files))
        if missing := [name for name in self.files if name not in found]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        return [(place, found[name]) for name in self.files]


def _stored(path: Path) -> Path | None:
    # Unlike Path.is_file, this passes over a folder that we may not enter.
    return next(filter(os.path.isfile, (path, path.with_name(f"{path.name}.gz"))), None)


def _zip_members(path: Path, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if _bare(member) in names:
                yield _bare(member), archive.read(member)


def _tar_members(path: Path, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if _bare(member.name) in names and (file := archive.extractfile(member)):
                yield _bare(member.name), file.read()


def _bare(member: str) -> str:
    return PurePosixPath(member).name.removesuffix(".gz")
