"""Prints how often each study's claims are false or missed, on tables built from real scores."""

import argparse
import sys

from studies import registry
from studies.calibration.claims import CLAIMS, real_grids
from studies.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m studies.calibration", description=__doc__)
    parser.add_argument("results", nargs="?", default="docs/results/small.parquet", help="a sweep")
    parser.add_argument("--repeats", type=int, default=100, help="tables for each rate")
    parser.add_argument("--study", nargs="+", choices=registry.NAMES, default=registry.NAMES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.repeats < 1 or options.seed < 0:
        parser.error("--repeats must be at least 1, and --seed at least 0.")
    try:
        grids = real_grids(options.results)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    print("| Study | Claim | False | Missed |\n|---|---|---|---|")
    for claim in (claim for claim in CLAIMS if claim.study in options.study):
        false, missed = (
            claim.rate(grids, true, options.repeats, options.seed) for true in (False, True)
        )
        print(f"| `{claim.study}` | {claim.name} | {false:.0%} | {missed:.0%} |", flush=True)


if __name__ == "__main__":
    main()
