"""Downloads with checksums, mirrors and a progress bar."""

import logging
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import filelock
import tqdm

from core.errors import InputError

MIRROR = "PLASTICITY_BENCH_MIRROR"
OFFLINE = "PLASTICITY_BENCH_OFFLINE"
KERAS_MIRROR = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"

_CONNECT_SECONDS = 4
_SILENCE_SECONDS = 30
_CRAWL_GRACE_SECONDS = 30
_CRAWL_BYTES_PER_SECOND = 20_000


class DownloadError(Exception):
    """No mirror delivered. The message says what each one did."""


@dataclass(frozen=True)
class Download:
    """Files that a publisher offers, with their SHA-256, and the subfolder that they go to."""

    files: dict[str, str]
    mirrors: tuple[str, ...]
    folder: str = ""

    def fetch(self, dataset: str, root: Path) -> None:
        """Bring the files that `root` lacks. A file gets its name only once it is verified."""
        if offline():
            raise DownloadError(f"{OFFLINE} forbids downloads")
        mirrors, folder = _own_mirrors(dataset) or self.mirrors, root / self.folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Launches that start together wait here, and then find the first one's files.
            with filelock.FileLock(folder / f".{dataset}.lock"):
                for name, sha256 in self.files.items():
                    if not (folder / name).exists():
                        _fetch(folder / name, sha256, mirrors)
        except OSError as error:
            raise InputError(
                f"Cannot store {dataset} in {folder}: {error.strerror or error}. "
                "Give data=DIR a folder that you can write to and that has room."
            ) from error


def offline() -> bool:
    """Whether the user has forbidden downloads."""
    return os.environ.get(OFFLINE, "").strip().lower() not in ("", "0", "false", "no")


def _own_mirrors(dataset: str) -> tuple[str, ...]:
    mirror = os.environ.get(MIRROR, "").strip().rstrip("/")
    if mirror and not mirror.startswith(("http://", "https://")):
        raise InputError(
            f"{MIRROR} must start with http:// or https://, but is {mirror!r}. "
            "For a folder on this machine, use data=DIR."
        )
    # MNIST and Fashion-MNIST share their file names, so a mirror of both needs subfolders.
    return (f"{mirror}/{dataset}/", f"{mirror}/") if mirror else ()


def _fetch(target: Path, sha256: str, mirrors: Sequence[str]) -> None:
    import requests

    failures = []
    for mirror in mirrors:
        try:
            _retrieve(mirror + target.name, target, sha256, patient=mirror == mirrors[-1])
            return
        except (requests.RequestException, DownloadError, ValueError) as error:
            host = urlsplit(mirror).netloc.rpartition("@")[2]
            failures.append(f"{host} {_describe(error)}")
    raise DownloadError(f"{target.name}: {', '.join(dict.fromkeys(failures))}")


def _retrieve(url: str, target: Path, sha256: str, *, patient: bool) -> None:
    import pooch

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    bar: Any = _Bar(target.name, patient)
    downloader: Any = pooch.HTTPDownloader(
        progressbar=bar,
        chunk_size=1 << 14,
        timeout=(_CONNECT_SECONDS, _SILENCE_SECONDS),
        headers={"Accept-Encoding": "identity"},
    )
    try:
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, downloader=downloader)
    finally:
        bar.close()
        logger.setLevel(level)
    # Pooch leaves the file to its owner alone, and data folders are often shared by a group.
    target.chmod(target.parent.stat().st_mode & 0o666)


def _describe(error: Exception) -> str:
    from requests import exceptions

    match error:
        case exceptions.HTTPError(response=response) if response is not None:
            return f"answered {response.status_code}"
        case exceptions.SSLError():
            return "has no valid certificate"
        case exceptions.ChunkedEncodingError():
            return "stopped early"
        case exceptions.RequestException():
            return "did not answer"
        case DownloadError():
            return str(error)
        case _:
            return "sent a file with the wrong checksum"


class _Bar(tqdm.tqdm):
    """The progress bar that Pooch updates. Unless `patient`, it aborts a very slow download."""

    def __init__(self, name: str, patient: bool) -> None:
        super().__init__(
            desc=f"Downloading {name}", total=1, unit="B", unit_scale=True, leave=False
        )
        self._received = 0.0  # A bar that TQDM_DISABLE hides does not count.
        self._deadline = math.inf if patient else time.monotonic() + _CRAWL_GRACE_SECONDS

    def __bool__(self) -> bool:
        return True  # Pooch skips a false bar, as tqdm's is if the server gives no size.

    def update(self, n: float | None = 1) -> None:
        super().update(n)
        self._received += n or 0
        if self._received < _CRAWL_BYTES_PER_SECOND * (time.monotonic() - self._deadline):
            raise DownloadError("was too slow")
