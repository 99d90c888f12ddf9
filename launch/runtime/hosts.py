"""Several hosts as one launch, through `jax.distributed`.

Trials are independent, so no array ever crosses the network: each host trains its share of a pack
on its own devices. Between blocks the hosts exchange small messages through JAX's coordination
service, which leaves the devices running.
"""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax

from core.engine.checkpoint import DamagedCheckpoint
from core.errors import InputError
from launch.runtime import signals
from launch.runtime.errors import LeaseExpired

_VARIABLES = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
_ERRORS = (signals.Stopped, InputError, DamagedCheckpoint, MemoryError, LeaseExpired, RuntimeError)
# A host may download or compile for long. One that has died is found by JAX's heartbeats.
_PATIENCE_MS = 7 * 86_400_000


def connect(detect: bool) -> None:
    """Joins the other hosts, if the environment names them or `detect` lets JAX look for them."""
    if jax.distributed.is_initialized():
        return
    if all(os.environ.get(name) for name in _VARIABLES[1:]):
        arguments = _named()
    elif detect:
        arguments = {}
    else:
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    jax.config.update("jax_cpu_collectives_implementation", None)
    try:
        jax.distributed.initialize(**arguments)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the other hosts: {error} Start the same command on every host, before "
            f"anything else uses JAX. Where JAX cannot find them, set {', '.join(_VARIABLES)}."
        ) from error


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


def _coordination_client(count: int) -> Any:
    """JAX has no public name for it, so a launch on one host must never come here."""
    try:
        from jax._src.distributed import global_state

        client = global_state.client
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"Several hosts cannot work together under JAX {jax.__version__}. Install the version "
            "in constraints.txt, or give each host its own shard=i/n."
        ) from error
    if client is None:
        raise InputError(f"This machine is one of {count} hosts. Add distributed=true.")
    return client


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
        """What an action gives on the first host, which alone runs it."""
        return self.gather(action() if self.leads else None)[0]

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """A block that all hosts enter and leave at once. An error on one is raised on all."""
        self.gather(None)
        try:
            yield
            self.gather(None)
        except BaseException as error:
            if self.count > 1 and not self._told:
                self._exchange(self._describe(error), error)
            raise
        finally:
            self._told = False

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
