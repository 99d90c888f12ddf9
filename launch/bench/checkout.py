"""Times another checkout of this project, so that two commits are compared in one run.

The other commit's code runs this file as a script. So it may use only names that every release has.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from core.errors import InputError
from launch.bench import workloads
from launch.bench.contest import Contender
from launch.planning.probe import Probe
from launch.runtime import backend


@contextlib.contextmanager
def contenders(
    checkout: Path, work: Mapping[str, dict[str, Any]], precision: str
) -> Iterator[dict[str, Contender]]:
    """Yields the checkout's trial-steps per second on each workload, from a process of its own."""
    command = [sys.executable, "-P", __file__, json.dumps([work, precision])]
    environment = os.environ | {"PYTHONPATH": str(checkout), "XLA_CLIENT_MEM_FRACTION": "0.4"}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        requests, answers = process.stdin, process.stdout
        assert requests
        assert answers

        def contender(name: str) -> Contender:
            def run(seconds: float) -> float:
                with contextlib.suppress(BrokenPipeError, ValueError):
                    print(json.dumps([name, seconds]), file=requests, flush=True)
                    return float(answers.readline())
                raise InputError(f"The checkout against={checkout} failed, with the error above.")

            run(0)  # Compiles.
            return run

        yield {name: contender(name) for name in work}


def _serve(work: Mapping[str, dict[str, Any]], precision: str) -> None:
    hardware = backend.configure(cache=False)
    with backend.precision(precision), contextlib.redirect_stdout(sys.stderr):
        packs = {name: workloads.first_pack(keys, hardware) for name, keys in work.items()}
        probes = {name: Probe(spec, hardware) for name, spec in packs.items()}
        for name, seconds in map(json.loads, sys.stdin):
            rate = len(packs[name].trials) / probes[name].step_seconds(seconds)
            print(rate, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
