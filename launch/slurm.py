"""Submits a sweep to Slurm as an array of shards, and returns.

Usage: python -m launch.slurm key=value ...

A shard that runs out of time or is preempted saves and is queued again. The last to finish makes
the report. Follow them with `python -m launch.status FOLDER`.
"""

import sys

from launch.runtime import cli


def usage() -> str:
    """Slurm's keys, then those of the sweep."""
    from launch.commands import manual, submission

    lines = [
        f"  {f'{name}={field.default}'.removesuffix('None'):<26}{field.metadata['meaning']}"
        for name, field in submission.FIELDS.items()
    ]
    return "\n".join([str(__doc__), *lines, "", manual.sweep_keys()])


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    from launch.commands import submission

    submission.submit(*submission.parse(arguments))


if __name__ == "__main__":
    sys.exit(cli.main(command, usage))
