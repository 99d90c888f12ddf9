"""Launches in processes of their own, forked from one that has paid for the imports."""

import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import jax

from launch import sweep, tpu
from launch.runtime import cli
from tests.launch import tiny

PATIENCE = 300

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([sweep.__name__, __name__])
_FILE_EVENTS = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "shutil.rmtree", "open")


@dataclasses.dataclass(frozen=True)
class Fault:
    """A signal, `delay` seconds after a process has touched `folder` that many times."""

    number: signal.Signals
    folder: Path
    touches: int
    delay: float = 0.0

    def arm(self):
        count = itertools.count(1)

        def audit(event, arguments):
            if event not in _FILE_EVENTS or not str(arguments[0]).startswith(str(self.folder)):
                return
            reading = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if not reading and next(count) == self.touches:
                if not self.delay:
                    os.kill(os.getpid(), self.number)
                else:
                    timer = threading.Timer(self.delay, os.kill, (os.getpid(), self.number))
                    timer.daemon = True
                    timer.start()

        sys.addaudithook(audit)


@contextlib.contextmanager
def started(arguments, log, devices=3, environment=None, fault=None):
    """The process of a `launch.tpu` command. It does not outlive the block."""
    process = _CONTEXT.Process(target=_main, args=(arguments, log, devices, environment, fault))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def status(process):
    process.join(PATIENCE)
    return process.exitcode


def run(arguments, log, **options):
    with started(arguments, log, **options) as process:
        return status(process)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} never came true")
        time.sleep(0.02)


def _main(arguments, log, devices, environment, fault):
    with open(log, "ab") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    os.environ.update(environment or {})
    jax.config.update("jax_num_cpu_devices", devices)
    if fault:
        fault.arm()
    sys.argv[1:] = arguments
    with tiny.short_blocks():
        code = cli.main(tpu.command, tpu.usage)
    jax.distributed.shutdown()  # A forked process skips the exit handler that would.
    sys.exit(code)
