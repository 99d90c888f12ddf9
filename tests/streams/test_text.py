"""Reading text and tokens, and the batches that the stream makes of them."""

import dataclasses
import hashlib
import os
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from core import InputError
from streams import Domains, RenamedTokens, Stationary, TextShift
from streams.datasets import text
from streams.loader import blocks
from streams.text.stream import TextStream

SHAKESPEARE = Path(__file__).parents[3] / "shared" / "data" / "tiny-shakespeare.txt"
CONTEXT, BATCH, STEPS = 4, 8, 50


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content) if path.suffix == ".npy" else content.tofile(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)


def whole(tokens):
    return np.concatenate(list(tokens.chunks()))


def parts(corpus):
    return {it.name: (bytes(whole(it.train)), bytes(whole(it.test))) for it in corpus.domains}


def counting(start, stop):
    """Tokens that tell where in the data set they stand."""
    return np.arange(start, stop, dtype="<u2")


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Three domains of 1,000 tokens: 0 to 999, 1,000 to 1,999, and so on."""
    files = {f"{name}.bin": counting(1000 * at, 1000 * (at + 1)) for at, name in enumerate("abc")}
    return text.load(write(tmp_path_factory.mktemp("counted"), files))


def stream(corpus, shift, **changes):
    made = TextStream(corpus, shift, 4, STEPS, BATCH, CONTEXT)
    made = dataclasses.replace(made, **changes)
    made.check()
    return made


def drawn(made, index, seed=0):
    return made.batches(made.task(seed, index), seed, index, 0, STEPS)


def scored(made, index):
    """By split, the tokens that a task is scored on."""
    (found,) = made.evaluation_of(made.task(0, index)).sets.values()
    tokens = np.concatenate([found.batches.indices[..., :1], found.batches.targets], axis=-1)
    return [tokens[found.splits == split] for split in range(3)]


def test_a_text_is_its_utf8_bytes_however_it_was_saved(tmp_path):
    content = "Grüße, 世界\n" * 10
    saved = {"a.txt": content, "b.txt": b"\xef\xbb\xbf" + content.replace("\n", "\r\n").encode()}
    write(tmp_path, saved)
    plain, windows = (text.load(str(tmp_path / name)) for name in saved)
    assert parts(plain) == {"a": (content.encode()[:144], content.encode()[144:])}
    assert (plain.vocabulary, plain.fingerprint) == (256, windows.fingerprint)
    characters = text.load(str(tmp_path / "a.txt"), tokenized_by="characters")
    alphabet = sorted(set(content))
    assert characters.vocabulary == len(alphabet)
    assert "".join(alphabet[it] for it in whole(characters.domains[0].train)) == content[:90]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"10_cs.txt": "c" * 10, "2_de/b.md": "bbbb", "2_de/a.md": "aaaaa", "README.md": "x"},
            {"2_de": (b"aaaaa\nbbb", b"b"), "10_cs": (b"c" * 9, b"c")},
        ),
        (
            {"wiki.train.raw": "a", "wiki.valid.raw": "b", "wiki.test.raw": "c"},
            {"wiki": (b"a", b"c")},
        ),
        ({"train/1.txt": "a", "train/2.txt": "b", "val/1.txt": "c"}, {"set": (b"a\nb", b"c")}),
        (
            {"de_train.txt": "a", "de_test.txt": "b", "en_train_1.txt": "c", "en_val.txt": "d"},
            {"de": (b"a", b"b"), "en": (b"c", b"d")},
        ),
        (
            {
                "de/train.txt": "a",
                "de/val.txt": "b",
                "code/test_x.py": "cccc",
                "code/x.py": "ddddd",
            },
            {"code": (b"cccc\ndddd", b"d"), "de": (b"a", b"b")},
        ),
    ],
)
def test_a_folder_gives_its_domains_in_order_and_keeps_named_splits(tmp_path, files, expected):
    assert list(parts(text.load(write(tmp_path / "set", files))).items()) == list(expected.items())


def test_nanogpts_folder_is_one_domain_with_its_own_split_and_vocabulary(tmp_path):
    files = {"train.bin": counting(0, 60), "val.bin": counting(20, 50), "prepare.py": "import os"}
    folder = write(tmp_path, files | {"meta.pkl": pickle.dumps({"vocab_size": 65, "itos": {}})})
    for corpus in (text.load(folder), text.load(f"{folder}/train.bin")):
        (domain,) = corpus.domains
        assert whole(domain.train).tolist() == list(range(60))
        assert whole(domain.test).tolist() == list(range(20, 50))
        assert stream(corpus, Stationary()).outputs == 65
    (tmp_path / "meta.pkl").unlink()
    assert stream(text.load(folder), Stationary()).outputs == 60


def test_windows_run_on_across_a_domains_files(tmp_path):
    files = {"a/1.bin": counting(0, 30), "a/2.npy": np.arange(30, 100, dtype=np.int64)}
    (domain,) = text.load(write(tmp_path, files)).domains
    starts = np.arange(600) % 86
    np.testing.assert_array_equal(domain.train.rows(starts, 5), starts[:, None] + np.arange(5))
    assert domain.test.rows(np.array([1]), 3).tolist() == [[91, 92, 93]]


class Runs:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize(
    ("files", "tokenizer", "message"),
    [
        ({"a.txt": "fine" * 99, "b.txt": ""}, None, "text of b is empty"),
        ({"a.txt": "x" * 40}, None, "too short: its validation part has 4 tokens, and needs 5"),
        ({"a.txt": "Grüße".encode("cp1252")}, None, r"a.txt as text.*Save it as UTF-8"),
        ({"a.txt": "text".encode("utf-16-le")}, None, "zero bytes"),
        ({"README": "x"}, None, "holds no text"),
        ({"a.txt": "x" * 99, "b.bin": counting(0, 99)}, None, "both text and files of tokens"),
        ({"train.txt": "x" * 99, "val.txt": "x" * 99}, None, "is a copy of its training part"),
        ({"a.bin": b""}, None, "it is empty"),
        ({"a.bin": b"odd"}, None, "Cannot read .*a.bin as tokens"),
        ({"a.bin": np.arange(99, dtype="<u4")}, None, "as if they had 32 bits"),
        ({"a.npy": np.zeros(99)}, None, "holds float64"),
        ({"a.npy": np.arange(-1, 99)}, None, "holds the token -1"),
        ({"a.bin": counting(0, 300)}, "bytes", "token 269, and the vocabulary runs from 0 to 255"),
        (
            {"a.bin": counting(0, 99), "meta.pkl": pickle.dumps({"vocab_size": 98})},
            None,
            "token 98",
        ),
        ({"a.bin": counting(0, 99), "meta.pkl": pickle.dumps(Runs())}, None, "getcwd, which was"),
        ({"a.txt": "x" * 99}, "byte", "Give tokenizer= bytes, characters"),
        ({"a.txt": "x" * 99}, "nobody/nothing", "PLASTICITY_BENCH_OFFLINE forbids it"),
    ],
)
def test_bad_text_is_refused_with_its_cause(tmp_path, files, tokenizer, message):
    with pytest.raises(InputError, match=message):
        stream(text.load(write(tmp_path, files), tokenized_by=tokenizer), Stationary())


@pytest.mark.smoke
def test_a_saved_tokenizer_is_used_without_its_limit_on_length(tmp_path):
    from tests.launch.tiny_gpt2 import WORDS, write_tokenizer

    words = np.random.default_rng(0).integers(1, len(WORDS), 300_000)  # More than one part.
    lines = (" ".join(WORDS[it] for it in line) for line in words.reshape(-1, 10))
    write(tmp_path, {"a.txt": "\n".join(lines)})
    write_tokenizer(tmp_path)
    corpus = text.load(str(tmp_path / "a.txt"), tokenized_by=str(tmp_path))
    (domain,) = corpus.domains
    np.testing.assert_array_equal(np.r_[whole(domain.train), whole(domain.test)], words)
    assert corpus.vocabulary == len(WORDS)


def test_pydoc_repeats_no_paragraph():
    ((train, test),) = parts(text.load("pydoc")).values()
    paragraphs = (train + test).split(b"\n")
    assert len(set(paragraphs)) == len(paragraphs) > 1000


def test_tiny_shakespeare_is_checked(tmp_path):
    with pytest.raises(InputError, match=r"Put input.txt from https://raw\.githubusercontent"):
        text.load("tiny_shakespeare", tmp_path)
    write(tmp_path, {"tinyshakespeare/input.txt": "x" * 1_115_394})
    with pytest.raises(InputError, match="differs from the published file"):
        text.load("tiny_shakespeare", tmp_path)


@pytest.mark.skipif(not SHAKESPEARE.exists(), reason="there is no copy of Tiny Shakespeare")
def test_tiny_shakespeare_is_split_as_nanogpt_splits_it():
    corpus = text.load("tiny_shakespeare", SHAKESPEARE.parent, "characters")
    (domain,) = corpus.domains
    assert (corpus.vocabulary, len(domain.train), len(domain.test)) == (65, 1_003_854, 111_540)
    (download,) = text.TINY_SHAKESPEARE.downloads
    assert [*download.files.values()] == [hashlib.sha256(SHAKESPEARE.read_bytes()).hexdigest()]


def test_a_file_of_tokens_is_never_held_in_memory(tmp_path):
    with (tmp_path / "large.bin").open("wb") as file:
        file.write(counting(0, 99).tobytes())
        file.truncate(2**27)
    tracemalloc.start()
    made = stream(text.load(str(tmp_path / "large.bin")), Stationary())
    assert (made.outputs, len(list(blocks(made, [0], STEPS)))) == (99, 4)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**25


def test_targets_are_the_next_tokens_and_held_out_text_is_never_trained_on(counted):
    made = stream(counted, Stationary(), steps=2000)
    found = made.batches(made.task(0, 0), 0, 0, 0, 2000)
    np.testing.assert_array_equal(found.targets, found.indices + 1)
    seen = np.union1d(found.indices, found.targets)
    assert seen.tolist() == [it for it in range(3000) if it % 1000 < 810]
    for tokens, (low, high) in zip(
        scored(made, 0), [(0, 808), (810, 898), (900, 996)], strict=True
    ):
        assert ((tokens % 1000).min(), (tokens % 1000).max()) == (low, high)
        assert len(np.unique(tokens[:, 1:])) == tokens[:, 1:].size  # No target counts twice.
        assert set(tokens.ravel() // 1000) == {0, 1, 2}


@pytest.mark.parametrize("shift", [Domains(replay=0.3), RenamedTokens(rows=5)])
def test_batches_depend_on_the_seed_and_the_step_alone(counted, shift):
    made = stream(counted, shift, transition=0.5)
    whole_tasks, cut = (
        np.concatenate([it.batches[-1].targets for it in blocks(made, seeds, length, start)])
        for seeds, length, start in (([1], STEPS, 0), ([0, 1], 7, 60))
    )
    np.testing.assert_array_equal(whole_tasks[60:], cut)
    assert (drawn(made, 0, seed=0).targets != whole_tasks[:STEPS]).any()


def test_domains_come_in_turn_with_a_fixed_share_of_earlier_ones(counted):
    made = stream(counted, Domains(replay=0.25))
    for index, counts in enumerate([(8, 0, 0), (2, 6, 0), (1, 1, 6), (6, 1, 1)]):
        domains = drawn(made, index).indices[..., 0] // 1000
        assert {tuple(np.bincount(batch, minlength=3)) for batch in domains} == {counts}
        assert {it for split in scored(made, index) for it in split.ravel() // 1000} == {index % 3}
    # A share below one example in a batch holds on average.
    rare = stream(counted, Domains(replay=0.05), steps=4000)
    found = rare.batches(rare.task(0, 1), 0, 1, 0, 4000).indices < 1000
    assert found.mean() == pytest.approx(0.05, abs=0.003)
    ordered = stream(counted, Domains(order="c+a"))
    assert [set(drawn(ordered, it).indices.ravel() // 1000) for it in range(3)] == [{2}, {0}, {2}]
    with pytest.raises(InputError, match="domain 'd'"):
        stream(counted, Domains(order="a+d"))


def test_a_transition_passes_from_one_domain_to_the_next(counted):
    old = drawn(stream(counted, Domains(), transition=0.8), 1).indices[..., 0] < 1000
    assert old[:10].mean() > 0.75
    assert 0 < old[30:40].mean() < 0.25
    assert not old[40:].any()


def test_renaming_permutes_inputs_and_targets_alike(counted):
    made, plain = stream(counted, RenamedTokens()), stream(counted, Stationary())
    names = [made.task(0, index).renamed for index in (0, 1)]
    assert sorted(names[0]) == list(range(3000))
    assert (names[0] != names[1]).mean() > 0.99
    np.testing.assert_array_equal(drawn(made, 1).indices, names[1][drawn(plain, 1).indices])
    np.testing.assert_array_equal(drawn(made, 1).targets, names[1][drawn(plain, 1).targets])
    np.testing.assert_array_equal(scored(made, 1)[2], names[1][scored(plain, 1)[2]])


def test_an_excerpt_is_trained_in_epochs_with_its_own_vocabulary(tmp_path):
    corpus = text.load(write(tmp_path, {"a.bin": counting(5000, 6000)}))
    made = stream(corpus, RenamedTokens(rows=16))
    assert made.outputs == (16 + 2 + 2) * CONTEXT + 3
    firsts = np.argsort(made.task(0, 0).renamed)[drawn(made, 0).indices[..., 0]].reshape(-1, 16)
    assert (np.sort(firsts) == CONTEXT * np.arange(16)).all()
    assert (firsts[0] != firsts[1]).any()
    assert stream(corpus, RenamedTokens(rows=16), model_vocabulary=7000).outputs == 7000
    with pytest.raises(InputError, match=r"needs 4,001.*context= or rows="):
        stream(corpus, RenamedTokens(rows=1000))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": np.array([3])}, "only domains that `base` has"),
        ({"renamed": np.arange(3000) + 1}, "rename each of the 3,000 tokens"),
        ({"class_mask": np.ones(3000, bool)}, "may only replace"),
        ({"replay": 1.0}, "a replay from 0 to below 1"),
    ],
)
def test_a_users_shift_is_checked(counted, changes, message):
    class Mine(TextShift):
        def shifted(self, base, index, generator):
            return base.replace(**changes)

    with pytest.raises(InputError, match=message):
        stream(counted, Mine())
