import json
import shutil
import time

import numpy as np
import pytest
from etils import epath
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import launch
from launch import status
from launch.commands import curves
from launch.commands.sweep_status import SweepStatus
from launch.store import claims, folder
from launch.store.checkpoints import Checkpoints
from tests.launch import tiny

HP = tiny.KEYS["hp"] | {"lr": [0.03, 0.003, 1e37]}


@pytest.fixture(scope="module")
def _half(tmp_path_factory):
    out = tmp_path_factory.mktemp("half")
    tiny.stop(out, tiny.BLOCKS + 3, hp=HP)
    return out


@pytest.fixture
def half(_half, tmp_path):
    """One method finished, the other paused at step 12 of 24, and one config of each diverged."""
    return epath.Path(shutil.copytree(_half, tmp_path / "half"))


def test_status_counts_the_trials_and_names_the_best_without_writing(half, tmp_path, capsys):
    before = tiny.contents(tmp_path)
    status.command([str(half)])
    said = capsys.readouterr().out
    assert "6 of 12 trials done, 0 running, 6 paused, 0 pending; 4 diverged." in said
    assert "Nothing is running" in said
    assert tiny.contents(tmp_path) == before
    found = SweepStatus.read(half)
    scores = found.rows.query("method == 'cbp'").groupby("config")["test_accuracy"].mean()
    best = f"test_accuracy {scores.max():.4f} (seeds: 2) with {scores.idxmax()}"
    assert found.methods["best"].tolist() == [best, ""]
    assert f"Best cbp: {best}" in " ".join(said.split())


def test_time_left_is_the_remaining_steps_at_the_speed_of_the_launches(half):
    claim = claims.Claim(tuple(Checkpoints(half).paused()), "node", "", 1, time.time(), 16, 3.0)
    (half / f"running/{32 * 'a'}.json").write_text(json.dumps(vars(claim)))
    found = SweepStatus.read(half)
    assert found.methods["running"].tolist() == [0, 6]
    assert (found.speed, found.seconds_left) == (3.0, 6 * (24 - 16) / 3.0)


def test_tensorboard_gets_a_run_per_seed_that_grows_with_the_sweep(half, tmp_path):
    logs = tmp_path / "logs"
    status.command([str(half), f"tensorboard={logs}"])
    assert len(list(logs.glob("*/*/*/seed-*"))) == 12
    (run,) = logs.glob("*/hare_tortoise/*lr=0.03 */seed-1")
    events = EventAccumulator(str(run))
    assert [event.step for event in events.Reload().Scalars("test_accuracy")] == [8]
    results = tiny.run(half, hp=HP)
    status.command([str(half), f"tensorboard={logs}"])
    own = results.query("method == 'hare_tortoise' and `hp.lr` == 0.03 and seed == 1")
    scalars = events.Reload().Scalars("test_accuracy")
    assert [event.step for event in scalars] == [8, 16, 24]
    np.testing.assert_allclose([event.value for event in scalars], own["test_accuracy"], rtol=1e-6)


def test_a_label_cannot_lead_curves_out_of_their_folder(tmp_path):
    table = tiny.unbroken().head(3).assign(setting="..", method="../..", config="x/" * 300)
    curves.export(table, epath.Path(tmp_path / "a/b/logs"))
    assert len(list(tmp_path.glob("a/b/logs/*/*/*/seed-0/events*"))) == 1


def test_status_wants_one_sweep_folder(tmp_path):
    with pytest.raises(launch.InputError, match="one sweep folder"):
        status.command([])
    with pytest.raises(ValueError, match="not a sweep folder"):
        SweepStatus.read(folder.locate(str(tmp_path)))
