import numpy as np
import pytest
from scipy import stats

import studies
from tests.studies.tables import graded, rows, table


def test_correlations_agree_with_scipy():
    train, test, train_loss, test_loss = (graded(seed, (30, 2), size=0.05) for seed in range(4))
    results = table(test, train_accuracy=train, train_loss=train_loss, test_loss=test_loss)
    results["diverged"] = (results["config"] == "c00") & (results["seed"] == 1)
    correlation = studies.generalization.run(results).tables["correlation"]
    for metric, sides, sign in (
        ("accuracy", (train, test), -1),
        ("loss", (train_loss, test_loss), 1),
    ):
        kept = slice(1 if metric == "loss" else 0, None)
        for method, members in (("all", list(test)), ("cbp", ["cbp"])):
            x, y = (np.concatenate([side[m][kept].mean(axis=1) for m in members]) for side in sides)
            top = np.argsort(sign * y)[: 18 if method == "all" else 6]
            for subset, chosen in (("all", slice(None)), ("top", top)):
                fit = stats.linregress(x[chosen], y[chosen])
                row = rows(correlation, method=method, metric=metric, subset=subset).iloc[0]
                assert list(row[["r", "slope", "p_value"]]) == pytest.approx(
                    [fit.rvalue, fit.slope, fit.pvalue]
                )


def test_no_correlation_from_under_five_points():
    results = table(graded(0, (20, 2)), train_accuracy=graded(1, (20, 2)))
    top = rows(studies.generalization.run(results).tables["correlation"], subset="top")
    assert top.set_index("method")["r"].isna().to_dict() == {
        "all": False,
        "cbp": True,
        "online": True,
        "redo": True,
    }


@pytest.mark.parametrize(
    ("decoupled", "verdict"), [(False, "Nothing more is shown"), (True, "weaker among")]
)
def test_the_cut_alone_is_told_from_a_real_loss_of_correlation(decoupled, verdict):
    test, luck = np.random.default_rng(0).normal(size=(2, 2000, 1))
    train = 0.8 * (np.minimum(test, 0.8) if decoupled else test) + 0.6 * luck
    results = table({"cbp": 0.5 + test / 20}, train_accuracy={"cbp": 0.5 + train / 20})
    report = studies.generalization.run(results)
    assert verdict in report.answer
    top = rows(report.tables["correlation"], method="all", subset="top")
    expected = 0 if decoupled else top["r_cut_alone"].item()
    assert top["r"].item() == pytest.approx(expected, abs=0.1)
