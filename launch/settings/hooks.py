"""Finds a misspelt hook in a user's method, which would otherwise be ignored in silence."""

import difflib
import inspect
import logging
from collections.abc import Callable, Iterator
from typing import Any

from core import Method
from core.errors import InputError
from core.method import HOOKS
from launch.settings import components
from launch.settings.components import Component
from launch.settings.digest import names_in_code

_OF_HOOKS = {"learner", "step", "feedback", "model"}
"""The names of the arguments that hooks take."""


def check_names(method: Component[Method]) -> None:
    """Refuses an unused function whose name is close to that of a hook which its class lacks.

    An unused function that only takes a hook's arguments may be a helper, and gets a warning.
    """
    for cls in filter(components.is_own, components.parts(method)):
        lacking = [hook for hook in HOOKS if not cls.defines(hook)]
        for name, function in _unused(cls):
            if close := difflib.get_close_matches(name, lacking, n=1, cutoff=0.75):
                raise InputError(
                    f"{cls.__name__}.{name} is no hook, so it would never run. Did you mean "
                    f"{close[0]}? If it is meant to be unused, rename it to _{name}."
                )
            if name in vars(cls) and _OF_HOOKS & inspect.signature(function).parameters.keys():
                logging.getLogger("launch").warning(
                    "%s",
                    f"{cls.__name__}.{name} is no hook, and no hook seems to call it. The hooks "
                    f"are {', '.join(HOOKS)}.",
                )


def _unused(cls: type[Method]) -> Iterator[tuple[str, Callable[..., Any]]]:
    """Yields the public functions of a class that are no hooks, and that its code does not name."""
    hooks = [getattr(cls, hook) for hook in HOOKS]
    others = [
        (name, function)
        for name, function in inspect.getmembers(cls, inspect.isroutine)
        if not (name.startswith("_") or hasattr(Method, name) or function in hooks)
    ]
    named = names_in_code(cls) if others else set()
    if "getattr" not in named:  # With it, a function can be called by a name that is computed.
        yield from ((name, function) for name, function in others if name not in named)
