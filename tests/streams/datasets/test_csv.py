import gzip

import numpy as np
import pandas as pd
import pytest

from streams import datasets

X = np.random.default_rng(0).normal(size=(12, 2)).round(3)
TABLE = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "label": np.arange(12) % 3})
TEXT = TABLE.to_csv(index=False)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="points.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


def with_cell(column, value):
    table = TABLE.astype(object)
    table.loc[4, column] = value
    return table.to_csv(index=False)


FORMS = {
    "plain": TEXT,
    "index": TABLE.to_csv(),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "utf-16 with tabs": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "spreadsheet": f"\ufeffMy points,,\n\n{TEXT},,\n".replace("\n", "\r\n"),
    "minus signs": TEXT.replace("-", "−"),
    "spaces": TEXT.replace(",", ", "),
    "named classes": TABLE.assign(label=["ant", "bee", "émeu"] * 4).to_csv().encode("cp1252"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_csv_file_equals_the_same_arrays_in_npz(form, saved, tmp_path):
    np.savez(tmp_path / "points.npz", x=X, y=TABLE["label"])
    expected, dataset = (
        datasets.load(str(tmp_path / "points.npz")),
        datasets.load(saved(FORMS[form])),
    )
    assert (dataset.name, dataset.fingerprint) == ("points", expected.fingerprint)


def test_a_folder_may_hold_a_file_per_split(saved, tmp_path):
    saved(gzip.compress(TEXT.encode()), "train.csv.gz")
    saved(TABLE[["label", "y", "x"]][:2].to_csv(index=False), "test.csv")
    dataset = datasets.load(str(tmp_path))
    np.testing.assert_array_equal(dataset.train_inputs, np.float32(X))
    np.testing.assert_array_equal(dataset.test_inputs, np.float32(X[:2]))


def test_a_fractional_target_is_a_regression(saved):
    dataset = datasets.load(saved(pd.DataFrame({"a": X[:, 0], "target": X[:, 0]}).to_csv()))
    assert dataset.classes is None
    np.testing.assert_array_equal(dataset.train_targets, dataset.train_inputs, strict=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.to_csv(index=False, header=False), "a column called `label`"),
        (with_cell("x", ""), "missing values (the first in row 4"),
        (with_cell("x", "about 3"), "'about 3' (in row 4"),
        (with_cell("label", "?"), "'?' (in row 4"),
        (TEXT + "1,2,0,4\n", "Expected 3 columns, got 4"),
        (TEXT.replace("y", "x"), "two of its columns"),
        ("a;label\n1,234;0\n2,345;1\n", "'1,234'"),
        ("a,label\n1,cat\n2,dog\n3,Cat\n", "both 'cat' and 'Cat'"),
        ("a,label\n1,cat\n2,dog\n3,Total\n", "is no example"),
        ("a,label\n", "no rows"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, cause, saved, refusal):
    assert cause in refusal(datasets.load, saved(content))
