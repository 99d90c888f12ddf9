"""Compiles a sweep for an accelerator that this machine need not have, and says whether it fits.

Usage: python -m launch.compile target=T key=value ...

  target=   h100, a100, v4-8, v5e-4, v5p-8 or v6e-4

The other keys are those of launch.tpu. It trains nothing, and writes OUT/compiled/T/programs.csv
with each program's optimised HLO. Its figures are the compiler's counts, not timings.
Exit status: 0 all programs fit, 2 wrong input or a program that does not fit.
"""

import sys

from launch.runtime import cli


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    from launch.compiling import report
    from launch.settings import parsing

    targets = [it.partition("=")[2] for it in arguments if it.startswith("target=")]
    rest = [it for it in arguments if not it.startswith("target=")]
    report.run(targets[-1] if targets else None, parsing.check(parsing.parse(rest)))


if __name__ == "__main__":
    sys.exit(cli.main(command, lambda: str(__doc__)))
