"""A digest of what a user's class does, so that its trials are not reused after an edit.

It covers the class's code, and whatever of the user's own that code names, however indirectly.
Comments, docstrings, layout, search spaces and the rest of the file do not count.

Stored sweeps hold these digests, so what goes into one must never change. `digest` is the place
for what this one passes over.
"""

import argparse
import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib
import inspect
import linecache
import os
import sys
import textwrap
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import jax.core
import numpy as np

from core.errors import InputError
from core.random import seal_keys

_OURS = ("core", "methods", "streams", "launch", "studies")
_NOT_BEHAVIOUR = ("_abc_impl", "default_widths", "fixed")


def fingerprint(cls: type) -> str:
    """Returns ten hexadecimal digits."""
    text = "\n".join(Reader(cls).read(cls))
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class Reader:
    """Turns a value, and whatever of the user's it refers to, into lines of text."""

    def __init__(self, cls: type) -> None:
        self._name, self._package = cls.__name__, cls.__module__.partition(".")[0]
        self._seen: dict[int, tuple[int, Any]] = {}  # Holding each value keeps its id unique.

    def read(self, value: Any) -> Iterator[str]:
        if isinstance(value, bool | int | float | complex | str | bytes | os.PathLike | None):
            yield repr(value)
        elif isinstance(value, Mapping):
            yield from self.read(list(value.items()))
        elif isinstance(value, list | tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.read(item)
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self.read(item)) for item in value)
        elif id(value) in self._seen:
            yield f"as {self._seen[id(value)][0]}"
        else:
            self._seen[id(value)] = len(self._seen), value
            yield from self._object(value)

    def _object(self, value: Any) -> Iterator[str]:
        if isinstance(value, jax.core.Tracer):
            raise InputError(
                f"{self._name} has stored a traced value in a global, where it holds no number. "
                "Empty that global, and keep the value in learner.memory or record it by a measure."
            )
        if isinstance(value, type):
            yield from self._class(value)
        elif isinstance(value, FunctionType):
            yield from self._function(value)
        elif isinstance(value, functools.partial):
            yield from self.read((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            yield from self.read(value.fget)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif hasattr(value, "__wrapped__"):
            rules = [getattr(value, name, None) for name in ("fwd", "bwd", "jvp")]
            yield from self.read((value.__wrapped__, rules))
        elif hasattr(value, "__array__") and not callable(value):
            array = np.asarray(getattr(seal_keys(value), "words", value))
            yield from self.read((array.shape, array.tobytes()))
        elif (
            dataclasses.is_dataclass(value)
            or isinstance(value, SimpleNamespace | argparse.Namespace)
            or self._own(type(value).__module__)
        ):
            yield from self.read((type(value), getattr(value, "__dict__", None)))
        else:
            yield getattr(value, "__name__", type(value).__name__)

    def _class(self, cls: type) -> Iterator[str]:
        if not self._own(cls.__module__):
            yield f"{cls.__name__} {getattr(cls, 'version', '')}"
            return
        yield from self.read(cls.__bases__)
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            yield from self.read((field.name, field.default, field.default_factory))
        for name, member in sorted(vars(cls).items()):
            # What Python and dataclasses add changes with their versions.
            code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
            written = code is not None and f"{cls.__name__}.{name}" in code.co_qualname
            if name not in _NOT_BEHAVIOUR and (written or not name.startswith("__")):
                yield from self.read((name, member))

    def _function(self, function: FunctionType) -> Iterator[str]:
        code, own = function.__code__, self._own(function.__globals__.get("__name__"))
        yield _source(code) if own else function.__name__
        # What a library has made for the user, such as an optimiser, closes over its arguments.
        if own or "<locals>" in code.co_qualname:
            cells = []
            for cell in function.__closure__ or ():
                with contextlib.suppress(ValueError):  # A cell that was never filled.
                    cells.append(cell.cell_contents)
            yield from self.read((function.__defaults__, function.__kwdefaults__, cells))
        if own:
            yield from self.read(self._named(function))

    def _named(self, function: FunctionType) -> list[Any]:
        """The globals that a function reads, and what it takes from the user's own modules."""
        steps = [step for code in nested(function.__code__) for step in dis.get_instructions(code)]
        scope = function.__globals__
        names = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
        found = [scope[name] for name in names if name in scope]
        for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
            with contextlib.suppress(ImportError, ValueError):
                found.append(importlib.import_module(name))
        attributes = sorted({name for code in nested(function.__code__) for name in code.co_names})
        for value in found:
            if isinstance(value, ModuleType) and self._own(value.__name__):
                members = (vars(value)[name] for name in attributes if name in vars(value))
                found += [it for it in members if not any(it is known for known in found)]
        return found

    def _own(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == self._package:
            return True
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        library = package in _OURS or package in sys.stdlib_module_names or "-packages" in file
        return bool(package) and not library


def _source(code: CodeType) -> str:
    """The text of the code that runs, which is the same on every Python; else its bytecode.

    A file that was edited after its import no longer holds that text.
    """
    with contextlib.suppress(OSError, SyntaxError):
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
        if _bytecode(code) in _compiled("".join(linecache.getlines(code.co_filename))):
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
                    del node.body[0]
            return ast.unparse(tree)
    return _bytecode(code)


@functools.lru_cache(maxsize=16)
def _compiled(text: str) -> set[str]:
    return set(map(_bytecode, nested(compile(text, "", "exec"))))


def _bytecode(code: CodeType) -> str:
    def shown(constant: Any) -> Any:
        if isinstance(constant, frozenset):  # Its order changes from process to process.
            return sorted(map(repr, constant))
        return _bytecode(constant) if isinstance(constant, CodeType) else constant

    return repr((code.co_qualname, code.co_code, code.co_names, list(map(shown, code.co_consts))))


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yields a function's code, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
