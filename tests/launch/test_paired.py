"""Paired searches: all methods get the same draws of the hyperparameters that they share."""

import itertools

import pytest

from core import InputError, LogUniform, Method, searched
from launch.settings import components, configs, presets
from launch.settings.parsing import check
from launch.settings.presets.design import METHODS, PAPER, SMALL
from methods import METHODS as CLASSES

SHARED = ("optimizer", "lr", "l2", "beta1", "beta2", "eps")


class Idle(Method):
    def penalty(self, learner):
        return 0.0


class IdleWithKnob(Idle):
    knob: float = searched(1.0, 2.0, 3.0)


class WiderCBP(CLASSES["cbp"]):
    knob: float = searched(1.0, 2.0, 3.0)


def draw(method, count, hp=None, setting=SMALL[0], name="demo", **changes):
    setting = setting.replace(configs=count, **changes)
    return [c.values for c in configs.draw(name, setting, components.method(method), hp or {})]


def only(drawn, names):
    return [{name: values[name] for name in names if name in values} for values in drawn]


@pytest.mark.parametrize("setting", [SMALL[0], PAPER[0]])
@pytest.mark.parametrize("method", [*METHODS, "redo+layer_norm", Idle, IdleWithKnob])
def test_the_ith_config_has_the_shared_values_of_onlines(method, setting):
    names = set(SHARED) - components.method(method).cls.fixed.keys()
    drawn = draw(method, 40, setting=setting)
    assert only(drawn, names) == only(draw("online", 40, setting=setting), names)
    assert len({tuple(values.items()) for values in drawn}) == 40
    assert drawn[:7] == draw(method, 7, setting=setting)
    assert drawn != draw(method, 40, setting=setting, name="another setting")


def test_a_subclass_shares_the_draws_of_its_base():
    base = draw("cbp", 30)
    assert only(draw(WiderCBP, 30), {name for values in base for name in values}) == base


def test_methods_with_their_own_optimisers_share_values_by_name():
    hp = {"lr": [0.3, 0.1, 0.03, 0.01]}
    assert only(draw("sgdw", 8, hp), ["lr"]) == only(draw("pgd", 8, hp), ["lr"])


@pytest.mark.parametrize("name", "abcde")
def test_a_short_search_covers_each_learning_rate_before_it_repeats_one(name):
    listed = {(key, lr) for key in ("sgd", "adam") for lr in SMALL[0].spaces[f"{key}.lr"]}
    assert {(c["optimizer"], c["lr"]) for c in draw("cbp", len(listed), name=name)} == listed
    assert len({c["lr"] for c in draw("cbp", 5, setting=PAPER[0], name=name)}) == 5
    assert len({c["lr"] for c in draw("cbp", 3, {"cbp.lr": [1, 2, 3]}, name=name)}) == 3


def test_a_methods_own_list_leaves_the_other_values_paired():
    drawn = draw("cbp", 12, {"cbp.lr": [1, 2]})
    assert {values["lr"] for values in drawn} == {1, 2}
    assert only(drawn, ["optimizer", "l2"]) == only(draw("online", 12), ["optimizer", "l2"])


def test_ranges_are_paired_too():
    hp = {"lr": LogUniform(1e-4, 1e-1)}
    assert only(draw("redo", 20, hp), SHARED) == draw("online", 20, hp)
    assert len(draw("redo", 50, hp | {"redo.lr": 1, "optimizer": "sgd"})) == 50


@pytest.mark.parametrize("paired", [True, False])
def test_a_grid_is_the_whole_space(paired):
    hp = {"optimizer": "sgd", "lr": [1, 2], "shrink": [0.2, 0.4], "noise": [0.1, 0.2, 0.3]}
    drawn = draw("shrink_perturb", 1, hp, grid=True, paired=paired)
    found = sorted((c["lr"], c["shrink"], c["noise"]) for c in drawn)
    assert found == list(itertools.product(hp["lr"], hp["shrink"], hp["noise"]))
    assert len(draw("online", None, setting=PAPER[0], grid=True, paired=paired)) == 15 + 270


def test_a_grid_refuses_a_range_a_huge_space_and_a_count():
    with pytest.raises(InputError, match="online holds a range"):
        draw("online", 1, {"lr": LogUniform(1e-4, 1e-1)}, grid=True)
    with pytest.raises(InputError, match="redo holds 102,600 configs"):
        draw("redo", 1, {"lr": list(range(50))}, setting=PAPER[0], grid=True)
    with pytest.raises(InputError, match="Leave configs= out"):
        presets.resolve("quick", check({"search": "grid", "configs": 4}))
