"""Finds a misspelt hook in a user's method, which would otherwise be ignored in silence."""

import difflib
import inspect

from core import Method
from core.errors import InputError
from core.method import HOOKS
from launch.settings import components
from launch.settings.components import Component
from launch.settings.digest import names_in_code


def check_names(method: Component[Method]) -> None:
    """Refuses a function that looks like a hook, is none, and is called by none of the user's code.

    It looks like a hook if its name is close to one's, or if its first argument is `learner`.
    """
    for cls in filter(components.is_own, components.parts(method)):
        for name, function in inspect.getmembers(cls, inspect.isfunction):
            if name.startswith("_") or hasattr(Method, name):
                continue
            close = difflib.get_close_matches(name, HOOKS, n=1, cutoff=0.75)
            takes_learner = list(inspect.signature(function).parameters)[1:2] == ["learner"]
            if (close or takes_learner) and name not in names_in_code(cls):
                hint = (
                    f"Did you mean {close[0]}?" if close else f"The hooks are {', '.join(HOOKS)}."
                )
                raise InputError(
                    f"{cls.__name__}.{name} is no hook and nothing calls it, so it would never "
                    f"run. {hint} To keep it unused, rename it to _{name}."
                )
