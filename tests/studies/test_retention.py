"""Scores on earlier tasks, as a metric and as a study, on synthetic matrices."""

import io

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import studies
from studies.checks.earlier import retained
from studies.store import fresh
from tests.studies.races import replay
from tests.studies.tables import graded, rows, table

MEASURES = ["final_average", "learning_accuracy", "backward_transfer", "forgetting"]


def matrix(learning, earlier, seed=0, seeds=6, tasks=4, noise=0.003):
    """R[config, seed, i, j], from each config's score on a new task and on earlier ones."""
    learning, earlier = (np.reshape(it, (-1, 1, 1, 1)) for it in (learning, earlier))
    means = np.where(np.eye(tasks, dtype=bool), learning, earlier)
    return means + np.random.default_rng(seed).normal(0, noise, (len(means), seeds, tasks, tasks))


def run(results, **keys):
    return studies.retention.run(results, draws=20, **keys)


def scores(report, method="online"):
    return rows(report.tables["scores"], method=method)["score"].tolist()


def by_hand(R, kept):
    """The four measures of one trial, over some of its tasks."""
    earlier = [j for j in kept if j < len(R) - 1]
    return [
        np.mean([R[-1, j] for j in kept]),
        np.mean([R[j, j] for j in kept]),
        np.mean([R[-1, j] - R[j, j] for j in earlier]),
        np.mean([R[j:, j].max() - R[-1, j] for j in earlier]),
    ]


def as_losses(results):
    accuracies = results.filter(like="accuracy")
    losses = (1 - accuracies).rename(columns=lambda name: name.replace("accuracy", "loss"))
    return results.drop(columns=accuracies.columns).join(losses)


RANDOM = np.random.default_rng(0).random((1, 3, 12, 12))
TRADE = retained(
    {
        "online": matrix([0.9, 0.8, 0.7], [0.3, 0.6, 0.5]),
        "keen": matrix([0.95, 0.5, 0.4], [0.1, 0.1, 0.1], seed=1),
    }
)


@pytest.mark.parametrize("unscored", [False, True])
def test_the_measures_the_curve_and_the_matrix_agree_with_numpy(unscored):
    results = retained({"online": RANDOM})
    report = run(results.assign(task_scored=1.0 - results["task"] % 2) if unscored else results)
    assert report.tables["scores"]["metric"].tolist() == MEASURES
    expected = np.mean([by_hand(R, range(12)) for R in RANDOM[0]], axis=0)
    np.testing.assert_allclose(scores(report), expected)
    assert f"is {expected[1]:.3f} on a task just learned, and {expected[0]:.3f}" in report.answer
    assert "sample" not in report.answer
    mean = RANDOM[0].mean(axis=0)
    curve = [mean[i, : i + 1].mean() for i in range(12)]
    np.testing.assert_allclose(report.tables["curves"]["average"], curve)
    cells = report.tables["matrix"].pivot(index="trained_on", columns="scored_on", values="score")
    np.testing.assert_allclose(cells, np.where(np.tri(12), mean, np.nan))
    assert report.tables["scores"].set_index("metric")["ci_low"]["forgetting"] >= 0


def test_a_sample_of_the_tasks_is_followed_through_its_slots_and_named():
    # By seed, the slot that each later task takes. The second seed's sample has the last task.
    entries = [{3: 0, 5: 0, 8: 2}, {4: 1, 11: 1}, {}]
    records, expected = [], []
    for seed, R in enumerate(RANDOM[0]):
        slots = {}
        for i in range(12):
            if (slot := i if i < 3 else entries[seed].get(i)) is not None:
                slots[slot] = i
            row = {"seed": seed, "task": i, "test_accuracy": R[i, i]}
            row["retained_accuracy"] = R[i, [*slots.values()]].mean()
            for slot, j in slots.items():
                row |= {f"retained_task_{slot}": j, f"retained_accuracy_{slot}": R[i, j]}
            records.append(row)
        expected.append(by_hand(R, [*slots.values()]))
    report = run(pd.DataFrame(records))
    np.testing.assert_allclose(scores(report, "method"), np.mean(expected, axis=0))
    assert "a random sample of 3 of the 12 tasks" in report.answer
    cell = rows(report.tables["matrix"], trained_on=4, scored_on=3)
    assert (cell["score"].item(), cell["seeds"].item()) == (RANDOM[0, 0, 4, 3], 1)


def test_a_loss_is_forgotten_as_it_rises():
    final, learning, transfer, forgetting = scores(run(TRADE))
    report = run(as_losses(TRADE), search="grid")
    np.testing.assert_allclose(scores(report), [1 - final, 1 - learning, -transfer, forgetting])
    assert report.tables["differences"]["verdict"].tolist() == ["worse", "better", "worse", "worse"]
    assert report.tables["configs"]["on_front"].equals(run(TRADE).tables["configs"]["on_front"])


def test_each_planted_difference_gets_its_sentence():
    planted = {"online": (0.8, 0.4), "same": (0.8, 0.4), "keen": (0.9, 0.2), "both": (0.9, 0.6)}
    planted |= {"stiff": (0.7, 0.6), "replay": (0.8, 0.7), "der": (0.8, 0.75)}
    report = run(retained({m: matrix(*planted[m], seed=n) for n, m in enumerate(planted)}))
    for claim in (
        "keen learns new tasks better but retains less",
        "both learns new tasks better and retains more",
        "stiff learns new tasks worse but retains more",
        "der and replay retain more",
    ):
        assert f"{claim} than online among the configs tried." in report.answer
    assert report.answer.endswith("cannot tell the retention of same from that of online.")
    assert report.short.startswith("both, stiff, Replay and DER++ retain more than Online")
    assert "keen learns new tasks better but retains less than Online" in report.short
    assert report.advice.endswith("search=settle metric=retained_accuracy")


@pytest.mark.parametrize("seed", range(3))
def test_equal_methods_get_no_verdict_though_their_configs_forget_differently(seed):
    random = np.random.default_rng(seed)
    matrices = {
        method: matrix(random.normal(0.8, 0.02, 20), random.normal(0.4, 0.1, 20), [seed, place])
        for place, method in enumerate(("online", "a", "b"))
    }
    report = run(retained(matrices), search="random")
    differences = report.tables["differences"]
    assert {*differences["verdict"], *differences["about"]} == {"cannot tell", "search"}
    assert report.answer.startswith("built: The data cannot tell the retention of any method")


def test_the_luck_of_a_search_is_that_of_the_config_which_the_metric_chooses():
    # Only configs that learn badly retain well, and no search would choose one.
    own = [0.8] * 17 + [0.3] * 3, [0.4] * 17 + [0.9] * 3
    results = retained({"online": matrix(*own), "new": matrix(*own, seed=1)})
    assert run(results, search="random").tables["differences"]["draw_error"].max() < 0.005


def test_the_seeds_that_are_reported_do_not_choose():
    # Each config is lucky on one seed, and the other seed never chooses it.
    lucky = np.where(np.eye(2, dtype=bool), 0.9, 0.5)[..., None, None] * np.ones((3, 3))
    report = run(retained({"online": lucky}))
    np.testing.assert_allclose(scores(report)[:2], 0.5)
    np.testing.assert_allclose(report.tables["matrix"]["score"], 0.5)
    np.testing.assert_allclose(report.tables["curves"]["average"], 0.5)


def test_configs_are_chosen_on_the_metric_and_the_front_shows_the_trade():
    plastic, stable = run(TRADE), run(TRADE, metric="retained_accuracy", search="grid")
    np.testing.assert_allclose(scores(plastic)[:2], [0.45, 0.9], atol=0.005)
    np.testing.assert_allclose(scores(stable)[:2], [0.65, 0.8], atol=0.005)
    assert plastic.answer.endswith("Configs were chosen on test accuracy.")
    assert stable.answer.endswith("Configs were chosen on retained accuracy.")
    assert ["add metric=" in it.advice for it in (plastic, stable)] == [True, False]
    front = plastic.tables["configs"].query("on_front")
    assert sorted(front["config"]) == ["built keen 0", "built online 0", "built online 1"]
    drawn = np.vstack([it.get_xydata() for it in plastic.figures["front"].axes[0].lines[1::2]])
    np.testing.assert_allclose(drawn, front[["learning", "final_average"]])
    cells = plastic.figures["matrix"].axes[1].collections[0].get_array()
    np.testing.assert_allclose(
        cells[~cells.mask], rows(plastic.tables["matrix"], method="online")["score"]
    )
    assert cells.mask[0, 1]


def test_the_terminal_says_what_its_differences_are():
    console = Console(file=io.StringIO(), width=80)
    console.print(report := run(TRADE))
    shown = console.file.getvalue()
    (final,) = rows(report.tables["differences"], metric="final_average")["difference"]
    assert "  Final test accuracy on all tasks, minus that of Online:\n" in shown
    assert f"{final:+.3f}" in shown


def test_a_diverged_trial_does_not_look_as_if_it_forgot_nothing():
    results = retained({"online": matrix(0.8, 0.4), "lost": matrix(0.8, 0.7, seed=1)})
    lost = (results["method"] == "lost") & (results["task"] > 1)
    results.loc[lost, results.filter(like="retained").columns] = np.nan
    report = run(results.assign(diverged=lost))
    assert scores(report, "lost")[3] > scores(report)[3] > 0.39
    assert "a diverged trial has the worst value" in report.notes[-1]
    assert rows(report.tables["matrix"], method="lost")["trained_on"].max() == 1


def test_after_a_race_the_winners_are_judged_on_their_held_out_seeds():
    roles = np.where(TRADE["seed"] < 3, "selection", "held_out")
    results = TRADE.assign(race=roles)[(TRADE["seed"] < 3) | TRADE["config"].str.endswith("0")]
    report = run(results)
    held_out = rows(results, method="online", race="held_out", task=3)["retained_accuracy"]
    assert scores(report)[0] == pytest.approx(held_out.mean())
    assert "keen learns new tasks better but retains less" in report.answer


def test_the_metric_is_the_last_tasks_value_for_selection_racing_and_settling():
    # The first config has the better mean over tasks, and the second the better last task.
    curves = np.broadcast_to([[[0.9, 0.9, 0.3]], [[0.5, 0.5, 0.4]]], (2, 4, 3))
    results = table(
        {"online": curves},
        retained_accuracy={"online": curves},
        retained_validation_accuracy={"online": curves[::-1]},
        task_scored={"online": np.broadcast_to([1.0, 1, 0], curves.shape)},
    )
    keys = {"metric": "retained_accuracy"}
    for select_on, config, score in (("test", "c01", 0.4), ("validation", "c00", 0.3)):
        tables = studies.comparison.run(results, draws=5, select_on=select_on, **keys).tables
        assert tables["scores"]["score"].item() == pytest.approx(score)
        assert replay(results, select_on=select_on, **keys)["config"].item() == config
    trials = pd.concat([results, results.assign(method="new")], ignore_index=True)
    trials = trials.assign(seed=trials["seed"] + fresh.FIRST_SEED, diverged=False)
    plan = fresh.Plan(
        "online",
        keys["metric"],
        "max",
        keys["metric"],
        0.005,
        0.005,
        1,
        4,
        0,
        [2, 2],
        ["c01", "c00"],
        [],
    )
    assert fresh.scores(trials, ("demo", "new"), plan, fresh.CONFIG).tolist() == [[0.4, 0.3]] * 4


def test_missing_columns_say_how_to_record_them():
    plain, some = table(graded(0)), TRADE.copy()
    some.loc[some["method"] == "keen", some.filter(like="retained").columns] = np.nan
    for results in (plain, some):
        with pytest.raises(studies.InputError, match=r"measures=\[retention\]"):
            run(results)
    for results in (plain, plain.assign(retained_accuracy=np.nan)):
        with pytest.raises(studies.InputError, match=r"measures=\[retention\]"):
            studies.load(results, metric="retained_accuracy")
    with pytest.raises(studies.InputError, match="use metric=retained_loss"):
        studies.load(as_losses(TRADE), metric="retained_accuracy")
    assert studies.schema.measures_for("retained_loss") == ("retention",)
    assert studies.schema.measures_for("test_loss") == ()


def test_other_studies_take_the_metric_and_leave_the_slots_alone():
    results = TRADE.assign(probe_loss=1.0, probe_fresh_loss=1.0)
    reports = studies.run("all", results, draws=5, metric="retained_accuracy")
    assert {"comparison", "seeds", "tasks", "budget", "retention", "probe"} <= set(reports)
    assert "measures=[diagnostics]" in reports.skipped["diagnostics"]
    assert not [name for name in reports.sweep.table if name.startswith("hp.")]
