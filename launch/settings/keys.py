"""Every key of a launch, with its meaning and its limits. `parsing` reads and checks them."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from studies.resampling.stopping import MOST_REPEATS

_IN_ROUNDS = ("race", "settle")


def _key(default: Any, meaning: str, **rules: Any) -> Any:
    """Declares a key. `rules` may hold a `form` that `parsing` knows, `choices`, and limits."""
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
        at_most=MOST_REPEATS,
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
