"""Which test replays which reference file. Tests are parametrised before fixtures exist."""

import json
import os
import re
from pathlib import Path

FOLDER = Path(os.environ.get("REFERENCE_DIR", Path(__file__).parents[3] / "shared/reference"))


def kind(path):
    """`updates` or `hesscale` for a recording of steps, and else the file's own name."""
    file = json.loads(path.read_text())
    if "initial_params" in file and file.get("steps"):
        if "algorithm" in file:
            return "updates"
        if "hesscale" in file["steps"][0]:
            return "hesscale"
    return path.name


def names(wanted):
    """The files of a kind. Without the folder, one entry, for which `reference_dir` skips."""
    if not FOLDER.is_dir():
        return ["no-files"]
    return [path.name for path in sorted(FOLDER.glob("*.json")) if kind(path) == wanted]


def tolerance(statement):
    """The absolute tolerance in float64, which a file states first."""
    return float(re.search(r"\de-\d+", statement).group())
