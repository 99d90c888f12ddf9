import dataclasses
import gzip
import zipfile

import numpy as np
import pytest

from streams import datasets
from streams.datasets import mnist
from streams.datasets.published import Part


def assert_holds(dataset, arrays):
    np.testing.assert_array_equal(dataset.train_inputs, arrays["x_train"][..., None], strict=True)
    np.testing.assert_array_equal(dataset.test_inputs, arrays["x_test"][..., None], strict=True)
    np.testing.assert_array_equal(dataset.train_targets, np.int32(arrays["y_train"]), strict=True)
    np.testing.assert_array_equal(dataset.test_targets, np.int32(arrays["y_test"]), strict=True)


@pytest.mark.parametrize("folder", ["", "MNIST/raw"])
@pytest.mark.parametrize(
    ("suffix", "encode"),
    [("", bytes), (".gz", gzip.compress), (".gz", bytes)],
    ids=["raw", "gzipped", "unzipped by a browser"],
)
def test_files_are_judged_by_their_content(folder, suffix, encode, small_mnist, tmp_path, write):
    write(tmp_path / folder, {name + suffix: encode(b) for name, b in small_mnist.files.items()})
    assert_holds(small_mnist.publication.load([tmp_path]), small_mnist.arrays)


def test_keras_npz_is_read_where_it_lies(small_mnist, tmp_path):
    np.savez(tmp_path / "mnist.npz", **small_mnist.arrays)
    assert_holds(small_mnist.publication.load([tmp_path]), small_mnist.arrays)


def test_the_twin_is_never_substituted(small_mnist, tmp_path, write, refusal):
    write(tmp_path / "MNIST/raw", small_mnist.twin_files)
    assert "belongs to Fashion-MNIST" in refusal(small_mnist.publication.load, [tmp_path])
    write(tmp_path, small_mnist.files)
    assert_holds(small_mnist.publication.load([tmp_path]), small_mnist.arrays)


def test_other_data_under_the_official_names_is_refused(small_mnist, tmp_path, write, refusal):
    write(tmp_path, small_mnist.files)
    assert "in place of 47,040,016" in refusal(datasets.load, "mnist", tmp_path)


def emnist_files(idx, labels):
    upright = np.zeros((47, 28, 28), np.uint8)
    upright[:, 2, :] = 255
    pair = {"images-idx3": idx(upright.transpose(0, 2, 1)), "labels-idx1": idx(labels)}
    files = {
        f"emnist-balanced-{split}-{kind}-ubyte": pair[kind]
        for split in ("train", "test")
        for kind in pair
    }
    parts = tuple(Part(len(content)) for content in files.values())
    return dataclasses.replace(mnist.EMNIST, parts=parts), files, upright


@pytest.mark.parametrize("zipped", [False, True])
def test_emnist_comes_out_upright(zipped, idx, tmp_path, write):
    emnist, files, upright = emnist_files(idx, np.arange(47))
    if zipped:
        with zipfile.ZipFile(tmp_path / "gzip.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(f"gzip/{name}.gz", gzip.compress(content))
    else:
        write(tmp_path / "EMNIST/raw", files)
    dataset = emnist.load([tmp_path])
    labels = np.arange(47)
    assert_holds(
        dataset, {"x_train": upright, "y_train": labels, "x_test": upright, "y_test": labels}
    )
    assert dataset.classes == 47


def test_emnist_must_be_balanced(idx, tmp_path, write, refusal):
    emnist, files, _ = emnist_files(idx, np.arange(47) % 26)
    write(tmp_path, files)
    assert "47 classes of equal size" in refusal(emnist.load, [tmp_path])
