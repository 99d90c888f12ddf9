"""Looking inside a sweep that has not finished, and at models from before its end."""

import jax
import numpy as np
import pytest

import launch
import studies
from launch import merge
from tests.launch import tiny

KEYS = tiny.only("hare_tortoise")  # It is scored on other weights than those that it trains.


def weights(folder, **which):
    config = tiny.unbroken().query("method == 'hare_tortoise'")["config"].iloc[-1]
    model = launch.load_model(folder, config=config, seed=1, **which)
    assert model(np.ones((2, 4, 4, 1), np.float32), training=False).outputs.shape == (2, 10)
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(model)])


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    out = tmp_path_factory.mktemp("kept")
    tiny.run(out, **KEYS, keep_models=[1])
    return out


def test_a_checkpoint_gives_the_model_that_is_kept_for_that_task(kept, tmp_path):
    tiny.stop(tmp_path, 4, **KEYS, keep_models=True)
    np.testing.assert_array_equal(weights(tmp_path), weights(kept, task=1))
    np.testing.assert_array_equal(weights(tmp_path, task=1), weights(kept, task=-2))
    assert (weights(kept) != weights(kept, task=1)).any()
    tiny.stop(tmp_path, 1, **KEYS)
    with pytest.raises(launch.InputError, match=r"those of task 1\..*from within task 2"):
        weights(tmp_path, task=2)


def test_a_task_that_was_not_kept_is_trained_again_on_request(kept, tmp_path):
    merge.command([str(kept), f"out={tmp_path}"])
    with pytest.raises(launch.InputError, match=r"task 1 and 2\..*keep_models=\[0\]"):
        weights(tmp_path, task=0)
    with tiny.watch() as seen:
        for tasks in ([1], "all", [0]):
            tiny.run(tmp_path, **KEYS, keep_models=tasks)
    assert len(seen) == tiny.BLOCKS
    assert (weights(tmp_path, task=0) != weights(kept, task=1)).any()
    np.testing.assert_array_equal(weights(tmp_path, task=1), weights(kept, task=1))


def test_a_pack_that_diverged_early_lacks_no_model(tmp_path):
    keys = KEYS | {"hp": KEYS["hp"] | {"lr": [1e37, 1e36, 1e35]}, "keep_models": "all"}
    with tiny.watch() as seen:
        for _ in range(2):
            tiny.run(tmp_path, **keys)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([3], "tasks 0 to 2"),
        ("last", "a list of tasks"),
        (0, "could mean false or task 0"),
        (1, "could mean true or task 1"),
    ],
)
def test_tasks_that_do_not_exist_or_are_ambiguous_are_refused(tasks, message, tmp_path):
    with pytest.raises(launch.InputError, match=message):
        tiny.run(tmp_path, keep_models=tasks)


def test_paused_trials_give_the_rows_of_their_finished_tasks(tmp_path):
    tiny.stop(tmp_path, tiny.BLOCKS + 5, checkpoint_every=0)
    paused = studies.store.folder.read_paused(tmp_path)
    expected = tiny.unbroken().query("method == 'hare_tortoise' and task < 2")[list(paused)]
    tiny.close(paused, expected.reset_index(drop=True))
