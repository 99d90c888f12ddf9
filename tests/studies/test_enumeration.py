"""Each resampled statistic against plain loops over every possible draw of a small table."""

import itertools
from statistics import mean

import numpy as np
import pytest
from scipy import stats

import studies
from tests.studies.tables import noise, rows, table

DRAWS = 20_000
CHANCE = {"abs": 0.015}  # over four standard errors of a probability
ACCURACY = {"abs": 0.001}
METHODS = ("online", "cbp", "redo")


def on(scores, seeds):
    return scores[:, list(seeds)].mean(axis=1)


def ranking(scores):
    return list(np.argsort(-np.array(scores)))


def tau(first, second):
    return stats.kendalltau(first, second).statistic


@pytest.mark.parametrize("held_out", [False, True])
def test_seeds(held_out):
    scores = noise(1, (6, 5), size=0.03)
    tables = studies.seeds.run(table(scores), draws=DRAWS).tables
    configs = tables["held_out" if held_out else "selection"]
    methods = tables["held_out_methods" if held_out else "methods"]
    assert list(methods["seeds"]) == ([1, 2, 3] if held_out else [1, 2, 3, 4, 5])
    for n in methods["seeds"]:
        splits = [
            (seen, truth)
            for truth in itertools.combinations(range(5), 2 if held_out else 5)
            for seen in itertools.combinations(set(range(5)) - set(truth if held_out else []), n)
        ]
        pairs = [(on(scores["cbp"], seen), on(scores["cbp"], truth)) for seen, truth in splits]
        orders = [(ranking(seen), ranking(truth)) for seen, truth in pairs]
        row = rows(configs, method="cbp", seeds=n).iloc[0]
        expected = {
            "p_best": mean(seen[0] == truth[0] for seen, truth in np.array(orders).tolist()),
            "p_chosen_in_top3": mean(seen[0] in truth[:3] for seen, truth in orders),
            "p_best_in_top3": mean(truth[0] in seen[:3] for seen, truth in orders),
            "p_exact": mean(seen == truth for seen, truth in orders),
            "kendall_tau": mean(tau(*pair) for pair in pairs),
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, **CHANCE)
        chosen = mean(truth[seen.argmax()] for seen, truth in pairs)
        assert row["score"] == pytest.approx(chosen, **ACCURACY)
        assert row["regret"] == pytest.approx(mean(t.max() for _, t in pairs) - chosen, **ACCURACY)

        best = [[[on(scores[m], seeds).max() for m in METHODS] for seeds in s] for s in splits]
        row = rows(methods, seeds=n).iloc[0]
        assert row["kendall_tau"] == pytest.approx(mean(tau(*pair) for pair in best), abs=0.02)
        assert row["p_exact"] == pytest.approx(
            mean(ranking(a) == ranking(b) for a, b in best), **CHANCE
        )
    each = configs[configs["method"] != "all"].groupby("seeds")["p_best"].mean()
    np.testing.assert_allclose(rows(configs, method="all")["p_best"], each)


def test_comparison():
    test, train = noise(2, (4, 5), size=0.03), noise(3, (4, 5), size=0.03)
    tables = studies.comparison.run(table(test, train_accuracy=train), draws=DRAWS).tables
    splits = [(s, set(range(5)) - set(s)) for s in itertools.combinations(range(5), 3)]
    reported = {}
    for metric, scores in (("test_accuracy", test), ("train_accuracy", train)):
        reported[metric] = np.array(
            [
                [on(scores[m], rest)[on(scores[m], s).argmax()] for m in METHODS]
                for s, rest in splits
            ]
        )
        selected = np.array([[on(scores[m], s).max() for m in METHODS] for s, _ in splits])
        found = rows(tables["scores"], metric=metric).set_index("method").loc[list(METHODS)]
        expected = reported[metric]
        assert list(found["score"]) == pytest.approx(expected.mean(axis=0), **ACCURACY)
        assert list(found["low"]) == pytest.approx(expected.min(axis=0))
        assert list(found["high"]) == pytest.approx(expected.max(axis=0))
        assert list(found["rank"]) == list(stats.rankdata(-expected.mean(axis=0)))
        assert list(found["optimism"]) == pytest.approx((selected - expected).mean(0), **ACCURACY)
        first = np.bincount(expected.argmax(axis=1), minlength=3) / len(splits)
        assert list(found["p_first"]) == pytest.approx(first, **CHANCE)
    between = rows(tables["rank_agreement"], metric="test_accuracy", other_metric="train_accuracy")
    expected = mean(map(tau, *reported.values()))
    assert between["kendall_tau"].item() == pytest.approx(expected, abs=0.02)
    best = tables["best_configs"].set_index("method")["config"].to_dict()
    assert best == {m: f"c{test[m].mean(axis=1).argmax():02}" for m in METHODS}


def test_paired_differences_and_curves():
    scores = noise(4, (4, 5, 3), size=0.03)
    tables = studies.comparison.run(table(scores), draws=10).tables

    def curves(method):
        def choice(seeds):
            return on(scores[method].mean(axis=-1), seeds).argmax()

        return np.array(
            [
                scores[method][
                    list(map(choice, itertools.combinations({*range(5)} - {seed}, 3))), seed
                ].mean(axis=0)
                for seed in range(5)
            ]
        )

    difference = rows(tables["differences"], method="cbp", against="online")["difference"]
    assert difference.item() == pytest.approx((curves("cbp") - curves("online")).mean())
    found = rows(tables["curves"], method="redo")
    np.testing.assert_allclose(found["accuracy"], curves("redo").mean(axis=0))
    interval = stats.ttest_1samp(curves("redo"), 0).confidence_interval()
    np.testing.assert_allclose(found[["low", "high"]].T, interval)


@pytest.mark.parametrize("rule", ["mean", "final"])
def test_protocols(rule):
    test, validation = noise(5, (3, 5, 6), size=0.03), noise(6, (3, 5, 6), size=0.03)
    results = table(test, score_rule=rule, validation_accuracy=validation)
    agreement = studies.protocols.run(results, draws=DRAWS).tables["agreement"]

    def score(values, seeds, tasks=slice(None)):
        window = values[..., tasks]
        return on(window.mean(axis=-1) if rule == "mean" else window[..., -1], seeds)

    protocols = {
        1: lambda m, seeds: (score(validation[m], seeds), score(test[m], seeds)),
        2: lambda m, seeds: (score(test[m], seeds[:2]), score(test[m], seeds[2:])),
        3: lambda m, seeds: (
            score(test[m], seeds, slice(2)),
            score(test[m], seeds, slice(2, None)),
        ),
    }
    for number, protocol in protocols.items():
        pairs = []
        for order in itertools.permutations(range(5)):
            views = [protocol(method, order[:3]) for method in METHODS]
            truth = [score(test[method], order[3:]).max() for method in METHODS]
            pairs.append(([report[select.argmax()] for select, report in views], truth))
        row = rows(agreement, protocol=number).iloc[0]
        assert row["kendall_tau"] == pytest.approx(mean(tau(*pair) for pair in pairs), abs=0.02)
        assert row["p_exact"] == pytest.approx(
            mean(ranking(a) == ranking(b) for a, b in pairs), **CHANCE
        )


@pytest.mark.parametrize("rule", ["mean", "final"])
@pytest.mark.parametrize("held_out", [False, True])
def test_tasks(rule, held_out):
    (values,) = noise(7, (4, 3, 4), methods=["cbp"], size=0.03).values()
    report = studies.tasks.run(table({"cbp": values}, score_rule=rule), draws=DRAWS)
    found = rows(report.tables["held_out" if held_out else "selection"], method="cbp")

    def score(seeds, tasks):
        window = values[..., tasks]
        return on(window.mean(axis=-1) if rule == "mean" else window[..., -1], seeds)

    samples = itertools.product(range(3), repeat=3)
    draws = [(seeds, set(range(3)) - set(seeds) if held_out else seeds) for seeds in samples]
    for n, row in zip(range(1, 5), found.to_dict("records"), strict=True):
        choices = [(score(seeds, slice(n)).argmax(), judges) for seeds, judges in draws if judges]
        on_all = [
            score(judges, slice(None)).max() - score(judges, slice(None))[c]
            for c, judges in choices
        ]
        assert row["p_best_all"] == pytest.approx(np.mean(np.array(on_all) == 0), **CHANCE)
        assert row["regret"] == pytest.approx(mean(on_all), **ACCURACY)
        if n == 4:
            assert np.isnan(row["p_best_rest"])
        else:
            on_rest = [score(judges, slice(n, None)).argmax() == c for c, judges in choices]
            assert row["p_best_rest"] == pytest.approx(np.mean(on_rest), **CHANCE)


@pytest.mark.parametrize("replacement", [False, True])
def test_expected_best_is_exact(replacement):
    scores = np.array([0.2, 0.9, 0.1, 0.5, 0.2])
    report = studies.configs.run(table({"cbp": scores[:, None]}), replacement=replacement)
    found = rows(report.tables["expected_best"], method="cbp")
    for n, row in zip(range(1, 6), found.to_dict("records"), strict=True):
        searches = (
            itertools.product(scores, repeat=n)
            if replacement
            else itertools.combinations(scores, n)
        )
        best = list(map(max, searches))
        assert row["expected_best"] == pytest.approx(mean(best), abs=1e-12)
        assert [row["low"], row["high"]] == list(
            np.quantile(best, [0.025, 0.975], method="inverted_cdf")
        )
    np.testing.assert_allclose(found["gain"], [*np.diff(found["expected_best"]), np.nan])


def test_held_out_best_of_n_configs():
    (scores,) = noise(8, (5, 4), methods=["cbp"], size=0.03).values()
    found = studies.configs.run(table({"cbp": scores}), draws=DRAWS).tables["held_out"]
    expected = [
        mean(
            on(tried, set(range(4)) - set(seeds))[on(tried, seeds).argmax()]
            for seeds in itertools.combinations(range(4), 2)
            for tried in map(np.array, itertools.combinations(scores, n))
        )
        for n in range(1, 6)
    ]
    assert list(rows(found, method="cbp")["expected_best"]) == pytest.approx(expected, **ACCURACY)
