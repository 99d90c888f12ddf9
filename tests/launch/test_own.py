"""Users' own methods, models, shifts and measures, and combinations of methods."""

import contextlib
import importlib
import shutil
import sys
from pathlib import Path
from typing import ClassVar

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

import core
import launch
import methods
import studies
from core.engine.contract import check_units
from launch.settings import components, configs
from launch.settings.parsing import parse
from launch.settings.presets.design import QUICK
from studies.table.labels import Labels
from studies.table.sweep import Sweep
from tests.harness import synthetic_images

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
TINY = {"streams": "permuted", "configs": 1, "seeds": 1, "tasks": 2, "steps": 4, "widths": [8]}
TINY |= {"measures": "none", "evaluation": 32}


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copy(EXAMPLES / "my_method.py", tmp_path))


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def version(path):
    return components.method(f"{path}:MyMethod").version


@pytest.mark.slow
@pytest.mark.smoke
def test_the_examples_go_through_every_study_beside_built_in_methods(tmp_path):
    data = synthetic_images(train=400)
    names = np.array(["ant", "bee", "cat"])
    arrays = {"x_train": data.train_inputs, "y_train": names[data.train_targets]}
    np.savez(
        tmp_path / "own.npz", **arrays, x_test=data.test_inputs, y_test=names[data.test_targets]
    )
    line = [
        f"methods=[full_reset,{EXAMPLES}/my_method.py:MyMethod,{EXAMPLES}/my_optimizer.py:Momentum]",
        f"model={EXAMPLES}/my_model.py:Bottleneck",
        f"streams=[{EXAMPLES}/my_shift.py:GrowingNoisy]",
        f"measures=[diagnostics,{EXAMPLES}/my_measure.py:Sparsity]",
        f"dataset={tmp_path}/own.npz",
    ]
    counts = {"configs": 3, "seeds": 4, "tasks": 3, "steps": 30, "hp.optimizer": "sgd"}
    table = launch.run(**parse(line), **counts, out=tmp_path / "out")
    assert set(table["setting"]) == {"growing_noisy-own-bottleneck"}
    assert table.groupby("method").size().to_dict() == dict.fromkeys(
        ["full_reset", "my_method", "momentum"], 3 * 4 * 3
    )
    assert (table.groupby("method")["test_accuracy"].max() > 0.9).all()
    assert table["sparsity"].between(0.01, 0.99).all()
    reports = studies.run("all", table, draws=20)
    assert {"comparison", "seeds", "diagnostics"} <= set(studies.NAMES) - set(reports.skipped)


def test_an_edited_method_does_not_reuse_its_trials(source, tmp_path):
    keys = TINY | {"methods": [f"{source}:MyMethod"], "out": tmp_path / "out"}
    keys["hp"] = {"period": 2}
    before = launch.run(**keys)
    rewrite(source, "start - now", "now - start")
    after = launch.run(**keys)
    assert set(after["method"]) == {"my_method@2"}
    assert after["config"].equals(before["config"])
    assert not after["test_loss"].equals(before["test_loss"])
    assert studies.load(keys["out"])["method"].value_counts().tolist() == [len(before)] * 2

    def shown(method, **labels):
        picked = launch.run(results=keys["out"], methods=method, labels=labels or None)
        return Labels.of(Sweep.of(picked)).methods

    assert shown(keys["methods"]) == {"my_method@2": "MyMethod (version 2)"}
    assert shown(keys["methods"], my_method="Ours") == {"my_method@2": "Ours"}
    assert shown("my_method") == {"my_method": "MyMethod (version 1)"}
    assert shown("my_method", my_method="Ours") == {"my_method": "Ours (version 1)"}
    assert Labels.of(Sweep.of(after, labels={"my_method": "Ours"})).method("my_method@2") == "Ours"
    rewrite(source, "now - start", "start - now")
    assert shown(keys["methods"]) == {"my_method": "MyMethod (version 1)"}


def test_a_class_that_was_edited_and_not_trained_picks_no_stored_trials(source, tmp_path):
    keys = TINY | {"methods": [f"{source}:MyMethod"], "out": tmp_path / "out"}
    trained = launch.run(**keys | {"hp": {"period": 2}})
    assert len(launch.run(results=keys["out"], methods=keys["methods"])) == len(trained)
    rewrite(source, "start - now", "now - start")
    with pytest.raises(launch.InputError, match="my_method has changed since it was trained"):
        launch.run(results=keys["out"], methods=keys["methods"])


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("# Carried and saved", "# Kept", False),
        ("moves the parameters", "moves everything", False),
        ("10, 30, 100", "10, 20", False),
        ("import jax\n", "import jax\n\nUNUSED = 1\n", False),
        ("SCALE = 1", "SCALE = 2", True),
        ("return SCALE * x", "return x * x", True),
        ("step.every(self.period)", "step.every(2 * self.period)", True),
    ],
)
def test_only_edits_that_can_change_a_trial_count(source, old, new, counts):
    rewrite(
        source,
        "(start - now)",
        "helper(start - now)\n\n\nSCALE = 1\n\n\ndef helper(x):\n    return SCALE * x",
    )
    before = version(source)
    rewrite(source, old, new)
    assert (version(source) != before) == counts


HEAD = "import core, functools, jax, optax, types\n"
USER = """
class MyMethod(core.Method):
    def penalty(self, learner):
        return THING, learner.model
"""


@pytest.mark.parametrize(
    ("definition", "old", "new"),
    [
        ("THING = optax.adam(1e-3)", "1e-3", "1e-1"),
        ("THING = optax.linear_schedule(0.1, 0, 5)", "0.1", "0.5"),
        ("THING = types.SimpleNamespace(lr=1)", "lr=1", "lr=2"),
        ("THING = [abs, min, abs]", "min, abs", "min, min"),
        ("THING = ((1, 2), 3)", "(1, 2), 3", "1, (2, 3)"),
        ("class THING:\n def __getitem__(self, i): return 1", "return 1", "return 2"),
        (
            "THING = jax.custom_jvp(abs)\n@THING.defjvp\ndef rule(x, t): return x, t",
            "x, t\n",
            "x, x\n",
        ),
        ("@functools.wraps(abs)\ndef THING(x): return x + 1", "x + 1", "x + 2"),
    ],
)
def test_edits_to_what_a_method_uses_count(definition, old, new, source):
    source.write_text(HEAD + definition + USER)
    before = version(source)
    rewrite(source, old, new)
    assert version(source) != before


def test_a_global_that_only_shares_an_attributes_name_does_not_count(source):
    source.write_text(f"{HEAD}THING = model = 1\nmodel = 5{USER}")
    before = version(source)
    rewrite(source, "model = 5", "model = 66")
    assert version(source) == before


def test_code_that_was_edited_after_its_import_is_not_taken_for_the_edit(source, monkeypatch):
    helper = source.with_name("own_helper.py")
    helper.write_text("def THING(x):\n    return x + 1\n")
    source.write_text(HEAD + USER.replace("return", "from own_helper import THING; return"))
    monkeypatch.syspath_prepend(source.parent)
    before = version(source)
    rewrite(helper, "x + 1", "x + 200")
    stale = version(source)
    importlib.reload(sys.modules["own_helper"])
    assert version(source) not in (before, stale)


def test_a_class_is_known_by_its_code_wherever_it_lies(source, monkeypatch):
    monkeypatch.syspath_prepend(source.parent)
    imported = components.method("my_method:MyMethod")
    assert imported.version == version(source) == version(EXAMPLES / "my_method.py")
    assert components.method(imported.cls) == imported


def test_a_class_from_a_notebook_is_known_by_what_it_closes_over():
    def make(strength):
        class Decay(core.Method):
            def penalty(self, learner):
                return strength * core.squared_norm(learner.model)

        return components.method(Decay)

    assert make(0.1).version == make(0.1).version != make(0.2).version


@pytest.mark.parametrize(
    ("address", "text", "message"),
    [
        ("missing.py:A", "", "Cannot read missing.py"),
        ("own.py", "", "own.py:Name"),
        ("own.py:Mine", "import core\nclass Mind(core.Method): ...", "Did you mean 'Mind'"),
        ("own.py:Mine", "class Mine: ...", "subclass of core.Method"),
        ("own.py:Mine", "x = 1\ny = 1 / 0", "own.py, line 2: ZeroDivisionError"),
        ("own.py:Mine", "def broken(:", "SyntaxError"),
        ("own.py:Online", "import core\nclass Online(core.Method): ...", "built-in"),
        ("own.py:Mine", f"{HEAD}class Mine(core.Method):\n def after_update(s): ...", "no hook"),
        (
            "own.py:Mine",
            f"{HEAD}class Mine(core.Method):\n def init(s, m): ...\n def penality(s, it): ...",
            "Mine.penality is no hook.*Did you mean penalty",
        ),
        ("own.py:MyMethod", f"{HEAD}{USER}    eps: float = core.searched(1.0)", "Rename the field"),
        ("own.py:MyMethod", f"{HEAD}{USER}    fixed = {{'L2': 0}}", "Did you mean 'l2'"),
        ("snr+crelu", "", "no unit falls silent"),
        ("no.such.module:Mine", "", "no module 'no.such.module'"),
        ("redo+cbp", "", "each resets hidden units"),
        ("crelu+fourier", "", "each sets the model's activation"),
        ("upgd+adamw", "", "each brings its own optimiser"),
        ("online+cbp", "", "online adds nothing"),
        ("cbp+cbp", "", "the same method"),
        ("l2_init+full_reset", "", "full_reset discards"),
        ("layer_norm+l2init", "", "Did you mean 'l2_init'"),
    ],
)
def test_methods_that_cannot_be_used_say_why(address, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(text)
    with pytest.raises(launch.InputError, match=message):
        launch.run(**TINY, methods=[address])
    assert not Path("runs").exists()


def test_a_combination_searches_the_joint_space():
    def draw(name, hp):
        setting = QUICK[0].replace(configs=10_000)
        drawn = configs.draw(
            "s", setting, components.method(name), hp | {"optimizer": "sgd", "lr": 1}
        )
        return pd.DataFrame(config.values for config in drawn)

    assert len(draw("layer_norm+l2_init", {})) == 4  # Its strengths; l2 stays fixed at 0.
    joint = draw("redo+hare_tortoise", {"l2": 0, "threshold": 0.1, "momentum": 0.5})
    assert len(joint) == 16
    assert set(joint["redo.period"]) == set(joint["hare_tortoise.period"]) == {10, 25, 50, 100}
    pinned = draw("redo+hare_tortoise", {"period": 7, "redo.period": 9})
    assert (set(pinned["redo.period"]), set(pinned["hare_tortoise.period"])) == ({9}, {7})


def test_a_subclass_keeps_the_presets_values_and_what_it_fixes():
    class Mine(methods.ReDo):
        fixed: ClassVar = {"lr": 0.5}

    drawn = configs.draw("s", QUICK[0].replace(configs=40), components.method(Mine), {})
    assert {config.values["period"] for config in drawn} == {10, 25, 50, 100}
    assert {config.values["lr"] for config in drawn} == {0.5}


@pytest.mark.parametrize("order", [(0, 3, 1, 2), (0, 1, 2, 3)], ids=["by channel", "by position"])
def test_a_flatten_that_resets_would_miswire_is_refused(order):
    class Flat(core.Model):
        conv: core.Conv
        head: core.Dense

        def __init__(self, design, *, key):
            self.conv, self.head = design.conv(1, 3, 3, key=key), design.dense(12, 2, key=key)

        def __call__(self, inputs, *, training):
            h = jax.nn.relu(self.conv(inputs))
            return core.Forward(self.head(h.transpose(order).reshape(len(h), -1)), (h,), self)

        def hidden(self):
            return (core.Hidden(self.conv, (self.head,)),)

    refusal = pytest.raises(launch.InputError, match="channel by channel")
    with refusal if order[1] == 1 else contextlib.nullcontext():
        check_units(core.Design(Flat, (4, 4, 1), 2, ()))


class Opaque(core.Model):
    """Wraps a stock network, and lets no method inside."""

    network: eqx.nn.MLP

    def __init__(self, design, *, key):
        self.network = eqx.nn.MLP(np.prod(design.input_shape).item(), design.outputs, 8, 1, key=key)

    def __call__(self, inputs, *, training):
        return core.Forward(jax.vmap(self.network)(inputs.reshape(len(inputs), -1)), (), self)

    def hidden(self):
        return ()


@pytest.mark.slow
def test_a_stock_equinox_network_trains(tmp_path):
    keys = TINY | {"steps": 100, "measures": "diagnostics", "hp": {"lr": 0.1}}
    table = launch.run(**keys, model=Opaque, methods="online", out=tmp_path)
    assert table["online_accuracy"].min() > 0.4
    assert table["weight_norm"].notna().all()


@pytest.mark.parametrize("method", ["crelu", "layer_norm", "cbp", "redo"])
def test_a_method_that_would_do_nothing_to_a_model_is_refused(method, tmp_path):
    with pytest.raises(launch.InputError, match="cannot run on Opaque"):
        launch.run(**TINY, model=Opaque, methods=method, out=tmp_path)


@pytest.mark.slow
def test_eager_mode_shows_values_and_gives_the_compiled_result(tmp_path):
    counts = []

    class Watched(core.Method):
        def before_step(self, learner, step):
            if not isinstance(step.count, jax.core.Tracer):
                counts.append(int(step.count))
            return learner

    keys = TINY | {"methods": [Watched], "out": tmp_path / "out", "hp": {"lr": 0.1, "l2": 0}}
    eager = launch.run(**keys, eager=True)
    assert counts == list(range(8))
    assert not (tmp_path / "out").exists()
    compiled = launch.run(**keys | {"methods": ["online"]})
    columns = ["online_loss", "test_loss", "train_accuracy"]
    np.testing.assert_allclose(eager[columns], compiled[columns], rtol=1e-5)
