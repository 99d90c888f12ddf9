"""Finds a published data set on disk, judges it by its content, and downloads it if it is missing.

A data set is a few parts, such as CIFAR-10's six batches, each with a known size and checksum.
Every layout leads to the same bytes for a part, so one check and one parser serve them all.
"""

import gzip
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from core.errors import InputError
from streams.datasets.damage import reading
from streams.datasets.download import MIRROR, Download, DownloadError
from streams.datasets.layout import Layout

_FIX = "Replace it, or delete it and run again to download it."

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class Part:
    """One file of a data set: its size, and its accepted checksums as `algorithm:digest`."""

    size: int
    checksums: tuple[str, ...] = ()

    def matches(self, content: bytes) -> bool:
        return any(
            hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digest
            for algorithm, digest in (checksum.split(":") for checksum in self.checksums)
        )


@dataclass(frozen=True)
class Publication(Generic[Parsed]):
    """A published data set. `twin` is another that has the same file names."""

    name: str
    title: str
    parts: tuple[Part, ...]
    layouts: tuple[Layout, ...]
    downloads: tuple[Download, ...]
    parse: Callable[[str, Sequence[bytes]], Parsed]
    twin: tuple[str, tuple[Part, ...]] | None = None

    def load(self, roots: Sequence[Path]) -> Parsed:
        """Read the first sound copy under `roots`. If there is none, download into the first."""
        remarks: list[str] = []
        if dataset := self._find(roots, remarks):
            return dataset
        failures = []
        for download in self.downloads:
            try:
                download.fetch(self.name, roots[0])
            except DownloadError as error:
                failures.append(str(error))
                continue
            if dataset := self._find(roots, remarks):
                return dataset
        raise self._missing(roots, failures, remarks)

    def _missing(
        self, roots: Sequence[Path], failures: list[str], remarks: list[str]
    ) -> InputError:
        cause = f"{self.title} is not in {' or '.join(map(str, roots))}"
        if failures:
            cause += f", and could not be downloaded ({'; '.join(dict.fromkeys(failures))})"
        gaps = [gap for root in roots for layout in self.layouts for gap in layout.gaps(root)]
        first = self.downloads[0]
        fix = (
            f"Put {', '.join(first.files)} from {first.mirrors[0]} into {roots[0] / first.folder}, "
            f"or name the folder that has it with data=DIR, or set {MIRROR} to a mirror of yours."
        )
        return InputError(" ".join([f"{cause}.", *dict.fromkeys(remarks), *gaps, fix]))

    def _find(self, roots: Sequence[Path], remarks: list[str]) -> Parsed | None:
        """The first sound copy. A damaged one is an error unless a sound one lies elsewhere."""
        faults = []
        for root in roots:
            for layout in self.layouts:
                for place in layout.places(root):
                    try:
                        return self._read(place, layout)
                    except _TwinError as error:
                        remarks.append(str(error))
                    except InputError as error:
                        faults.append(error)
        if faults:
            raise faults[0]
        return None

    def _read(self, place: Path, layout: Layout) -> Parsed:
        with reading(place, self.title, _FIX):
            files = layout.read(place)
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
