"""Users' own classes, from `path/to/file.py:Name` or `package.module:Name`."""

import hashlib
import importlib
import os
import re
import sys
from pathlib import Path
from types import ModuleType

from core.engine.user_errors import user_code_errors
from core.errors import InputError, unknown

_loaded: dict[str, ModuleType] = {}


def load(address: str) -> object:
    """What an address names."""
    place, _, name = address.rpartition(":")
    module = _from_file(Path(place).expanduser()) if place.endswith(".py") else _imported(place)
    if not hasattr(module, name):
        classes = [
            key
            for key, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__
        ]
        raise unknown(f"class in {place}", name, classes)
    return getattr(module, name)


def split(entry: str) -> list[str]:
    """The parts of a combination. A `+` inside the path of a file that exists joins nothing."""
    pieces, parts = entry.split("+"), []
    while pieces:
        joined = ("+".join(pieces[:count]) for count in range(len(pieces), 1, -1))
        part = next((it for it in joined if in_file(it)), pieces[0])
        parts.append(part)
        pieces = pieces[part.count("+") + 1 :]
    return parts


def in_file(text: str) -> bool:
    """Returns whether a text is `PATH:Name` and nothing more, with the path of an existing file."""
    path, _, name = text.rpartition(":")
    return name.isidentifier() and os.path.isfile(os.path.expanduser(path))


def label(cls: type) -> str:
    """A class's name in the results table: `my_method` for `MyMethod`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()


def _imported(name: str) -> ModuleType:
    with user_code_errors(f"Importing {name}"):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"There is no module {name!r}. Write path/to/file.py:Name for a file, or "
                "package.module:Name for a module that Python can import."
            ) from error


def _from_file(path: Path) -> ModuleType:
    """Runs a file once for each content that it has, so that a notebook sees edits."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    path = path.resolve()
    name = "_own_" + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in _loaded:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # For the files beside it.
        with user_code_errors(f"Loading {path.name}"):
            exec(compile(source, path, "exec"), vars(module))
        _loaded[name] = module
    return _loaded[name]
