"""Keys that would have no effect. None is ignored in silence."""

import collections
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence

from core import Method, points
from core.errors import InputError
from launch.planning.experiment import Experiment, Trial
from launch.settings.components import MEASURES, Component
from launch.settings.keys import Keys
from streams import MODELS
from studies.text.wording import count, listing

_OF_RESULTS = ("columns", "repeats")
_OF_STORING = ("out", "study", "shard", "keep_models", "checkpoint_every", "track")


def refuse(keys: Keys) -> None:
    """Refuses keys that contradict a launch that trains."""
    for name in keys.given.keys() & _OF_RESULTS:
        raise InputError(f"{name}= says how to read results=FILE. Give both, or neither.")
    if keys.eager and keys.dry_run:
        raise InputError("eager=true trains, and dry_run=true does not. Give one of them.")


def warn(keys: Keys, experiments: Sequence[Experiment]) -> None:
    """Warns of keys that change nothing in these experiments.

    They are not refused, since a stored sweep is resumed by the command that began it.
    """
    for message in _without_effect(keys, experiments):
        logging.getLogger("launch").warning("%s", message)


def lacking(
    experiments: Sequence[Experiment], recorded: Mapping[Trial, Collection[str]]
) -> Iterator[str]:
    """Yields a note on each measure, and on `points`, that is asked for and stored trials lack."""
    without, names = collections.defaultdict(list), {it: name for name, it in MEASURES.items()}
    for entry in experiments:
        wanted = {
            f"the measure {names.get(type(it), type(it).__name__)}": it.names
            for it in entry.measures
        }
        if parts := entry.unshaped.points:
            wanted[f"points={parts}"] = (points.columns(entry.unshaped.online, parts)[0],)
        for trial in entry.trials() if wanted and recorded else ():
            for what, columns in wanted.items():
                if trial in recorded and not any(name in recorded[trial] for name in columns):
                    without[what].append(trial)
    for what, trials in without.items():
        methods = listing(dict.fromkeys(trial.method for trial in trials))
        yield (
            f"{count(len(trials), 'stored trial')} of {methods} began without {what}, and cannot "
            "gain it for the tasks that are done. To record it for all trials, run this command "
            "with another out=."
        )


def _without_effect(keys: Keys, experiments: Sequence[Experiment]) -> Iterator[str]:
    storing = [name for name in _OF_STORING if keys.given.get(name, ("none",)) != ("none",)]
    if keys.eager and (idle := storing + ["search"] * keys.in_rounds):
        yield f"eager=true stores and reports nothing, so it ignores {listing(idle)}."
    stemless = [model for name, model in MODELS.items() if name != "resnet18"]
    if keys.stem and all(entry.design.model in stemless for entry in experiments):
        yield f"stem={keys.stem} has no effect: only a ResNet has a stem."
    searched = {
        key
        for entry in experiments
        for search in entry.searches
        for optimizer, space in search.space.items()
        for name in space
        for owner in (optimizer, *_owners(search.method))
        for key in (name, name.rpartition(".")[2], f"{owner}.{name}")
    }
    for name in (name for name in keys.hp or () if name not in searched):
        yield f"hp.{name} has no effect: no optimiser in this search has it."


def _owners(method: Component[Method]) -> list[str]:
    whole = method.base or method.name
    return [method.name, whole, *whole.split("+")]
