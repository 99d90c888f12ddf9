"""One tiny sweep of stateful methods, so that the tests of launches share their programs."""

import contextlib
import functools
import signal
import tempfile
from unittest import mock

import pandas as pd
import pytest

import launch
from core.engine.pack import Pack
from launch.planning import plan

KEYS = {
    "streams": ["permuted"],
    "methods": ["cbp", "hare_tortoise"],
    "configs": 3,
    "seeds": 2,
    "tasks": 3,
    "steps": 8,
    "batch_size": 8,
    "widths": [4],
    "pool": 7,
    "evaluation": 64,
    "hp": {
        "optimizer": "adam",
        "lr": [0.03, 0.01, 0.003],
        "l2": 0.0001,
        "beta1": 0.9,
        "beta2": 0.99,
        "eps": 1e-4,
        "decay": 0.9,
        "maturity": 3,
        "replacement_rate": 0.07,
        "period": 5,
        "momentum": 0.8,
    },
}
BLOCK = 4
"""Half a task, so that checkpoints fall inside tasks as well as between them."""
BLOCKS = KEYS["tasks"] * KEYS["steps"] // BLOCK
PACK = KEYS["configs"] * KEYS["seeds"]


def only(method):
    """The changes that leave one of the two methods."""
    own = {
        "cbp": ("decay", "maturity", "replacement_rate"),
        "hare_tortoise": ("period", "momentum"),
    }
    others = {name for owner, names in own.items() if owner != method for name in names}
    hp = {name: values for name, values in KEYS["hp"].items() if name not in others}
    return {"methods": [method], "hp": hp}


def short_blocks():
    return mock.patch.object(plan.PackSpec, "block_length", return_value=BLOCK)


def run(out, **changes):
    with short_blocks():
        return launch.run(**KEYS | {"out": out} | changes)


def arguments(out, **changes):
    """The same keys as a command line."""
    keys = KEYS | {"out": out, "study": "none"} | changes
    keys |= {f"hp.{name}": value for name, value in keys.pop("hp").items()}
    return [f"{name}={value}" for name, value in keys.items()]


@functools.cache
def unbroken():
    with tempfile.TemporaryDirectory() as out:
        return run(out)


@contextlib.contextmanager
def watch(before=lambda number, pack: None):
    """Lists the first step and the trial count of every block, and acts before each."""
    unbroken()  # Now, so that a test that is the first to ask for it does not count its blocks.
    seen, train = [], Pack.train

    def watched(pack, batches, count, starts_task):
        before(len(seen), pack)
        seen.append((count, pack.layout.configs * pack.layout.seeds))
        train(pack, batches, count, starts_task)

    with mock.patch.object(Pack, "train", watched):
        yield seen


def trial_steps(seen):
    return BLOCK * sum(trials for _, trials in seen)


def stop(out, after, number=signal.SIGTERM, **changes):
    """Runs that many blocks, the last of them under a signal."""

    def interrupt(block, _):
        if block == after - 1:
            signal.raise_signal(number)

    with watch(interrupt) as seen, pytest.raises(launch.Stopped) as stopped:
        run(out, **changes)
    assert len(seen) == after
    return stopped.value


def identical(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def close(found, expected):
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6, check_dtype=False)


def stored_rows(out):
    """How many rows the files hold, counting those that the reader would drop as repeats."""
    return sum(len(pd.read_parquet(path)) for path in (out / "results").glob(f"{'[0-9a-f]' * 20}*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
