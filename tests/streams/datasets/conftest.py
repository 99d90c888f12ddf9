"""Small data sets in the official formats, and a mirror on loopback."""

import dataclasses
import functools
import hashlib
import http.server
import struct
import threading
import types

import numpy as np
import pytest

from core.errors import InputError
from streams.datasets import mnist
from streams.datasets.published import Part


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("PLASTICITY_BENCH_OFFLINE", "1")
    monkeypatch.delenv("PLASTICITY_BENCH_MIRROR", raising=False)
    monkeypatch.delenv("PLASTICITY_BENCH_RESNET50", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)


@pytest.fixture
def refusal():
    """Calls a function that must refuse, and returns its one-line message."""

    def call(function, *arguments):
        with pytest.raises(InputError) as caught:
            function(*arguments)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return call


@pytest.fixture
def parts_of():
    def describe(contents):
        return tuple(
            Part(len(part), (f"md5:{hashlib.md5(part).hexdigest()}",)) for part in contents
        )

    return describe


@pytest.fixture
def idx():
    def encode(array):
        header = struct.pack(f">{1 + array.ndim}I", 2048 + array.ndim, *array.shape)
        return header + array.astype(np.uint8).tobytes()

    return encode


@pytest.fixture
def small_mnist(idx, parts_of):
    """MNIST's reader, told to expect a few random images, and its twin to expect others."""

    def draw(seed):
        rng = np.random.default_rng(seed)
        shapes = {"x_train": (20, 28, 28), "y_train": 20, "x_test": (5, 28, 28), "y_test": 5}
        arrays = {key: rng.integers(10, size=shapes[key], dtype=np.uint8) for key in shapes}
        names = ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]
        contents = map(idx, arrays.values())
        return arrays, {f"{name}-ubyte": next(contents) for name in names}

    (arrays, files), (_, twin_files) = draw(0), draw(1)
    publication = dataclasses.replace(
        mnist.MNIST,
        parts=parts_of(files.values()),
        twin=("Fashion-MNIST", parts_of(twin_files.values())),
    )
    return types.SimpleNamespace(
        publication=publication, arrays=arrays, files=files, twin_files=twin_files
    )


@pytest.fixture
def write():
    def write_files(folder, files):
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    return write_files


@pytest.fixture
def server(monkeypatch):
    """Serves `files` by path. Those under /short/ promise more bytes than they send."""
    state = types.SimpleNamespace(files={}, requests=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            content = state.files.get(self.path)
            self.send_response(403 if content is None else 200)
            content = content or b""
            self.send_header("Content-Length", str(len(content) + self.path.startswith("/short/")))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        state.url = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        thread = threading.Thread(target=functools.partial(httpd.serve_forever, 0.01))
        thread.start()
        yield state
        httpd.shutdown()
        thread.join()
