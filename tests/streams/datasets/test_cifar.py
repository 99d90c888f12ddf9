import dataclasses
import io
import os
import pickle
import tarfile

import numpy as np
import pytest

from streams.datasets import cifar

BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
IMAGES = np.random.default_rng(0).integers(256, size=(6, 2, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(12, dtype=np.uint8).reshape(6, 2) % 10
PLANES = IMAGES.transpose(0, 1, 4, 2, 3).reshape(6, 2, -1)
BINARY = {f"{name}.bin": np.c_[LABELS[i], PLANES[i]].tobytes() for i, name in enumerate(BATCHES)}


def python2_pickle(planes, labels):
    """The opcodes of the official batches, whose strings Python 3 cannot write."""

    def string(content):
        return b"T" + len(content).to_bytes(4, "little") + content

    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89" + string(planes.tobytes()) + b"tb"
        b"U\x06labels](" + b"".join(b"K" + bytes([label]) for label in labels) + b"eu."
    )


PYTHON = {name: python2_pickle(PLANES[i], LABELS[i]) for i, name in enumerate(BATCHES)}


def resaved(protocol):
    return {
        name: pickle.dumps({b"data": PLANES[i], b"labels": LABELS[i].tolist()}, protocol)
        for i, name in enumerate(BATCHES)
    }


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def cifar10(parts_of):
    return dataclasses.replace(cifar.CIFAR10, parts=parts_of(BINARY.values()))


LAYOUTS = {
    "binary": inside("cifar-10-batches-bin", BINARY),
    "loose": BINARY,
    "torchvision": inside("cifar-10-batches-py", PYTHON),
    "keras": inside("cifar-10-batches-py-target/cifar-10-batches-py", PYTHON),
    "binary archive": {"cifar-10-binary.tar.gz": tar(inside("cifar-10-batches-bin", BINARY))},
    "python archive": {"cifar-10-python.tar.gz": tar(inside("cifar-10-batches-py", PYTHON))},
    "keras archive": {"cifar-10-batches-py-target_archive": tar(inside("x", PYTHON))},
    **{f"protocol {protocol}": resaved(protocol) for protocol in (2, 4, 5)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_arrays(layout, cifar10, tmp_path, write):
    write(tmp_path, LAYOUTS[layout])
    before = set(tmp_path.rglob("*"))
    dataset = cifar10.load([tmp_path])
    np.testing.assert_array_equal(dataset.train_inputs, np.concatenate(IMAGES[:5]), strict=True)
    np.testing.assert_array_equal(dataset.test_inputs, IMAGES[5])
    np.testing.assert_array_equal(dataset.train_targets, np.arange(10, dtype="i4"), strict=True)
    assert dataset.test_targets.tolist() == [0, 1]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("folder", ["cifar-100-binary", "cifar-100-python"])
def test_cifar100_takes_the_fine_labels(folder, tmp_path, write, parts_of):
    coarse, fine = np.uint8([3, 19]), np.uint8([99, 42])
    records = np.c_[coarse, fine, PLANES[0]].tobytes()
    batch = {"data": PLANES[0], "coarse_labels": coarse.tolist(), "fine_labels": fine.tolist()}
    if folder.endswith("binary"):
        write(tmp_path / folder, dict.fromkeys(["train.bin", "test.bin"], records))
    else:
        write(tmp_path / folder, dict.fromkeys(["train", "test"], pickle.dumps(batch)))
    dataset = dataclasses.replace(cifar.CIFAR100, parts=parts_of([records] * 2)).load([tmp_path])
    assert (dataset.train_targets.tolist(), dataset.classes) == ([99, 42], 100)
    np.testing.assert_array_equal(dataset.test_inputs, IMAGES[0])


def test_a_pickle_cannot_run_code(cifar10, tmp_path, write, refusal):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write(tmp_path, {**PYTHON, "data_batch_2": pickle.dumps({"data": MakesFolder()})})
    message = refusal(cifar10.load, [tmp_path])
    assert "data_batch_2" in message
    assert "refused" in message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("layout", "file"),
    [
        ("loose", "test_batch.bin"),
        ("protocol 4", "test_batch"),
        ("python archive", "cifar-10-python.tar.gz"),
    ],
)
@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b"<html>",
        lambda b: b[:999] + b"xx" + b[1001:],
    ],
    ids=["short", "empty", "page", "altered"],
)
def test_a_damaged_file_is_named_and_kept(layout, file, damage, cifar10, tmp_path, write, refusal):
    damaged = damage(LAYOUTS[layout][file])
    write(tmp_path, {**LAYOUTS[layout], file: damaged})
    assert str(tmp_path / file) in refusal(cifar10.load, [tmp_path])
    assert (tmp_path / file).read_bytes() == damaged


def test_a_sound_copy_is_used_beside_a_damaged_one(cifar10, tmp_path, write):
    write(tmp_path, {**BINARY, "test_batch.bin": b"", **LAYOUTS["python archive"]})
    np.testing.assert_array_equal(cifar10.load([tmp_path]).test_inputs, IMAGES[5])


def test_an_incomplete_copy_says_what_it_lacks(cifar10, tmp_path, write, refusal):
    write(tmp_path, BINARY)
    (tmp_path / "data_batch_3.bin").unlink()
    assert "lacks data_batch_3.bin" in refusal(cifar10.load, [tmp_path])
