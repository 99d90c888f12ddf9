import dataclasses
import gzip
import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streams.datasets import download


@pytest.fixture
def served(small_mnist, server, monkeypatch):
    """Makes MNIST's reader for the named mirrors, each a folder of the loopback server."""
    files = {f"{name}.gz": gzip.compress(content) for name, content in small_mnist.files.items()}
    for name, content in files.items():
        server.files[f"/good/{name}"] = server.files[f"/own/mnist/{name}"] = content
        server.files[f"/slow/{name}"] = content
        server.files[f"/short/{name}"] = content[:10]
        server.files[f"/page/{name}"] = b"<html>Please sign in</html>"
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.delenv(download.OFFLINE)

    def reader(*mirrors):
        urls = tuple(f"{server.url}/{mirror}/" for mirror in mirrors)
        downloads = (download.Download(checksums, urls, "MNIST/raw"),)
        return dataclasses.replace(small_mnist.publication, downloads=downloads)

    return reader


def stored(root):
    return {p: p.read_bytes() for p in root.rglob("*") if p.is_file() and p.suffix != ".lock"}


def test_bad_mirrors_give_way_and_a_second_load_asks_nothing(
    served, server, small_mnist, tmp_path, capsys
):
    reader = served("forbidden", "page", "short", "good")
    dataset = reader.load([tmp_path])
    np.testing.assert_array_equal(dataset.train_targets, small_mnist.arrays["y_train"])
    assert "Downloading train-images-idx3-ubyte.gz" in capsys.readouterr().err
    assert len(stored(tmp_path)) == 4
    server.requests.clear()
    assert reader.load([tmp_path]).fingerprint == dataset.fingerprint
    assert server.requests == []


@pytest.mark.parametrize(
    ("mirror", "cause"),
    [("forbidden", "answered 403"), ("page", "wrong checksum"), ("short", "stopped early")],
)
def test_a_failed_download_leaves_the_folder_as_it_was(
    mirror, cause, served, tmp_path, write, refusal
):
    write(tmp_path / "MNIST/raw", {"train-images-idx3-ubyte.gz": b"mine"})
    before = stored(tmp_path)
    assert cause in refusal(served(mirror).load, [tmp_path])
    assert stored(tmp_path) == before


def test_a_crawling_mirror_is_left_unless_it_is_the_last(served, server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_CRAWL_GRACE_SECONDS", 0)
    monkeypatch.setattr(download, "_CRAWL_BYTES_PER_SECOND", 1e15)
    served("slow", "good").load([tmp_path])
    assert [path.split("/")[1] for path in server.requests] == ["slow", "good"] * 4


def test_launches_that_start_together_download_once(served, server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(served("good").load, [[tmp_path]] * 4))
    assert len({dataset.fingerprint for dataset in loaded}) == 1
    assert len(server.requests) == 4


def test_an_own_mirror_replaces_the_others(served, server, tmp_path, monkeypatch):
    monkeypatch.setenv(download.MIRROR, f"{server.url}/own/")
    served("good").load([tmp_path])
    assert {path.rpartition("/")[0] for path in server.requests} == {"/own/mnist"}


def test_offline_asks_nothing(served, server, tmp_path, monkeypatch, refusal):
    monkeypatch.setenv(download.OFFLINE, "1")
    assert download.OFFLINE in refusal(served("good").load, [tmp_path])
    assert server.requests == []


def test_the_twin_in_the_root_does_not_stop_a_download(served, small_mnist, tmp_path, write):
    write(tmp_path, small_mnist.twin_files)
    dataset = served("good").load([tmp_path])
    np.testing.assert_array_equal(dataset.train_targets, small_mnist.arrays["y_train"])


def test_downloads_are_as_readable_as_their_folder(served, tmp_path):
    (tmp_path / "MNIST/raw").mkdir(parents=True)
    (tmp_path / "MNIST/raw").chmod(0o750)
    served("good").load([tmp_path])
    assert {path.stat().st_mode & 0o777 for path in stored(tmp_path)} == {0o640}


def test_a_folder_that_cannot_be_made_is_named(served, tmp_path, refusal):
    (tmp_path / "MNIST").touch()
    assert f"Cannot store mnist in {tmp_path}" in refusal(served("good").load, [tmp_path])
