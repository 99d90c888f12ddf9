"""Keys, presets and the configs that are drawn."""

from pathlib import Path

import numpy as np
import pytest

from core import InputError, LogUniform
from launch.settings import components, configs, presets, spaces
from launch.settings.parsing import check, parse
from launch.settings.presets.design import METHODS, PAPER


def keys(line):
    return check(parse(line.split()))


def picked(line, preset="paper"):
    return [(s.shift, s.dataset, s.model, s.tasks) for s in presets.resolve(preset, keys(line))]


def draw(method, count, hp=None, name="shuffled-cifar10-mlp"):
    setting = PAPER[0].replace(configs=count, paired=False)
    return configs.draw(name, setting, components.method(method), hp or {})


def test_the_command_line_a_file_and_python_give_the_same_keys(tmp_path):
    file = tmp_path / "keys.yaml"
    file.write_text("methods: [online, cbp]\nsteps: 5\nhp:\n  lr: [0.1, 1e-2]\n  eps: 1\n")
    python = {"methods": ("online", "cbp"), "steps": np.int64(1000), "out": Path("007")}
    python["hp"] = {"lr": np.array([0.1, 0.01]), "eps": 1e-8}
    line = "steps=1e3 hp.eps=1e-8 out=007"
    assert keys(f"methods=[online,cbp] hp.lr=[0.1,0.01] {line}") == check(python)
    assert vars(keys(f"file={file} {line}")) == vars(check(python)) | {"file": str(file)}


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "[a]", "1e3", "null", "a=b #c"])
def test_a_path_stays_text(text):
    assert check(parse([f"out={text}"])).out == text


def test_a_mapping_needs_no_spaces():
    expected = {"algo": "method", "test/acc": "test_accuracy"}
    assert keys("columns={algo:method,test/acc:test_accuracy}").columns == expected
    assert keys("columns.algo=method columns.test/acc=test_accuracy").columns == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seds=3", "Did you mean 'seeds'"),
        ("seeds", "not of the form key=value"),
        ("seeds=", "has no value"),
        ("seeds=0", "at least 1"),
        ("seeds=2.5", "a whole number"),
        ("seeds=true", "a whole number"),
        ("seeds=[1,2]", "a whole number"),
        ("seeds.x=1", "a whole number"),
        ("validation=1", "below 1"),
        ("validation=.nan", "at least 0"),
        ("widths=[8,0]", "at least 1"),
        ("widths=8", "a list of whole numbers"),
        ("methods=[online", "Write a list as"),
        ("methods=[]", "a list of names"),
        ("precision=bfloat", "Did you mean 'bfloat16'"),
        ("hp=3", "hp.NAME=VALUE"),
        ("file=/no/such.yaml", "No such file"),
    ],
)
def test_wrong_keys_name_the_fix(line, message):
    with pytest.raises(InputError, match=message):
        keys(line)


@pytest.mark.parametrize(
    ("method", "hp", "message"),
    [
        ("online", {"lr": -1}, "at least 0"),
        ("online", {"lr": "fast"}, "a finite number"),
        ("online", {"lr": float("nan")}, "a finite number"),
        ("online", {"lr": []}, "empty list"),
        ("online", {"beta2": 1}, "below 1"),
        ("online", {"optimizer": "adm"}, "Did you mean 'adam'"),
        ("redo", {"period": 2.5}, "whole number, at least 1"),
        ("redo", {"redo.period": [10, 0]}, "hp.redo.period=0"),
    ],
)
def test_wrong_hyperparameters_name_the_fix(method, hp, message):
    with pytest.raises(InputError, match=message):
        draw(method, 4, hp)


def test_a_hyperparameter_that_no_method_has_is_refused():
    methods = [components.method("redo")]
    spaces.check_names(["period", "redo.lr", "adam.beta1"], methods)
    with pytest.raises(InputError, match="Did you mean 'threshold'"):
        spaces.check_names(["treshold"], methods)
    with pytest.raises(InputError, match="'strength'"):
        spaces.check_names(["strength"], methods)


def test_the_paper_preset_is_the_papers_sweep():
    trials = [len(s.methods) * s.configs * s.seeds for s in PAPER]
    assert sum(trials) == 28_800
    steps = sum(n * s.tasks * s.steps for n, s in zip(trials, PAPER, strict=True))
    assert steps == pytest.approx(1.4e11, rel=0.02)


def test_keys_pick_the_settings_that_match_or_else_change_the_first():
    assert picked("model=resnet18 streams=[noisy]") == [("noisy", "cifar100", "resnet18", 10)]
    assert [entry[0] for entry in picked("dataset=cifar10")] == ["shuffled", "permuted", "noisy"]
    assert picked("dataset=mnist") == [("shuffled", "mnist", "mlp", 100)]
    assert picked("dataset=mnist streams=[noisy] tasks=4") == [("noisy", "mnist", "mlp", 4)]
    (resnet,) = presets.resolve("quick", keys("model=resnet18 dataset=cifar10"))
    assert (resnet.widths, resnet.pool) == (None, 1)


@pytest.mark.parametrize("method", METHODS)
def test_draws_alternate_never_repeat_and_only_grow(method):
    drawn = draw(method, 40)
    assert len({config.label for config in drawn}) == 40
    assert drawn[:7] == draw(method, 7)
    assert [config.values["optimizer"] for config in drawn[:30]] == ["sgd", "adam"] * 15
    assert all(("eps" in c.values) == (c.values["optimizer"] == "adam") for c in drawn)
    assert drawn != draw(method, 40, name="noisy-cifar10-mlp")


@pytest.mark.parametrize(
    ("method", "size"),
    [("online", 15), ("l2_init", 5 * 4), ("shrink_perturb", 5 * 24), ("redo", 15 * 36)],
)
def test_a_small_space_is_run_whole(method, size):
    assert len(draw(method, 10_000, {"optimizer": "sgd"})) == size


def test_labels_come_from_values_and_leave_default_options_out():
    hp = {"optimizer": "sgd", "lr": 1, "l2": 0, "decay": 0.9, "maturity": 1e2}
    hp |= {"replacement_rate": 1e-5, "utility": ["contribution", "adaptable"]}
    label = "optimizer=sgd lr=1 l2=0 decay=0.9 maturity=100 replacement_rate=1e-05"
    assert {config.label for config in draw("cbp", 9, hp)} == {label, f"{label} utility=adaptable"}


def test_the_more_specific_value_wins():
    drawn = draw("redo", 6, {"lr": 0.5, "adam.lr": 0.25})
    assert {(c.values["optimizer"], c.values["lr"]) for c in drawn} == {
        ("sgd", 0.5),
        ("adam", 0.25),
    }


def test_a_range_is_drawn_log_uniformly():
    rates = [c.values["lr"] for c in draw("online", 400, {"lr": LogUniform(1e-5, 1e-1)})]
    counts, _ = np.histogram(np.log10(rates), bins=4, range=(-5, -1))
    assert counts.sum() == 400
    assert counts.min() > 75
