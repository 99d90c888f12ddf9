"""The benchmarks' presets, and their shifts and optimisers through whole launches."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import pytest

import core
import launch
import studies
from launch.settings import components, configs, parsing, presets, spaces
from studies.table.sweep import Sweep
from tests.harness import ADAM, SGD

TINY = {"configs": 1, "seeds": 1, "widths": [4], "pool": 7, "batch_size": 8, "measures": "none"}
TINY |= {"tasks": 3, "steps": 4, "evaluation": 64}


def drawn(preset, method, **given):
    (setting, *_) = presets.resolve(preset, checked := parsing.check(given))
    found = components.method(method)
    spaces.check_names(checked.hp or {}, [found])
    return configs.draw("setting", setting, found, checked.hp or {})


@pytest.mark.parametrize(
    ("preset", "steps"),
    [
        ("random-labels", 1_500_000),
        ("five-plus-one", 23_400),
        ("permuted-mnist", 48_000_000),
        ("slow-regression", 1_000_000),
        ("class-pairs", 6_000_000),
        ("incremental-cifar", 1_050_000),
        ("warm-start", 58_593),
        ("growing", 107_425),
    ],
)
def test_a_preset_has_its_length_and_its_best_values_lie_in_its_search(preset, steps):
    first = presets.PRESETS[preset][0]
    shift = components.shift(first.shift)
    made = shift.cls(**dict(shift.arguments))
    assert sum(made.task_length(at, first.tasks, first.steps) for at in range(first.tasks)) == steps
    for setting in presets.PRESETS[preset]:
        methods = components.methods(setting.methods)
        known = components.methods([*setting.methods, "shrink_perturb_step"])
        spaces.check_names([*setting.spaces, *setting.best], known)
        for method in methods:
            best = configs.draw("it", setting, method, {})
            assert set(best) <= set(configs.draw("it", setting.replace(grid=True), method, {}))
            assert configs.draw("it", setting.replace(configs=3), method, {})


def test_a_shift_picks_its_settings_whatever_its_arguments():
    def picked(preset, shift):
        settings = presets.resolve(preset, parsing.check({"streams": [shift]}))
        return [(setting.shift, setting.model) for setting in settings]

    assert picked("random-labels-quick", "random_labels") == [("random_labels:examples=300", "mlp")]
    mine = "growing:noise=0.2"
    assert picked("growing", mine) == [(mine, "resnet18"), (mine, "vit")]


@pytest.mark.parametrize("paired", [True, False])
def test_an_optimisers_option_changes_no_other_draw_and_no_label_at_its_default(paired):
    plain = [config.label for config in drawn("quick", "cbp", paired=paired)]
    off = drawn("quick", "cbp", paired=paired, hp={"optimizer.clip": 0})
    on = drawn("quick", "cbp", paired=paired, hp={"optimizer.clip": 0.5})
    assert [config.label for config in off] == plain
    assert [config.label.replace(" optimizer.clip=0.5", "") for config in on] == plain
    assert all(config.values["optimizer.clip"] == 0.5 for config in on)


def test_a_methods_momentum_is_not_the_optimisers():
    hp = {"optimizer": "sgd", "momentum": 0.5}
    assert "optimizer.momentum" not in drawn("quick", "hare_tortoise", hp=hp)[0].values
    values = drawn("quick", "hare_tortoise", hp=hp | {"optimizer.momentum": 0.9})[0].values
    assert (values["momentum"], values["optimizer.momentum"]) == (0.5, 0.9)
    with pytest.raises(launch.InputError, match=r"Write hp\.optimizer\.momentum"):
        drawn("quick", "online", hp=hp)


def test_adamw_and_muon_are_paired_between_methods_and_adamw_takes_adams_rates():
    hp = {"optimizer": ["adamw", "muon"]}
    online, redo = (drawn("quick", method, hp=hp, configs=8) for method in ("online", "redo"))
    for one, other in zip(online, redo, strict=True):
        assert one.values.items() <= other.values.items()
    rates = {it.values["lr"] for it in online if it.values["optimizer"] == "adamw"}
    assert rates == {0.03, 0.01, 0.003, 0.001}


@pytest.mark.slow
def test_online_loses_plasticity_on_random_labels_and_cbp_keeps_it(tmp_path):
    hp = {"lr": 0.003, "l2": 0, "replacement_rate": 0.003}
    given = {"methods": ["online", "cbp"], "seeds": 1, "measures": "none", "hp": hp}
    table = launch.run(preset="random-labels-quick", out=tmp_path, **given)
    curves = table.pivot_table("online_accuracy", "task", "method")
    first, last = curves[:4].mean(), curves[-4:].mean()
    assert last["online"] < first["online"] - 0.2
    assert last["cbp"] > last["online"] + 0.2
    assert table["test_accuracy"].isna().all()
    assert Sweep.of(table).grids[0].metric == "online_accuracy"


def test_class_pairs_begin_each_task_with_a_head_of_zeros(tmp_path):
    given = {"streams": ["class_pairs"], "methods": ["shrink_perturb"], "steps": 1}
    table = launch.run(**TINY | given, hp=SGD, out=tmp_path)
    np.testing.assert_allclose(table["online_loss"], math.log(2), rtol=1e-6)
    assert (table["train_loss"] != table["online_loss"]).all()


@pytest.mark.slow
def test_a_restart_gives_online_the_fresh_optimiser_of_shrink_and_perturb(tmp_path):
    given = TINY | {"streams": ["permuted"], "out": tmp_path}
    restarts = ADAM | {"optimizer.restart": [False, True]}
    online = launch.run(**given | {"configs": 2}, methods=["online"], hp=restarts)
    neutral = launch.run(**given, methods=["shrink_perturb"], hp=ADAM | {"shrink": 1, "noise": 0})
    kept, fresh = (rows["test_loss"] for _, rows in online.groupby("hp.optimizer.restart"))
    np.testing.assert_allclose(fresh, neutral["test_loss"], rtol=1e-5)
    assert not np.allclose(kept, neutral["test_loss"], rtol=1e-4)


@pytest.mark.slow
def test_dash_weighs_the_chunks_of_a_growing_training_set(tmp_path):
    # With one chunk alpha would only scale the direction, which changes no cosine.
    given = {"streams": ["class_incremental", "stationary"], "methods": ["dash"], "configs": 2}
    hp = SGD | {"alpha": [0.1, 0.9], "floor": 0.01}
    table = launch.run(
        **TINY | given | {"tasks": 2, "widths": [16], "pool": 4}, hp=hp, out=tmp_path
    )
    last = table[table["task"] == 1].groupby("setting")["test_loss"]
    growing, stationary = (last.max() - last.min()).tolist()
    assert growing > 1e-4
    assert stationary < 1e-5


def test_tasks_that_are_not_scored_are_stored_and_left_out_of_studies(tmp_path):
    given = {"streams": ["five_plus_one"], "methods": ["online"], "tasks": 2, "seeds": 2}
    table = launch.run(**TINY | given | {"configs": 2}, hp={"optimizer": "sgd"}, out=tmp_path)
    assert table["online_accuracy"].notna().all()
    (grid,) = Sweep.of(studies.load(tmp_path)).grids
    hard = table.loc[table["task"] == 0, "online_accuracy"]
    assert sorted(grid.scores().ravel()) == sorted(hard)


class LeakyRelu(core.Method):
    def shape(self, design):
        return dataclasses.replace(design, activation=core.Activation((jnp.abs,)))


def test_a_users_class_keeps_a_name_that_a_built_in_took_later(tmp_path):
    given = TINY | {"streams": ["permuted"], "hp": SGD, "out": tmp_path, "keep_models": True}
    assert set(launch.run(**given, methods=[LeakyRelu])["method"]) == {"leaky_relu"}
    with pytest.raises(launch.InputError, match="of the method leaky_relu, not version 1"):
        launch.run(**given, methods=["leaky_relu"])
    with pytest.raises(launch.InputError, match="a method of your own"):
        launch.load_model(tmp_path)
    assert launch.load_model(tmp_path, method=LeakyRelu).activation.branches == (jnp.abs,)


@pytest.mark.slow
def test_methods_that_wrap_the_model_are_measured_and_loaded(tmp_path):
    hp = SGD | {"slope": 0.3, "after": 0.5}
    given = {"streams": ["permuted"], "measures": "diagnostics", "keep_models": True, "hp": hp}
    table = launch.run(**TINY | given, methods=["leaky_relu", "injection"], out=tmp_path)
    assert table.filter(like="dormant").notna().all(axis=None)
    assert table["parameters"].nunique() == 1
    model, x = launch.load_model(tmp_path, method="leaky_relu"), jnp.eye(16)
    z = model.layers[0](x)
    np.testing.assert_allclose(model(x, training=True).activations[0], np.maximum(z, 0.3 * z))
