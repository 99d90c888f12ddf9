"""`comparison` names a best config at the edge of its range, with a key that does widen it."""

import shlex

import numpy as np
import pandas as pd
import pytest

import studies
from launch.settings import components, configs, pinning, spaces
from launch.settings.parsing import check, parse
from launch.settings.presets.design import SMALL
from studies.store.manifest import Manifest

SETTING = SMALL[0].replace(configs=40)


def launched(line, name, score):
    """The table and manifest of these keys, with a score that one hyperparameter decides."""
    keys, rows, declared = check(parse(shlex.split(line))), [], {}
    for method in components.methods(keys.methods):
        asked = "demo", SETTING, *pinning.searched(method, keys.hp or {}, ())
        declared[method.name] = spaces.describe(configs.space(*asked))
        rows += [
            {"setting": "demo", "method": method.name, "config": config.label, "seed": seed}
            | {f"hp.{key}": value for key, value in config.values.items()}
            | {
                "test_accuracy": 0.5 + score(config.values[name]) / 20
                if name in config.values
                else 0
            }
            for config in configs.draw(*asked)
            for seed in range(2)
        ]
    return pd.DataFrame(rows), Manifest(spaces={"demo": declared})


def compared(results, manifest):
    return studies.run("comparison", results, manifest=manifest, draws=2)["comparison"]


@pytest.mark.parametrize(
    ("line", "name", "sign", "key"),
    [
        ("methods=[online,cbp]", "lr", 1, "hp.sgd.lr=[0.03,0.1,0.3,0.9]"),
        ("methods=[online]", "lr", -1, "hp.adam.lr=[0.0003,0.001,0.003,0.01,0.03]"),
        (
            "methods=[online,cbp] hp.lr=log:1e-4:1e-2 hp.optimizer=sgd",
            "lr",
            1,
            "hp.sgd.lr=log:0.0001:0.1",
        ),
        (
            "methods=[online,cbp] hp.online.lr=[1e-4,1e-3]",
            "lr",
            1,
            "hp.online.lr=[0.0001,0.001,0.01]",
        ),
        (
            "methods=[online,redo] hp.period=linear:100:300",
            "period",
            1,
            "hp.redo.period=linear:100:400",
        ),
        ("methods=[online,cbp]", "decay", 1, "hp.cbp.decay=[0.9,0.99,0.999]"),
    ],
)
def test_the_printed_key_widens_the_range(line, name, sign, key):
    def score(value):
        return sign * (
            np.log10(value) if name == "lr" else 10 * value / (1 + 299 * (value > 1)) - 9
        )

    before, manifest = launched(line, name, score)
    answer = compared(before, manifest).answer
    assert shlex.quote(key) in answer
    assert ("The baseline may be undertuned" in answer) == (name == "lr")
    after, _ = launched(f"{line} {shlex.quote(key)}", name, score)
    whose = "online" if name == "lr" else key.split(".")[1]
    reach = [(sign * it.loc[it["method"] == whose, f"hp.{name}"]).max() for it in (before, after)]
    assert reach[1] > reach[0]


@pytest.mark.parametrize(
    ("line", "name", "score"),
    [
        ("hp.lr=[1e-3,1e-2,1e-1]", "lr", lambda lr: -abs(np.log10(lr) + 2)),
        ("hp.lr=log:1e-4:1", "lr", lambda lr: -abs(np.log10(lr) + 2)),
        ("hp.lr=0.01 hp.l2=[0,0.1,0.2]", "l2", lambda l2: -10 * l2),
    ],
)
def test_a_best_value_inside_the_range_or_at_zero_is_no_edge(line, name, score):
    assert "edge" not in compared(*launched(f"methods=[online,cbp] {line}", name, score)).answer


def test_without_a_manifest_the_edge_is_that_of_the_methods_own_values():
    line = "methods=[online,cbp] hp.optimizer=sgd hp.online.lr=[1e-4,1e-3,1e-2]"
    results, _ = launched(line, "lr", lambda lr: -abs(np.log10(lr) + 1))
    report = compared(results, None)
    assert "with the highest lr (0.01). Widen it with 'hp.online.lr=" in report.answer
    assert list(report.tables["edges"].query("rising")["method"]) == ["online"]


@pytest.mark.parametrize("values", [[1, 2, np.inf], [np.inf, -np.inf], ["a", "b"], [True, False]])
def test_values_that_are_no_finite_numbers_have_no_edge(values):
    results = pd.DataFrame(
        {"hp.clip": value, "seed": seed, "test_accuracy": 0.5 + place / 10}
        for place, value in enumerate(values)
        for seed in range(2)
    )
    assert "edge" not in compared(results, None).answer


def test_an_edited_methods_key_has_the_name_that_a_launch_knows():
    results, manifest = launched("methods=[online,redo] hp.period=[10,100]", "period", np.log10)
    declared = {"demo": {"online": manifest.spaces["demo"]["online"]}}
    declared["demo"]["redo@2"] = manifest.spaces["demo"]["redo"]
    report = compared(results.replace({"redo": "redo@2"}), Manifest(spaces=declared))
    keys = report.tables["edges"].query("hyperparameter == 'period'")["key"]
    assert keys.item().startswith("hp.redo.period=")
