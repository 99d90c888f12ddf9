"""Results that are spread over files: a folder, a glob, or a template with labels in its paths."""

import shlex

import pandas as pd
import pytest

import studies
from tests.studies.tables import graded, table

ROWS = table(graded(0, (2, 2, 2), ("online", "l2_init")))
ROWS = ROWS[["method", "hp.lr", "seed", "task", "test_accuracy"]]
LABELS = ["method", "hp.lr", "seed"]


def write(root, template, columns=("task", "test_accuracy")):
    for labels, rows in ROWS.groupby(LABELS):
        path = root / template.format(*labels)
        path.parent.mkdir(parents=True, exist_ok=True)
        rows[list(columns)].to_csv(path, index=False)


def assert_whole(source):
    loaded, expected = (
        studies.load(rows).sort_values([*LABELS, "task"], ignore_index=True)
        for rows in (source, ROWS)
    )
    pd.testing.assert_frame_equal(loaded, expected)


@pytest.mark.parametrize(
    ("written", "template"),
    [
        ("{}/lr={}/seed_{}/log.csv", "{method}/lr={hp.lr}/seed_{seed}/log.csv"),
        ("{}_{}_{}.csv", "{method}_{hp.lr}_{seed}.csv"),
        ("a/b/{0}/{0}-{1}/{2}.log", "**/{method}/*-{hp.lr}/{seed}.*"),
    ],
)
def test_a_template_takes_the_labels_from_the_paths(tmp_path, written, template):
    write(tmp_path / "runs [old]", written)
    assert_whole(tmp_path / "runs [old]" / template)


@pytest.mark.parametrize("source", ["", "*/*.csv", "**/*_[01].csv"])
def test_a_folder_or_glob_is_one_table_without_what_else_lies_there(tmp_path, source):
    write(tmp_path, "{}/{}_{}.csv", ROWS.columns)
    (tmp_path / "report").mkdir()
    for name in ("README.md", "online/._0.1_0.csv", "report/index.html", "report/a.csv"):
        (tmp_path / name).write_text("seed,test_accuracy\n9,0.5\n")
    (tmp_path / "config.json").write_text('{"epochs": 3}')
    assert_whole(tmp_path / source)


@pytest.mark.parametrize("written", ["{}_lr{}_s{}.csv", "{}/lr={}/seed_{}/log.csv"])
def test_labels_that_only_the_paths_hold_get_a_template_proposed(tmp_path, written):
    write(tmp_path, written)
    with pytest.raises(studies.InputError, match="path template") as error:
        studies.load(tmp_path)
    (argument,) = shlex.split(str(error.value).split("guess: ")[1])
    assert_whole(argument.removeprefix("results="))


def test_a_fault_is_named_by_file_and_line(tmp_path):
    write(tmp_path, "{}_{}_{}.csv", ROWS.columns)
    with (tmp_path / "online_0.1_1.csv").open("a") as file:
        file.write("online,0.1,1,2,oops\n")
    with pytest.raises(studies.InputError, match=r"line 4 of online_0\.1_1\.csv: test_accuracy"):
        studies.load(tmp_path)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{method}_{config}.csv", "in several ways"),
        ("*.tsv", "No file in"),
        ("absent.csv", "does not exist"),
    ],
)
def test_a_source_that_matches_nothing_or_ambiguously_is_refused(tmp_path, source, message):
    write(tmp_path, "{}_{}_{}.csv")
    with pytest.raises(studies.InputError, match=message):
        studies.load(tmp_path / source)
