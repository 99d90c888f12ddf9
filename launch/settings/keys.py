"""The keys of a launch: from the command line, a YAML file or Python, checked alike."""

import dataclasses
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from core import Model
from core.errors import InputError, unknown
from launch.settings.variants import Variant

_LIMITS = {"at_least": operator.ge, "at_most": operator.le, "below": operator.lt}
_IN_ROUNDS = ("race", "settle")
_OF_SWEEP = ("results", "checkpoints", "models", "races", "running", "compiled", "slurm", "timings")
_OF_SWEEP += ("manifest.json", "tensorboard", "wandb")


def _key(default: Any, meaning: str, **rules: Any) -> Any:
    """Declares a key. `rules` may hold a `form` that `_checked` knows, `choices`, and limits."""
    return dataclasses.field(default=default, metadata={"meaning": meaning, **rules})


@dataclasses.dataclass
class Keys:
    """Every key. None leaves the choice to the preset."""

    study: Any = _key(None, "a study, a list, all, or none to train only", form="names")
    preset: str | None = _key(None, "a list of settings and their search spaces", form="text")
    out: str | None = _key(None, "the sweep's folder, local or gs://", form="text")
    dataset: Any = _key(None, "a data set's name or path, or a list of them", form="paths")
    data: str | None = _key(
        None, "the folder where data sets lie or are downloaded to", form="text"
    )
    targets: str | None = _key(
        None, "what the targets of your own data are", choices=("classes", "values")
    )
    model: Any = _key(None, "the network, or a list of them", form="several")
    streams: Any = _key(None, "the shifts, as in [permuted,noisy]", form="names")
    methods: Any = _key(
        None, "the methods, as in [online,cbp,fast=cbp:replacement_rate=0.01]", form="names"
    )
    configs: int | None = _key(None, "configs per method and setting", at_least=1)
    seeds: int | None = _key(None, "seeds per config: 0 to n-1", at_least=1, at_most=100_000)
    tasks: int | None = _key(None, "tasks per trial", at_least=1, at_most=1_000_000)
    steps: int | None = _key(None, "steps per task", at_least=1)
    batch_size: int | None = _key(None, "examples per step", at_least=1, at_most=2**18)
    validation: float | None = _key(None, "the share held out for validation", at_least=0, below=1)
    transition: float | None = _key(
        None,
        "the share of each task over which batches pass from the old task to the new",
        at_least=0,
        at_most=1,
    )
    start: Any = _key(
        None,
        "weights that every method starts from: a kept model, a file, or a pretrained GPT-2",
        form="weights",
    )
    hp: Any = _key(
        None,
        "hp.lr=0.01 pins a value; hp.lr=[0.1,0.01] or hp.lr=log:1e-4:0.1 is searched",
        form="mapping",
    )
    evaluation: int | None = _key(None, "the most examples scored per split and task", at_least=0)
    widths: list[int] | None = _key(
        None,
        "units or filters per layer or stage; or several such lists",
        at_least=1,
        at_most=1_000_000,
    )
    stem: int | None = _key(None, "the ResNet's first kernel", choices=(7, 3))
    heads: int | None = _key(None, "attention heads in each block of a GPT", at_least=1)
    context: int | None = _key(None, "tokens in each example of text", at_least=1, at_most=2**20)
    tokenizer: str | None = _key(
        None, "bytes, characters, or a Hugging Face tokenizer's name or folder", form="text"
    )
    initializer: str | None = _key(
        None,
        "how weights start",
        choices=(
            "lecun_normal",
            "uniform",
            "he_uniform",
            "he_normal",
            "glorot_uniform",
            "small_normal",
        ),
    )
    pool: int | None = _key(None, "average squares of this many pixels a side", at_least=1)
    size: int | None = _key(
        None, "resize your own images to this many pixels a side", at_least=1, at_most=4096
    )
    scaling: str | None = _key(
        None, "how the inputs are scaled", choices=("standard", "symmetric", "unit", "none")
    )
    measures: Any = _key(None, "what to record beyond accuracy and loss", form="names")
    points: int | None = _key(
        None, "record the online scores in this many parts of each task", at_least=1, at_most=1000
    )
    results: str | None = _key(
        None, "a file, folder, glob or path template to analyse, training nothing", form="text"
    )
    columns: Any = _key(None, "that table's column names, as in {algo:method}", form="mapping")
    repeats: str | None = _key(
        None,
        "which of a run's repeated rows counts in results=, or tasks: they are its curve",
        choices=("first", "last", "mean", "tasks"),
    )
    file: str | None = _key(None, "a YAML file of these keys, which others override", form="text")
    dry_run: bool = _key(False, "estimate the cost, and train nothing")
    eager: bool = _key(False, "debug: run one trial per pack uncompiled, and store nothing")
    search: str | None = _key(
        None,
        "how configs are tried; adaptive says that a tuner made the table in results=",
        choices=("random", "grid", *_IN_ROUNDS, "adaptive"),
    )
    margin: float | None = _key(
        None, "search=settle: the largest difference that counts as none", at_least=0, below=1e30
    )
    max_repeats: int | None = _key(
        None,
        "search=settle: the most fresh seeds, or repeated searches, of a method",
        at_least=2,
        at_most=10_000,
    )
    confirm: Any = _key(
        None,
        "search=settle: whose searches are repeated: better, best, all, none, or a list of methods",
        form="names",
    )
    paired: bool | None = _key(None, "all methods get the same draws of the values they share")
    metric: str | None = _key(
        None, "the column that configs and methods are judged by", form="text"
    )
    goal: str | None = _key(
        None, "whether more or less of the metric is better", choices=("max", "min")
    )
    select_on: str | None = _key(
        None, "the split that configs are chosen on", choices=("test", "validation")
    )
    baseline: str | None = _key(None, "the method that differences are taken from", form="text")
    labels: Any = _key(None, "names to show, as in {my_method:Ours}", form="mapping")
    focus: str | None = _key(
        None, "the method that the answers are about: your own, if there is one", form="method"
    )
    colors: Any = _key(None, "colours in figures, as in {my_method:crimson}", form="mapping")
    math_labels: bool | None = _key(None, "typeset $...$ in labels, in figures and LaTeX")
    report: str | None = _key(None, "the name of the report's folder within out", form="folder")
    track: Any = _key(None, "follow the launch in tensorboard, wandb, or both", form="names")
    checkpoint_every: float = _key(300.0, "seconds between saves", at_least=0)
    precision: str | None = _key(
        None,
        "the precision of matrix products. A new folder on an accelerator gets tf32",
        choices=("float32", "tf32", "bfloat16"),
    )
    deterministic: bool = _key(False, "ask a GPU for repeatable kernels, at a cost in speed")
    keep_models: Any = _key(
        False, "keep weights for launch.load_model: true, all, or tasks such as [0,4]", form="tasks"
    )
    shard: Any = _key(None, "i/n trains part i of n, from 0/n", form="shard")
    distributed: bool = _key(False, "join the other hosts of a TPU pod or a multi-node job")

    @property
    def analysis(self) -> dict[str, Any]:
        """The keys that say how results are judged and shown, as keywords of `studies.run`."""
        names = ("metric", "goal", "select_on", "baseline", "labels")
        names += ("focus", "colors", "math_labels", "report")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def in_rounds(self) -> bool:
        """Whether the search decides what to train from the results so far."""
        return self.search in _IN_ROUNDS

    @property
    def given(self) -> dict[str, Any]:
        """The keys that differ from their defaults."""
        return {name: it for name, it in vars(self).items() if it != FIELDS[name].default}


FIELDS = {field.name: field for field in dataclasses.fields(Keys)}


def describe(headings: Mapping[str, str], names: Mapping[str, Iterable[object]]) -> str:
    """Returns a line for each key with its meaning, followed by its valid values if it has a list.

    Args:
        headings: By key, what to show in place of its bare name.
        names: By key, the valid values that its field does not list, such as the built-in methods.
    """
    lines = []
    for name, field in FIELDS.items():
        lines.append(f"  {headings.get(name, name):<26}{field.metadata['meaning']}")
        if valid := names.get(name) or field.metadata.get("choices"):
            lines.append(f"{'':<28}({', '.join(map(str, valid))})")
    return "\n".join(lines)


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """The keys of a command line."""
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
            tasks = [value] if type(value) is int and value > 1 else value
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
