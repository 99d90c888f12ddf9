"""Measures the training path beside the hardware's limits and, if it is installed, PyTorch.

Usage: python -m launch.bench key=value ...

  only=[...]         some of: mlp, methods, upgd, resnet, gpt, ppo, host, saving, feeding, quick,
                     scaling
  out=bench.json     where the figures go
  configs=8 seeds=2  the pack; raise them to fill an accelerator
  precision=         float32, tf32 or bfloat16; by default what a new sweep gets here
  against=           another checkout of the project, to time in turn with this one
  rounds=5           turns per contender, of which the median counts

The data is synthetic, so nothing is downloaded. Run nothing else meanwhile.
"""

import contextlib
import importlib.metadata
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from etils import epath

from core.errors import InputError, unknown
from launch.bench import launches, overheads, ppo, throughput, workloads
from launch.bench.contest import isolated
from launch.bench.throughput import Figures, Options
from launch.runtime import cli
from launch.settings import parsing
from studies.store import atomic

PARTS = {
    part.__name__: part
    for part in (
        throughput.mlp,
        throughput.methods,
        throughput.upgd,
        throughput.resnet,
        throughput.gpt,
        ppo.ppo,
        launches.host,
        overheads.saving,
        overheads.feeding,
        launches.quick,
        launches.scaling,
    )
}
_SHARED = ("configs", "seeds", "precision")


def command(arguments: list[str]) -> None:
    """Runs a command line."""
    names, out, options = _read(parsing.parse(arguments))
    # JAX would otherwise take most of a GPU's memory, and leave PyTorch none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    wanted = {"plasticity-bench", "jax", "jaxlib", "torch"}
    found = {it.name: it.version for it in importlib.metadata.distributions() if it.name in wanted}
    figures: Figures = {"data": "synthetic", "versions": found, "options": options}
    _check_ours(out)
    options["precision"] = options["precision"] or isolated(throughput.usual_precision)
    _write(out, figures)
    with tempfile.TemporaryDirectory() as scratch:
        workloads.write_data(Path(scratch))
        for name in names:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            figures[name] = isolated(PARTS[name], Options(Path(scratch), **options))
            print(*_lines(figures[name]), sep="\n", flush=True)
            _write(out, figures)
    print(f"Figures: {out}")


def _read(given: dict[str, Any]) -> tuple[list[str], Path, dict[str, Any]]:
    known = ("only", "out", "rounds", "against", *_SHARED)
    for name in given.keys() - set(known):
        raise unknown("key", name, known)
    only = given.get("only", list(PARTS))
    names = [str(name) for name in (only if isinstance(only, list) else [only])]
    for name in set(names) - PARTS.keys():
        raise unknown("benchmark", name, PARTS)
    rounds = given.get("rounds", Options.rounds)
    if type(rounds) is not int or rounds < 1:
        raise InputError(f"rounds={rounds} is not valid. Give a whole number, at least 1.")
    defaults = {"configs": Options.configs, "seeds": Options.seeds}
    checked = parsing.check(defaults | {name: given[name] for name in _SHARED if name in given})
    options = {name: getattr(checked, name) for name in _SHARED} | {"rounds": rounds}
    if "against" in given:
        options["against"] = os.path.abspath(os.path.expanduser(str(given["against"])))
        if not Path(options["against"], "launch", "bench", "workloads.py").is_file():
            raise InputError(
                f"against={given['against']} is no checkout of plasticity-bench. Make one with "
                "`git worktree add FOLDER COMMIT`."
            )
    return names, Path(given.get("out", "bench.json")).expanduser(), options


def _check_ours(out: Path) -> None:
    """Refuses to replace a file that does not hold the figures of an earlier run."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if (
            not out.exists()
            or {"data", "versions", "options"} <= json.loads(out.read_bytes()).keys()
        ):
            return
    raise InputError(f"{out} exists, and launch.bench did not write it. Choose another out=.")


def _write(out: Path, figures: Figures) -> None:
    try:
        atomic.write(epath.Path(out), json.dumps(figures, indent=2).encode())
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}. Choose another out=.") from error


def _lines(figures: Figures) -> list[str]:
    """A line for each group of plain values."""

    def shown(name: str, value: Any) -> str:
        if isinstance(value, str):
            return f"{name} {value}"
        if "share" in name:
            return f"{name} {value:.1%}"
        return f"{name} {value / 1e9:,.3g}G" if value > 1e7 else f"{name} {value:,.4g}"

    def walk(title: str, group: Figures) -> list[str]:
        plain = [shown(k, v) for k, v in group.items() if v is not None and not isinstance(v, dict)]
        inner = [
            line for k, v in group.items() if isinstance(v, dict) for line in walk(f"{k}: ", v)
        ]
        return [f"  {title}{', '.join(plain)}", *inner] if plain else inner

    return walk("", figures)


if __name__ == "__main__":
    sys.exit(cli.main(command, lambda: str(__doc__)))
