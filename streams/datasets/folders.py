"""Lists a folder's files, and tells from their paths which split each belongs to."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_SPLITS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}


def visible_files(root: Path) -> list[Path]:
    """Every file under `root`, following links, in the same order on every system."""

    def hidden(name: str) -> bool:
        return name.startswith(".") or name in ("__MACOSX", "@eaDir")

    def walk(folder: Path, above: frozenset[Path]) -> list[Path]:
        real = folder.resolve()
        if real in above:  # A link back up would never end.
            return []
        with os.scandir(folder) as entries:
            found = sorted(
                (entry.name, entry.is_dir()) for entry in entries if not hidden(entry.name)
            )
        files = []
        for name, is_folder in found:
            files += walk(folder / name, above | {real}) if is_folder else [folder / name]
        return files

    return walk(root, frozenset())


def split_named(text: str) -> str | None:
    """`train`, `test` or `validation`, by the last word of `text` that spells one."""
    words = re.findall("[a-z]+", text.lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def by_split(root: Path, files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The training and test shards, by a word in their paths: `data/test-00000-of-00001`.

    Validation shards stand in for missing test shards. If no path names a split, all train.
    """
    splits: dict[str | None, list[Path]] = {}
    for file in files:
        splits.setdefault(split_named(str(file.relative_to(root))), []).append(file)
    if "train" not in splits and list(splits) != [None]:
        raise ValueError("none of its files has `train` in its name or its folder's")
    train = splits.get("train") or splits[None]
    if len(homes := sorted({file.parent for file in train})) > 1:
        raise ValueError(
            f"it holds several versions of the data, such as {homes[0]} and {homes[1]}; "
            "give dataset= one of them"
        )
    test = splits.get("test") or splits.get("validation", [])
    if not test and "train" in splits and None in splits:
        raise ValueError(
            f"{splits[None][0].name} may be its test split; put `test` into that name, or move the "
            "file out"
        )
    return train, test
