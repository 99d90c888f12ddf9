"""Every key filters, is refused, or is said to have no effect."""

import re

import pytest

import launch
import studies
from launch.settings.keys import FIELDS, Keys
from launch.settings.parsing import check, parse
from launch.sweep import execute
from studies.table.sweep import Sweep
from tests.launch import tiny


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    tiny.run(out, streams=["permuted", "shuffled"])
    return out


@pytest.mark.parametrize(
    ("keys", "query"),
    [
        ({"methods": ["cbp"]}, "method == 'cbp'"),
        ({"streams": "shuffled", "seeds": 1}, "setting == 'shuffled-sample-mlp' and seed == 0"),
        ({"model": "mlp", "dataset": "sample"}, "task >= 0"),
    ],
)
def test_keys_pick_a_part_of_the_results(sweep, keys, query):
    picked = launch.run(results=sweep, **keys)
    tiny.identical(picked, studies.load(sweep).query(query).reset_index(drop=True))
    notes = studies.run("importance", picked, draws=2).notes
    assert "Only a part of the table is used" in notes[0]
    assert not any("missing" in note for note in notes)


def test_the_report_holds_only_the_methods_that_were_picked(sweep, tmp_path):
    launch.run(results=sweep, methods="cbp", study="importance", out=tmp_path)
    text = (tmp_path / "report/importance/importance.csv").read_text()
    assert "cbp" in text
    assert "hare_tortoise" not in text


def test_a_report_on_a_part_leaves_that_on_the_whole_alone(sweep, monkeypatch, capsys):
    monkeypatch.setattr("studies.comparison._plots", lambda *_: {})

    def methods(folder):
        return re.findall(r"(?m)^(.+?) & ", (sweep / folder / "comparison/scores.tex").read_text())

    launch.run(results=sweep, study="comparison")
    whole = methods("report")
    launch.run(results=sweep, study="comparison", methods=["cbp"])
    assert f"Report: {sweep}/report-cbp/index.html" in capsys.readouterr().out
    launch.run(results=sweep, study="comparison", methods=["cbp", "hare_tortoise"], report="mine")
    launch.run(
        results=sweep, study="comparison", methods=["hare_tortoise", "cbp"], streams="permuted"
    )
    assert methods("report") == whole != methods("report-cbp") == ["Method", "CBP"]
    assert methods("mine")[1:] == methods("report-hare_tortoise-cbp-permuted")[:0:-1]
    assert methods("mine")[1] == "CBP"


def test_a_launch_writes_to_the_folder_that_report_names(sweep, monkeypatch):
    monkeypatch.setattr("studies.comparison._plots", lambda *_: {})
    tiny.run(sweep, streams=["permuted"], study="comparison", report="named", focus="cbp")
    assert (sweep / "named/comparison/focus.csv").exists()


def test_a_filtered_table_is_not_taken_for_an_unfinished_one(sweep):
    results = studies.load(sweep)
    assert not Sweep.of(results[results["method"] != "cbp"].query("seed == 0")).notes


def test_a_colour_code_needs_no_quotes_on_the_command_line():
    given = parse(["colors={cbp:#00ff00,redo:tab:blue}", "colors.mine=#123456"])
    assert check(given).colors == {"cbp": "#00ff00", "redo": "tab:blue", "mine": "#123456"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["cpb"]}, "Did you mean 'cbp'"),
        ({"streams": ["noisy"]}, "Choose from: (permuted, shuffled|shuffled, permuted)"),
        ({"report": "results"}, "a plain name that the sweep does not use"),
        ({"report": "../elsewhere"}, "a plain name"),
        ({"focus": "cpb", "study": "comparison"}, "focus=cpb is none of the methods"),
        ({"seeds": 3}, "the table has 2"),
        ({"search": "race"}, "search=race would have no effect"),
        ({"tasks": 2, "hp": {"lr": 0.1}}, "tasks and hp would have no effect"),
    ],
)
def test_a_key_that_picks_nothing_is_refused(sweep, keys, message):
    with pytest.raises(launch.InputError, match=message):
        launch.run(results=sweep, **keys)


def test_every_key_of_training_is_refused_beside_results(sweep):
    usable = {"results", "columns", "repeats", "study", "out", "file", "search", "methods", "seeds"}
    usable |= {"streams", "dataset", "model", "metric", "goal", "select_on", "baseline", "labels"}
    usable |= {"focus", "colors", "math_labels", "report"}
    for name in FIELDS.keys() - usable:
        keys = Keys(results=str(sweep), **{name: 2})
        with pytest.raises(launch.InputError, match=f"{name} would have no effect"):
            execute(keys, "none")


def test_a_file_has_no_settings_to_pick_from(sweep, tmp_path):
    studies.load(sweep).to_csv(tmp_path / "table.csv")
    with pytest.raises(launch.InputError, match="settings of a sweep folder"):
        launch.run(results=tmp_path / "table.csv", streams="permuted")


@pytest.mark.parametrize(
    "keys", [{"repeats": "last"}, {"columns": {"a": "method"}}, {"eager": True, "dry_run": True}]
)
def test_keys_that_contradict_training_are_refused(keys, tmp_path):
    with pytest.raises(launch.InputError, match=r"Give (both|one)"):
        tiny.run(tmp_path, **keys)


def test_keys_that_change_nothing_are_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("launch.training.eager.run", lambda _: None)
    hp = {"optimizer": "sgd", "beta1": 0.5, "adam.lr": 0.1, "sgd.lr": 0.1, "cbp.decay": 0.9}
    tiny.run(tmp_path, eager=True, keep_models=True, stem=3, hp=hp)
    starts = [message.split(" has no effect")[0] for message in caplog.messages]
    assert starts[0].endswith("ignores out and keep_models.")
    assert starts[1:] == ["stem=3", "hp.beta1", "hp.adam.lr"]
