"""`launch.compile` from end to end: the plan for a target, its programs, and their table."""

import dataclasses
import io
from collections.abc import Iterator, Sequence

import pandas as pd
from etils import epath
from rich.filesize import decimal

from core import tuning
from core.errors import InputError, unknown
from launch.compiling import compilers, stand_ins
from launch.compiling.accelerators import TARGETS
from launch.compiling.programs import Compiler, Row
from launch.planning import candidates, checks, limits
from launch.planning.candidates import DEFAULT, Candidate
from launch.planning.plan import PackSpec
from launch.planning.request import DEFAULT_STUDY, Request
from launch.prepared import Launch
from launch.runtime import backend
from launch.runtime.backend import Hardware
from launch.runtime.progress import console, duration
from launch.settings.keys import Keys
from launch.store import files, folder
from studies.report import exports

_HEADER = ",".join(field.name for field in dataclasses.fields(Row)).removesuffix(",candidate")
"""How the table starts, in every release."""


def run(name: str | None, keys: Keys) -> None:
    """Compiles a sweep's programs for a target, and writes `OUT/compiled/TARGET/`.

    Raises:
        InputError: A key is wrong, the compiler is missing, or a program does not fit.
    """
    if name is None:
        raise InputError(f"Name the device, as in target=h100. There are: {', '.join(TARGETS)}.")
    if name not in TARGETS:
        raise unknown("target", name, TARGETS)
    for key in ("results", "dry_run", "eager", "distributed"):
        if getattr(keys, key):
            raise InputError(f"{key}= is a key of launch.tpu only. Leave it out, or use that.")
    target = TARGETS[name]
    devices = compilers.devices(target)
    with tuning.use(tuning.for_platform(target.platform)):
        sweep = Launch.of(keys, Request.of(keys.study, DEFAULT_STUDY), True, stand_ins.load)
        hardware = backend.accelerator(devices, target.memory)
        hardware = hardware.with_packing(folder.stored_manifest(sweep.out).packing)
        limits.check_sizes(sweep.structures, hardware)
        checks.check_own(sweep.structures)
        where = sweep.out / "compiled" / name
        stale = _earlier_files(where)
        say, rows, seconds = console().print, [], 0.0
        say(f"Compiling preset {sweep.preset} for {hardware}, at precision={sweep.keys.precision}.")
        compiler = Compiler(
            target, keys, lambda file, text: files.write(where / file, text.encode())
        )
        with backend.precision(sweep.keys.precision, hardware):
            for candidate, steps in _candidates(sweep, hardware):
                rows += (found := list(compiler.rows(candidate)))
                say(_line(found))
                train = next(row for row in found if row.program == "train")
                seconds += steps * train.trials_per_device * (train.seconds_per_trial_step or 0)
    table = pd.DataFrame(map(dataclasses.asdict, rows)).convert_dtypes()
    files.write(where / "programs.csv", exports.csv(table).encode())
    for file in stale - set(table["hlo"].dropna()):
        files.remove(where / file)
    say(f"Programs: {where / 'programs.csv'}")
    if large := [row for row in rows if row.candidate == DEFAULT and not row.fits]:
        raise InputError(
            f"{len(large)} of the programs do not fit on {name}, among them {large[0].program} of "
            f"{large[0].method} on {large[0].setting}. A launch would halve those packs until they "
            "fit. If a pack is one trial, lower batch_size= or widths=, or take a larger device."
        )
    say(
        f"All fit. By these counts, training takes at least {duration(seconds)}. Nothing was timed."
    )


def _candidates(sweep: Launch, hardware: Hardware) -> Iterator[tuple[Candidate, int]]:
    """Yields each shape of pack with the steps that it trains, and other candidates with 0."""
    for spec, steps in _shapes(sweep.specs(hardware)):
        yield Candidate(DEFAULT, spec, hardware), steps
        if not sweep.keys.deterministic and (fused := candidates.fused(spec, hardware)):
            yield fused, 0
    work = [(spec, sweep.search.share * spec.total_steps) for spec in sweep.structures]
    for (costliest, _), *_ in candidates.long_models(work, hardware):
        if costliest.experiment.name not in hardware.packing:
            yield from ((it, 0) for it in candidates.packings(costliest, hardware)[1:])


def _shapes(specs: Sequence[PackSpec]) -> list[tuple[PackSpec, int]]:
    """One pack of each shape, with the steps of all packs of that shape."""
    found: dict[object, tuple[PackSpec, int]] = {}
    for spec in specs:
        key = spec.experiment.name, spec.method.name, spec.shape
        first, steps = found.get(key, (spec, 0))
        found[key] = first, steps + spec.stop
    return list(found.values())


def _line(rows: Sequence[Row]) -> str:
    train = next(row for row in rows if row.program == "train")
    pack = f"  {train.setting} {train.method} {train.optimizer}, {train.configs} x {train.seeds}"
    pack += f" ({train.candidate})" * (train.candidate != DEFAULT)
    if large := [row.program for row in rows if not row.fits]:
        return f"{pack}: {', '.join(large)} does not fit"
    memory = max(row.memory_bytes or 0 for row in rows)
    devices = train.configs * train.seeds / train.trials_per_device
    return (
        f"{pack}: {decimal(memory)} of memory, {train.kernels:,} kernels a step, "
        f"{decimal(train.bytes_per_trial_step or 0)} a trial-step, so at most "
        f"{devices / (train.seconds_per_trial_step or 1):,.0f} trial-steps/s"
    )


def _earlier_files(where: epath.Path) -> set[str]:
    """The modules that an earlier run wrote. Refuses to replace a table of the user's."""
    path = where / "programs.csv"
    with files.writing(where):
        if not path.exists():
            return set()
        content = path.read_bytes()
    if not content.startswith(_HEADER.encode()):
        raise InputError(f"launch.compile did not write {path}. Move it, or choose another out=.")
    named = set(pd.read_csv(io.BytesIO(content))["hlo"])
    return named & {it.name for it in files.listing(where, r"\w+-[0-9a-f]{12}\.hlo")}
