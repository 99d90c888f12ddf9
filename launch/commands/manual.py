"""What `--help` says about the keys of a sweep."""

import studies
from launch.planning.request import DEFAULT_STUDY
from launch.settings import keys
from launch.settings.presets import PRESETS
from launch.tracking.following import TRACKERS
from methods import METHODS
from streams import MODELS, SHIFTS, datasets
from streams.datasets import text
from studies.report.reports import FOLDER
from studies.resampling.stopping import MAX_REPEATS


def sweep_keys() -> str:
    """Every key with its default, and the names that keys take."""
    defaults = {"study": DEFAULT_STUDY, "preset": "quick", "out": "runs/<preset>"}
    defaults |= {"data": "<user cache>", "paired": True, "goal": "<metric's>"}
    defaults |= {"search": "random", "select_on": "test", "baseline": "online"}
    defaults |= {"margin": "<metric's>", "max_repeats": MAX_REPEATS, "confirm": "better"}
    defaults |= dict.fromkeys(("results", "columns", "repeats", "size", "targets"), "")
    defaults |= dict.fromkeys(("points", "labels", "file", "hp", "shard", "track"), "")
    defaults |= dict.fromkeys(("start", "focus", "colors"), "")
    defaults |= {"math_labels": False, "report": FOLDER}
    names = {"study": studies.NAMES, "preset": PRESETS, "dataset": (*datasets.NAMES, *text.NAMES)}
    names |= {"model": MODELS, "streams": SHIFTS, "methods": METHODS, "track": TRACKERS}
    headings = {}
    for name, field in keys.FIELDS.items():
        default = defaults.get(name, "<preset's>" if field.default is None else field.default)
        headings[name] = f"{name}={default}"
    return keys.describe(headings, names)
