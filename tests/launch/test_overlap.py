"""The host's work goes on beside the training: blocks, saves and compilation."""

import functools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import pytest

import launch
from core.engine import checkpoint
from launch.planning import plan
from launch.runtime import compilation_cache
from launch.runtime.progress import Display, duration
from launch.training import lookahead, training
from streams.arrays import ArrayStream
from tests.launch import processes, tiny


def test_training_goes_on_while_a_checkpoint_is_written(tmp_path, monkeypatch):
    trained, save, during = threading.Event(), checkpoint.save, []

    def slow(*arguments):
        assert trained.wait(processes.PATIENCE)
        return save(*arguments)

    def watch(number, _):
        if number == 3:  # The first save began after block 0, and its state has since been reused.
            during.extend(tmp_path.glob("checkpoints/*/index.json"))
            trained.set()
        if number == 4:
            processes.until(lambda: any(tmp_path.glob("checkpoints/*/index.json")))
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", slow)
    with tiny.watch(watch), pytest.raises(KeyboardInterrupt):
        tiny.run(tmp_path, checkpoint_every=1e-9)
    assert during == []
    for later in tmp_path.glob("checkpoints/*-16/index.json"):
        later.unlink()
    with tiny.watch() as seen:
        tiny.identical(tiny.run(tmp_path), tiny.unbroken())
    assert seen[0] == (tiny.BLOCK, tiny.PACK)


def test_blocks_are_prepared_before_they_are_needed(tmp_path, monkeypatch):
    made, batches = [], ArrayStream.batches

    def record(stream, task, seed, index, start, stop):
        made.append((seed, index, start))
        return batches(stream, task, seed, index, start, stop)

    def watch(number, _):
        if number == 0:
            processes.until(lambda: (1, 1, 0) in made)  # The second seed's third block.

    tiny.unbroken()
    monkeypatch.setattr(ArrayStream, "batches", record)
    with tiny.watch(watch):
        tiny.identical(tiny.run(tmp_path), tiny.unbroken())


@pytest.mark.slow
def test_the_next_pack_compiles_while_this_one_trains_and_nothing_compiles_twice(tmp_path):
    compiled, keys = [], {"widths": [3], "measures": "none", "evaluation": 0}

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            compiled.append(threading.current_thread())

    def watch(number, _):
        if number == 0:  # One draw of weights, and each method's start and training.
            processes.until(lambda: len(compiled) >= 5)

    with tiny.watch(watch):
        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            tiny.run(tmp_path, **keys)
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
    assert len(compiled) == 5
    assert threading.main_thread() not in compiled


def test_arrays_that_are_written_trial_by_trial_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_CHUNK_BYTES", 0)
    tiny.stop(tmp_path, 3)
    with tiny.watch() as seen:
        tiny.identical(tiny.run(tmp_path), tiny.unbroken())
    assert seen[0] == (3 * tiny.BLOCK, tiny.PACK)
    assert not list(tmp_path.glob("checkpoints/*"))


def test_the_time_left_counts_no_compilation(tmp_path, monkeypatch):
    now, lines, advance = [0.0], [], Display.advance

    def spend(number, _):
        # A block runs until the next begins, or its task is scored. Each pack compiles for 500 s.
        now[0] += 20 if number % 2 else 0 if number % tiny.BLOCKS else 500

    def note(display, *arguments, **options):
        advance(display, *arguments, **options)
        lines.append(str(display))

    tiny.unbroken()
    monkeypatch.setattr(Display, "advance", note)
    monkeypatch.setattr(plan.PackSpec, "step_seconds", lambda *_: 1.0)
    with tiny.watch(spend):
        clocked = functools.partial(training.train, clock=lambda: now[0])
        monkeypatch.setattr(training, "train", clocked)
        tiny.run(tmp_path)
    assert lines[0].endswith("compiling")
    left = [line.rpartition(", ")[2] for line in lines[1::2]]
    assert left == [f"{duration(seconds)} left" for seconds in (100, 80, 60, 40, 20, 0)]


@pytest.mark.parametrize("trained", [False, True])
def test_a_stop_does_not_wait_for_a_compilation(trained, tmp_path, monkeypatch):
    began, released, trace = threading.Event(), threading.Event(), lookahead.Lookahead._trace

    def endless():
        began.set()
        if not trained:
            os.kill(os.getpid(), signal.SIGUSR2)
        released.wait(processes.PATIENCE)
        began.clear()

    def held(self, spec):
        if trained and spec.method.name == "cbp":
            return trace(self, spec)
        if "endless" not in self._programs:
            self._programs["endless"] = None, self._compilers.submit(endless)
        return [self._programs["endless"][1]]

    def interrupt(*_):
        assert began.wait(processes.PATIENCE)
        signal.raise_signal(signal.SIGUSR2)

    with tiny.watch(interrupt) as seen:
        monkeypatch.setattr(lookahead.Lookahead, "_trace", held)
        monkeypatch.setattr(lookahead, "_GRACE_SECONDS", 0)
        with pytest.raises(launch.Stopped):
            tiny.run(tmp_path)
    assert began.is_set()
    released.set()
    assert len(seen) == len(list(tmp_path.glob("checkpoints/*/index.json"))) == trained


def test_a_stopped_command_exits_though_a_compilation_goes_on():
    script = """
import concurrent.futures, threading
from launch.runtime import cli
concurrent.futures.ThreadPoolExecutor(1, cli.COMPILING).submit(threading.Event().wait)
print("saved")
cli.leave(cli.STOPPED)
"""
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, capture_output=True, timeout=processes.PATIENCE)
    assert (ended.returncode, ended.stdout) == (75, b"saved\n")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's mappings")
def test_programs_are_unloaded_before_the_limit_on_memory_mappings(tmp_path, monkeypatch):
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    expected, freed, unload = tiny.unbroken(), [], compilation_cache.unload

    def counted():
        before = mappings()
        unload()
        freed.append(before - mappings())
        limit.write_text(str(2**30))

    limit = tmp_path / "max_map_count"
    limit.write_text(str(mappings() + 100))
    monkeypatch.setattr(compilation_cache, "_MOST_MAPPINGS", limit)
    monkeypatch.setattr(compilation_cache, "unload", counted)
    tiny.identical(tiny.run(tmp_path / "sweep"), expected)
    assert len(freed) == 1
    assert freed[0] > 50
