"""Reads each image's split and class from where it lies."""

import os
from collections.abc import Sequence
from pathlib import Path

from core.errors import InputError
from streams.datasets.folders import split_named
from streams.datasets.images import SUFFIXES, UNREADABLE

_LAYOUT = "Arrange the images as CLASS/IMAGE, or as train/CLASS/IMAGE and test/CLASS/IMAGE."

# Each image, with the names of the folders that lead to it.
Routes = dict[Path, tuple[str, ...]]


def find(root: Path, files: Sequence[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
    """The training and test images among `files`, each with its class.

    Validation images stand in for missing test images.
    """
    paths = [file for file in files if file.suffix.lower() in SUFFIXES]
    # Cameras often store a raw file beside the JPEG of the same name.
    stems = {path.with_suffix("") for path in paths}
    for file in files:
        if file.suffix.lower() in UNREADABLE and file.with_suffix("") not in stems:
            raise InputError(
                f"{file.parent} holds {file.suffix} images, such as {file.name}, which cannot be "
                "read. Convert them to PNG or JPEG, or move them out."
            )
    if not paths:
        archives = [file for file in files if file.suffix == ".npz"]
        fix = f"For the npz file, give dataset={archives[0]}." if archives else _LAYOUT
        raise InputError(f"{root} holds no images and no Parquet or CSV files. {fix}")
    # An unpacked archive often wraps everything in one more folder.
    top = os.path.commonpath({path.parent for path in paths})
    routes = {path: path.parent.parts[len(Path(top).parts) :] for path in paths}
    _check_none_is_lost(Path(top), 2 if _is_divided(routes) else 1, files, paths)
    if not _is_divided(routes):
        return _classes(routes), {}
    splits = {name: split_named(name) for name in {route[0] for route in routes.values() if route}}
    test = "test" if "test" in splits.values() else "validation"

    def within(split: str) -> Routes:
        names = [name for name in splits if splits[name] == split]
        if len(names) != 1:
            raise InputError(
                f"Cannot tell the training and test folders of {top} among "
                f"{', '.join(sorted(splits))}. {_LAYOUT}"
            )
        return {path: route[1:] for path, route in routes.items() if route[:1] == (names[0],)}

    return _classes(within("train")), _classes(within(test))


def _check_none_is_lost(top: Path, depth: int, files: Sequence[Path], paths: list[Path]) -> None:
    """Refuses a class or a split that holds files but no image. Classes lie `depth` below `top`."""
    with_images = {
        folder for parent in {path.parent for path in paths} for folder in parent.parents
    }
    with_images |= {path.parent for path in paths}
    for file in (file for file in files if file.parent not in with_images):
        folder = next(folder for folder in reversed(file.parents) if folder not in with_images)
        levels = len(folder.parts) - len(top.parts)
        is_class = levels == depth and top in folder.parents
        if is_class or (levels < depth and split_named(folder.name)):
            raise InputError(
                f"{folder} holds no image that can be read, only files such as {file.name}. "
                "Convert them to PNG or JPEG, or move the folder out."
            )


def _is_divided(routes: Routes) -> bool:
    """Whether the top folders are splits. Beside other classes, `train` is taken for a class."""
    distinct = {route for route in routes.values() if route}
    nested = any(split_named(route[0]) for route in distinct if len(route) > 1)
    return nested or (bool(distinct) and all(split_named(route[0]) for route in distinct))


def _classes(routes: Routes) -> dict[Path, str]:
    below: dict[str, set[tuple[str, ...]]] = {}
    for path, route in routes.items():
        if not route:
            raise InputError(f"{path} is in no class's folder, or in the only one. {_LAYOUT}")
        below.setdefault(route[0], set()).add(route[1:2])
    first, *others = below.values()
    if len(first) > 1 and others and all(other == first for other in others):
        raise InputError(
            f"The folders {', '.join(list(below)[:3])} each hold the same subfolders, so either "
            f"level could be the classes. {_LAYOUT}"
        )
    return {path: route[0] for path, route in routes.items()}
