"""MNIST, Fashion-MNIST and EMNIST Balanced, which share the IDX format."""

import io
import struct
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from streams.datasets.dataset import Dataset
from streams.datasets.download import KERAS_MIRROR, Download
from streams.datasets.layout import Layout
from streams.datasets.published import Part, Publication

_IDX_OF_BYTES = b"\x00\x00\x08"
_FILES = tuple(
    f"{split}-{kind}-ubyte"
    for split in ("train", "t10k")
    for kind in ("images-idx3", "labels-idx1")
)
_EMNIST_FILES = tuple(f"emnist-balanced-{name.replace('t10k', 'test')}" for name in _FILES)


def _from_idx(content: bytes) -> UInt8[np.ndarray, "..."]:
    if not content.startswith(_IDX_OF_BYTES):
        raise ValueError("a file does not start with an IDX header")
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def _npy_to_idx(content: bytes) -> bytes:
    array = np.load(io.BytesIO(content), allow_pickle=False).squeeze()
    if not np.array_equal(array, array.astype(np.uint8)):
        raise ValueError("it does not hold bytes")
    header = _IDX_OF_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def _split(
    images: UInt8[np.ndarray, "n 28 28"], labels: UInt8[np.ndarray, " n"]
) -> tuple[np.ndarray, np.ndarray]:
    return images[..., np.newaxis].copy(), labels.astype(np.int32)


def _parse(name: str, contents: Sequence[bytes]) -> Dataset:
    train_images, train_labels, test_images, test_labels = map(_from_idx, contents)
    return Dataset(name, *_split(train_images, train_labels), *_split(test_images, test_labels), 10)


def _parse_emnist(name: str, contents: Sequence[bytes]) -> Dataset:
    train_images, train_labels, test_images, test_labels = map(_from_idx, contents)
    # NIST publishes a checksum for the zip alone, so loose files are checked by their class sizes.
    for labels in (train_labels, test_labels):
        if not np.array_equal(np.bincount(labels), np.full(47, len(labels) // 47)):
            raise ValueError("its labels are not 47 classes of equal size")
    # NIST stores each image transposed.
    train = _split(train_images.swapaxes(1, 2), train_labels)
    test = _split(test_images.swapaxes(1, 2), test_labels)
    return Dataset(name, *train, *test, 47)


def _sizes(train: int, test: int) -> tuple[int, ...]:
    return 16 + train * 28 * 28, 8 + train, 16 + test * 28 * 28, 8 + test


def _parts(*md5s: str) -> tuple[Part, ...]:
    sizes = _sizes(60_000, 10_000)
    return tuple(Part(size, (f"md5:{md5}",)) for size, md5 in zip(sizes, md5s, strict=True))


def _layouts(*folders: str) -> tuple[Layout, Layout]:
    # Some unpackers, and Kaggle's copy, write train-images.idx3-ubyte.
    dotted = tuple(name.replace("-idx", ".idx") for name in _FILES)
    return Layout(_FILES, folders), Layout(dotted, folders)


def _gzipped(*sha256s: str) -> dict[str, str]:
    return {f"{name}.gz": sha256 for name, sha256 in zip(_FILES, sha256s, strict=True)}


_MNIST_PARTS = _parts(
    "6bbc9ace898e44ae57da46a324031adb",
    "a25bea736e30d166cdddb491f175f624",
    "2646ac647ad5339dbf082846283269ea",
    "27ae3e4e09519cfbb04c329615203637",
)
_FASHION_PARTS = _parts(
    "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "9018921c3c673c538a1fc5bad174d6f9",
    "8181f5470baa50b63fa0f6fddb340f0a",
    "15d484375f8d13e6eb1aabb0c3f46965",
)

MNIST = Publication(
    name="mnist",
    title="MNIST",
    parts=_MNIST_PARTS,
    layouts=(
        *_layouts("MNIST/raw", "MNIST", "mnist", "raw", ""),
        Layout(
            files=("x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"),
            folders=("",),
            archives=("mnist.npz",),
            convert=_npy_to_idx,
        ),
    ),
    downloads=(
        Download(
            files=_gzipped(
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
            ),
            mirrors=(
                "https://ossci-datasets.s3.amazonaws.com/mnist/",
                "https://storage.googleapis.com/cvdf-datasets/mnist/",
                "http://yann.lecun.com/exdb/mnist/",
            ),
            folder="MNIST/raw",
        ),
    ),
    parse=_parse,
    twin=("Fashion-MNIST", _FASHION_PARTS),
)

FASHION_MNIST = Publication(
    name="fashion_mnist",
    title="Fashion-MNIST",
    parts=_FASHION_PARTS,
    layouts=_layouts(
        "FashionMNIST/raw", "FashionMNIST", "fashion-mnist", "fashion_mnist", "raw", ""
    ),
    downloads=(
        Download(
            files=_gzipped(
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            ),
            mirrors=(KERAS_MIRROR, "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"),
            folder="FashionMNIST/raw",
        ),
    ),
    parse=_parse,
    twin=("MNIST", _MNIST_PARTS),
)

EMNIST = Publication(
    name="emnist",
    title="EMNIST Balanced",
    parts=tuple(Part(size) for size in _sizes(112_800, 18_800)),
    layouts=(
        Layout(
            files=_EMNIST_FILES,
            folders=("EMNIST/raw", "EMNIST/raw/gzip", "EMNIST", "emnist", "gzip", "raw", ""),
            archives=("gzip.zip",),
        ),
    ),
    downloads=(
        Download(
            files={"gzip.zip": "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"},
            mirrors=("https://biometrics.nist.gov/cs_links/EMNIST/",),
            folder="EMNIST/raw",
        ),
    ),
    parse=_parse_emnist,
)
