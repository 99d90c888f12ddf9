"""A digest of what a user's class does, so that trials of an edited class are not taken for new.

It covers the class's code, and whatever of the user's own that code names, however indirectly.
Comments, docstrings, layout, search spaces and the rest of the file do not count.
"""

import ast
import dataclasses
import functools
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from core.keys import seal_keys

_OURS = ("core", "methods", "streams", "launch", "studies")
_GENERATED = ("_abc_impl", "default_widths")


def fingerprint(cls: type) -> str:
    """Ten hexadecimal digits."""
    text = "\n".join(_Reader(cls).read(cls))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class _Reader:
    def __init__(self, cls: type) -> None:
        self._package = cls.__module__.partition(".")[0]
        self._seen: dict[int, Any] = {}

    def read(self, value: Any) -> Iterator[str]:
        if isinstance(value, bool | int | float | str | bytes | None):
            yield repr(value)
        elif isinstance(value, Mapping):
            yield from self.read(list(value.items()))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self.read(item)
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.read(item)) for item in value)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from self._object(value)

    def _object(self, value: Any) -> Iterator[str]:
        if isinstance(value, type):
            yield from self._class(value)
        elif isinstance(value, functools.partial):
            yield from self.read((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            yield from self.read(value.fget)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif hasattr(value, "__wrapped__"):
            yield from self.read(value.__wrapped__)
        elif isinstance(value, FunctionType):
            yield from self._function(value) if self._own(value.__module__) else [value.__name__]
        elif hasattr(value, "__array__") and not callable(value):
            yield from self.read(np.asarray(_words(value)).tobytes())
        elif dataclasses.is_dataclass(value) or self._own(type(value).__module__):
            yield from self.read((type(value), getattr(value, "__dict__", None)))
        else:
            yield getattr(value, "__name__", type(value).__name__)

    def _class(self, cls: type) -> Iterator[str]:
        if not self._own(cls.__module__):
            yield f"{cls.__name__} {getattr(cls, 'version', '')}"
            return
        yield from self.read(cls.__bases__)
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            yield from self.read((field.name, field.default))
        for name, member in sorted(vars(cls).items()):
            special = name.startswith("__") and name not in (
                "__call__",
                "__init__",
                "__post_init__",
            )
            if not special and name not in _GENERATED:
                yield from self.read((name, member))

    def _function(self, function: FunctionType) -> Iterator[str]:
        code = function.__code__
        if function.__name__ == "__init__" and code.co_qualname.startswith("__create_fn__"):
            return  # A dataclass wrote it, in a way that changes with Python's version.
        yield _source(function)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self.read((function.__defaults__, function.__kwdefaults__, cells))
        names, scopes = sorted(_names(code)), [function.__globals__]
        for scope in scopes:
            for value in (scope[name] for name in names if name in scope):
                yield from self.read(value)
                inner = isinstance(value, ModuleType) and self._own(value.__name__)
                if inner and not any(vars(value) is known for known in scopes):
                    scopes.append(vars(value))

    def _own(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == self._package:
            return True
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        library = package in _OURS or package in sys.stdlib_module_names or "-packages" in file
        return bool(package) and not library


def _words(array: Any) -> Any:
    return getattr(seal_keys(array), "words", array)


def _source(function: FunctionType) -> str:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):  # Typed at a prompt, or a lambda in the middle of a statement.
        return _bytecode(function.__code__)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(it) if isinstance(it, CodeType) else it for it in code.co_consts]
    return repr((code.co_code, code.co_names, constants))


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(
        *(_names(it) for it in code.co_consts if isinstance(it, CodeType))
    )
