"""Presets, and how keys pick and change their settings."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from core.errors import InputError, unknown
from core.nn.models.gpt import Decoder
from launch.settings import arguments, components
from launch.settings.keys import Keys
from launch.settings.presets.best import PAPER_BEST
from launch.settings.presets.control import CARTPOLE, CARTPOLE_QUICK, PENDULUM_QUICK
from launch.settings.presets.design import PAPER, QUICK, SMALL
from launch.settings.presets.dohare import (
    CLASS_PAIRS,
    INCREMENTAL_CIFAR,
    PERMUTED_MNIST,
    SLOW_REGRESSION,
)
from launch.settings.presets.kumar import FIVE_PLUS_ONE, RANDOM_LABELS, RANDOM_LABELS_QUICK
from launch.settings.presets.language import DOMAINS, LANGUAGE_QUICK, NANOGPT, SHAKESPEARE
from launch.settings.presets.leaderboard import LEADERBOARD
from launch.settings.presets.retention import RETENTION
from launch.settings.presets.streaming import UPGD, UPGD_QUICK
from launch.settings.presets.warm_start import GROWING, WARM_START
from launch.settings.setting import Setting
from streams import Domains, TextShift
from streams.datasets import text
from streams.text.stream import TextStream

PRESETS: dict[str, tuple[Setting, ...]] = {
    "quick": QUICK,
    "small": SMALL,
    "paper": PAPER,
    "paper-best": PAPER_BEST,
    "upgd-quick": UPGD_QUICK,
    "upgd": UPGD,
    "random-labels-quick": RANDOM_LABELS_QUICK,
    "random-labels": RANDOM_LABELS,
    "five-plus-one": FIVE_PLUS_ONE,
    "permuted-mnist": PERMUTED_MNIST,
    "slow-regression": SLOW_REGRESSION,
    "class-pairs": CLASS_PAIRS,
    "incremental-cifar": INCREMENTAL_CIFAR,
    "warm-start": WARM_START,
    "growing": GROWING,
    "retention": RETENTION,
    "cartpole-quick": CARTPOLE_QUICK,
    "cartpole": CARTPOLE,
    "pendulum-quick": PENDULUM_QUICK,
    "language-quick": LANGUAGE_QUICK,
    "shakespeare": SHAKESPEARE,
    "nanogpt": NANOGPT,
    "domains": DOMAINS,
    "leaderboard": LEADERBOARD,
}
ON_TEXT = tuple(name for name, (first, *_) in PRESETS.items() if first.stream is TextStream)
SEARCH_KEYS: dict[str, dict[str, Any]] = {
    "leaderboard": {"search": "settle", "confirm": ("best",), "max_repeats": 64}
}
"""For the presets that have a search of their own, the defaults of its keys."""

_PICKING = ("model", "shift", "dataset")
# Replacing the model or the data set resets the values that the preset chose to suit it.
_DEPENDENT = {"model": {"widths": None, "heads": None}, "dataset": {"pool": 1}}


def resolve(preset: str, keys: Keys) -> list[Setting]:
    """The preset's settings that the keys pick, with all other keys applied to each."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    overrides = {
        field.name: value
        for field in dataclasses.fields(Setting)
        if field.name not in _PICKING and (value := getattr(keys, field.name, None)) is not None
    }
    if keys.search == "grid":
        if keys.configs is not None:
            raise InputError("search=grid runs every config of the space. Leave configs= out.")
        overrides["grid"] = True
    offered = PRESETS[preset]
    if keys.study == ("utility",):
        offered = tuple(filter(_records_utility, offered)) or offered
    picked = [
        setting
        for shift in keys.streams or [None]
        for setting in _pick(offered, keys.model, shift, keys.dataset)
    ]
    if not _wants_utility(keys):
        picked = [setting for setting in picked if not _records_utility(setting)] or picked
    settings = [setting.replace(**overrides) for setting in picked]
    settings = [
        it.replace(stream=TextStream) if _on_text([it.model], [it.shift], [it.dataset]) else it
        for it in settings
    ]
    if not all(it.dataset for it in settings):
        raise InputError(
            f"preset={preset} trains on your own text. Give dataset= a folder with one file or "
            "subfolder for each domain."
        )
    if "utility" in (keys.study or ()) and not any(map(_records_utility, settings)):
        raise InputError(
            f"study=utility needs the measure utility, which these settings of preset={preset} do "
            "not record. Run study=utility alone, or add measures=[utility]."
        )
    return settings


def for_text(keys: Keys) -> str | None:
    """Returns the preset that suits keys which ask for a language model, and None for others."""
    models, datasets = (it if isinstance(it, tuple) else (it,) for it in (keys.model, keys.dataset))
    if not _on_text(models, keys.streams or (), datasets):
        return None
    shifts = [arguments.split(it)[0] for it in keys.streams or ()]
    continual = "domains" in shifts or Domains in shifts or (keys.start is not None and not shifts)
    return "domains" if continual and keys.dataset else "language-quick"


def _on_text(models: Iterable[Any], shifts: Iterable[Any], datasets: Iterable[Any]) -> bool:
    return (
        any(text.is_text(it) for it in datasets if it)
        or any(issubclass(components.model(it).cls, Decoder) for it in models if it)
        or any(issubclass(components.shift(it).cls, TextShift) for it in shifts)
    )


def _records_utility(setting: Setting) -> bool:
    return "utility" in setting.measures


def _wants_utility(keys: Keys) -> bool:
    """Whether to train the utility study's own problem, which compares no methods."""
    names = keys.study or ("all",)
    return "utility" in names or (names in (("all",), ("none",)) and keys.methods is None)


def _pick(settings: tuple[Setting, ...], *wanted: object) -> list[Setting]:
    """Returns the settings that match, or else the closest one, changed so that it matches."""
    chosen, changes = list(settings), {}
    for field, value in zip(_PICKING, wanted, strict=True):
        if matching := [setting for setting in chosen if value in (None, getattr(setting, field))]:
            chosen = matching
        elif field == "shift" and (variants := _with_other_arguments(chosen, value)):
            chosen = variants
        else:
            changes |= {field: value, **_DEPENDENT.get(field, {})}
    if changes.get("model") in ("cnn", "convnet2", "convnet3"):
        changes["pool"] = 1  # Pooled images are too small for their unpadded convolutions.
    return [chosen[0].replace(**changes)] if changes else chosen


def _with_other_arguments(settings: list[Setting], shift: object) -> list[Setting]:
    """Returns the settings of the same shift, with the arguments of `shift` if it has any."""
    name, given = arguments.split(shift)
    alike = [setting for setting in settings if arguments.split(setting.shift)[0] == name]
    if not given:
        return alike
    return list({(it.dataset, it.model): it.replace(shift=shift) for it in alike}.values())
