"""Downloads with checksums, mirrors and a progress bar."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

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
        import filelock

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


class _Bar:
    """A Rich bar with the tqdm methods that Pooch calls. Unless `patient`, it ends a crawl."""

    def __init__(self, name: str, patient: bool) -> None:
        from rich import console, progress

        self.total = 0
        self._patient, self._received, self._start = patient, 0, time.monotonic()
        self._progress = progress.Progress(
            progress.TextColumn("Downloading {task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
        )
        self._task = self._progress.add_task(name)

    def update(self, count: int) -> None:
        self._progress.start()
        self._received += count
        self._progress.update(self._task, completed=self._received, total=self.total or None)
        seconds = time.monotonic() - self._start
        crawling = self._received < _CRAWL_BYTES_PER_SECOND * (seconds - _CRAWL_GRACE_SECONDS)
        if crawling and not self._patient:
            raise DownloadError("was too slow")

    def reset(self) -> None:
        """Pooch calls this once all has arrived, and then counts the exact size."""
        self._received, self._patient = 0, True

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
