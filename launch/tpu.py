"""Trains a sweep on whatever JAX finds (TPU, GPU or CPU), then writes its report.

Usage: python -m launch.tpu key=value ...

It trains what the studies need and the folder lacks, so running the same command again resumes.
Exit status: 0 done, 2 wrong input, 75 stopped by a signal after saving.
"""

from launch.runtime import cli


def usage() -> str:
    """Every key with its default, and the names that keys take."""
    from launch.commands import manual

    return f"{__doc__}\n{manual.sweep_keys()}"


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    from launch import sweep
    from launch.planning import request
    from launch.settings import parsing

    sweep.execute(parsing.check(parsing.parse(arguments)), request.DEFAULT_STUDY)


if __name__ == "__main__":
    cli.leave(cli.main(command, usage))
