"""The searches by name."""

import dataclasses

from core.errors import InputError
from launch.settings import presets
from launch.settings.keys import Keys
from launch.training.racing import Race
from launch.training.search import FullGrid, Search
from launch.training.settling import Settle
from studies.text.wording import listing

SEARCHES: dict[str, type[Search]] = {
    "random": FullGrid,
    "grid": FullGrid,
    "race": Race,
    "settle": Settle,
}
_OF_SETTLE = ("margin", "max_repeats", "confirm")


def completed(keys: Keys) -> Keys:
    """Returns the keys with the search of their preset, unless they name another."""
    own = presets.SEARCH_KEYS.get(keys.preset or "", {})
    if keys.search not in (None, own.get("search")):
        return keys
    return dataclasses.replace(keys, **own | keys.given)


def kind(keys: Keys) -> type[Search]:
    """Returns the search that a launch trains by, and refuses the keys of another."""
    if not (found := SEARCHES.get(keys.search or "random")):
        raise InputError(
            f"search={keys.search} describes a table given as results=. To train, use one of "
            f"{listing(SEARCHES)}."
        )
    if found is not Settle and (idle := [name for name in _OF_SETTLE if name in keys.given]):
        raise InputError(
            f"{listing(idle)} would have no effect without search=settle. Add it, or drop that."
        )
    return found


def default_study(keys: Keys, usual: str) -> str:
    """Returns the study of a launch that names none, given the `usual` one of its entry point."""
    own = SEARCHES.get(completed(keys).search or "", FullGrid).default_study
    return own if own and usual != "none" else usual
