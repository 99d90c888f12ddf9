"""Joins sweep folders, such as shards that were trained on different machines.

Usage: python -m launch.merge FOLDER ... out=FOLDER

It copies the results, checkpoints and kept models that `out` lacks, and changes no other folder.
Folders whose settings or data differ are refused. For the report, run the sweep's command on `out`.
"""

import sys

import launch
from launch.runtime import cli


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    from launch.runtime.progress import console
    from launch.store import folder, merging

    sources, out = cli.split(arguments, "out")
    if not sources or not out:
        raise launch.InputError(
            "Give the folders to join and where to, as in: python -m launch.merge a b out=runs/all"
        )
    target = folder.locate(out)
    added = merging.merge([folder.locate(source) for source in sources], target)
    console().print(f"Added {added:,} finished trials to {target}.")


if __name__ == "__main__":
    sys.exit(cli.main(command, lambda: str(__doc__)))
