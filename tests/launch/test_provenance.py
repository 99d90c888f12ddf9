"""The manifest says what was run, and what a step of each method costs."""

import shlex

import jax
import jax.numpy as jnp
import pytest

import core
import studies
from core.engine import cost
from launch.planning import provenance
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import keys, parsing
from studies.store.manifest import Manifest
from tests.launch import tiny


def count(function, *shapes):
    return cost.flops(jax.make_jaxpr(function)(*map(jnp.ones, shapes)))


def test_operations_are_counted_as_by_hand():
    assert count(lambda w, x: jnp.tanh(x @ w).sum(), (5, 7), (3, 5)) == 2 * 3 * 5 * 7 + 21 + 21
    convolve = jax.jit(lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"))
    assert count(convolve, (1, 2, 5, 5), (4, 2, 3, 3)) == 2 * (4 * 3 * 3) * (2 * 3 * 3)
    assert count(lambda x: jax.lax.fori_loop(0, 6, lambda _, y: y * y, x), (4,)) == 24
    assert count(lambda x: core.when(x[0] > 0, lambda y: y * y, x), (4,)) == 0


def test_a_models_cost_counts_each_pass_of_a_loop():
    class Recurrent(core.MLP):
        def __call__(self, inputs, *, training):
            h = jax.lax.fori_loop(0, 5, lambda _, h: self.layers[0](h), inputs)
            return core.Forward(h, (), self)

    found = cost.step_cost(core.Design(Recurrent, (4,), 4, ()), batch_size=3)
    assert found.flops == (3 * 5 - 1) * (2 * 3 * 4 * 4)


class TwoPasses(core.Method):
    def before_step(self, learner, step):
        step.gradients(learner.model)
        return learner


def test_a_methods_own_work_counts():
    given = {"methods": ["online", "crelu", "redo", TwoPasses], "streams": "permuted"}
    given |= {"batch_size": 256, "hp": {"optimizer": "sgd"}}
    sweep = Launch.of(parsing.check(given), Request.of(None, "none"))
    (found,) = provenance.step_flops(sweep.structures, {}).values()
    weights = 196 * 32 + 2 * 32 * 32 + 32 * 10
    assert found["online"] == pytest.approx(256 * (6 * weights - 2 * 196 * 32), rel=0.05)
    assert found["two_passes"] == pytest.approx(2 * found["online"], rel=0.02)
    assert found["crelu"] > 1.2 * found["online"]
    assert found["redo"] == pytest.approx(found["online"], rel=0.02)  # It resets now and then.
    assert provenance.describe(sweep.structures, Manifest()).labels == {"two_passes": "TwoPasses"}


def test_the_command_gives_the_keys_again():
    given = tiny.KEYS | {"preset": "upgd-quick", "widths": [[4], [5]], "keep_models": [0]}
    given |= {"labels": {"cbp": "Ours & theirs"}, "dataset": "my data.npz", "paired": False}
    found = provenance.requested(Manifest(), parsing.check(given), "upgd-quick")
    assert parsing.check(parsing.parse(shlex.split(found.command)[3:])) == parsing.check(given)
    assert found.miniature_of == "upgd"
    assert provenance.requested(Manifest(), keys.Keys(), "paper").miniature_of is None


def test_the_folder_and_the_returned_table_both_have_it(tmp_path):
    table = tiny.run(tmp_path)
    stored = tiny.run(tmp_path).attrs["manifest"]
    for manifest in (
        table.attrs["manifest"],
        stored,
        studies.store.folder.read_manifest(tmp_path).entries(),
    ):
        assert (manifest["preset"], manifest["miniature_of"]) == ("quick", "paper")
        assert "seeds=2" in manifest["command"]
        assert set(manifest["flops"]["permuted-sample-mlp"]) == {"cbp", "hare_tortoise"}
