"""The probe study, on synthetic losses with planted gaps."""

import numpy as np
import pytest
from scipy import stats

import studies
from tests.studies.tables import graded, noise, rows, table

PROBED = np.array([1, np.nan, 1, np.nan, 1])


def probed(gaps, seed=0, configs=3):
    """The best config's gap grows to these by the last task. The other configs' is 1 more."""
    shape = configs, 6, 5
    copy, fresh = (noise([seed, side], shape, gaps) for side in (1, 2))
    for method, gap in gaps.items():
        copy[method] += np.linspace(0, gap, 5) + (np.arange(configs) < configs - 1)[:, None, None]
    copy, fresh = ({m: it * PROBED for m, it in side.items()} for side in (copy, fresh))
    return table(graded(seed, shape, gaps, 0.001), probe_loss=copy, probe_fresh_loss=fresh)


def test_planted_gaps_are_found_for_the_chosen_configs():
    report = studies.probe.run(probed({"online": 0.3, "cbp": -0.1, "full_reset": 0}))
    assert report.answer == (
        "demo: At the last probe, the network is behind a fresh one under online, and ahead of a "
        "fresh one under cbp."
    )
    assert report.short == (
        "Online learns a new task worse than a fresh network. CBP learns a new task better than a "
        "fresh network."
    )
    assert report.tables["gaps"]["verdict"].tolist() == ["ahead", "cannot tell", "behind"]
    np.testing.assert_allclose(report.tables["gaps"]["gap"], [-0.1, 0, 0.3], atol=0.02)
    assert "study=diagnostics" in report.advice
    curve = report.figures["gaps"].axes[0].lines[2].get_xydata()
    np.testing.assert_allclose(curve, [[0, 0], [2, 0.15], [4, 0.3]], atol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_noise_is_not_told_from_a_fresh_network(seed):
    report = studies.probe.run(probed(dict.fromkeys("abcd", 0), seed))
    assert report.answer.startswith("demo: The data cannot tell any method's network")
    assert report.short.startswith("The data cannot tell")
    assert "study=diagnostics" not in report.advice


def test_one_config_gets_the_paired_t_test_corrected_over_methods():
    results = probed({"online": 0.05, "cbp": 0}, configs=1)
    last = rows(results, method="online", task=4)
    test = stats.ttest_rel(last["probe_loss"], last["probe_fresh_loss"])
    row = rows(studies.probe.run(results).tables["gaps"], method="online").iloc[0]
    assert (row["low"], row["high"]) == pytest.approx(tuple(test.confidence_interval()))
    assert row["p_holm"] == pytest.approx(2 * test.pvalue)


@pytest.mark.parametrize("whole_trial", [False, True])
def test_a_divergence_counts_as_the_worst_loss(whole_trial):
    results = probed({"online": 0.3, "lost": 0}, configs=1)
    lost = (results["method"] == "lost") & (results["task"] == 4)
    results.loc[lost, "probe_loss"] = np.nan if whole_trial else np.inf
    results.loc[lost & whole_trial, "probe_fresh_loss"] = np.nan
    report = studies.probe.run(results.assign(diverged=lost & whole_trial))
    assert rows(report.tables["gaps"], method="lost")["gap"].item() > 0.3
    assert "in 6 trials. It has the worst loss" in report.notes[-1]


def test_trials_without_probes_say_how_to_record_them():
    some = probed({"online": 0, "cbp": 0})
    some.loc[some["method"] == "cbp", ["probe_loss", "probe_fresh_loss"]] = np.nan
    for results in (table(graded(0)), some):
        with pytest.raises(studies.InputError, match=r"measures=\[probe\]"):
            studies.probe.run(results)
