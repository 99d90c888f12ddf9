"""The names under which figures, LaTeX tables and short answers show methods and settings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from studies.store.corrections import UNCORRECTED
from studies.table.sweep import Sweep
from studies.text import formulas
from studies.text.wording import listing, spoken

_METHODS = {
    "online": "Online",
    "l2_init": "L2 Init",
    "layer_norm": "LayerNorm",
    "crelu": "CReLU",
    "crelu_matched": "CReLU (matched)",
    "redo": "ReDo",
    "hare_tortoise": "Hare & Tortoise",
    "shrink_perturb": "Shrink & Perturb",
    "shrink_perturb_step": "Shrink & Perturb (each step)",
    "cbp": "CBP",
    "full_reset": "Full reset",
    "reset_head": "Head reset",
    "weight_clipping": "Weight clipping",
    "regrama": "ReGraMa",
    "parseval": "Parseval",
    "normalize_project": "Normalize & Project",
    "fourier": "Fourier features",
    "leaky_relu": "Leaky ReLU",
    "spectral": "Spectral regularisation",
    "injection": "Plasticity injection",
    "replay": "Replay",
    "der": "DER++",
    "adamw": "AdamW",
    "s_rwalk": "S-RWalk",
    **{name: name.upper() for name in ("snr", "sgdw", "pgd", "trac", "dash", "fire", "aid")},
    **{f"s_{name}": f"S-{name.upper()}" for name in ("ewc", "mas", "si")},
    "upgd": "UPGD",
    "upgd_w": "UPGD-W",
}
_SHIFTS = {
    **{name: name.capitalize() for name in ("shuffled", "permuted", "noisy", "stationary")},
    "offset": "Offset",
    "random_labels": "Random-label",
    "five_plus_one": "5+1",
    "class_pairs": "Class-pair",
    "class_incremental": "Class-incremental",
    "split": "Split",
    "renamed_tokens": "Renamed-token",
    "domains": "Domains of",
    "growing": "Growing",
    "warm_start": "Warm-start",
    "slow_regression": "Slowly-changing regression on",
}
_DATA = {
    "sample": "Fashion-MNIST sample",
    "cifar10": "CIFAR-10",
    "cifar100": "CIFAR-100",
    "mnist": "MNIST",
    "fashion_mnist": "Fashion-MNIST",
    "emnist": "EMNIST",
    "mini_imagenet": "mini-ImageNet",
    "tiny_shakespeare": "Tiny Shakespeare",
    "pydoc": "Python's help text",
}
_MODELS = {"mlp": "MLP", "cnn": "CNN", "resnet18": "ResNet-18", "vit": "ViT", "vi_t": "ViT"}
_MODELS |= {"gpt": "GPT", "gpt2": "GPT-2"}
_MODELS |= dict.fromkeys(("actor_critic", "gaussian_actor_critic"), "actor-critic")
_MODELS |= {f"convnet{depth}": f"CNN ({depth} convolutions)" for depth in (2, 3)}
_SETTING = re.compile(r"([^-]+)-(.+?)-([^-]+)(?:-(\d+(?:x\d+)*))?")


@dataclass(frozen=True)
class Labels:
    """Display names by the names in the table. No two methods or settings share one."""

    methods: Mapping[str, str]
    settings: Mapping[str, str]

    @classmethod
    def of(cls, sweep: Sweep, typeset: bool = False, others: Iterable[str] = ()) -> Self:
        """Returns the names from `labels=`, or else from the manifest, or else our own.

        For figures and LaTeX, `typeset` marks the formulas that `math_labels` asks for.
        `others` are methods to name beside the sweep's own.
        """
        given = sweep.analysis.get("labels") or {}
        if typeset and sweep.analysis.get("math_labels"):
            given = {name: formulas.marked(label) for name, label in given.items()}
        given = {**sweep.manifest.labels, **given} | _of_versions(sweep, given)
        described = sweep.manifest.settings
        settings = {grid.setting for grid in sweep.grids} or set(sweep.table["setting"].unique())
        return cls(
            _distinct({name: _method(name, given) for name in (*sweep.methods, *others)}),
            _distinct({name: _setting(name, given, name in described) for name in settings}),
        )

    def method(self, name: object) -> str:
        return self.methods.get(str(name), str(name))

    def setting(self, name: object) -> str:
        return self.settings.get(str(name), str(name))

    def panel(self, setting: object, method: object) -> list[str]:
        """The lines of the title of a small panel. A report's only setting goes without saying."""
        where = (
            [self.distinguishing().get(str(setting), str(setting))]
            if len(self.settings) > 1
            else []
        )
        return [*where, self.method(method)]

    def some(self, methods: Iterable[object], most: int = 4) -> str:
        """Names a few methods and counts the rest."""
        names = [self.method(name) for name in methods]
        return listing(names, most=most - 1 if len(names) > most else most)

    def distinguishing(self) -> dict[str, str]:
        """The settings' names without the words that all of them end in."""
        words = {name: label.split(" ") for name, label in self.settings.items()}
        while len(words) > 1 and len({own[-1] for own in words.values()}) == 1:
            if min(map(len, words.values())) == 1:
                break
            words = {name: own[:-1] for name, own in words.items()}
        return {name: re.sub(r"(,| o[fn])$", "", " ".join(own)) for name, own in words.items()}


def built_in(method: str) -> bool:
    """Whether a method's name is that of one of ours, or of a combination of ours."""
    parts = re.split("[:@]", method)[0].split("+")
    return all(part in _METHODS or part.startswith("upgd_") for part in parts)


def _of_versions(sweep: Sweep, given: Mapping[str, str]) -> dict[str, str]:
    """Returns the names of the versions of edited methods, such as "Ours (version 1)".

    The user's label for the plain name has no number if only the newest version is shown.
    """
    versions: dict[str, dict[int, str]] = {}
    for name in (*sweep.manifest.methods, *sweep.order):
        if edited := re.fullmatch(r"(.+)@(\d+)", name):
            versions.setdefault(edited[1], {1: edited[1]})[int(edited[2])] = name
    labels, of_classes = {}, sweep.manifest.labels
    for plain, names in versions.items():
        shown = [version for version, name in names.items() if name in sweep.order]
        for version in shown:
            name, number = names[version], f" (version {version})"
            stem = given.get(plain) or of_classes.get(name, "").removesuffix(number)
            stem = stem or _method(plain, {**of_classes, **given})
            alone = plain in given and shown == [max(names)]
            if name == plain or name not in given:
                labels[name] = stem if alone else stem + number
    return labels


def _method(name: str, given: Mapping[str, str]) -> str:
    known = {**_METHODS, **given}
    if name in known:
        return known[name]
    if name.endswith(UNCORRECTED):
        return f"{_method(name.removesuffix(UNCORRECTED), given)}, uncorrected"
    if edited := re.fullmatch(r"(.+)@(\d+)", name):
        return f"{_method(edited[1], given)} (version {edited[2]})"
    if (variant := re.fullmatch(r"([^:]+):(.+=.+)", name)) and variant[1] in known:
        return f"{known[variant[1]]} ({spoken(variant[2]).replace(':', ', ')})"
    if "+" in name and all(part in known for part in name.split("+")):
        return " + ".join(known[part] for part in name.split("+"))
    return f"UPGD ({spoken(name[5:])})" if name.startswith("upgd_") else name


def _setting(name: str, given: Mapping[str, str], ours: bool) -> str:
    """`permuted-cifar10-mlp` is "Permuted CIFAR-10, MLP". `given` may rename any part."""
    if name in given or not (parts := _SETTING.fullmatch(name)):
        return given.get(name, name)
    kind, _, arguments = (parts[1], "", "") if parts[1] in given else parts[1].partition(":")
    if not (ours or (kind in _SHIFTS and parts[3] in _MODELS)):
        return name
    source, _, options = (parts[2], "", "") if parts[2] in given else parts[2].partition(":")
    arguments = ":".join(filter(None, [arguments, options]))
    shift, data, model = (
        {**known, **given}.get(part, part)
        for part, known in ((kind, _SHIFTS), (source, _DATA), (parts[3], _MODELS))
    )
    widths = f" {parts[4].replace('x', '×')}" if parts[4] else ""
    values = f" ({spoken(arguments).replace(':', ', ')})" if arguments else ""
    return f"{shift} {data}, {model}{widths}{values}"


def _distinct(labels: Mapping[str, str]) -> dict[str, str]:
    uses = Counter(labels.values())
    return {
        name: label if uses[label] == 1 or label == name else f"{label} ({name})"
        for name, label in labels.items()
    }
