"""What a study prints is short, is about the user's method, and takes a control as a reference."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from scipy import stats

import studies
from studies.checks import earlier
from studies.report import amounts, page, terminal
from studies.report.brief import Brief
from studies.store.manifest import Manifest
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from tests.studies.tables import complete, graded, noise, rows, table

SETTINGS = [f"{shift}-cifar10-mlp" for shift in ("noisy", "permuted", "shuffled")]
PAPER = ("online", "l2_init", "layer_norm", "crelu", "crelu_matched", "hare_tortoise", "cbp")
POINTS = ("online_accuracy@1/2", "online_accuracy@2/2")


def measured(results, *names):
    random = np.random.default_rng(0)
    return results.assign(**{name: random.random(len(results)) for name in names})


@pytest.fixture(scope="module")
def three_settings():
    results = pd.concat(
        complete(seed=n, shape=(4, 4, 6), methods=PAPER).assign(setting=name)
        for n, name in enumerate(SETTINGS)
    )
    names = ("online_accuracy", "plasticity", "dormant_share", *studies.schema.PROBE, *POINTS)
    return studies.run("all", measured(results, *names), draws=20)


def test_each_study_prints_a_finding_a_table_and_a_step_in_about_100_words(three_settings):
    assert set(three_settings.skipped) == {"retention", "utility"}
    for name, report in three_settings.items():
        printed = repr(report).partition(report.question)[2]
        assert len(re.findall(r"\S*[A-Za-z]\S*", printed)) <= 100, name
        assert printed.index(report.short[:40]) < printed.index(report.legend[:40]), name
        assert len(report.summary), name
        assert "Next" in report.advice, name
        assert not re.search("hare_tortoise|l2_init|cifar10", printed), name


def test_a_terminal_without_unicode_gets_the_whole_table(three_settings):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    Console(file=file, width=100).print(three_settings["comparison"])
    assert file.buffer.getvalue().count(b"+/-") == 1 + 4 * (len(PAPER) - 1)


@pytest.mark.parametrize(("width", "headers"), [(100, 1), (60, 2)])
def test_settings_become_headings_before_a_column_is_left_out(width, headers):
    names = ["Random-label Fashion-MNIST sample", "", "Renamed-token Tiny Shakespeare"]
    summary = pd.DataFrame({"Setting": names, "Method": ["CBP", "ReDo", "CBP"]})
    summary[["95% interval", "Repeats", "Place"]] = ["[+0.117, +0.395]", "10 searches", "10 of 23"]
    console = Console(file=io.StringIO(), width=width)
    console.print(terminal.Summary(summary, "The legend:"))
    printed = console.file.getvalue()
    assert [printed.count(it) for it in ("The legend", "Place", "10 of 23")] == [1, headers, 3]
    assert printed.index(names[0]) < printed.index("ReDo") < printed.index(names[2])


def test_every_study_draws_the_same_curve_of_a_method():
    scores = noise(0, (6, 6, 6))  # The choice of a config is as unsteady as it can be.
    results = measured(table(scores), "plasticity").rename(
        columns={"test_accuracy": "online_accuracy"}
    )
    reports = studies.run(["comparison", "diagnostics", "forgetting"], results, draws=20)
    first, *others = (
        it.tables["curves"].rename(columns={"online_accuracy": "accuracy"})
        for it in reports.values()
    )
    for other in others:
        np.testing.assert_allclose(
            other[["accuracy", "low", "high"]], first[["accuracy", "low", "high"]]
        )
    means = first.groupby("method")["accuracy"].mean()
    np.testing.assert_allclose(means, reports["comparison"].tables["scores"]["score"])


def level(**gains):
    scores = noise(1, (1, 8), ["online", *gains], size=0.005)
    return table({method: own + gains.get(method, 0) for method, own in scores.items()})


@pytest.mark.parametrize(
    ("gain", "finding"),
    [
        (0.2, "mine scores better than Online{0}. mine scores better than {1}{0}."),
        (0.1, "mine scores better than Online{0}. The data cannot tell mine from {1}."),
        (0, "mine scores worse than {1}{0}. The data cannot tell mine from Online."),
    ],
)
def test_the_focus_is_set_against_the_baseline_and_the_best_of_the_others(gain, finding):
    report = studies.comparison.run(
        level(mine=gain, cbp=0.1, redo=0.05, full_reset=0.3), focus="mine"
    )
    assert report.short == finding.format(" among the configs tried", "the best of the others")
    assert list(report.summary["Against"]) == ["Online", "CBP"]
    np.testing.assert_allclose(report.tables["focus"]["difference"], [gain, gain - 0.1], atol=0.01)
    assert re.match(r"demo: (mine is|The data cannot tell mine)", report.answer)


def test_the_interval_against_the_best_of_many_allows_for_the_choice():
    scores = noise(0, (1, 8), ["online", "mine", *"abcdef"])
    row = studies.comparison.run(table(scores), focus="mine").tables["focus"].iloc[1]
    gaps = np.vstack([scores["mine"] - scores[name] for name in "abcdef"])
    low, _ = stats.t.interval(0.95, 7, gaps.mean(axis=1), stats.sem(gaps, axis=1))
    _, high = stats.t.interval(1 - 0.05 / 6, 7, gaps.mean(axis=1), stats.sem(gaps, axis=1))
    assert [row["low"], row["high"]] == pytest.approx([low.min(), high.min()])


def test_a_lower_loss_than_the_best_other_is_better():
    results = level(mine=-0.2, cbp=-0.1, redo=0.1).rename(columns={"test_accuracy": "test_loss"})
    row = studies.comparison.run(results, focus="mine").tables["focus"].iloc[1]
    assert (row["against"], row["verdict"]) == ("cbp", "better")
    assert -0.12 < row["low"] < row["difference"] < row["high"] < -0.08


@pytest.mark.parametrize(
    ("methods", "keys", "focus"),
    [
        ("cbp mine", {}, "mine"),
        ("mine rare", {}, "mine"),
        ("rare", {}, "rare"),
        ("mine mine@2 mine@10", {}, "mine@10"),
        ("mine+cbp", {}, "mine+cbp"),
        ("cbp fast l2_init+cbp upgd_adam", {}, None),
        ("mine yours", {}, None),
        ("mine rare", {"baseline": "mine"}, None),
        ("mine cbp", {"focus": "cbp"}, "cbp"),
        ("mine yours", {"focus": "my.py:Mine"}, "mine"),
        ("mine@2 yours", {"focus": "mine"}, "mine@2"),
    ],
)
def test_the_focus_is_the_users_one_method(methods, keys, focus):
    origins = {"rare": "mine", "fast": "cbp", "mine@2": "mine", "mine@10": "mine"}
    manifest = Manifest(costs={"demo": {"online": 1}}, labels={"mine": "Mine"}, origins=origins)
    results = table(noise(0, (1, 2), ["online", *methods.split()]))
    assert Brief(Sweep.of(results, manifest, **keys)).focus == focus


def test_a_control_is_no_headline_no_bold_row_and_no_cause_of_warnings():
    scores = graded(0, (4, 6, 2), ("online", "cbp"), size=0.001)
    scores["full_reset"] = 0.3 + graded(1, (8, 6, 2), ["it"], size=0.001)["it"]
    results = table(scores)
    report = studies.comparison.run(results, draws=20)
    assert report.short == "CBP scores better than Online among the configs tried."
    assert report.answer.startswith("demo: cbp has the best")
    assert report.answer.count("full_reset") == 1
    assert not report.notes
    assert re.findall(r"(?m)^(.+) & \\textbf", report.latex["scores"]) == ["CBP"]
    assert list(report.summary["Method"]) == ["CBP", "Full reset (control)"]
    (axes,) = report.figures["differences"].axes
    gap = rows(report.tables["differences"], method="full_reset")["difference"].item()
    assert [it.get_xdata()[0] for it in axes.lines if it.get_linestyle() == "--"] == [gap]
    asked = studies.comparison.run(results, draws=20, focus="full_reset")
    assert asked.short.startswith("Full reset scores better than Online")
    assert "unequal tuning budgets" in asked.notes[0]


@pytest.mark.parametrize(
    ("gain", "finding"),
    [(0.1, "CBP scores better than every other method"), (0, "The data cannot tell which method")],
)
def test_without_a_baseline_the_finding_is_about_the_best_method(gain, finding):
    assert studies.comparison.run(level(cbp=gain).replace("online", "a")).short.startswith(finding)


def test_a_finding_names_the_settings_in_which_it_holds():
    gains = dict(zip(SETTINGS, (0.1, 0.1, 0), strict=True))
    results = pd.concat(level(cbp=gain).assign(setting=name) for name, gain in gains.items())
    assert "than Online on Noisy and Permuted," in studies.comparison.run(results).short


def test_a_gain_that_only_the_mean_over_settings_shows_is_the_finding():
    wobble = 0.02 * np.array([[1, -1] * 4])
    results = pd.concat(
        table(
            {
                "online": 0.5 + 0 * wobble,
                "cbp": 0.51 + sign * wobble + noise(0, (1, 8), "a", 1e-4)["a"] - 0.5,
            },
            name,
        )
        for name, sign in (("a", 1), ("b", -1))
    )
    assert studies.comparison.run(results).short.startswith(
        "Averaged over the settings, CBP scores"
    )


def test_the_page_lists_each_search_space_with_its_pinned_values():
    space = {"lr": {"range": [1e-4, 0.1], "scale": "log"}, "l2": {"values": [0.0]}}
    spaces = {
        "online": [space],
        "cbp": [space | {"decay": {"values": [0.9, 0.99]}}],
        "gone": [space],
    }
    sweep = Sweep.of(table(noise(0, (2, 2), ["online", "cbp"])), Manifest(spaces={"demo": spaces}))
    text = page.document(sweep, {}, reports=[], notes=(), skipped={}, draws=1, seed=0)
    assert re.findall(
        "<td>(.*?)</td>", text.partition('id="spaces"')[2].partition("</table>")[0]
    ) == [
        *("online", "all", "l2=0", "lr=log:0.0001:0.1"),
        *("cbp", "all", "l2=0", "lr=log:0.0001:0.1 decay=[0.9,0.99]"),
    ]


def test_a_language_models_losses_are_in_nats_per_token():
    name, random = "renamed_tokens-tiny_shakespeare-gpt", np.random.default_rng(0)
    results = earlier.retained({it: random.random((3, 4, 6, 6)) for it in ("online", "cbp")})
    results = results.rename(columns=lambda column: column.replace("accuracy", "loss"))
    losses = ("train_loss", "online_loss", "online_loss@1/2", "online_loss@2/2")
    results = measured(results, *losses, *studies.schema.PROBE, "plasticity", "hp.lr")
    results = results.assign(**{"hp.lr": results["config"].str[-1].astype(int), "setting": name})
    manifest = Manifest(settings={name: {"tokenizer": "bytes"}})
    reports = studies.run("all", results, manifest=manifest, draws=5)
    assert Labels.of(reports.sweep).setting(name) == "Renamed-token Tiny Shakespeare, GPT"
    assert set(reports.skipped) == {"crelu", "utility"}
    for study in reports.keys() - {"protocols", "generalization", "plasticity"}:
        assert "nats per token" in reports[study].legend, study
    for text in (
        *map(reports["comparison"].latex.get, ("scores", "differences")),
        reports["comparison"].answer,
    ):
        assert "nats per token" in text
    for study in ("comparison", "retention", "probe", "adaptation", "sensitivity", "forgetting"):
        for figure in reports[study].figures.values():
            for axes in figure.axes:
                for label in (axes.get_xlabel(), axes.get_ylabel()):
                    words = " ".join(label.lower().split())
                    assert ("loss" in words) == ("(nats per token)" in words), (study, label)
    assert "nats" not in repr(studies.comparison.run(results, draws=5))


def test_an_amount_is_claimed_only_for_the_methods_that_it_is_known_for():
    results = pd.concat(level(cbp=0).assign(setting=name) for name in "ab")
    needed = results[["setting", "method"]].drop_duplicates()

    def finding(*known):
        rows = needed.assign(needed=np.array(known, float))
        return amounts.printed(Brief(Sweep.of(results)), rows, "seed", "so", {})["short"]

    assert finding(1, 2, 3, 1) == "3 seeds are enough for every method: so."
    assert finding(1, 2, 3, None) == "3 seeds are enough wherever the data can tell: so."
    assert finding(1, 2, None, None) == "2 seeds are enough for every method on a: so."
    assert finding(1, None, None, None) == "1 seed is enough for 1 of 2 methods on a: so."
