import dataclasses
import gzip

import numpy as np
import pytest

from streams import datasets
from streams.datasets import catalogue


def test_sample_is_a_balanced_head_of_fashion_mnist():
    sample = datasets.load("sample")
    assert sample.train_inputs.shape == (5000, 28, 28, 1)
    assert sample.test_inputs.shape == (1000, 28, 28, 1)
    assert (sample.train_inputs.dtype, sample.train_targets.dtype) == (np.uint8, np.int32)
    assert np.bincount(sample.train_targets).tolist() == [500] * sample.classes
    assert np.bincount(sample.test_targets).tolist() == [100] * sample.classes
    assert sample.train_targets[:5].tolist() == [9, 0, 0, 3, 0]
    assert sample.train_inputs.mean() / 255 == pytest.approx(0.286, abs=0.005)
    trained = {image.tobytes() for image in sample.train_inputs}
    assert not any(image.tobytes() in trained for image in sample.test_inputs)


def test_sums_adds_two_of_five_uniform_inputs():
    sums = datasets.load("sums")
    x, y = sums.train_inputs, sums.train_targets
    assert (x.shape, y.shape, sums.classes) == ((100_000, 5), (100_000, 1), None)
    assert x.dtype == y.dtype == np.float32
    np.testing.assert_array_equal(y[:, 0], x[:, 0] + x[:, 1])
    np.testing.assert_allclose(np.quantile(x, [0, 0.25, 1]), [-0.5, -0.25, 0.5], atol=0.005)


def test_fingerprints_do_not_drift():
    """Stored sweeps identify their trials by these."""
    assert datasets.load("sample").fingerprint == "9db8bad4303a758e"
    assert datasets.load("sums").fingerprint == "80f372aa4e10cbc5"


def test_fingerprint_follows_content_alone():
    sample = datasets.load("sample")
    same = dataclasses.replace(sample, name="x", test_inputs=np.asfortranarray(sample.test_inputs))
    assert same.fingerprint == sample.fingerprint
    for field in ("train_inputs", "train_targets", "test_inputs", "test_targets"):
        changed = getattr(sample, field).copy()
        changed.flat[-1] ^= 1
        assert dataclasses.replace(sample, **{field: changed}).fingerprint != sample.fingerprint
    reshaped = dataclasses.replace(sample, test_inputs=sample.test_inputs.reshape(1000, -1))
    assert reshaped.fingerprint != sample.fingerprint


@pytest.mark.parametrize(
    ("dataset", "label"),
    [("cifar10", "cifar10"), ("birds.npz", "birds"), ("~/a/birds/", "birds"), ("a/v1.2", "v1.2")],
)
def test_label_needs_no_files(dataset, label):
    assert datasets.label(dataset) == label


def test_a_bare_folder_name_is_a_path_if_it_exists(tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    assert "Did you mean 'cifar10'?" in refusal(datasets.label, "cifar-10")
    assert "Did you mean 'cifar10'?" in refusal(datasets.load, "cifar-10")
    (tmp_path / "cifar-10").mkdir()
    assert datasets.label("cifar-10") == "cifar-10"


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("cifar10", "cifar-10-python.tar.gz"),
        ("cifar100", "cifar-100-python.tar.gz"),
        ("mnist", "train-images-idx3-ubyte.gz"),
        ("fashion_mnist", "FashionMNIST/raw"),
        ("emnist", "gzip.zip"),
        ("mini_imagenet", "a folder for each class"),
    ],
)
def test_a_missing_data_set_says_where_to_put_what(name, needs, tmp_path, refusal):
    message = refusal(datasets.load, name, tmp_path / "data")
    assert needs in message
    assert str(tmp_path / "data") in message
    assert not (tmp_path / "data").exists()


def test_keras_folder_is_searched_only_by_default(
    small_mnist, tmp_path, monkeypatch, write, refusal
):
    monkeypatch.setitem(catalogue._ON_DISK, "mnist", small_mnist.publication.load)
    files = {f"{name}.gz": gzip.compress(content) for name, content in small_mnist.files.items()}
    write(tmp_path / "keras/datasets", files)
    assert len(datasets.load("mnist").train_inputs) == 20
    assert "is not in" in refusal(datasets.load, "mnist", tmp_path / "elsewhere")


def test_data_must_be_a_local_folder(tmp_path, refusal):
    (tmp_path / "mnist.npz").touch()
    assert "is a file" in refusal(datasets.load, "mnist", tmp_path / "mnist.npz")
    assert "not on this machine" in refusal(datasets.load, "mnist", "gs://bucket/data")
