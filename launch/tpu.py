"""Trains a sweep on whatever JAX finds (TPU, GPU or CPU), then writes its report.

Usage: python -m launch.tpu key=value ...

It trains what the studies need and the folder lacks, so running the same command again resumes.
Exit status: 0 done, 2 wrong input, 75 stopped by a signal after saving.
"""

import sys

import studies
from core.models import MODELS
from launch import cli, keys, sweep
from launch.presets import PRESETS
from methods import METHODS
from streams import SHIFTS, datasets

DEFAULT_STUDY = "seeds"


def usage() -> str:
    """Every key with its default, and the names that keys take."""
    defaults = {"study": DEFAULT_STUDY, "preset": "quick", "out": "runs/<preset>"}
    defaults |= {"data": "<user cache>"} | dict.fromkeys(("results", "columns", "file", "hp"), "")
    names = {"study": studies.NAMES, "preset": PRESETS, "dataset": datasets.NAMES}
    names |= {"model": MODELS, "streams": SHIFTS, "methods": METHODS}
    lines = [str(__doc__)]
    for name, field in keys.FIELDS.items():
        default = defaults.get(name, "<preset's>" if field.default is None else field.default)
        lines.append(f"  {f'{name}={default}':<26}{field.metadata['meaning']}")
        if valid := names.get(name) or field.metadata.get("choices"):
            lines.append(f"{'':<28}({', '.join(map(str, valid))})")
    return "\n".join(lines)


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    sweep.execute(keys.check(keys.parse(arguments)), DEFAULT_STUDY)


if __name__ == "__main__":
    sys.exit(cli.main(command, usage))
