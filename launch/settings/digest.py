"""The digest of what a user's class does, by which a folder notices an edit.

It reads what `fingerprint` does, and any value of another type as `pickle` would. Where even that
fails, it takes in the whole text of the user's files, so that what it cannot read never counts as
unchanged. Stored sweeps hold these digests, so what goes into one must never change.
"""

import ast
import collections
import contextlib
import copyreg
import dataclasses
import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import io
import itertools
import logging
import pathlib
import sys
import threading
import uuid
import warnings
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any

import jax.core
import jax.numpy as jnp
import numpy as np

from launch.settings.fingerprint import Reader, nested

_DESCRIPTORS = (functools.cached_property, functools.partialmethod, functools.singledispatchmethod)
_WITHOUT_EFFECT = (logging.Logger, type(threading.Lock()), type(threading.RLock()))
_LOOKUPS = {"globals", "eval", "exec"}
_MODULE_LOOKUPS = {"getattr", "vars"}

_tokens: dict[int, tuple[str, Any]] = {}
"""For unreadable values that come from no file. Holding each value keeps its id unique."""


def digest(cls: type) -> str:
    """Returns the digest of a class and of everything of the user's that it names."""
    reader = _StrictReader(cls)
    text = "\n".join([*reader.read(cls), *reader.module_members(), *reader.unreadable()])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def names_in_code(cls: type) -> set[str]:
    """Returns the names and strings in a class's code, and in the user's code that it reaches."""
    reader = _StrictReader(cls)
    collections.deque(itertools.chain(reader.read(cls), reader.module_members()), maxlen=0)
    return reader.names


class _StrictReader(Reader):
    def __init__(self, cls: type) -> None:
        super().__init__(cls)
        self._unreadable: list[Any] = []
        self._modules: list[ModuleType] = []  # The user's, where they are held as values.
        self._homes = {cls.__module__}  # The modules of the user's code that has been read.
        self.names: set[str] = set()  # The names and the strings in that code.

    def read(self, value: Any) -> Iterator[str]:
        plain = isinstance(value, int | float | str | bytes | Mapping | list | tuple | set)
        if plain and id(value) not in self._seen and self._own(type(value).__module__):
            self._seen[id(value)] = len(self._seen), value
            yield from self.read((type(value), getattr(value, "__dict__", None)))
        if isinstance(value, dict):
            yield from self.read(getattr(value, "default_factory", None))
        yield from super().read(value)

    def module_members(self) -> Iterator[str]:
        """Reads what the code may take from the user's modules that it holds as values."""
        done: set[tuple[int, str]] = set()
        while members := [
            (index, name)
            for index, module in enumerate(self._modules)
            for name in sorted(self.names & vars(module).keys())
            if (index, name) not in done and not name.startswith("__")
        ]:
            done.update(members)
            yield from self.read([vars(self._modules[index])[name] for index, name in members])

    def unreadable(self) -> Iterator[str]:
        """Yields the text of the user's files, in place of values that could not be read."""
        if not self._unreadable:
            return
        pending = sorted(self._homes | {module.__name__ for module in self._modules})
        texts = []
        for name in pending:
            try:
                tree = ast.parse(pathlib.Path(vars(sys.modules[name])["__file__"]).read_bytes())
            except (KeyError, TypeError, OSError, SyntaxError):  # A notebook has no file.
                for value in self._unreadable:
                    yield _tokens.setdefault(id(value), (uuid.uuid4().hex, value))[0]
                return
            texts.append(ast.unparse(tree))
            imported = _imported(tree, sys.modules[name].__package__)
            pending += [it for it in imported if it not in pending and self._own(it)]
        yield from sorted(texts)

    def _object(self, value: Any) -> Iterator[str]:
        kind = type(value)
        if isinstance(value, ModuleType) and self._own(value.__name__):
            self._modules.append(value)
            yield "a module"
        elif isinstance(value, MethodType):
            yield from self.read((value.__func__, value.__self__))
        elif isinstance(value, _DESCRIPTORS):
            parts = ("func", "args", "keywords", "dispatcher")
            yield from self.read([getattr(value, name, None) for name in parts])
        elif isinstance(value, property):
            yield from self.read((value.fget, value.fset))
        elif isinstance(value, type | FunctionType | ModuleType | jax.core.Tracer):
            yield from super()._object(value)
        elif isinstance(value, jax.Array | np.generic) or kind is np.ndarray:
            yield str(value.dtype)
            yield from super()._object(value)
        elif isinstance(value, _WITHOUT_EFFECT) or _is_output(value):
            yield "no value"
        elif name := self._library_name(value):
            yield name
        elif self._own(kind.__module__):
            yield from self.read(kind)
            yield from self._reduced(value)
        elif isinstance(value, functools.partial) or dataclasses.is_dataclass(value):
            yield from super()._object(value)
            yield from self.read(getattr(value, "__dict__", None))
        elif hasattr(value, "__wrapped__"):
            yield from super()._object(value)
        else:
            yield from self._reduced(value)

    def _class(self, cls: type) -> Iterator[str]:
        yield from super()._class(cls)
        if not self._own(cls.__module__):
            return
        self._homes.add(cls.__module__)
        for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
            yield from self.read(field.metadata.get("converter"))
        for name, member in sorted(vars(cls).items()):  # As in `__call__ = helper`.
            function = inspect.unwrap(member) if callable(member) else None
            if name.startswith("__") and isinstance(function, FunctionType):
                qualified = function.__code__.co_qualname
                generated = "__create_fn__" in qualified or "__annotate" in qualified
                if not generated and self._own(function.__globals__.get("__name__")):
                    yield from self.read((name, member))

    def _function(self, function: FunctionType) -> Iterator[str]:
        yield from super()._function(function)
        scope = function.__globals__
        if not self._own(scope.get("__name__")):
            yield str(scope.get("__name__")).partition(".")[0]  # NumPy's `mean` is not JAX's.
            return
        self._homes.add(scope["__name__"])
        codes = list(nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        self.names.update(name for code in codes for name in code.co_names)
        self.names.update(step.argval for step in steps if isinstance(step.argval, str))
        loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        found = [scope[name] for name in sorted(loaded & scope.keys())]
        for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
            with contextlib.suppress(ImportError, TypeError):  # The import may be relative.
                found.append(importlib.import_module(f".{name}", scope.get("__package__")))
        modules = any(isinstance(it, ModuleType) and self._own(it.__name__) for it in found)
        if loaded & _LOOKUPS or (modules and loaded & _MODULE_LOOKUPS):
            self._unreadable.append(function)
        own = {name: it for name, it in vars(function).items() if not name.startswith("__")}
        yield from self.read((found, own))

    def _library_name(self, value: Any) -> str | None:
        """The name of a library's function, whose internals change with the library's version."""
        name = getattr(value, "__name__", None)
        module = getattr(value, "__module__", None) or type(value).__module__
        if not isinstance(name, str) or not isinstance(module, str) or self._own(module):
            return None
        exported = getattr(sys.modules.get(module), name, None) is value
        return f"{module.partition('.')[0]} {name}" if exported or _is_ufunc(value) else None

    def _reduced(self, value: Any) -> Iterator[str]:
        """Reads a value by what `pickle` would rebuild it from."""
        try:
            with warnings.catch_warnings(action="ignore"):
                reducer = copyreg.dispatch_table.get(type(value))
                parts = reducer(value) if reducer else value.__reduce_ex__(4)
            if not isinstance(parts, str):
                parts = [*parts[:3], *(list(items or ()) for items in parts[3:5])]
        except Exception:  # A type says in any way it likes that it cannot be pickled.
            self._unreadable.append(value)
            parts = type(value).__name__, getattr(value, "__dict__", None)
        yield from self.read(parts)


def _is_output(value: Any) -> bool:
    return isinstance(value, io.IOBase) and (value.closed or not value.readable())


def _is_ufunc(value: Any) -> bool:
    return hasattr(np, value.__name__) and isinstance(value, np.ufunc | jnp.ufunc)


def _imported(tree: ast.AST, package: str | None) -> list[str]:
    """The loaded modules that a file imports."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [name for name in dict.fromkeys(names) if name in sys.modules]
