"""The keys of `launch.slurm`, and the array that it submits through submitit."""

import dataclasses
import math
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Any

import jax

from core.errors import InputError, unknown
from core.extras import installed
from launch.planning.request import DEFAULT_STUDY, Request
from launch.requeue import Shard
from launch.runtime.progress import console
from launch.settings import keys
from launch.settings.keys import Keys
from launch.store import files
from launch.sweep import Sweep
from launch.training import racing
from studies.wording import listing

_TIME = r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)"
# These values land in a batch script, where a line break or a quote would start a command.
_PLAIN = r"[\w.,:@/+=|&*\[\]() -]+"
_OWNED = ("array", "signal", "output", "error", "time", "nodes", "ntasks", "no-requeue", "chdir")
_REQUEUES = 100_000


def _key(default: Any, meaning: str, pattern: str, wanted: str) -> Any:
    metadata = {"meaning": meaning, "pattern": pattern, "wanted": wanted}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Cluster:
    """What to ask Slurm for, as it was typed. None leaves the choice to the cluster."""

    array: str = _key("1", "shards, each a job on one node", r"[1-9]\d{0,3}", "1 to 9999")
    partition: str | None = _key(None, "the queue", r"[\w.,-]+", "its name")
    gpus: str = _key("1", "per shard: 0, 4 or a100:4", r"([\w.-]+:)?\d+", "N or TYPE:N")
    cpus: str | None = _key(None, "cores per shard", r"[1-9]\d*", "a positive whole number")
    memory: str | None = _key(None, "per shard, as in 32G", r"\d+[KMGT]B?", "a size such as 32G")
    time: str = _key(
        "4:00:00", "until a shard is queued again", rf"\d+|{_TIME}", "minutes or [D-]H:MM:SS"
    )
    logs: str | None = _key(None, "a folder for them; by default <out>/slurm", r".+", "a folder")
    executor: str = _key("slurm", "or local, to try it here", "slurm|local", "slurm or local")
    sbatch: Any = _key(
        None, "sbatch.account=NAME passes --account=NAME", _PLAIN, "text without quotes or $"
    )

    @property
    def minutes(self) -> int:
        """The time limit."""
        if not (match := re.fullmatch(_TIME, self.time)):
            return int(self.time)
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


FIELDS = {field.name: field for field in dataclasses.fields(Cluster)}


def parse(arguments: Sequence[str]) -> tuple[Keys, Cluster]:
    """The sweep's keys and Slurm's."""
    own: dict[str, Any] = {"sbatch": {}}
    rest = []
    for argument in arguments:
        name, equals, text = argument.partition("=")
        head, _, option = name.partition(".")
        if not equals or head in keys.FIELDS:
            rest.append(argument)
            continue
        if head not in FIELDS or (option and head != "sbatch"):
            raise unknown("key", name, [*FIELDS, *keys.FIELDS])
        rules = FIELDS[head].metadata
        if not re.fullmatch(rules["pattern"], text, re.ASCII):
            raise InputError(f"{name}={text!r} is not valid. Give {rules['wanted']}.")
        if head != "sbatch":
            own[head] = text
        elif re.fullmatch(r"[a-z][a-z_-]*", option) and option.replace("_", "-") not in _OWNED:
            own[head][option] = text == "true" or text
        else:
            raise InputError(
                f"{name} is not valid. Write sbatch.NAME=VALUE, for an option of sbatch other "
                f"than {', '.join(_OWNED)}."
            )
    sweep, cluster = keys.check(keys.parse(rest)), Cluster(**own)
    if cluster.minutes < 3:
        raise InputError(f"time={cluster.time} leaves no time to train. Give 3 minutes or more.")
    for name in ("shard", "results", "dry_run", "eager", "distributed"):
        if getattr(sweep, name):
            raise InputError(f"{name}= is a key of launch.tpu only. Leave it out, or use that.")
    return sweep, cluster


def submit(given: Keys, cluster: Cluster) -> None:
    """Checks the sweep and fetches its data here, where a mistake costs no time in the queue."""
    if not installed("submitit"):
        raise InputError('launch.slurm needs its extra. Install it: pip install -e ".[slurm]"')
    if cluster.executor == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("This machine has no sbatch. Use a login node, or add executor=local.")
    jax.config.update("jax_platforms", "cpu")  # A login node's devices are not ours to take.
    sweep = Sweep.of(given, Request.of(given.study, DEFAULT_STUDY), cluster.gpus != "0")
    if given.search == "race":
        racing.check(sweep.structures, dataclasses.replace(given, shard=(0, int(cluster.array))))
    logs = _logs(cluster, sweep)
    if not sweep.register(sweep.store(), hardware=None):
        console().print("All trials are stored already. launch.tpu makes their report.")
        return
    idle = [name for name in ("partition", "cpus", "memory", "sbatch") if getattr(cluster, name)]
    if cluster.executor == "local" and idle:
        console().print(f"executor=local asks Slurm for nothing, so it ignores {listing(idle)}.")
    count = int(cluster.array)
    shards = [Shard(vars(given) | {"shard": (index, count)}) for index in range(count)]
    identifiers = _submit(shards, cluster, logs)
    say = console().print
    say(f"Submitted {', '.join(identifiers)} with array={count}. The logs are in {logs}.")
    say(f"Follow it with: python -m launch.status {shlex.quote(str(sweep.out))}")


def _logs(cluster: Cluster, sweep: Sweep) -> str:
    default = "runs/slurm" if files.remote(sweep.out) else sweep.out / "slurm"
    logs = os.path.abspath(os.path.expanduser(cluster.logs or default))
    if not logs.isprintable() or set(logs) & set("%\\'\"#") or "://" in (cluster.logs or ""):
        raise InputError(
            f"Slurm cannot write logs to {logs!r}. Give logs= a local folder without quotes, %, # "
            "or backslashes in its path."
        )
    return logs


def _submit(shards: Sequence[Shard], cluster: Cluster, logs: str) -> list[str]:
    import submitit
    from submitit.core.utils import FailedJobError

    warning = min(120, 20 * cluster.minutes)
    try:
        if cluster.executor == "local":
            executor = submitit.LocalExecutor(logs, max_num_timeout=_REQUEUES)
            gpus = int(cluster.gpus.rpartition(":")[2])
            executor.update_parameters(timeout_min=cluster.minutes, gpus_per_node=gpus)
        else:
            executor = submitit.SlurmExecutor(logs, max_num_timeout=_REQUEUES)
            executor.update_parameters(
                job_name="plasticity-bench",
                time=cluster.minutes,
                partition=cluster.partition,
                ntasks_per_node=1,
                gres=None if cluster.gpus == "0" else f"gpu:{cluster.gpus}",
                cpus_per_task=cluster.cpus,
                mem=cluster.memory,
                array_parallelism=len(shards),
                srun_args=["--cpus-per-task", cluster.cpus] if cluster.cpus else None,
                additional_parameters={"requeue": True, **cluster.sbatch},
            )
        executor.update_parameters(signal_delay_s=warning, stderr_to_stdout=True)
        jobs = executor.submit_array(shards)
    except FailedJobError as error:
        raise InputError(
            f"Slurm refused the job: {' '.join(str(error).split())}. Check partition=, gpus= (0 "
            "for none), cpus=, memory=, time= and array= against `sinfo`."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot submit from {logs}: {error}. Give logs= another folder."
        ) from error
    return [f"job {name}" for name in dict.fromkeys(job.job_id.split("_")[0] for job in jobs)]
