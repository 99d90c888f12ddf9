"""From a command line, a YAML file or Python's keywords to `Keys`, all checked alike."""

import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from core import Model
from core.errors import InputError, unknown
from launch.settings.keys import FIELDS, Keys
from launch.settings.variants import Variant

_LIMITS = {"at_least": operator.ge, "at_most": operator.le, "below": operator.lt}
_OF_SWEEP = ("results", "checkpoints", "models", "races", "running", "compiled", "slurm", "timings")
_OF_SWEEP += ("manifest.json", "tensorboard", "wandb")


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the keys of a command line, not yet checked."""
    given: dict[str, Any] = {}
    for argument in arguments:
        name, equals, text = argument.partition("=")
        if not equals:
            raise InputError(
                f"{argument!r} is not of the form key=value. Write lists without spaces, as in "
                "methods=[online,cbp]; --help lists the keys."
            )
        form = FIELDS[name].metadata.get("form") if name in FIELDS else None
        listed = text.startswith("[") and text.endswith("]") and not os.path.exists(text)
        if name.partition(".")[0] == "colors":  # YAML would take #0072B2 for a comment.
            text = re.sub(r"""(?<!["'])#\w+""", r'"\g<0>"', text)
        literal = form in ("text", "weights", "method", "folder") or (
            form == "paths" and not listed
        )
        given[name] = text if literal else _value(name, text)
    return given


def check(given: Mapping[str, Any]) -> Keys:
    """Merges the keys over those in their `file`, and checks each one's type and limits."""
    layers = [given]
    if given.get("file") is not None:
        layers.insert(0, _read(Path(_checked("file", given["file"]))))
    merged: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            head, dot, rest = str(name).partition(".")
            if head not in FIELDS:
                raise unknown("key", name, FIELDS)
            if value is None and not dot:
                continue
            value = _checked(head, {rest: value} if dot else value)
            merged[head] = merged.get(head, {}) | value if isinstance(value, dict) else value
    return Keys(**merged)


def _value(name: str, text: str) -> Any:
    if not text:
        raise InputError(f"{name}= has no value. Give one, or leave the key out.")
    if text.startswith("{") and text.endswith("}") and ": " not in text:
        # YAML wants a space after a name's colon, which a shell would split at.
        text = re.sub(r"([{,][^:,{}]+):", r"\1: ", text)
    try:
        parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise InputError(
            f"Cannot read the value of {name}={text}. Write a list as [a,b], without spaces, and "
            "put quotes around the argument if the shell changes its brackets."
        ) from error
    return parsed["value"]


def _read(path: Path) -> Mapping[Any, Any]:
    try:
        with path.open("rb") as stream:  # As bytes, so that YAML finds the encoding.
            content = OmegaConf.to_container(OmegaConf.load(stream))
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        reason = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise InputError(
            f"Cannot read file={path}: {reason}. It must be YAML, with lines such as `seeds: 4`."
        ) from error
    if not isinstance(content, dict) or "file" in content:
        raise InputError(f"file={path} must hold lines such as `seeds: 4`, and name no other file.")
    return content


def _checked(name: str, value: Any) -> Any:
    rules, value = FIELDS[name].metadata, _plain(value)
    if name == "widths" and isinstance(value, list) and any(isinstance(it, list) for it in value):
        return _distinct([_within(name, _typed(name, entry), rules) for entry in value])
    match rules.get("form"):
        case "paths" | "several" if isinstance(value, list):
            if not value or any(isinstance(entry, list | dict) for entry in value):
                raise InputError(f"{name}={value} is not valid. Give a name or a list of names.")
            return _distinct([_checked(name, entry) for entry in value])
        case "tasks":
            if type(value) is int and value in (0, 1):
                raise InputError(
                    f"{name}={value} could mean {str(bool(value)).lower()} or task {value}. Write "
                    f"{name}={str(bool(value)).lower()} or {name}=[{value}]."
                )
            tasks = [value] if type(value) is int else value
            if isinstance(tasks, list) and tasks and all(type(task) is int for task in tasks):
                return tuple(tasks)
            if value not in (True, False, "all", "true", "false"):
                raise InputError(
                    f"{name}={value} is not valid. Give true, false, all, or a list of tasks."
                )
            return value if value == "all" else value in (True, "true")
        case "weights" if isinstance(value, Model):
            return value
        case "method" if isinstance(value, type):
            return value.__name__
        case "folder":
            if not re.fullmatch(r"\w[^/\\\0]{0,99}", str(value)) or str(value).lower() in _OF_SWEEP:
                raise InputError(
                    f"{name}={value} is not valid. Give a plain name that the sweep does not use "
                    f"itself, as in {name}=ablation. out= says where that folder is."
                )
            return str(value)
        case "text" | "paths" | "weights" | "method":
            if isinstance(value, list | dict) or not str(value).strip():
                raise InputError(f"{name}={value} is not valid. Give one name or path.")
            return os.path.expanduser(str(value))
        case "names":
            names = value.split(",") if isinstance(value, str) else value
            names = names if isinstance(names, list) else [names]
            if name == "methods":
                names = [_variant(entry) if isinstance(entry, dict) else entry for entry in names]
            if not names or any(isinstance(entry, list | dict) for entry in names):
                raise InputError(f"{name}={value} is not valid. Give a name or a list of names.")
            return _distinct(names)
        case "shard":
            index, _, count = str(value).partition("/")
            if not (index.isdecimal() and count.isdecimal() and int(index) < int(count) <= 10**5):
                raise InputError(
                    f"shard={value} is not valid. Give i/n, with i from 0 to n-1, as in shard=0/4."
                )
            return int(index), int(count)
        case "mapping":
            if not isinstance(value, dict):
                raise InputError(f"{name}={value} is not valid. Write {name}.NAME=VALUE.")
            return dict(_flattened(value))
    return value if FIELDS[name].type is Any else _within(name, _typed(name, value), rules)


def _distinct(entries: list[Any]) -> tuple[Any, ...]:
    """Each entry once. They need not be hashable, as a shift with arguments is not."""
    return tuple(entry for index, entry in enumerate(entries) if entry not in entries[:index])


def _variant(entry: dict[str, Any]) -> Variant:
    hp = entry.get("hp")
    return Variant.of(entry | {"hp": dict(_flattened(hp))} if isinstance(hp, dict) else entry)


def _typed(name: str, value: Any) -> Any:
    whole = isinstance(value, float) and value.is_integer()
    try:
        schema = OmegaConf.structured(Keys)
        OmegaConf.update(schema, name, int(value) if whole else value)
        return _plain(schema[name])
    except OmegaConfBaseException as error:
        kinds = {"list": "a list of whole numbers", "int": "a whole number", "float": "a number"}
        kind = next((text for key, text in kinds.items() if key in str(FIELDS[name].type)), None)
        wanted = kind or " or ".join(FIELDS[name].metadata.get("choices", ("true", "false")))
        raise InputError(f"{name}={value} is not valid. Give {wanted}.") from error


def _within(name: str, value: Any, rules: Mapping[str, Any]) -> Any:
    if "choices" in rules and value not in rules["choices"]:
        raise unknown(f"value of {name}", value, map(str, rules["choices"]))
    if "at_least" in rules:
        numbers = value if isinstance(value, list) else [value]
        limits = {rule: rules[rule] for rule in _LIMITS if rule in rules}
        if not numbers or not all(_LIMITS[r](n, limits[r]) for r in limits for n in numbers):
            wanted = " and ".join(f"{r.replace('_', ' ')} {limit:,}" for r, limit in limits.items())
            raise InputError(f"{name}={value} is not valid. It must be {wanted}.")
    return tuple(value) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    """Converts NumPy values, tuples and paths to the plain values that a command line gives."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(entry) for name, entry in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(entry) for entry in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _flattened(mapping: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", entry) for inner, entry in _flattened(value))
        else:
            yield name, value
