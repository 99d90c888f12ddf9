import numpy as np
import pytest

from streams import datasets

X = np.random.default_rng(0).integers(256, size=(36, 5, 6, 3), dtype=np.uint8)
Y = np.arange(36) % 3


@pytest.fixture
def saved(tmp_path):
    def save(x=X, y=Y, **replaced):
        arrays = {
            "x_train": x[:30],
            "y_train": y[:30],
            "x_test": x[30:],
            "y_test": y[30:],
        } | replaced
        path = tmp_path / "mine.npz"
        np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
        return str(path)

    return save


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (X, X),
        (X.transpose(0, 3, 1, 2), X),
        (X.astype(np.int64), X),
        (np.asfortranarray(X.astype(">u2")), X),
        (X[..., 0], X[..., :1]),
        (X[:, None, :, :, 0], X[..., :1]),
        (X / 255, np.float32(X / 255)),
        (X.astype(np.int16) - 128, np.float32(X) - 128),
        (X > 127, np.float32(X > 127)),
        (X.reshape(36, -1), np.float32(X.reshape(36, -1))),
        (X.reshape(36, 10, 3, 3)[:, :, :, :1], X.reshape(36, 10, 3, 3)[:, :, :, :1]),
    ],
)
def test_inputs_take_the_common_form(given, expected, saved):
    dataset = datasets.load(saved(x=given))
    assert dataset.name == "mine"
    np.testing.assert_array_equal(dataset.train_inputs, expected[:30], strict=True)
    np.testing.assert_array_equal(dataset.test_inputs, expected[30:], strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        Y * 5 - 1,
        Y[:, None],
        Y.astype(float),
        np.eye(3)[Y],
        np.array(["ant", "bee", "émeu"])[Y],
        np.array([b"ant", b"bee", b"cow"])[Y],
    ],
)
def test_labels_are_numbered_from_zero_in_sorted_order(labels, saved):
    dataset = datasets.load(saved(y=labels))
    assert dataset.classes == 3
    np.testing.assert_array_equal(dataset.train_targets, np.int32(Y[:30]), strict=True)
    np.testing.assert_array_equal(dataset.test_targets, np.int32(Y[30:]), strict=True)


def test_a_test_split_without_some_class_keeps_the_numbering(saved):
    assert datasets.load(saved(y_test=np.full(6, 2))).test_targets.tolist() == [2] * 6


def test_a_missing_test_split_is_cut_from_each_class(saved):
    labels = np.repeat([0, 1, 2, 3], [60, 12, 2, 1])
    path = saved(x_train=np.arange(75.0), y_train=labels, x_test=None, y_test=None)
    dataset = datasets.load(path)
    assert np.bincount(dataset.test_targets).tolist() == [10, 2, 1]
    rows = np.r_[dataset.train_inputs, dataset.test_inputs][:, 0].astype(int)
    assert sorted(rows) == list(range(75))
    np.testing.assert_array_equal(np.r_[dataset.train_targets, dataset.test_targets], labels[rows])
    assert datasets.load(path).fingerprint == dataset.fingerprint


def test_validation_stands_in_for_test_whatever_the_case_of_the_keys(saved):
    path = saved(x_test=None, y_test=None, X_val=X[:4], Y_val=Y[:4])
    np.testing.assert_array_equal(datasets.load(path).test_inputs, X[:4])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"y_test": None}, "no array y_test"),
        ({"x_train": None, "images": X}, "no array x_train"),
        ({"y_train": None}, "no array y_train"),
        ({"y_train": Y[:29]}, "one label for each"),
        ({"x_train": X[:0], "y_train": Y[:0]}, "one label for each"),
        ({"x_train": np.float32(1)}, "one label for each"),
        ({"x_test": X[30:, :4]}, "a test example (4, 6, 3)"),
        ({"x_test": X[30:] / 255}, "scale both alike"),
        ({"x": X[:, None]}, "neither images nor feature vectors"),
        ({"x": X.astype(str)}, "not numbers"),
        ({"x": np.where(np.arange(36) == 7, np.nan, 1.0)}, "row 7"),
        ({"x": np.full((36, 2), 1e300)}, "infinite"),
        ({"y": Y.astype(object)}, "Python objects"),
        ({"y": Y + 0.5 * (np.arange(36) == 7)}, "fractions"),
        ({"y": np.full((36, 4), 0.25)}, "probabilities"),
        ({"x_test": None, "y_test": None, "x_holdout": X[30:]}, "x_holdout may be a test split"),
        ({"x_test": None, "y_test": None, "unseen": X[30:]}, "unseen may be a test split"),
        ({"x_test": None, "y_test": None, "test_idx": Y[:3]}, "test_idx may be a test split"),
        (
            {"x_train": np.arange(99.0), "y_train": np.arange(99) % 90, "x_test": Y[30:]},
            "90 whole numbers from 0 to 89",
        ),
        ({"y": np.ones((36, 3))}, "not one-hot"),
        ({"y": np.zeros(36)}, "every training example"),
        ({"y_test": np.full(6, np.nan)}, "have no label"),
        ({"y_test": np.full(6, -1)}, "unlabelled"),
        ({"y_test": Y[30:].astype(str)}, "strings"),
        ({"y": np.arange(36).astype(str), "x_test": None, "y_test": None}, "a label of its own"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arrays, cause, saved, refusal):
    path = saved(**arrays)
    message = refusal(datasets.load, path)
    assert cause in message
    assert path in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-100], "not a zip file"),
        (lambda content: content[:999] + b"xx" + content[1001:], "CRC"),
        (lambda content: b"", "not in a format"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_a_damaged_file_is_refused(damage, cause, saved, tmp_path, refusal):
    path = saved()
    file = tmp_path / "mine.npz"
    file.write_bytes(damage(file.read_bytes()))
    assert cause in refusal(datasets.load, path)


@pytest.mark.parametrize(
    "names",
    [
        ("x_train", "y_train", "test_x", "test_y"),
        ("Xtrain", "Ytrain", "Xtest", "Ytest"),
        ("train_images", "train_labels", "test_images", "test_labels"),
        ("x", "y", "testX", "testY"),
    ],
)
def test_the_splits_are_found_under_other_names(names, saved, tmp_path):
    arrays = dict(zip(names, (X[:30], Y[:30], X[30:], Y[30:]), strict=True))
    np.savez(tmp_path / "other.npz", class_names=["a", "b", "c"], **arrays)
    other = datasets.load(str(tmp_path / "other.npz"))
    assert other.fingerprint == datasets.load(saved()).fingerprint


@pytest.mark.parametrize("outputs", [1, 2])
def test_fractional_targets_are_a_regression(outputs, saved):
    x = np.arange(36.0)
    y = np.squeeze(x[:, None] / 7 - np.arange(outputs))
    dataset = datasets.load(saved(x_train=x, y_train=y, x_test=None, y_test=None))
    assert (dataset.classes, dataset.test_targets.shape) == (None, (6, outputs))
    assert dataset.train_targets.dtype == np.float32
    np.testing.assert_allclose(dataset.train_targets[:, :1], dataset.train_inputs / 7, rtol=1e-6)


def test_size_resizes_arrays_of_images_and_nothing_else(saved, refusal):
    flat = np.broadcast_to(X[:, :1, :1], X.shape)
    resized = datasets.load(saved(x=flat), size=2).train_inputs
    np.testing.assert_array_equal(resized, flat[:30, :2, :2], strict=True)
    assert "feature vectors" in refusal(lambda: datasets.load(saved(x=X[:, 0, 0]), size=2))
    assert "pool=" in refusal(lambda: datasets.load("sample", size=2))
    assert "at least 1" in refusal(lambda: datasets.load(saved(), size=0))


def test_a_missing_file_is_named(tmp_path, refusal):
    assert "absent.npz does not exist" in refusal(datasets.load, str(tmp_path / "absent.npz"))


@pytest.mark.parametrize(
    ("arrays", "lacking"),
    [({"x": X}, "y"), ({"images": X, "answers": Y}, "y"), ({"y": Y}, "x")],
)
def test_a_file_without_splits_is_told_the_array_that_it_lacks(arrays, lacking, tmp_path, refusal):
    np.savez(tmp_path / "mine.npz", **arrays)
    message = refusal(datasets.load, str(tmp_path / "mine.npz"))
    assert f"has no array {lacking}, only" in message
    assert "x_train" not in message.replace(str(tmp_path), "")
