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

from core import extras
from core.errors import InputError, unknown
from launch.commands import resources
from launch.planning.request import DEFAULT_STUDY, Request
from launch.prepared import Launch
from launch.requeue import Shard
from launch.runtime import gpus
from launch.runtime.progress import console
from launch.settings import keys, parsing
from launch.settings.keys import Keys
from launch.store import files
from studies.text.wording import listing

_TIME = r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)"
# These values land in a batch script, where a line break or a quote would start a command.
_PLAIN = r"[\w.,:@/+=|&*\[\]() -]+"
_OWNED = ("array", "signal", "output", "error", "time", "nodes", "ntasks", "no-requeue", "chdir")
_REQUEUES = 100_000
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
_MEMORY_VARIABLES = ("SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU")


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
    memory: str | None = _key(
        None, "per shard; by default what the sweep needs", r"\d+[KMGT]B?", "a size such as 32G"
    )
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

    @property
    def warning(self) -> int:
        """How many seconds before the time limit a shard is told to save."""
        return min(120, 20 * self.minutes)

    @property
    def gpu_count(self) -> int:
        """The GPUs of one shard."""
        return int(self.gpus.rpartition(":")[2])

    @property
    def memory_keys(self) -> list[str]:
        """The keys that were given and ask for memory. Slurm takes only one."""
        options = [name for name in self.sbatch or () if name.replace("_", "-") in _MEMORY_OPTIONS]
        return ["memory"] * bool(self.memory) + [f"sbatch.{name}" for name in options]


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
    if own.get("executor") == "local" and not (extras.accelerator() and gpus.expected()):
        own.setdefault("gpus", "0")
    sweep, cluster = parsing.check(parsing.parse(rest)), Cluster(**own)
    if len(cluster.memory_keys) > 1:
        raise InputError(f"{listing(cluster.memory_keys)} each ask for memory. Give only one.")
    if cluster.minutes < 3:
        raise InputError(f"time={cluster.time} leaves no time to train. Give 3 minutes or more.")
    for name in ("shard", "results", "dry_run", "eager", "distributed"):
        if getattr(sweep, name):
            raise InputError(f"{name}= is a key of launch.tpu only. Leave it out, or use that.")
    return sweep, cluster


def submit(given: Keys, cluster: Cluster) -> None:
    """Checks the sweep and fetches its data here, where a mistake costs no time in the queue."""
    if not extras.installed("submitit"):
        raise InputError('launch.slurm needs its extra. Install it: pip install -e ".[slurm]"')
    if cluster.executor == "slurm" and not (shutil.which("sbatch") and shutil.which("srun")):
        raise InputError("This machine has no sbatch. Use a login node, or add executor=local.")
    count, local = int(cluster.array), cluster.executor == "local"
    own_gpus = resources.local_gpus(count, cluster.gpu_count) if local else [None] * count
    jax.config.update("jax_platforms", "cpu")  # A login node's devices are not ours to take.
    sweep = Launch.of(given, Request.of(given.study, DEFAULT_STUDY), cluster.gpu_count > 0)
    sweep.search.check_shards(count)
    logs = _logs(cluster, sweep)
    if not sweep.register(sweep.store(), hardware=None):
        console().print("All trials are stored already. launch.tpu makes their report.")
        return
    idle = [name for name in ("partition", "cpus", "memory", "sbatch") if getattr(cluster, name)]
    if local and idle:
        console().print(f"executor=local asks Slurm for nothing, so it ignores {listing(idle)}.")
    say = console().print
    if cluster.gpu_count and not extras.accelerator():
        say(
            "JAX has no CUDA plugin here, and a shard that finds no GPU ends with an error. Run "
            f"`{extras.install_command('cuda')}` before they start, or submit with gpus=0."
        )
    shards = [
        Shard(vars(given) | {"shard": (index, count)}, cluster.gpu_count, own, cluster.warning)
        for index, own in enumerate(own_gpus)
    ]
    if local or cluster.memory_keys or any(map(os.environ.get, _MEMORY_VARIABLES)):
        identifiers = _submit(shards, cluster, logs)
    else:
        needed = resources.memory(sweep.structures, cluster.gpu_count, int(cluster.cpus or 1))
        identifiers = _submit_with_memory(shards, cluster, logs, f"{needed}G")
    say(f"Submitted {', '.join(identifiers)} with array={count}. The logs are in {logs}.")
    say(f"Follow it with: python -m launch.status {shlex.quote(str(sweep.out))}")


def _logs(cluster: Cluster, sweep: Launch) -> str:
    default = "runs/slurm" if files.remote(sweep.out) else sweep.out / "slurm"
    logs = os.path.abspath(os.path.expanduser(cluster.logs or default))
    if not logs.isprintable() or set(logs) & set("%\\'\"#") or "://" in (cluster.logs or ""):
        raise InputError(
            f"Slurm cannot write logs to {logs!r}. Give logs= a local folder without quotes, %, # "
            "or backslashes in its path."
        )
    return logs


def _submit_with_memory(
    shards: Sequence[Shard], cluster: Cluster, logs: str, memory: str
) -> list[str]:
    """Some clusters hand out memory with the cores, and refuse any job that asks for it."""
    try:
        identifiers = _submit(shards, dataclasses.replace(cluster, memory=memory), logs)
    except InputError as error:
        if not re.search(r"memory|--mem\b", str(error.__cause__), re.IGNORECASE):
            raise
        console().print(f"Slurm refused memory={memory}, so the shards get the cluster's default.")
        return _submit(shards, cluster, logs)
    console().print(f"Each shard asks for memory={memory}.")
    return identifiers


def _submit(shards: Sequence[Shard], cluster: Cluster, logs: str) -> list[str]:
    import submitit
    from submitit.core.utils import FailedJobError

    try:
        if cluster.executor == "local":
            executor = submitit.LocalExecutor(logs, max_num_timeout=_REQUEUES)
            executor.update_parameters(timeout_min=cluster.minutes)
        else:
            executor = submitit.SlurmExecutor(logs, max_num_timeout=_REQUEUES)
            executor.update_parameters(
                job_name="plasticity-bench",
                time=cluster.minutes,
                partition=cluster.partition,
                ntasks_per_node=1,
                gres=f"gpu:{cluster.gpus}" if cluster.gpu_count else None,
                cpus_per_task=cluster.cpus,
                mem=cluster.memory,
                array_parallelism=len(shards),
                srun_args=["--cpus-per-task", cluster.cpus] if cluster.cpus else None,
                additional_parameters={"requeue": True, **cluster.sbatch},
            )
        executor.update_parameters(signal_delay_s=cluster.warning, stderr_to_stdout=True)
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
