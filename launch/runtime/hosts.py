"""Several hosts as one launch, through `jax.distributed`.

Trials are independent, so no array ever crosses the network: each host trains packs of its own on
its own devices. The hosts exchange small messages through JAX's coordination service.
"""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import jax

from core.errors import InputError
from launch.runtime import gpus, signals

_VARIABLES = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
_ERRORS = (signals.Stopped, InputError, RuntimeError)
# A host may download or compile for long. One that has died is found by JAX's heartbeats.
_PATIENCE_MS = 7 * 86_400_000


def connect(detect: bool) -> None:
    """Joins the other hosts, if the environment names them or `detect` lets JAX look for them."""
    if jax.distributed.is_initialized():
        return
    if all(os.environ.get(name) for name in _VARIABLES[1:]):
        arguments = _named()
    elif detect:
        arguments = _own_devices()
    else:
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    jax.config.update("jax_cpu_collectives_implementation", None)
    try:
        jax.distributed.initialize(**arguments)
        index, seen = _gpus_of_all()
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {error} Start the same command on every host, before "
            f"anything else uses JAX. Where JAX cannot find them, set {', '.join(_VARIABLES)}."
        ) from error
    if seen[index] and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, divide_gpus(seen)[index])))


def divide_gpus(seen: Sequence[Sequence[str]]) -> list[range]:
    """Returns which of its GPUs each process takes, given the UUIDs of those that each sees.

    Processes that see the same GPUs get equal parts of them. JAX would give every process all of
    them, or the one with the process's number on its node, which Slurm may have hidden from it.
    """
    parts = []
    for index, own in enumerate(seen):
        sharing = [other for other, theirs in enumerate(seen) if theirs == own]
        size, place = len(own) // len(sharing), sharing.index(index)
        if own and not size:
            raise InputError(
                f"{len(sharing)} processes share {len(own)} of a node's GPUs. Start one process "
                "on each node, or one for each GPU."
            )
        parts.append(range(place * size, (place + 1) * size))
    return parts


def _gpus_of_all() -> tuple[int, list[list[str]]]:
    """This process's number, and the GPUs that each process sees. JAX's devices stay unopened."""
    state = _distributed_state()
    state.client.key_value_set(f"gpus/{state.process_id}", json.dumps(gpus.visible()))
    keys = (f"gpus/{index}" for index in range(state.num_processes))
    seen = [json.loads(state.client.blocking_key_value_get(key, _PATIENCE_MS)) for key in keys]
    return state.process_id, seen


def _own_devices() -> dict[str, Any]:
    """Returns arguments that give a process alone on its node all GPUs, where JAX gives one."""
    found = os.environ.get
    nodes, tasks = found("SLURM_STEP_NUM_NODES"), found("SLURM_NTASKS")
    alone = (nodes and nodes == tasks) or found("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"
    # An empty list restricts nothing, and keeps JAX from choosing.
    return {"local_device_ids": []} if alone and not found("JAX_LOCAL_DEVICE_IDS") else {}


def _named() -> dict[str, Any]:
    address, count, index = (os.environ.get(name, "") for name in _VARIABLES)
    host, _, port = address.rpartition(":")
    if not (host and all(map(str.isdecimal, (port, count, index))) and int(index) < int(count)):
        given = " ".join(f"{name}={os.environ.get(name, '')}" for name in _VARIABLES)
        raise InputError(
            f"{given} is not valid. Give HOST:PORT of the first host, the number of hosts, and "
            "this one's number, from 0."
        )
    return {
        "coordinator_address": address,
        "coordinator_bind_address": address if host in ("127.0.0.1", "localhost") else None,
        "num_processes": int(count),
        "process_id": int(index),
        "cluster_detection_method": "deactivate",
    }


def _distributed_state() -> Any:
    """JAX has no public name for it, so a launch on one host must never come here."""
    try:
        from jax._src.distributed import global_state
    except ImportError as error:
        raise InputError(
            f"Several hosts cannot work together under JAX {jax.__version__}. Install the version "
            "in constraints.txt, or give each host its own shard=i/n."
        ) from error
    return global_state


def _coordination_client(count: int) -> Any:
    if (client := _distributed_state().client) is None:
        raise InputError(f"This machine is one of {count} hosts. Add distributed=true.")
    return client


class _RecalledError(Exception):
    """Another host has left the `together` block with an error."""


class Hosts:
    """The processes of a launch; often just one. All call its methods in the same order."""

    def __init__(self) -> None:
        self.index, self.count = jax.process_index(), jax.process_count()
        self.leads = self.index == 0
        self._client = _coordination_client(self.count) if self.count > 1 else None
        self._round, self._told = 0, False

    def gather(self, value: Any) -> list[Any]:
        """Every host's value, which must be JSON. Call it inside `together`."""
        return [value] if self.count == 1 else self._exchange({"value": value})

    def lead(self, action: Callable[[], Any]) -> Any:
        """Runs `action` on the first host only, and returns its result on every host."""
        return self.gather(action() if self.leads else None)[0]

    def recalled(self) -> bool:
        """Whether another host has failed or been stopped, and waits for this one. Never blocks."""
        client: Any = self._client
        return self.count > 1 and bool(client.key_value_dir_get(self._alarms))

    def leave(self) -> NoReturn:
        """Leaves the `together` block once `recalled`, where the other host's error is raised."""
        raise _RecalledError

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """A block that all hosts enter and leave at once. An error on one is raised on all."""
        self.gather(None)
        try:
            with contextlib.suppress(_RecalledError):
                yield
            self.gather(None)
        except BaseException as error:
            if self._client is not None and not self._told:
                self._client.key_value_set(f"{self._alarms}{self.index}", "")
                self._exchange(self._describe(error), error)
            raise
        finally:
            self._told = False

    @property
    def _alarms(self) -> str:
        return f"launch/{self._round + 1}/alarms/"

    def _describe(self, error: BaseException) -> dict[str, Any]:
        for number, kind in enumerate(_ERRORS[:-1]):
            if isinstance(error, kind):
                return {"error": number, "args": [str(argument) for argument in error.args]}
        return {"error": -1, "args": [f"Host {self.index} failed: {error!r}"]}

    def _exchange(self, message: dict[str, Any], own: BaseException | None = None) -> list[Any]:
        with signals.deferred():  # Leaving halfway would put the hosts out of step.
            messages = self._all(message)
            for index, entry in enumerate(messages):
                if "error" in entry:
                    self._told = True
                    mine = own if index == self.index else None
                    raise mine or _ERRORS[entry["error"]](*entry["args"])
        return [entry["value"] for entry in messages]

    def _all(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        self._round += 1
        key = f"launch/{self._round}"
        client: Any = self._client
        if not self.leads:
            client.key_value_set(f"{key}/{self.index}", json.dumps(message))
            return json.loads(client.blocking_key_value_get(f"{key}/all", _PATIENCE_MS))
        messages = [message] + [
            json.loads(client.blocking_key_value_get(f"{key}/{index}", _PATIENCE_MS))
            for index in range(1, self.count)
        ]
        client.key_value_set(f"{key}/all", json.dumps(messages))
        client.key_value_delete(f"launch/{self._round - 1}/")  # All have read it by now.
        return messages


@functools.cache
def current() -> Hosts:
    """This process's hosts. They count their messages, so every launch in it shares them."""
    return Hosts()
