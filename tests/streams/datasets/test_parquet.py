import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from streams import datasets

X = np.random.default_rng(0).integers(256, size=(8, 5, 6, 3), dtype=np.uint8)
FLAT = X.reshape(8, -1)
Y = np.arange(8) % 2


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


CELLS = [{"bytes": png(pixels), "path": None} for pixels in X]


def declared(table, column):
    info = {"info": {"features": {column: {"_type": "ClassLabel", "names": ["a", "b"]}}}}
    return table.replace_schema_metadata({"huggingface": json.dumps(info)})


@pytest.fixture
def saved(tmp_path):
    def save(tables):
        for name, table in tables.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(table, tmp_path / name)
        return str(tmp_path)

    return save


TABLES = {
    "hugging face": (pa.table({"img": CELLS, "coarse_label": 1 - Y, "fine_label": Y}), X),
    "declared label": (declared(pa.table({"photo": CELLS, "age": 1 - Y, "breed": Y}), "breed"), X),
    "bytes": (pa.table({"jpg": [png(x) for x in X], "label": np.array(["a", "b"])[Y]}), X),
    "nested lists": (pa.table({"x": X.transpose(0, 3, 1, 2).tolist(), "y": Y}), X),
    "tensors": (pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X), "y": Y}), X),
    "vectors": (
        pa.table({"vector": FLAT.tolist(), "label": np.eye(2)[Y].tolist()}),
        np.float32(FLAT),
    ),
    "pandas": (
        pa.Table.from_pandas(
            pd.DataFrame(
                {
                    "id": range(8),
                    "a": FLAT[:, 0],
                    "b": FLAT[:, 1],
                    "Label": pd.Categorical(["p", "q"] * 4),
                },
                index=FLAT[:, 2],
            )
        ),
        np.float32(FLAT[:, :2]),
    ),
}


@pytest.mark.parametrize("form", TABLES)
def test_shards_are_joined_by_split(form, saved):
    table, expected = TABLES[form]
    shards = {"train-00000-of-00002": table[:3], "train-00001-of-00002": table[3:6]}
    shards |= {"test-00000-of-00001": table[6:], "validation-00000-of-00001": table[:1]}
    dataset = datasets.load(saved({f"data/{name}.parquet": shards[name] for name in shards}))
    np.testing.assert_array_equal(dataset.train_inputs, expected[:6], strict=True)
    np.testing.assert_array_equal(dataset.test_inputs, expected[6:], strict=True)
    assert [*dataset.train_targets, *dataset.test_targets] == Y.tolist()


def test_one_file_equals_the_same_arrays_in_npz(saved, tmp_path):
    saved({"birds.parquet": pa.table({"image": CELLS, "label": Y})})
    np.savez(tmp_path / "birds.npz", x_train=X, y_train=Y)
    table, arrays = (datasets.load(str(tmp_path / f"birds.{end}")) for end in ("parquet", "npz"))
    assert (table.name, table.fingerprint) == (arrays.name, arrays.fingerprint)


GOOD = pa.table({"image": CELLS, "label": Y})


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"train": GOOD.drop_columns("label")}, "called `label`"),
        ({"train": GOOD[:0]}, "no training rows"),
        ({"train": GOOD, "holdout": GOOD}, "holdout.parquet may be its test split"),
        ({"train": GOOD.append_column("is_test", [Y])}, "seems to name the splits"),
        ({"train": pa.table({"a": FLAT[:, 0], "label": Y, "target": Y})}, "has 'target'"),
        ({"train": pa.table({"a": FLAT[:, 0], "y": Y, "Class ID": Y})}, "has 'Class ID'"),
        ({"test": GOOD}, "`train`"),
        ({"small/train": GOOD, "large/train": GOOD}, "several versions"),
        ({"train": GOOD, "test": GOOD.drop_columns("label")}, "lacks the column 'label'"),
        ({"train": declared(pa.table({"image": CELLS, "label": Y - 1}), "label")}, "unlabelled"),
        ({"train": GOOD, "test": pa.table({"image": CELLS[:1], "label": ["a"]})}, "disagree"),
        ({"train": pa.table({"image": CELLS[:2], "label": [0, None]})}, "row 1"),
        ({"train": pa.table({"x": [[1, 2], [3, 4], [5, None]], "label": Y[:3]})}, "row 2"),
        ({"train": pa.table({"x": [[1], [2, 3]], "label": Y[:2]})}, "from 1 to 2 entries"),
        ({"train": pa.table({"left": CELLS, "right": CELLS, "label": Y})}, "left, right"),
        ({"train": pa.table({"text": ["a", "b"], "label": Y[:2]})}, "'text'"),
        ({"train": pa.table({"image": [b"junk"], "label": [0]})}, "row 0 of"),
        ({"train": pa.table({"image": [{"bytes": None, "path": "a"}], "label": [0]})}, "no image"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tables, cause, saved, refusal):
    path = saved({f"{name}.parquet": table for name, table in tables.items()})
    assert cause in refusal(datasets.load, path)


def test_a_column_may_name_the_splits(saved):
    table = GOOD.append_column("split", [["test"] * 2 + ["val"] + ["Train"] * 5])
    dataset = datasets.load(saved({"all.parquet": table}))
    np.testing.assert_array_equal(dataset.train_inputs, X[3:])
    np.testing.assert_array_equal(dataset.test_inputs, X[:2])


def test_a_truncated_shard_is_named(saved, tmp_path, refusal):
    path = saved({"train.parquet": GOOD, "test.parquet": GOOD})
    (tmp_path / "test.parquet").write_bytes((tmp_path / "test.parquet").read_bytes()[:-20])
    assert "test.parquet as Parquet" in refusal(datasets.load, path)


def test_page_checksums_are_verified_where_a_file_has_them(tmp_path, refusal):
    path = tmp_path / "mine.parquet"
    table = pa.table({"x": np.full(8, 1.5), "label": Y})
    pq.write_table(
        table, path, compression="none", write_page_checksum=True, write_statistics=False
    )
    path.write_bytes(path.read_bytes().replace(np.float64(1.5).tobytes(), np.float64(9).tobytes()))
    assert "checksum" in refusal(datasets.load, str(path))
