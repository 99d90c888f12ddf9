"""Launches on text: resuming, measures, domains, and starting from a pretrained GPT-2."""

import signal
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.special import log_softmax

import launch
from core.engine.pack import Pack
from launch.planning import experiment, outputs
from launch.planning.request import Request
from launch.settings import parsing, presets
from streams.datasets import text
from tests.launch import tiny, tiny_gpt2

SMALL = {"model": "gpt", "context": 8, "batch_size": 4, "seeds": 2, "methods": "online"}
SCRATCH = SMALL | {"widths": [8, 16], "heads": 2, "evaluation": 8}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two synthetic languages, which have the same words in opposite orders."""
    folder = tmp_path_factory.mktemp("texts") / "royal"
    folder.mkdir()
    for name, words in {"1_forward": tiny_gpt2.WORDS[1:], "2_back": tiny_gpt2.WORDS[:0:-1]}.items():
        (folder / f"{name}.txt").write_text(" ".join(words * 40))
    return folder


@pytest.fixture(scope="module")
def continual(corpus, tmp_path_factory):
    given = SCRATCH | {"dataset": corpus, "streams": ["domains", "domains:replay=0.25"]}
    given |= {"steps": 200, "hp": {"lr": 0.03}, "keep_models": True, "transition": 0.05}
    out = tmp_path_factory.mktemp("continual")
    return given, out, launch.run(**given, out=out)


def test_a_domain_is_forgotten_unless_it_is_replayed(continual):
    *_, table = continual
    first = table.pivot_table("retained_loss_0", ["setting", "seed"], "task")
    assert list(first.columns) == [0, 1]  # One task for each domain.
    rise = first[1] - first[0]
    forgotten, replayed = (rise[f"{it}-royal-gpt"] for it in ("domains", "domains:replay=0.25"))
    assert (forgotten > 1).all()
    assert (replayed < forgotten / 2).all()


def test_a_loss_is_the_kept_models_in_nats_per_token(continual, corpus):
    _, out, table = continual
    model = launch.load_model(out, setting="domains-royal-gpt", seed=1)
    row = table.query("setting == 'domains-royal-gpt' and seed == 1 and task == 1").iloc[0]
    for domain, column in zip(
        ("1_forward", "2_back"), ("retained_loss_0", "test_loss"), strict=True
    ):
        content = np.frombuffer((corpus / f"{domain}.txt").read_bytes(), np.uint8)
        held_out = content[int(0.9 * len(content)) :].astype(np.int32)
        starts = 8 * (np.arange(8) * ((len(held_out) - 1) // 8) // 8)
        rows = held_out[starts[:, None] + np.arange(9)]
        logs = log_softmax(model(rows[:, :-1], training=False).outputs, axis=-1)
        loss = -np.take_along_axis(logs, rows[:, 1:, None], -1).mean()
        assert row[column] == pytest.approx(loss, rel=1e-4)
    assert row["test_accuracy"] == (logs.argmax(-1) == rows[:, 1:]).mean()


def test_a_kept_gpt_is_no_start_for_one_with_other_heads(continual, tmp_path):
    given, out, _ = continual
    start = f"{out}:setting=domains-royal-gpt:seed=0"
    with pytest.raises(launch.InputError, match=r"has 2 heads\. Give heads=2"):
        launch.run(**given | {"heads": 1}, start=start, out=tmp_path)


def test_text_without_a_language_model_is_told_to_name_one(corpus, tmp_path):
    (tmp_path / "tokens.bin").write_bytes(bytes(100))
    for dataset in (corpus, tmp_path / "tokens.bin"):
        with pytest.raises(launch.InputError, match="For text or tokens, add model=gpt"):
            launch.run(dataset=dataset, out=tmp_path / "out")


def test_other_text_is_refused_in_the_same_folder(continual, corpus, tmp_path):
    given, out, _ = continual
    (tmp_path / "royal").mkdir()
    for path in corpus.iterdir():
        (tmp_path / "royal" / path.name).write_text(path.read_text().upper())
    for changes in ({"dataset": tmp_path / "royal"}, {"context": 4}, {"heads": 1}):
        with pytest.raises(launch.InputError, match=r"another (folder|out=)"):
            launch.run(**given | changes, out=out)


def test_a_stopped_launch_on_tokens_equals_an_unbroken_one(tmp_path):
    np.random.default_rng(0).integers(20, size=2000, dtype="<u2").tofile(tmp_path / "tokens.bin")
    given = SCRATCH | {"dataset": tmp_path / "tokens.bin", "streams": "renamed_tokens:rows=8"}
    given |= {"tasks": 2, "steps": 8, "measures": ["diagnostics", "probe"], "methods": "cbp"}
    given |= {"configs": 1, "hp": {"maturity": 1, "replacement_rate": 0.05}}

    train = Pack.train

    def interrupted(pack, batches, count, starts_task):
        if count == 8:  # The stop then falls within the second task.
            signal.raise_signal(signal.SIGTERM)
        train(pack, batches, count, starts_task)

    with tiny.short_blocks():
        whole = launch.run(**given, out=tmp_path / "whole")
        with mock.patch.object(Pack, "train", interrupted), pytest.raises(launch.Stopped):
            launch.run(**given, out=tmp_path / "broken")
        tiny.identical(launch.run(**given, out=tmp_path / "broken"), whole)
    assert (whole["units_reset"] > 0).all()
    assert (whole[["probe_loss", "probe_fresh_loss"]] < np.log(20)).all(axis=None)
    assert (whole["effective_rank"] > 4).all()


@pytest.mark.smoke
def test_a_pretrained_gpt2_computes_its_logits_and_learns_new_text(corpus, tmp_path):
    arrays = tiny_gpt2.write(tmp_path / "gpt2")
    given = SMALL | {"dataset": corpus / "1_forward.txt", "start": tmp_path / "gpt2", "seeds": 1}
    given |= {"steps": 20, "hp": {"lr": [0.0, 0.03]}, "measures": "none", "keep_models": True}
    table = launch.run(**given, out=tmp_path / "out").set_index("hp.lr")
    model = launch.load_model(tmp_path / "out", config=table["config"][0.0])
    tokens = np.array([[1, 2, 3, 4, 9, 0, 2]], np.int32)
    found = model(tokens, training=False).outputs[0]
    np.testing.assert_allclose(found, tiny_gpt2.logits(arrays, tokens[0]), atol=1e-4)
    assert table["test_loss"][0.03] < table["test_loss"][0.0] - 0.5
    assert set(table["setting"]) == {"domains-1_forward-gpt2"}


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        ({"model_type": "llama"}, {}, "its model_type is llama"),
        ({"tie_word_embeddings": False}, {}, "its tie_word_embeddings is False"),
        ({"n_layer": 3}, {}, "they lack blocks.2"),
        ({"vocab_size": 5}, {}, "token 7, and the vocabulary runs from 0 to 4"),
        ({}, {"context": 17}, "more than the 16 positions"),
        ({}, {"widths": [8, 8]}, "has its own widths"),
        ({}, {"tokenizer": "bytes"}, "has its own tokenizer"),
        ({}, {"model": "mlp"}, "Give model=gpt"),
        ({}, {"methods": "reset_head", "configs": 1}, "reset_head cannot run on GPT2"),
        ({}, {"start": "nobody/nothing"}, "config.json of nobody/nothing.*OFFLINE forbids"),
    ],
)
def test_a_pretrained_model_that_does_not_suit_is_refused(
    corpus, tmp_path, config, changes, message
):
    tiny_gpt2.write(tmp_path / "gpt2", **config)
    with pytest.raises(launch.InputError, match=message):
        launch.run(
            **SMALL | {"dataset": corpus, "start": tmp_path / "gpt2"} | changes, out=tmp_path / "o"
        )
    assert not (tmp_path / "o").exists()


def test_pickled_weights_are_never_read(corpus, tmp_path):
    tiny_gpt2.write(tmp_path / "gpt2")
    (tmp_path / "gpt2" / "model.safetensors").rename(tmp_path / "gpt2" / "pytorch_model.bin")
    with pytest.raises(launch.InputError, match=r"no file .*model\.safetensors"):
        launch.run(**SMALL, dataset=corpus, start=tmp_path / "gpt2", out=tmp_path / "out")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "gpt", "dataset": "mnist"}, "mnist is no text"),
        ({"model": "gpt", "dataset": "absent.txt"}, "absent.txt does not exist"),
        ({"model": "mlp", "dataset": "pydoc"}, "the model takes no tokens. Give model=gpt"),
        ({"model": "gpt", "streams": "permuted"}, "Permuted does not apply to text"),
        ({"model": "gpt", "pool": 2}, "pool= does not apply to text"),
        ({"model": "gpt", "widths": [8]}, "each block's feed-forward units"),
        ({"preset": "quick", "streams": "domains"}, "sample is no text"),
        ({"preset": "domains"}, "Give dataset= a folder"),
        ({"context": 8}, "context= is for text"),
        ({"heads": 2}, "heads= is for a GPT"),
        ({"model": "gpt", "streams": "domains:replay=1"}, "at least 0 and below 1"),
    ],
)
def test_keys_that_do_not_suit_text_are_refused(given, message, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        launch.run(**given, out=tmp_path / "out")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ({"model": "gpt"}, "renamed_tokens:rows=64-pydoc-gpt"),
        ({"dataset": "plays.txt"}, "renamed_tokens:rows=64-plays-gpt"),
        ({"dataset": "plays.txt", "streams": "domains"}, "domains-plays-gpt"),
        ({"preset": "quick", "model": "gpt", "dataset": "pydoc", "streams": "stationary"}, None),
        ({"preset": "nanogpt", "dataset": "plays.txt"}, "stationary-plays-gpt2"),
        ({"preset": "shakespeare", "dataset": "plays.txt", "tokenizer": "bytes"}, None),
    ],
)
def test_keys_pick_a_setting_on_text(given, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plays.txt").write_bytes(
        b"".join(text.load("pydoc").domains[0].train.chunks())[:50_000]
    )
    checked, request = parsing.check(given), Request.of(None, "none")
    (found,) = experiment.prepare(request.settings(request.preset(checked), checked), checked)
    assert name in (None, found.name)
    assert found.identity["tokenizer"] == ("characters" if "gpt2" in found.name else "bytes")


def test_the_manuals_shift_for_text_is_traced_and_its_tasks_are_digested():
    example = Path(__file__).parents[2] / "docs/examples/my_text_shift.py"

    def digests(tokens):
        checked = parsing.check({"streams": f"{example}:FewRenamed:tokens={tokens}", "tasks": 2})
        (found,) = experiment.prepare(presets.resolve(presets.for_text(checked), checked), checked)
        assert (
            0 < (found.stream.task(0, 1).renamed != np.arange(found.design.outputs)).sum() <= tokens
        )
        return outputs.Runs([found]).of_setting(found, {})

    few, many = digests(5), digests(20)
    assert len(few) == 2
    assert not outputs.agree(few, many)
