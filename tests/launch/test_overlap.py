"""The host's work goes on beside the training: blocks, saves and compilation."""

import threading

import jax
import pytest

from core.engine import checkpoint
from streams.stream import Stream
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
    made, batches = [], Stream.batches

    def record(stream, task, seed, index, start, stop):
        made.append((seed, index, start))
        return batches(stream, task, seed, index, start, stop)

    def watch(number, _):
        if number == 0:
            processes.until(lambda: (1, 1, 0) in made)  # The second seed's third block.

    tiny.unbroken()
    monkeypatch.setattr(Stream, "batches", record)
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
