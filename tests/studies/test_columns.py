"""What a table's columns are taken for, and what is proposed where that is unclear."""

import json

import numpy as np
import pytest

import studies
from tests.studies.runs import LR, MEANS, METHOD, RUNS, SCORE, SEED, UNIQUE, means


@pytest.mark.parametrize(("name", "goal"), [("return", "max"), ("eval/rmse", "min")])
def test_a_score_that_is_no_accuracy_is_sent_to_metric_and_keeps_its_units(
    load, proposed, name, goal
):
    runs = RUNS.drop(columns="test_accuracy").assign(**{name: 100 * SCORE})
    assert proposed(runs) == {"metric": name, "goal": goal}
    table = load(runs, metric=name, goal=goal)
    assert means(table, name)["ours", "lr=0.01"] == 79.1
    assert studies.load(table).attrs["analysis"] == {"metric": name, "goal": goal}
    with pytest.raises(studies.InputError, match=f"metric={name} goal={goal}"):
        load(runs, columns={name: "test_accuracy"})


def test_another_metric_does_not_inherit_the_goal():
    table = studies.load(RUNS.assign(odd=UNIQUE), metric="odd", goal="min")
    again = studies.load(table, metric="test_accuracy")
    assert again.attrs["analysis"] == {"metric": "test_accuracy"}


@pytest.mark.parametrize("metric", ["speed", "method", "note"])
def test_a_metric_must_be_a_numeric_column(load, metric):
    with pytest.raises(studies.InputError, match="Choose from: test_accuracy, f1"):
        load(RUNS.assign(f1=UNIQUE, note="fine"), metric=metric)


def test_a_loss_that_turns_infinite_is_flagged_and_left_as_it_is(load):
    table = load("seed,task,test_loss\n0,0,2.5\n0,1,inf\n0,2,nan\n1,0,2.5\n1,1,2\n1,2,1\n")
    assert list(table["diverged"]) == [False, True, True, False, False, False]
    assert list(table["test_loss"][:2]) == [2.5, np.inf]


@pytest.mark.parametrize("seeds", [SEED, np.arange(12) * 17])
def test_the_proposal_takes_no_outcome_or_path_for_a_hyperparameter(proposed, seeds):
    runs = {
        "algo": METHOD,
        "kappa": LR,
        "seed": seeds,
        "test_acc": SCORE,
        "test_f1": UNIQUE,
        "sharpness": UNIQUE,
        "saved_to": [f"/runs/{n % 2}/model" for n in range(12)],
        "hostname": ["a", "b"] * 6,
        "layers": 3,
    }
    expected = {"algo": "method", "kappa": "hp.kappa", "test_acc": "test_accuracy"}
    assert proposed(runs) == {"columns": expected}


@pytest.mark.parametrize(
    ("kept", "column", "value"),
    [
        (METHOD == "ours", "method", "method"),
        (LR == 0.1, "hp.lr", "default"),
        (SEED == 1, "seed", 0),
    ],
)
def test_a_column_with_one_value_may_be_absent(load, kept, column, value):
    table = load(RUNS[kept].drop(columns=column).assign(run_id=UNIQUE[kept]))
    assert set(table[column.replace("hp.lr", "config")]) == {value}
    assert list(table["test_accuracy"]) == list(SCORE[kept])


@pytest.mark.parametrize(
    ("ours", "theirs"), [("method", "algorithm"), ("method", "technique"), ("hp.lr", "lr")]
)
def test_a_label_under_another_name_is_not_taken_for_absent(load, proposed, ours, theirs):
    runs = RUNS.assign(seed=range(12)).rename(columns={ours: theirs})
    assert proposed(runs) == {"columns": {theirs: ours}}
    assert len(means(load(runs, columns={theirs: "ignore"}))) == 2


@pytest.mark.parametrize("name", ["run", "fold"])
def test_a_counter_of_runs_is_proposed_as_the_seed(proposed, name):
    assert proposed(RUNS.rename(columns={"seed": name})) == {"columns": {name: "seed"}}


def test_nested_records_are_read_by_their_dotted_names(load, proposed):
    lines = "\n".join(
        json.dumps({"run": {"algo": m, "repeat": s, "sizes": [8, 8]}, "opt": {"lr": lr}, "acc": a})
        for m, lr, s, a in RUNS.itertuples(index=False)
    )
    assert means(load(lines, **proposed(lines))) == MEANS
