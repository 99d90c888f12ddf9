"""Which studies a launch asks for, and what it trains and records because they need it."""

import dataclasses
import itertools
from collections.abc import Sequence

import studies
from core.errors import InputError, unknown
from launch.settings import presets
from launch.settings.keys import Keys
from launch.settings.setting import Setting
from studies import schema
from studies.table.needs import Needs

DEFAULT_STUDY = "seeds"
"""What a command line without `study=` reports on, if it can."""


@dataclasses.dataclass(frozen=True)
class Request:
    """The `study` key: some studies by name, or everything that the data can answer.

    Attributes:
        explicit: Whether the user named the studies. If not, having no answer is no error.
    """

    names: tuple[str, ...]
    everything: bool
    explicit: bool = True

    @classmethod
    def of(cls, given: Sequence[object] | None, default: str) -> "Request":
        """Returns the request that a list of names makes."""
        valid = (*studies.NAMES, "all", "none")
        names = [str(name) for name in given or [default]]
        for name in names:
            if name not in valid:
                raise unknown("study", name, valid)
        if len(names) > 1 and {"all", "none"} & set(names):
            raise InputError("study=all and study=none stand alone. List only studies by name.")
        named = tuple(name for name in names if name in studies.NAMES)
        return cls(named, "all" in names, explicit=bool(given))

    @property
    def reported(self) -> tuple[str, ...]:
        """The studies that the report may hold. With none, there is no report."""
        return studies.NAMES if self.everything else self.names

    def preset(self, keys: Keys) -> str:
        """Returns the preset that the keys name, or else one that suits them and the studies."""
        wanted = filter(None, (needs_of(name).preset for name in self.names))
        return keys.preset or presets.for_text(keys) or next(wanted, "quick")

    def settings(self, preset: str, keys: Keys) -> list[Setting]:
        """Returns the settings that the keys pick, with what the studies need added."""
        settings = _resolve(preset, keys)
        for shifts in (needs_of(name).shifts for name in self.names):
            if shifts and not keys.streams and not any(it.shift in shifts for it in settings):
                needed = _resolve(preset, dataclasses.replace(keys, streams=shifts))
                settings = needed if len(self.names) == 1 else settings + needed
        for name in self.reported:
            settings = [self._provide(setting, needs_of(name)) for setting in settings]
        return [_with_measures_of_metric(setting, keys.metric) for setting in settings]

    def _provide(self, setting: Setting, needs: Needs) -> Setting:
        unasked = needs.all_if_method in setting.methods
        if self.everything and not (unasked or needs.all_if_batch_size == setting.batch_size):
            return setting
        required = () if self.everything else needs.methods
        added = [
            method
            for method in (*needs.methods, *needs.controls)
            if method in required or _has_configs(setting, method)
        ]
        measures = () if "none" in setting.measures else needs.measures
        return setting.replace(
            methods=tuple(dict.fromkeys((*setting.methods, *added))),
            measures=tuple(dict.fromkeys((*setting.measures, *measures))),
            points=setting.points or (needs.points and min(needs.points, setting.steps)),
        )


def needs_of(study: str) -> Needs:
    """Returns what a study declares that it needs."""
    return getattr(studies.registry.module(study), "NEEDS", Needs())


def _resolve(preset: str, keys: Keys) -> list[Setting]:
    """The settings of every combination of the data sets, models and widths that are listed."""
    named = keys.widths is not None and isinstance(keys.widths[0], tuple)
    datasets, models = (it if isinstance(it, tuple) else (it,) for it in (keys.dataset, keys.model))
    combinations = itertools.product(datasets, models, (named and keys.widths) or [keys.widths])
    return [
        setting.replace(named_widths=named)
        for dataset, model, widths in combinations
        for setting in presets.resolve(
            preset, dataclasses.replace(keys, dataset=dataset, model=model, widths=widths)
        )
    ]


def _with_measures_of_metric(setting: Setting, metric: str | None) -> Setting:
    """Adds the measure that records the metric. `measures=none` drops the default metric."""
    if "none" in setting.measures:
        return setting.replace(default_metric=None)
    needed = (it for name in (metric, setting.default_metric) for it in schema.measures_for(name))
    return setting.replace(measures=tuple(dict.fromkeys((*setting.measures, *needed))))


def _has_configs(setting: Setting, method: str) -> bool:
    searches = setting.configs is not None or setting.grid
    return searches or any(key.startswith(f"{method}.") for key in setting.best)
