"""Errors in a user's own classes, reported by their line and with what to change."""

import contextlib
import dataclasses
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

import jax

from core.errors import InputError

_TRACED = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
_TRACED_ADVICE = (
    "Hyperparameters, the step count and all state are traced arrays here. Use jnp.where or "
    "core.when for `if`, jnp for NumPy and math, and masks for boolean indexing."
)
_SCHEDULE_ADVICE = (
    "Some of Optax's schedules take no traced argument. Make one with a peak of 1, and pass "
    "`lambda count: self.lr * schedule(count)`."
)
_FROZEN_ADVICE = (
    "Fields cannot be changed in place. If this is a method's state, create it in init, and update "
    "it with `return learner.replace(memory=...)`."
)
_TOKEN_ADVICE = "If the inputs are tokens, set `integer_inputs = True` in the model's class."


class ContractError(InputError):
    """A method or model breaks what the engine relies on."""


@contextlib.contextmanager
def user_code_errors(what: str) -> Iterator[None]:
    """Turns an error in a user's code into an `InputError` that names the file and the line."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), "")
        advice = _TRACED_ADVICE if isinstance(error, _TRACED) else "Mend that line."
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error, _TRACED) and any("schedules" in frame.filename for frame in frames):
            advice = _SCHEDULE_ADVICE
        if isinstance(error, dataclasses.FrozenInstanceError):
            advice = _FROZEN_ADVICE
        if "integer or boolean type" in reason:
            advice = _TOKEN_ADVICE
        message = f"{what} fails{_place(error)}: {type(error).__name__}: {reason.rstrip('.')}."
        raise ContractError(f"{message} {advice}") from error


def _place(error: Exception) -> str:
    """The innermost line that belongs neither to a library nor to the engine."""
    engine = Path(__file__).parents[2]
    own = tuple(str(engine / package) + "/" for package in ("core", "launch", "streams"))
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((*own, sysconfig.get_path("stdlib"), "<frozen"))
        and "-packages" not in frame.filename
    ]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
