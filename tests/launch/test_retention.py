"""Scores on earlier tasks, and probes: their values, and that they leave training as it is."""

import jax
import numpy as np
import pandas as pd
import pytest

import core
import launch
import streams
from core import probe
from launch.planning import estimate, experiment
from launch.settings import parsing, presets
from streams import retention
from tests.core.test_diagnostics import readiness_in_numpy
from tests.harness import ADAM, dense_layers
from tests.launch import tiny
from tests.launch.test_any_model import unbroken_and_resumed

TINY = {"configs": 1, "seeds": 2, "tasks": 3, "steps": 40, "batch_size": 16, "widths": [8]}
TINY |= {"pool": 7, "evaluation": 128, "methods": "online", "streams": "permuted"}
TINY |= {"hp": ADAM | {"lr": 0.03}, "measures": "retention"}


def stream_of(given):
    checked = parsing.check(given)
    return experiment.prepare(presets.resolve("quick", checked), checked)[0].stream


def scores_in_numpy(model, stream, task, split):
    chosen, examples = getattr(task, split)[:128], stream.examples
    x = np.asarray(task.view(examples.batch(chosen))).reshape(len(chosen), -1)
    (w1, b1), (w2, b2) = (map(np.float64, (it.weight, it.bias)) for it in model.layers)
    logits, labels = np.maximum(x @ w1.T + b1, 0) @ w2.T + b2, task.targets[chosen]
    loss = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(labels)), labels]
    return (logits.argmax(1) == labels).mean(), loss.mean()


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    out = tmp_path_factory.mktemp("retention")
    given = TINY | {"methods": ["online", "full_reset"]}
    given["measures"] = ["retention", "probe", "readiness"]
    return out / "unbroken", unbroken_and_resumed(out, 3, **given, keep_models="all")


def test_the_matrix_agrees_with_numpy_on_the_kept_models(measured):
    (out, table), stream = measured, stream_of(TINY)
    for row in table.query("method == 'online'").to_dict("records"):
        seed, ended = row["seed"], row["task"]
        model = launch.load_model(out, method="online", seed=seed, task=ended)
        test, validation = (
            [
                scores_in_numpy(model, stream, stream.task(seed, it), split)
                for it in range(ended + 1)
            ]
            for split in ("test", "validation")
        )
        found = [[row[f"retained_{it}_{slot}"] for it in ("accuracy", "loss")] for slot in range(3)]
        np.testing.assert_allclose(found[: ended + 1], test, rtol=1e-4)
        assert np.isnan(found[ended + 1 :]).all()
        means = [row[f"retained_{a}{b}"] for a in ("", "validation_") for b in ("accuracy", "loss")]
        np.testing.assert_allclose(means, [*np.mean(test, 0), *np.mean(validation, 0)], rtol=1e-4)


def test_training_is_the_same_to_the_bit_without_the_measures(measured, tmp_path):
    given = TINY | {"measures": "none", "methods": ["online", "full_reset"]}
    plain = launch.run(**given, out=tmp_path, keep_models=True)
    tiny.identical(measured[1][plain.columns], plain)
    models = (launch.load_model(it, method="online", seed=1) for it in (measured[0], tmp_path))
    jax.tree.map(np.testing.assert_array_equal, *models)


def test_readiness_is_measured_on_the_next_tasks_examples(measured):
    (out, table), stream = measured, stream_of(TINY)
    rows = table.query("method == 'online' and seed == 1").set_index("task")
    for ended in (0, 1):
        model = launch.load_model(out, method="online", seed=1, task=ended)
        task = stream.task(1, ended + 1)
        x = np.asarray(task.view(stream.examples.batch(task.train[:512]))).reshape(512, -1)
        expected = readiness_in_numpy(dense_layers(model), x, task.targets[task.train[:512]])
        assert rows.loc[ended, "optimization_readiness"] == pytest.approx(expected, rel=1e-3)
    assert np.isnan(rows.loc[2, "optimization_readiness"])


def test_a_probe_of_full_reset_is_that_of_a_fresh_network(measured):
    by_method = dict(list(measured[1].groupby("method")))
    reset, online = by_method["full_reset"], by_method["online"]
    np.testing.assert_array_equal(reset["probe_loss"], reset["probe_fresh_loss"])
    np.testing.assert_array_equal(online["probe_fresh_loss"], reset["probe_fresh_loss"])
    assert (online["probe_loss"] != online["probe_fresh_loss"]).all()
    assert (reset["probe_loss"] < np.log(10) - 0.05).all()  # Some labels are memorised.


def test_repeats_of_an_example_share_a_random_label_and_can_be_fitted():
    inputs = np.resize(np.random.default_rng(0).normal(size=(20, 6)), (256, 6)).astype(np.float32)
    model = core.Design(core.MLP, (6,), 4, (64, 64)).build(key=jax.random.key(0))
    assert jax.jit(probe.fit, static_argnums=0)(True, model, inputs, np.int32(0)) < 0.05


def test_a_probe_runs_in_eager_mode(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "STEPS", 2)
    given = TINY | {"measures": "probe", "tasks": 1, "steps": 2, "evaluation": 0, "eager": True}
    assert launch.run(**given, out=tmp_path)["probe_loss"].between(1, 5).all()


def test_every_task_is_as_likely_to_be_sampled_and_enters_only_at_its_own_end():
    counts = np.bincount(np.concatenate([retention.sampled_tasks(it, 59) for it in range(3000)]))
    np.testing.assert_allclose(counts / 3000, 20 / 60, atol=0.035)
    held = [retention.sampled_tasks(0, index) for index in range(60)]
    assert held[19].tolist() == list(range(20))
    for index in range(20, 60):
        assert set(held[index][held[index] != held[index - 1]]) <= {index}


class LateOffset(streams.Offset):
    """Its odd tasks have a view of another kind."""

    def __call__(self, base, index, tasks, generator):
        return super().__call__(base, index, tasks, generator) if index % 2 else base


def test_sampled_tasks_may_have_other_kinds_of_view_in_other_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "SLOTS", 2)
    given = TINY | {"streams": [LateOffset], "tasks": 6, "seeds": 3}
    last = launch.run(**given, out=tmp_path, keep_models=True).query("task == 5")
    assert (last.filter(like="retained_task") % 2).nunique().max() == 2
    stream = stream_of(given)
    for row in last.to_dict("records"):
        model = launch.load_model(tmp_path, seed=row["seed"])
        for slot in range(2):
            task = stream.task(row["seed"], int(row[f"retained_task_{slot}"]))
            expected = scores_in_numpy(model, stream, task, "test")[1]
            assert row[f"retained_loss_{slot}"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"streams": "shuffled"}, "tasks 0 and 1 give the same inputs different targets"),
        ({"streams": "random_labels:examples=50"}, "give the same inputs different targets"),
        ({"evaluation": 0}, "scores none"),
    ],
)
def test_retention_is_refused_where_it_means_nothing(changes, message, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        launch.run(**TINY | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shift", ["noisy", "stationary", "offset", "growing:noise=0.5"])
def test_tasks_that_agree_are_not_refused(shift):
    assert retention.held_out(stream_of(TINY | {"streams": shift}), 0, 2).scored_splits == (
        "validation",
        "test",
    )


def test_a_dry_run_counts_the_earlier_tasks_and_the_probes(tmp_path, monkeypatch):
    """With a clock by which each call takes a second, the estimate is a count of calls."""
    monkeypatch.setattr("timeit.repeat", lambda run, number, repeat: [1.0] * repeat)
    monkeypatch.setattr(estimate.Probe, "step_seconds", lambda *_: 0.0)

    def seconds(measure):
        given = TINY | {"measures": measure, "tasks": 40, "evaluation": 64}
        return launch.run(**given, dry_run=True, out=tmp_path)["seconds"].sum()

    assert seconds("none") == pytest.approx(40)
    assert seconds("probe") == pytest.approx(40 + 10)
    assert seconds("retention") == pytest.approx(40 + sum(range(1, 21)) + 20 * 20)


def test_the_metric_brings_its_measure_and_a_race_chooses_by_its_last_value(tmp_path):
    given = TINY | {"configs": 3, "hp": ADAM | {"lr": [0.3, 0.03, 0.003]}, "out": tmp_path}
    del given["measures"]
    raced = launch.run(**given, metric="retained_accuracy", search="race")
    full = launch.run(**given, metric="retained_accuracy", study="retention", preset="quick")
    assert set(retention.names(["loss", "accuracy"], ["validation"], 3)) == set(
        full.filter(like="retained_")
    )
    last = full.query("task == 2 and seed == 0").set_index("config")["retained_accuracy"]
    assert set(raced.query("race == 'held_out'")["config"]) == {last.idxmax()}
    scores = pd.read_csv(tmp_path / "report/retention/scores.csv").set_index("metric")["score"]
    by_seed = full.query("task == 2").pivot(index="config", columns="seed")["retained_accuracy"]
    held_out = [by_seed.loc[by_seed[1 - seed].idxmax(), seed] for seed in (0, 1)]
    assert scores["final_average"] == pytest.approx(np.mean(held_out))
