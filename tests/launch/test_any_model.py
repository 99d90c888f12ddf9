"""Models with attention, dropout, buffers, state and integer inputs, through whole launches."""

import shutil
import signal
from pathlib import Path
from unittest import mock

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

import core
import launch
import streams
from core.engine.pack import Pack
from launch.planning.plan import PackSpec

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
ADAM = {"optimizer": "adam", "lr": 0.02, "l2": 1e-4, "beta1": 0.9, "beta2": 0.99, "eps": 1e-8}
CBP = {"decay": 0.9, "maturity": 3, "replacement_rate": 0.01}
TINY = {"configs": 1, "seeds": 1, "tasks": 2, "steps": 60, "batch_size": 32, "widths": [8]}
TINY |= {"evaluation": 128, "measures": "none"}


@pytest.fixture(autouse=True)
def _standard_promotion():
    """Equinox's layers and users' code are not written for strict promotion."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def unbroken_and_resumed(folder, blocks, **keys):
    """The table of a sweep, after checking that one stopped inside a task gives the same."""
    train, seen = Pack.train, []

    def interrupted(pack, batches, count, starts_task):
        seen.append(count)
        if len(seen) == blocks:
            signal.raise_signal(signal.SIGTERM)
        train(pack, batches, count, starts_task)

    with mock.patch.object(PackSpec, "block_length", return_value=20):
        unbroken = launch.run(**keys, out=folder / "unbroken")
        with mock.patch.object(Pack, "train", interrupted):
            with pytest.raises(launch.Stopped):
                launch.run(**keys, out=folder / "resumed")
            resumed = launch.run(**keys, out=folder / "resumed")
    assert seen[blocks] == seen[blocks - 1] + 20
    assert seen[blocks] % keys["steps"]
    pd.testing.assert_frame_equal(resumed, unbroken, check_exact=True)
    return unbroken


@pytest.mark.slow
def test_a_transformer_with_dropout_trains_and_resumes_bit_for_bit(tmp_path):
    model = f"{shutil.copy(EXAMPLES / 'my_transformer.py', tmp_path)}:Transformer"
    keys = TINY | {"model": model, "methods": ["online", "cbp"], "hp": ADAM | CBP, "pool": 4}
    table = unbroken_and_resumed(tmp_path, 10, **keys, streams="stationary", keep_models=True)
    last = table[table["task"] == 1].set_index("method")
    assert (last["test_accuracy"] > 0.45).all()
    assert last["units_reset"].gt(0).to_dict() == {"online": False, "cbp": True}
    kept = launch.load_model(tmp_path / "resumed", method="cbp", model=model)
    assert type(kept).__name__ == "Transformer"
    assert kept.blocks[0].dropout.p == 0.1


class Tagger(core.Model):
    """Gives logits for each token."""

    default_widths = (8,)
    integer_inputs = True

    embed: eqx.nn.Embedding
    layer: core.Dense
    head: core.Dense

    def __init__(self, design, *, key):
        keys, width = jax.random.split(key, 3), design.widths[0]
        self.embed = eqx.nn.Embedding(design.vocabulary, width, key=keys[0])
        self.layer = design.dense(width, width, key=keys[1])
        self.head = design.dense(width, design.outputs, key=keys[2])

    def __call__(self, inputs, *, training):
        h = jax.nn.relu(self.layer(jax.vmap(jax.vmap(self.embed))(inputs)))
        return core.Forward(self.head(h), (h,), self)

    def hidden(self):
        return (core.Hidden(self.layer, (self.head,)),)


class Cipher(streams.Shift):
    """Each token's label is its image under a new permutation of the five tokens."""

    def head_size(self, base):
        return 5

    def __call__(self, base, index, tasks, generator):
        labels = generator.permutation(5).astype(np.int32)
        return base.replace(targets=labels[base.inputs.astype(int)])


@pytest.fixture
def tokens(tmp_path):
    x = np.random.default_rng(0).integers(5, size=(300, 8))  # As many tokens as the width.
    np.savez(tmp_path / "tokens.npz", x_train=x, y_train=x[:, 0] % 2, x_test=x, y_test=x[:, 0] % 2)
    return TINY | {"dataset": str(tmp_path / "tokens.npz"), "model": Tagger, "methods": "cbp"}


@pytest.mark.slow
def test_a_model_of_integer_tokens_trains_and_resumes_bit_for_bit(tokens, tmp_path):
    keys = tokens | {"streams": [Cipher], "hp": ADAM | CBP, "measures": "diagnostics"}
    table = unbroken_and_resumed(tmp_path, 4, **keys, keep_models=True)
    assert (table["test_accuracy"] > 0.75).all()
    assert (table["units_reset"] > 0).all()
    assert table["effective_rank"].gt(1).all()
    kept = launch.load_model(tmp_path / "resumed", model=Tagger)
    assert kept.embed.weight.shape == (5, 8)


class Undeclared(Tagger):
    integer_inputs = False

    def __init__(self, design, *, key):
        self.embed = eqx.nn.Embedding(5, 8, key=key)
        self.layer, self.head = design.dense(8, 8, key=key), design.dense(8, 5, key=key)


class Keyed(Tagger):
    key: jax.Array

    def __init__(self, design, *, key):
        super().__init__(design, key=key)
        self.key = key


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": Undeclared}, "integer_inputs = True"),
        ({"model": Keyed}, r"Keyed.key is a random key.*argument `key`"),
        ({"scaling": "standard"}, "not scaled"),
        ({"streams": "shuffled"}, r"outputs of shape \(32, 2\).*gives \(32, 8, 2\)"),
        (
            {
                "model": "mlp",
            },
            r"MLP must return .* shape \(32, 8, 5\)",
        ),
    ],
)
def test_a_model_that_does_not_fit_says_why(changes, message, tokens, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        launch.run(**tokens | {"streams": [Cipher]} | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
