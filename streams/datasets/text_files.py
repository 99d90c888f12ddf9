"""Which of a user's files of text or tokens make up each domain, and which are held out."""

import re
from pathlib import Path

from core.errors import InputError
from streams.datasets import folders
from streams.datasets.damage import reading
from streams.datasets.tokens import holds_tokens

FORMATS = "a UTF-8 text file, a file of tokens, or a folder with a file or subfolder per domain"

_DESCRIPTION = re.compile(r"(readme|licen[cs]e)(\.\w+)?|meta\.pkl", re.IGNORECASE)
_SPLIT_AND_SHARD = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|val(id(ation)?)?)(?![a-z])([-_.]*\d+(-of-\d+)?)?",
    re.IGNORECASE,
)

Entries = dict[str, list[Path]]
"""A folder's files, by the name of the file or subfolder that it holds them in."""


def domains(path: Path) -> dict[str, tuple[list[Path], list[Path]]]:
    """Returns each domain's files for training, and those that are named as its held-out part."""
    if not path.is_dir():
        beside = path.with_name(f"val{path.suffix}")
        return {path.stem: ([path], [beside] if path.stem == "train" and beside.exists() else [])}
    with reading(path, "text", f"Give dataset= {FORMATS}."):
        files = [it for it in folders.visible_files(path) if not _DESCRIPTION.fullmatch(it.name)]
    # nanoGPT's folders also hold the source text and the script that made the tokens.
    prepared = {it.parent for it in files if it.name == "train.bin"}
    files = [it for it in files if it.parent not in prepared or holds_tokens(it)]
    if not files:
        raise InputError(f"{path} holds no text. Give dataset= {FORMATS}.")
    top, found = _entries(path, sorted(files, key=_by_numbers)), {}
    are_splits = _are_splits(top)
    for name, own in top.items():
        if are_splits:  # `de_train.txt` belongs to `de`, and `train.bin` to the folder itself.
            domain = _SPLIT_AND_SHARD.sub("", name).strip("-_. ") or path.name
            found.setdefault(domain, {})[name] = own
        else:
            nested = all(it.is_relative_to(path / name) for it in own) and (path / name).is_dir()
            found[name] = _entries(path / name, own) if nested else {name: own}
    return {name: _by_split(entries) for name, entries in found.items()}


def _entries(folder: Path, files: list[Path]) -> Entries:
    found: Entries = {}
    for file in files:
        first, *deeper = file.relative_to(folder).parts
        found.setdefault(first if deeper else file.stem, []).append(file)
    return found


def _are_splits(entries: Entries) -> bool:
    """Whether every name says `train`, `val` or `test`, and one of them says `train`."""
    splits = set(map(folders.split_named, entries))
    return "train" in splits and None not in splits


def _by_split(entries: Entries) -> tuple[list[Path], list[Path]]:
    """The training and the test files. Validation files stand in for missing test files."""
    named, splits = _are_splits(entries), {}
    for name, files in entries.items():
        splits.setdefault(folders.split_named(name) if named else "train", []).extend(files)
    return splits["train"], splits.get("test") or splits.get("validation", [])


def _by_numbers(path: Path) -> list[str | int]:
    """A key under which `2_german` sorts before `10_czech`."""
    return [int(it) if at % 2 else it for at, it in enumerate(re.split(r"(\d+)", path.as_posix()))]
