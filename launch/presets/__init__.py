"""Presets, and how keys pick and change their settings."""

import dataclasses

from core.errors import unknown
from launch.keys import Keys
from launch.presets.design import PAPER, QUICK, SMALL
from launch.setting import Setting

PRESETS: dict[str, tuple[Setting, ...]] = {"quick": QUICK, "small": SMALL, "paper": PAPER}

_PICKING = ("model", "shift", "dataset")
# What was chosen to suit a field does not outlive it.
_DEPENDENT = {"model": {"widths": None}, "dataset": {"pool": 1}}


def resolve(preset: str, keys: Keys) -> list[Setting]:
    """The preset's settings that the keys pick, with all other keys applied to each."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    overrides = {
        field.name: value
        for field in dataclasses.fields(Setting)
        if field.name not in _PICKING and (value := getattr(keys, field.name, None)) is not None
    }
    return [
        setting.replace(**overrides)
        for shift in keys.streams or [None]
        for setting in _pick(PRESETS[preset], keys.model, shift, keys.dataset)
    ]


def _pick(settings: tuple[Setting, ...], *wanted: object) -> list[Setting]:
    """Those that match; or else the first of the closest, changed so that it does."""
    chosen, changes = list(settings), {}
    for field, value in zip(_PICKING, wanted, strict=True):
        if matching := [setting for setting in chosen if value in (None, getattr(setting, field))]:
            chosen = matching
        else:
            changes |= {field: value, **_DEPENDENT.get(field, {})}
    return [chosen[0].replace(**changes)] if changes else chosen
