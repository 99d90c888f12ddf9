"""What a launch is about to train, as lines of text: its numbers of trials, and search spaces."""

from collections.abc import Iterator, Sequence

from core.hyperparameters import Hyperparameter, Range, Space, Uniform
from launch.planning.experiment import Experiment
from launch.settings import arguments
from studies.text.wording import count, listing


def sizes(entry: Experiment) -> Iterator[str]:
    """Yields the lines that give a setting's number of trials, as configs times seeds."""
    setting = entry.setting
    configs = {search.method.name: len(search.configs) for search in entry.searches}
    methods, most, total = (
        count(len(configs), "method"),
        max(configs.values()),
        sum(configs.values()),
    )
    fewer = [f"{method} has {number:,}" for method, number in configs.items() if number < most]
    grid = f"{methods} x {count(most, 'config')}"
    if fewer:
        grid = f"{count(total, 'config')} of {methods}"
    trials = f"{count(setting.seeds, 'seed')} = {count(total * setting.seeds, 'trial')}"
    length = f"{count(setting.tasks, 'task')} of {count(setting.steps, 'step')}"
    yield f"  {entry.name}: {grid} x {trials}, with {length}"
    if fewer:
        yield f"    Some search spaces hold fewer than {most:,} configs: {listing(fewer)}."


def search_spaces(experiments: Sequence[Experiment]) -> Iterator[str]:
    """Yields each method's searched and fixed values, once for all settings that share them."""
    settings: dict[tuple[str, ...], list[str]] = {}
    for entry in experiments:
        lines = (
            line
            for search in entry.searches
            for optimizer, space in search.space.items()
            for line in _space(search.method.name, optimizer, space)
        )
        settings.setdefault(tuple(lines), []).append(entry.name)
    for lines, names in settings.items():
        yield f"Search spaces in {listing(names, most=len(names))}:"
        yield from lines


def _space(method: str, optimizer: str, space: Space) -> Iterator[str]:
    yield f"  {method} with {optimizer}" if optimizer else f"  {method}"
    values: dict[str, list[str]] = {"searched": [], "fixed": []}
    for name, entry in space.items():
        if name != "optimizer" or not optimizer:
            fixed = not isinstance(entry.values, Range) and len(entry.values) == 1
            values["fixed" if fixed else "searched"].append(f"{name}={_as_typed(entry)}")
    for kind, listed in values.items():
        yield f"    {kind:<10}{' '.join(listed) or 'nothing'}"


def _as_typed(entry: Hyperparameter) -> str:
    """Returns a hyperparameter's values as `hp.NAME=` takes them."""
    values = entry.values
    if isinstance(values, Range):
        return f"{'linear' if isinstance(values, Uniform) else 'log'}:{values.low}:{values.high}"
    return arguments.write(values[0] if len(values) == 1 else values, point=False)
