"""Tables as trackers and scripts write them get the right reading, or a message with the fix."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

import studies
from studies.table.sweep import Sweep

RUNS = pd.DataFrame(
    [
        (method, lr, seed, round(base - lr + 0.001 * seed, 4))
        for method, base in (("sgd", 0.6), ("ours", 0.8))
        for lr in (0.01, 0.1)
        for seed in range(3)
    ],
    columns=["method", "hp.lr", "seed", "test_accuracy"],
)
MEANS = {
    ("ours", "lr=0.01"): 0.791,
    ("ours", "lr=0.1"): 0.701,
    ("sgd", "lr=0.01"): 0.591,
    ("sgd", "lr=0.1"): 0.501,
}
METHOD, LR, SEED, SCORE = (RUNS[name] for name in RUNS)
UNIQUE = np.random.default_rng(0).random(len(RUNS))


def means(table, metric="test_accuracy"):
    return table.groupby(["method", "config"])[metric].mean().round(6).to_dict()


def notes(table):
    return " ".join(table.attrs["notes"])


@pytest.fixture
def load(tmp_path):
    def load(content, **keys):
        written = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
        (tmp_path / "export").write_text(written)
        return studies.load(tmp_path / "export", **keys)

    return load


@pytest.fixture
def proposed(load):
    """The keys that the refusal of a table proposes."""

    def proposed(content, **keys):
        with pytest.raises(studies.InputError, match="guess: ") as error:
            load(content, **keys)
        arguments = shlex.split(str(error.value).split("guess: ")[1])
        return {key: yaml.safe_load(value) for key, value in (a.split("=", 1) for a in arguments)}

    return proposed


def timed(counts=(5, 5, 5)):
    """Learning curves that start at chance, scored at steps that no two runs share."""
    return pd.DataFrame(
        {
            **run,
            "global_step": n and 4000 * n // (counts[run["seed"]] - 1) + index,
            "test_accuracy": np.interp(
                n, [0, counts[run["seed"]] - 1], [0.1, run["test_accuracy"]]
            ),
        }
        for index, run in enumerate(RUNS.to_dict("records"))
        for n in range(counts[run["seed"]])
    )


@pytest.mark.parametrize("counts", [(5, 5, 5), (5, 9, 6)])
def test_runs_scored_at_different_steps_are_compared_at_their_ends(load, counts):
    table = load(timed(counts).assign(score_rule="final"))
    assert means(table[table["task"] == 4]) == MEANS
    assert Sweep.of(table).grids[0].rows.shape == (4, 3, 5)
    assert "different steps" in notes(table)


def test_a_timed_run_that_stopped_early_is_left_out(load, proposed):
    curves = timed()[:-3]
    assert proposed(curves) == {"columns": {"global_step": "task"}}
    table = load(curves, columns={"global_step": "task"})
    assert (len(table), table["task"].max()) == (55, 4)
    assert "left out 1 run that stopped early" in notes(table)


def test_a_timed_run_that_diverged_does_not_keep_its_last_good_score():
    curves = timed().assign(score_rule="final")
    curves.loc[58:, "test_accuracy"] = np.nan
    table = studies.load(curves)
    assert list(table["test_accuracy"][-2:]) == [0, 0]
    assert table["diverged"].sum() == 2


def test_an_audit_that_would_discard_most_rows_gives_no_answer():
    rows = pd.concat(RUNS.assign(task=task) for task in range(12)).reset_index(drop=True)
    scattered = rows[(rows["task"] == 0) | ((rows["task"] + rows.index % 12) % 3 == 0)]
    with pytest.raises(studies.InputError, match="only 12 of its 56 rows"):
        studies.comparison.run(scattered)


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


def test_sparse_rows_are_joined_and_an_empty_cell_is_no_divergence(load):
    losses = [
        RUNS.assign(task=t, train_loss=loss, test_accuracy=None)
        for t, loss in [(0, 2), (0, 1), (1, 3)]
    ]
    log = pd.concat([*losses, RUNS.assign(task=0), RUNS.assign(task=1)[1:]])
    table = load(log)
    assert (len(table), table["diverged"].any(), table["test_accuracy"].count()) == (24, False, 23)
    assert means(table[table["task"] == 0]) == MEANS
    assert set(table["train_loss"]) == {1, 3}


@pytest.mark.parametrize(("state", "score"), [("running", None), ("KILLED", 0.2), (None, None)])
def test_an_unfinished_run_is_no_result(load, state, score):
    extra = pd.DataFrame([["ours", 0.01, 3, score]], columns=RUNS.columns)
    runs = pd.concat([RUNS.assign(State="finished"), extra.assign(State=state)])
    table = load(runs if state else runs.drop(columns="State"))
    assert means(table) == MEANS
    assert not table["diverged"].any()
    assert "Left out 1 row" in notes(table)


def test_a_flag_may_say_that_a_run_is_unfinished(load):
    runs = pd.concat([RUNS.assign(finished=True), RUNS[:1].assign(seed=3, finished=False)])
    assert means(load(runs)) == MEANS


def test_rows_written_while_a_finished_run_was_running_count(load):
    log = pd.concat([RUNS.assign(task=0, status="running"), RUNS.assign(task=1, status="done")[1:]])
    assert len(load(log)) == 22


@pytest.mark.parametrize(("repeats", "expected"), [("first", 0.59), ("last", 0.61), ("mean", 0.6)])
def test_a_rerun_needs_repeats_which_goes_by_the_start_time(load, repeats, expected):
    rerun = RUNS[:1].assign(test_accuracy=0.61, started="2031-02-01")
    runs = pd.concat([rerun, RUNS.assign(started="2031-01-01")])
    with pytest.raises(studies.InputError, match="repeats="):
        load(runs)
    table = load(runs, repeats=repeats).sort_values(["method", "hp.lr", "seed"])
    assert len(table) == 12
    assert table["test_accuracy"].iloc[6] == pytest.approx(expected)


def test_a_rerun_that_diverged_is_a_repeat_and_odd_dates_order_nothing(load):
    text = "seed,date,test_accuracy\n0,2031-01-02,0.5\n1,2031-01-02,0.6\n0,2031-01-03,NaN\n"
    with pytest.raises(studies.InputError, match="repeats="):
        load(text)
    assert list(load(text, repeats="last")["diverged"]) == [False, True]
    with pytest.raises(studies.InputError, match="line 4: date is '3/1/31'"):
        load(text.replace("2031-01-03", "3/1/31"), repeats="last")


def test_a_mean_over_seeds_is_no_seed(load):
    table = load(pd.concat([RUNS, RUNS[::3].assign(seed="Mean"), RUNS[::3].assign(seed="std")]))
    assert means(table) == MEANS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["S&P – “x”", "µ±€", "½", "naïve™"])
def test_signs_in_a_short_file_are_decoded_rightly(tmp_path, name, encoding):
    (tmp_path / "a").write_text(f"method,test_loss\n{name},1\n", encoding)
    assert studies.load(tmp_path / "a")["method"][0] == name


def test_repeats_does_not_merge_configs(proposed):
    runs = RUNS.assign(config="a").rename(columns={"hp.lr": "kappa"})
    assert proposed(runs, repeats="mean") == {"columns": {"kappa": "hp.kappa"}}


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,987"], [1.234, 0.987]),
        (["1.234", "0.987"], [1.234, 0.987]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "987.5"], [1234, 987.5]),
        (["1.234", "1.987,5"], [1234, 1987.5]),
        (["1,234", "2,345"], None),
        (["1,234", "0,5", "0.5"], None),
    ],
)
def test_a_column_has_one_decimal_mark(load, cells, values):
    text = "seed;test_loss\n" + "".join(f"{seed};{cell}\n" for seed, cell in enumerate(cells))
    if values:
        assert list(load(text)["test_loss"]) == values
    else:
        with pytest.raises(studies.InputError, match=r"line 2: test_loss is '1,234'\. Its mark"):
            load(text)


def test_another_column_settles_a_mark_only_where_they_agree(load):
    header = "seed;hp.kappa;test_accuracy;test_loss\n"
    table = load(header + "0;1,125;0,5;1,234\n")
    assert (table["hp.kappa"][0], table["test_loss"][0]) == (1.125, 1.234)
    with pytest.raises(studies.InputError, match="decimal mark"):
        load(header + "0;1;0,5;1.234\n")


EXPORTS = {
    "W&B": {
        "Name": [f"calm-sun-{n}" for n in range(12)],
        "State": "finished",
        "Notes": "-",
        "Created": [f"2031-01-{n + 1:02}T10:00:00.000Z" for n in range(12)],
        "Runtime": range(50, 62),
        "algorithm": METHOD,
        "batch_size": 32,
        "lr": LR,
        "out": [f"runs/{n}/log" for n in range(12)],
        "seed": SEED,
        "epoch": [9, 9, 8] * 4,
        "grad_norm": UNIQUE,
        "test/acc": SCORE,
    },
    "MLflow": {
        "run_id": [f"{n:032x}" for n in range(12)],
        "status": "FINISHED",
        "artifact_uri": [f"file:///mlruns/{n}" for n in range(12)],
        "metrics.test_accuracy": SCORE,
        "metrics.f1": UNIQUE,
        "params.method": METHOD,
        "params.lr": LR,
        "params.random_seed": SEED,
        "params.run_label": [f"r{n}" for n in range(12)],
        "tags.mlflow.user": "me",
    },
    "Optuna": {
        "number": range(12),
        "value": SCORE,
        "params_lr": LR,
        "user_attrs_method": METHOD,
        "user_attrs_seed": SEED,
        "user_attrs_test_accuracy": SCORE,
        "state": "COMPLETE",
    },
}


@pytest.mark.parametrize("tracker", EXPORTS)
def test_an_export_is_read_by_its_trackers_conventions(load, tracker):
    table = load(EXPORTS[tracker])
    assert means(table) == MEANS
    assert f"conventions of {tracker}" in notes(table)
    pd.testing.assert_frame_equal(studies.load(table), table)


def test_optunas_value_needs_a_goal_and_pruned_trials_are_no_results(load, proposed):
    optuna = pytest.importorskip("optuna")
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def objective(trial):
        loss = trial.suggest_int("width", 1, 4) + 0.5
        trial.report(0.0, 0)
        if trial.number == 0:
            raise optuna.TrialPruned
        return loss

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, n_trials=30)
    export = study.trials_dataframe().to_csv()
    assert proposed(export) == {"metric": "value", "goal": "MAX_OR_MIN"}
    table = load(export, goal="min")
    assert sorted(zip(table["hp.width"], table["value"], strict=True)) == [
        (width, width + 0.5) for width in range(1, 5)
    ]
    assert table.attrs["analysis"] == {"metric": "value", "goal": "min"}
