import json

import numpy as np
import pytest

import studies
from studies import folder, schema
from tests.studies.tables import graded, rows, table

RESULTS = studies.load(table(graded(0, (3, 2, 2))))
ONLINE, CBP = rows(RESULTS, method="online"), rows(RESULTS, method="cbp")


@pytest.fixture
def sweep(tmp_path):
    def write(*parts, **manifest):
        (tmp_path / "manifest.json").write_text(json.dumps({"format": 1, **manifest}))
        (tmp_path / "results").mkdir()
        (tmp_path / "results" / "0.parquet.tmp").write_text("half written")
        for number, part in enumerate(parts):
            part.to_parquet(tmp_path / "results" / f"{number}.parquet")
        return tmp_path

    return write


def test_files_may_differ_in_columns_and_types(sweep):
    first = ONLINE.assign(**{"hp.size": 3, "hp.rate": 1, "hp.kind": np.nan})
    second = CBP.assign(**{"hp.size": "large", "hp.rate": 0.5, "hp.kind": "a"}, dormant=0.25)
    loaded = studies.load(sweep(first, second))
    assert list(loaded) == [
        *schema.COLUMNS,
        "hp.kind",
        "hp.l2",
        "hp.lr",
        "hp.rate",
        "hp.size",
        "dormant",
    ]
    assert set(loaded["hp.size"]) == {"3", "large"}
    assert set(loaded["hp.rate"]) == {1, 0.5}
    assert loaded["hp.kind"].count() == loaded["dormant"].count() == len(CBP)
    assert not loaded["diverged"].any()


def test_a_trial_in_two_files_counts_once_from_the_first(sweep):
    again = RESULTS.assign(test_accuracy=0.0)
    path = sweep(ONLINE, again)
    stored = folder.read_results(path, ["method", "test_accuracy", "absent"])
    assert len(stored) == len(RESULTS)
    assert list(stored["test_accuracy"] > 0) == list(stored["method"] == "online")
    assert stored["absent"].isna().all()
    trials = folder.finished_trials(path)
    assert len(trials) == 18
    assert ("demo", "cbp", "c02", 1) in trials


def test_a_folder_without_results_is_empty_but_cannot_be_loaded(sweep, tmp_path):
    assert folder.finished_trials(tmp_path / "new") == set()
    assert list(folder.read_results(sweep())) == list(schema.COLUMNS)
    with pytest.raises(studies.InputError, match="no results yet"):
        studies.load(tmp_path)


def test_a_damaged_file_is_named(sweep):
    path = sweep(ONLINE, CBP)
    damaged = path / "results" / "1.parquet"
    damaged.write_bytes(damaged.read_bytes()[:-30])
    with pytest.raises(studies.InputError, match=r"1\.parquet is damaged"):
        studies.load(path)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (None, "not a sweep folder"),
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"format": "1"}', "damaged"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, manifest, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(studies.InputError, match=message):
        studies.load(tmp_path)


def test_trials_that_were_planned_and_are_missing_are_listed(sweep):
    path = sweep(ONLINE, CBP, planned={"demo": {"online": 6, "cbp": 8, "redo": 6}})
    (note,) = studies.seeds.run(studies.load(path), draws=10).notes
    assert "demo/cbp has 6 of 8 and demo/redo has 0 of 6." in note
    assert "online" not in note
