import numpy as np
import optuna
import pandas as pd
import pytest

import studies
from tests.studies.tables import rows


def results(configs, scores):
    table = pd.DataFrame(configs).add_prefix("hp.")
    return table.assign(method="cbp", config=range(len(table)), seed=0, test_accuracy=scores)


def importance(configs, scores):
    table = studies.importance.run(results(configs, scores), draws=300).tables["importance"]
    return rows(table, method="cbp").set_index("hyperparameter")


@pytest.mark.parametrize("seed", range(8))
def test_agrees_with_optuna_on_conditional_spaces_and_ties(seed):
    random = np.random.default_rng(seed)
    space = {
        "optimizer": ["sgd", "adam"],
        "lr": [0.1, 0.01, 0.001, 0.0001],
        "l2": [0.0],
        "beta": [0.0, 0.9, 0.99],
    }
    configs = [
        {name: random.choice(space[name]).item() for name in space} for _ in range(25 + 5 * seed)
    ]
    for config in configs:
        if config["optimizer"] == "sgd":
            del config["beta"]
    scores = random.random(len(configs)).round(1 if seed % 2 else 6)
    study = optuna.create_study(direction="maximize")
    for config, score in zip(configs, scores, strict=True):
        seen = {
            name: [v for v in space[name] if any(c.get(name) == v for c in configs)]
            for name in config
        }
        kinds = {name: optuna.distributions.CategoricalDistribution(seen[name]) for name in config}
        study.add_trial(optuna.trial.create_trial(params=config, distributions=kinds, value=score))
    evaluator = optuna.importance.PedAnovaImportanceEvaluator()
    expected = optuna.importance.get_param_importances(study, evaluator=evaluator)
    assert importance(configs, scores)["importance"].to_dict() == pytest.approx(expected, abs=1e-9)


def test_shuffled_scores_favour_the_hyperparameter_with_more_values():
    index = np.arange(48)
    found = importance(
        {"six": index % 6, "two": index // 6 % 2}, np.random.default_rng(0).random(48)
    )
    assert found.loc["six", "shuffled"] > 2 * found.loc["two", "shuffled"]


def test_a_continuous_range_is_binned_so_that_its_effect_shows():
    matters, idle = np.random.default_rng(0).random((2, 100))
    found = importance({"matters": matters, "idle": idle}, matters)
    fifths = {"matters": pd.qcut(matters, 5).codes, "idle": pd.qcut(idle, 5).codes}
    np.testing.assert_allclose(found["importance"], importance(fifths, matters)["importance"])
    assert found.loc["matters", "p_value"] < 0.01 < found.loc["idle", "p_value"]


def test_best_values_at_an_edge_are_flagged_where_the_range_could_grow():
    configs = {
        "high": [1, 2, 3],
        "low": [3, 2, 1],
        "inner": [1, 3, 2],
        "zero": [2, 1, 0],
        "text": list("abc"),
    }
    edges = importance(configs, [0.1, 0.2, 0.3])["edge"].to_dict()
    assert edges == {"high": "highest", "low": "lowest", "inner": "", "zero": "", "text": ""}


def test_a_hyperparameter_may_be_text_in_one_method_and_a_number_in_another():
    numbers = results({"size": [10, 9, 2], "own": [1, 2, 3]}, [0.3, 0.2, 0.1])
    words = results({"size": ["s", "m", "l"]}, [0.3, 0.2, 0.1]).assign(method="redo")
    table = studies.importance.run(pd.concat([numbers, words])).tables["importance"]
    assert rows(table, method="cbp", hyperparameter="size")["edge"].item() == "highest"
    assert set(table.loc[table["method_specific"], "hyperparameter"]) == {"own"}
