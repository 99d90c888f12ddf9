import io
import json
import shutil
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import launch
import studies
from launch import merge, status
from launch.store import folder
from studies.store.folder import read_manifest
from studies.store.manifest import FORMAT
from tests.launch import stored_sweep, tiny


@pytest.fixture
def current(tmp_path):
    return Path(shutil.copytree(stored_sweep.STORED / "0.2.0/sweep", tmp_path / "sweep"))


@pytest.mark.smoke
@pytest.mark.parametrize("version", sorted(it.name for it in stored_sweep.STORED.iterdir()))
def test_a_sweep_stored_by_any_release_is_finished_from_where_it_stood(version, tmp_path, caplog):
    stored = stored_sweep.STORED / version
    out = shutil.copytree(stored / "sweep", tmp_path / "sweep")
    released, kept = (
        read_manifest(out),
        tiny.contents(out / "results") | tiny.contents(out / "models"),
    )
    assert released.version == version
    rows = studies.store.folder.read_results(out)
    with tiny.short_blocks(), tiny.watch() as seen:
        results = launch.run(file=stored / "keys.yaml", out=out)
    assert seen == [(12, 6), (16, 6), (20, 6)]
    assert not caplog.records
    assert kept.items() <= tiny.contents(out).items()
    again = results.loc[results["method"] == "hare_tortoise", list(rows)]
    pd.testing.assert_frame_equal(again, rows, check_exact=True, check_dtype=False)
    written = json.loads((out / "manifest.json").read_text())
    assert (written["format"], written["version"]) == (FORMAT, launch.__version__)
    assert (written["paired"], written["settings"]) == (version != "0.1.0", released.settings)
    expected = pd.read_csv(stored / "expected.csv")
    # Through CSV too, since pandas 2 reads missing text from Parquet as None, and not as NaN.
    tiny.close(pd.read_csv(io.StringIO(results.to_csv()))[list(expected)], expected)
    row = expected.iloc[0]
    model = launch.load_model(out, method=row["method"], config=row["config"], seed=0)
    assert model.layers[0].weight.size == 4 * 16


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_finished_trials_are_read_from_a_folder_that_cannot_be_written(version, tmp_path):
    out = shutil.copytree(stored_sweep.STORED / version / "sweep", tmp_path / "sweep")
    before = tiny.contents(out)
    with mock.patch("studies.store.atomic.write", side_effect=PermissionError("read-only")):
        table = tiny.run(out, **tiny.only("hare_tortoise"))
        status.command([str(out)])
        with pytest.raises(launch.InputError, match="Cannot write"):
            tiny.run(out)
    assert len(table) == len(studies.load(out)) == tiny.PACK * tiny.KEYS["tasks"]
    assert tiny.contents(out) == before
    table.to_parquet(tmp_path / "saved.parquet")  # pandas writes `attrs` as JSON.
    assert pd.read_parquet(tmp_path / "saved.parquet").attrs["manifest"]["version"] == version


def test_a_change_to_the_manifest_keeps_what_others_have_written(current):
    path, out = current / "manifest.json", folder.locate(str(current))
    other_launch = iter([{"labels": {"cbp": "Theirs"}, "funding": ["a grant"]}, {}])

    def change(stored):
        path.write_text(json.dumps(json.loads(path.read_text()) | next(other_launch)))
        return stored.replace(device="1 x new")

    folder.update_manifest(out, change)
    written = json.loads(path.read_text())
    assert (written["device"], written["labels"]) == ("1 x new", {"cbp": "Theirs"})
    assert written["funding"] == ["a grant"]


@pytest.mark.parametrize(
    "open_it",
    [
        tiny.run,
        launch.load_model,
        lambda out: status.command([str(out)]),
        lambda out: merge.command([str(out), f"out={out}-merged"]),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(current, open_it):
    path = current / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    before = tiny.contents(current)
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade"):
        open_it(current)
    assert tiny.contents(current) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no manifest.json"), ("{", "damaged"), ('{"format": 1}', 'has no "settings"')],
)
def test_trials_without_a_sound_manifest_are_left_alone(current, content, message):
    path = current / "manifest.json"
    path.unlink() if content is None else path.write_text(content)
    before = tiny.contents(current)
    with pytest.raises(launch.InputError, match=message):
        tiny.run(current)
    assert tiny.contents(current) == before


def test_a_setting_that_has_lost_an_entry_is_named(current):
    entries = json.loads((current / "manifest.json").read_text())
    name, identity = next(iter(entries["settings"].items()))
    del identity["tasks"]
    (current / "manifest.json").write_text(json.dumps(entries))
    for read in (lambda it: status.command([str(it)]), launch.load_model):
        with pytest.raises(launch.InputError, match=f'damaged: it has no "tasks" for {name}'):
            read(current)


def test_a_damaged_results_file_is_named(current):
    (path,) = current.glob("results/*")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(launch.InputError, match=f"{path.name} is damaged"):
        tiny.run(current)


@pytest.mark.parametrize("out", ["s3://bucket/sweep", "gs://"])
def test_a_place_that_cannot_hold_a_sweep_is_refused(out):
    with pytest.raises(launch.InputError, match="gs://BUCKET/FOLDER"):
        folder.locate(out)
