"""Text as a data set: by name, or a user's files of text or tokens, in one or more domains."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from core.errors import InputError, unknown
from streams.datasets import catalogue, text_files, tokenizer, tokens
from streams.datasets.damage import reading
from streams.datasets.download import Download
from streams.datasets.layout import Layout
from streams.datasets.published import Part, Publication
from streams.datasets.text_files import FORMATS
from streams.datasets.tokens import Piece, TokenFile, Tokens

NAMES = ("pydoc", "tiny_shakespeare")
TEST_SHARE = 0.1

_SHAKESPEARE = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"
_CHAR_RNN = "karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e"

TINY_SHAKESPEARE = Publication(
    "tiny_shakespeare",
    "Tiny Shakespeare",
    (Part(1_115_394, (f"sha256:{_SHAKESPEARE}",)),),
    (Layout(("input.txt",), ("tinyshakespeare",)), Layout(("tiny-shakespeare.txt",), ("",))),
    (
        Download(
            {"input.txt": _SHAKESPEARE},
            (f"https://raw.githubusercontent.com/{_CHAR_RNN}/data/tinyshakespeare/",),
            "tinyshakespeare",
        ),
    ),
    lambda _, parts: parts[0].decode(),
)

Content = str | list[TokenFile]
"""A text, or files of tokens."""


@dataclasses.dataclass(frozen=True)
class Domain:
    """One kind of text, such as a language. Its two parts do not overlap."""

    name: str
    train: Tokens
    test: Tokens


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """The domains of a data set of text, in the order of their names.

    Attributes:
        tokenizer: `bytes`, `characters` or `pretrained`; `files` where the tokens were stored.
        vocabulary: The number of different tokens, where a tokenizer or a `meta.pkl` gives it.
    """

    name: str
    domains: tuple[Domain, ...]
    tokenizer: str
    vocabulary: int | None

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the tokens of each part, whatever the files that they came in are called."""
        digests = [part.summary[0] for it in self.domains for part in (it.train, it.test)]
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def is_text(dataset: str) -> bool:
    """Returns whether a value of `dataset=` shows by its name that it is text."""
    return dataset in NAMES or dataset.lower().endswith(".txt")


def label(dataset: str) -> str:
    """Returns the short name of a data set of text, without reading it."""
    if dataset in NAMES:
        return dataset
    if dataset in catalogue.NAMES:
        raise InputError(f"{dataset} is no text. Give dataset= {' or '.join(NAMES)}, or {FORMATS}.")
    if not os.path.exists(path := catalogue.local("dataset", dataset)):
        cause = f"{path} does not exist." if path.suffix else unknown("text", dataset, NAMES)
        raise InputError(f"{cause} For your own text, give dataset= {FORMATS}.")
    return path.name if path.is_dir() else path.stem


def load(
    dataset: str, data: str | os.PathLike[str] | None = None, tokenized_by: str | None = None
) -> Corpus:
    """Reads a data set of text. Files of tokens stay on disk.

    Args:
        dataset: One of `NAMES`, or the path of a file or a folder: see docs/language.md.
        data: The folder where named data sets lie or are downloaded to.
        tokenized_by: The value of `tokenizer=`. By default the tokens of a text are its bytes.
    """
    name = label(dataset)
    if dataset in NAMES:
        whole = _pydoc() if name == "pydoc" else TINY_SHAKESPEARE.load(catalogue.roots(data))
        found = {name: (whole, None)}
    else:
        listed = text_files.domains(catalogue.local("dataset", dataset)).items()
        found = {
            key: (_read(train), _read(test) if test else None) for key, (train, test) in listed
        }
    contents = [it for parts in found.values() for it in parts if it is not None]
    texts = [it for it in contents if isinstance(it, str)]
    if files := [file for it in contents if not isinstance(it, str) for file in it]:
        if texts:
            raise InputError(
                f"{dataset} holds both text and files of tokens, whose numbers need not mean the "
                "same. Keep one kind."
            )
        kind, vocabulary, encode = "files", _vocabulary(files, tokenized_by), None
    else:
        kind, vocabulary, encode = tokenizer.load(tokenized_by or "bytes", texts)

    def pieces(content: Any) -> list[Piece]:
        return [encode(content)] if encode else content

    domains = tuple(
        _split(key, pieces(train), None if test is None else pieces(test))
        for key, (train, test) in found.items()
    )
    return Corpus(name, domains, kind, vocabulary)


def _pydoc() -> str:
    """The help on Python's keywords that every installation has. It differs between releases."""
    from pydoc_data.topics import topics

    # Topics quote each other at length, which would put training text among the held-out.
    paragraphs = (" ".join(it.split()) for text in topics.values() for it in text.split("\n\n"))
    return "\n".join(dict.fromkeys(paragraphs))


def _read(files: list[Path]) -> Content:
    if all(map(tokens.holds_tokens, files)):
        return list(map(TokenFile.open, files))
    return "\n".join(map(_text, files))


def _text(path: Path) -> str:
    with reading(path, "text", "Save it as UTF-8, or move it out of the data set."):
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise ValueError("it holds zero bytes, as UTF-16 and binary files do")
    return text


def _split(name: str, train: Sequence[Piece], test: Sequence[Piece] | None) -> Domain:
    if not len(whole := Tokens.of(train)):
        raise InputError(f"The text of {name} is empty. Give dataset= {FORMATS}.")
    if test is None:
        return Domain(name, *whole.cut(int((1 - TEST_SHARE) * len(whole))))
    domain = Domain(name, whole, Tokens.of(test))
    if domain.train.summary == domain.test.summary:
        raise InputError(f"The held-out part of {name} is a copy of its training part. Remove it.")
    return domain


def _vocabulary(files: Sequence[TokenFile], tokenized_by: str | None) -> int | None:
    """The vocabulary size of the tokenizer that made the files, or else that in `meta.pkl`."""
    if tokenized_by not in (None, "characters"):
        return tokenizer.load(tokenized_by, ()).vocabulary
    sizes = {tokens.declared_vocabulary(folder) for folder in {it.path.parent for it in files}}
    if len(sizes) > 1:
        raise InputError(
            "The domains' meta.pkl files give different vocabularies, so a token means something "
            "else in each. Tokenise all domains alike."
        )
    return sizes.pop()
