"""`start=`: every method starts from given weights, and their content names the setting."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

import core
import launch
from core.nn.named import named_arrays
from methods.injection import Injected
from tests.harness import ADAM
from tests.launch import tiny

TINY = {"configs": 1, "seeds": 2, "tasks": 3, "steps": 40, "batch_size": 16, "widths": [8]}
TINY |= {"pool": 7, "evaluation": 128, "methods": "online", "streams": "offset:scale=0"}
TINY |= {"hp": ADAM | {"lr": 0.03}, "measures": "none"}
DESIGN = core.Design(core.MLP, (4, 4, 1), 10, (8,))


class Deeper(core.MLP):
    def __init__(self, design, *, key):
        super().__init__(dataclasses.replace(design, widths=(8, 8)), key=key)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    launch.run(**TINY, out=out, keep_models=True)
    model = launch.load_model(out, seed=1)
    return out, model, {name: np.asarray(it) for name, it in named_arrays(model).items()}


def test_every_method_starts_from_the_weights_also_inside_a_wrapper(trained, tmp_path):
    methods = ["online", "layer_norm", "leaky_relu"]
    still = {"methods": methods, "hp": ADAM | {"lr": 0.0}, "tasks": 1}
    launch.run(**TINY | still, start=trained[1], out=tmp_path, keep_models=True)
    for method in methods:
        found = named_arrays(launch.load_model(tmp_path, method=method, seed=0))
        for name, array in trained[2].items():
            np.testing.assert_array_equal(found[name], array)


def test_l2_init_pulls_towards_the_weights_and_full_reset_draws_new_ones(trained, tmp_path):
    keys = TINY | {"methods": ["l2_init", "full_reset"], "streams": "permuted"}
    keys |= {"hp": ADAM | {"lr": 0.003, "strength": 1000.0}, "measures": "diagnostics"}
    table = launch.run(**keys, start=trained[1], out=tmp_path, keep_models=True)
    weight = launch.load_model(tmp_path, method="l2_init", seed=0).layers[0].weight
    np.testing.assert_allclose(weight, trained[2]["layers.0.weight"], atol=0.01)
    distances = table.query("task == 2").groupby("method")["distance_from_init"].mean()
    assert distances["l2_init"] < 0.1
    assert distances["full_reset"] > 3


def test_the_same_weights_are_one_setting_in_any_form_and_others_are_refused(trained, tmp_path):
    (folder, model, arrays), out = trained, tmp_path / "out"
    eqx.tree_serialise_leaves(tmp_path / "a.eqx", model)
    np.savez(tmp_path / "a.npz", **arrays)
    save_file(arrays, tmp_path / "a.safetensors")
    first = launch.run(
        **TINY, start=f"{folder}:setting=offset:scale=0.0-sample-mlp:seed=1", out=out
    )
    assert first.query("task == 0")["online_accuracy"].min() > 0.5
    stored = tiny.contents(out / "results")
    for start in (model, *tmp_path.glob("a.*")):
        tiny.identical(launch.run(**TINY, start=start, out=out), first)
    for start in (f"{folder}:seed=0", None):
        with pytest.raises(launch.InputError, match="start"):
            launch.run(**TINY, start=start, out=out)
    with pytest.raises(launch.InputError, match="start"):
        launch.run(**TINY, start=model, out=folder)
    assert tiny.contents(out / "results") == stored


def test_weights_without_a_head_get_each_seeds_own(trained, tmp_path):
    np.savez(tmp_path / "body.npz", **{k: v for k, v in trained[2].items() if ".0." in k})
    keys = TINY | {"hp": ADAM | {"lr": 0.0}, "start": tmp_path / "body.npz"}
    launch.run(**keys, out=tmp_path / "out", keep_models=True)
    one, other = (launch.load_model(tmp_path / "out", seed=seed).layers for seed in (0, 1))
    np.testing.assert_array_equal(one[0].weight, other[0].weight)
    assert (one[1].weight != other[1].weight).all()


def test_weights_that_do_not_fit_are_refused_with_the_layer_named(trained, tmp_path):
    folder, model, arrays = trained
    eqx.tree_serialise_leaves(tmp_path / "a.eqx", model)
    np.savez(tmp_path / "more.npz", **arrays, extra=np.zeros(1))
    np.savez(tmp_path / "less.npz", **{k: v for k, v in arrays.items() if k != "layers.0.bias"})
    np.savez(tmp_path / "bfloat16.npz", **{k: v.astype(jnp.bfloat16) for k, v in arrays.items()})
    for suffix in ("eqx", "npz", "safetensors"):
        (tmp_path / f"text.{suffix}").write_text("not weights")
    np.savez_compressed(tmp_path / "damaged.npz", **arrays)
    packed = (tmp_path / "damaged.npz").read_bytes()
    (tmp_path / "damaged.npz").write_bytes(packed[:70] + bytes(20) + packed[90:])
    for changes, message in [
        ({"start": tmp_path / "damaged.npz"}, "Cannot read start=.*decompressing"),
        ({"start": model, "widths": [9]}, r"layers.0.weight has the shape \(8, 16\), and"),
        ({"start": model, "methods": "crelu"}, "of CReLU: layers.1.weight has the shape"),
        ({"start": tmp_path / "a.eqx", "widths": [9]}, "layers.0.weight has the shape"),
        ({"start": tmp_path / "more.npz"}, "they have extra"),
        ({"start": tmp_path / "less.npz"}, "they lack layers.0.bias"),
        ({"start": jax.tree.map(lambda it: it * np.nan, model)}, "layers.0.bias that are not"),
        ({"start": folder}, "Several kept models match. Give seed="),
        ({"start": f"{folder}:sed=1"}, "may be followed by :setting="),
        ({"start": tmp_path / "bfloat16.npz"}, "saved as float32"),
        ({"start": f"{folder}:seed=1", "model": Deeper}, "do not fit the Deeper of Online"),
        ({"start": Injected.around(DESIGN).build(key=jax.random.key(0))}, "frozen layers"),
        ({"start": tmp_path / "absent.npz"}, "No such file"),
        ({"start": tmp_path / "model.pt"}, "one of the endings"),
        *(({"start": path}, "Cannot read start=") for path in tmp_path.glob("text.*")),
    ]:
        with pytest.raises(launch.InputError, match=message):
            launch.run(**TINY | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
