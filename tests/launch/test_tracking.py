"""`track=`, with the real clients. W&B's runs offline, in a process that has no network."""

import functools
import html
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from etils import epath
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import launch
from core.extras import installed
from launch.commands import track
from launch.settings.keys import Keys
from launch.store import claims
from launch.tracking import curves, following
from launch.tracking.tensorboard import TensorBoard
from tests.launch import processes, tiny

SETTING = "permuted-sample-mlp"
MEAN = "test_accuracy, mean of all trials so far"
BEST = "test_accuracy, best config so far (optimistic)"
NO_NETWORK = ("unshare", "-n", "env", "WANDB_MODE=offline", "WANDB_ERROR_REPORTING=false")


@functools.cache
def why_not_wandb():
    if not installed("wandb"):
        return "needs the wandb extra"
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"]).returncode:
        return "W&B is only run without a network, and `unshare -n` is not allowed here"
    return None


def read(run):
    """Each tag's values by step, as TensorBoard keeps them."""
    if not run.exists():
        return {}
    events = EventAccumulator(str(run)).Reload()
    return {
        tag: [(it.step, make_ndarray(it.tensor_proto)) for it in events.Tensors(tag)]
        for tag in events.Tags()["tensors"]
    }


def cells(tensor):
    """The text of each cell, as TensorBoard renders it. Any markup in a cell stays visible."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of its html5lib.
        from tensorboard.plugins.text.text_plugin import text_array_to_html
    page = text_array_to_html(tensor, enable_markdown=True)
    found = re.findall(r"<td>(?:<p>(.*?)</p>)?</td>", page, re.DOTALL)
    assert not any("<" in cell for cell in found)
    return np.reshape([html.unescape(cell) for cell in found], tensor.shape).tolist()


def expected(method, chart):
    rows = tiny.unbroken().query("method == @method")
    by_config = rows.pivot_table("test_accuracy", "task", "config")
    return by_config.mean(axis=1) if chart == MEAN else by_config[by_config.mean().idxmax()]


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """A sweep that is stopped in its first pack and resumed, and what it showed before any save."""
    out, live = tmp_path_factory.mktemp("tracked") / "sweep", {}
    names = ["tensorboard"] if why_not_wandb() else ["tensorboard", "wandb"]

    def look_and_stop(block, _):
        if block == 2:  # The first task has been scored.
            processes.until(lambda: read(out / "tensorboard" / SETTING / "cbp"))
            live.update(read(out / "tensorboard" / SETTING / "cbp"))
            assert not list(out.glob("checkpoints/*"))
            signal.raise_signal(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("CACHE", "CONFIG", "DATA"):
            patch.setenv(f"WANDB_{name}_DIR", str(out.parent / name))
        patch.delenv("WANDB_DIR", raising=False)
        if "wandb" in names:
            patch.setattr(following, "COMMAND", (*NO_NETWORK, *following.COMMAND))
        patch.setattr(following, "SHORTEST_PAUSE", 0.1)
        patch.setattr(following, "SECONDS_TO_STOP", processes.PATIENCE)
        with tiny.watch(look_and_stop), pytest.raises(launch.Stopped):
            tiny.run(out, track=names)
        (out / "report/comparison").mkdir(parents=True)
        (out / "report/comparison/private.csv").write_text("a\n1\n")
        rows = tiny.run(out, track=names, study="comparison", baseline="cbp")
    return out, live, rows


def test_tracking_changes_neither_the_results_nor_the_recorded_command(tracked):
    out, _, rows = tracked
    tiny.identical(rows, tiny.unbroken())
    assert "track" not in json.loads((out / "manifest.json").read_text())["command"]
    assert "wandb" not in sys.modules


def test_a_pack_shows_while_it_trains(tracked):
    ((task, value),) = tracked[1][f"{SETTING}/{MEAN}"]
    assert (task, value) == (0, pytest.approx(expected("cbp", MEAN)[0]))


def test_tensorboard_ends_with_one_curve_for_each_method_and_the_reports_tables(tracked):
    logs = tracked[0] / "tensorboard"
    for method in tiny.KEYS["methods"]:
        for chart in (MEAN, BEST):
            tasks, values = zip(*read(logs / SETTING / method)[f"{SETTING}/{chart}"], strict=True)
            assert tasks == (0, 1, 2)
            np.testing.assert_allclose(values, expected(method, chart), rtol=1e-6)
    done = read(logs / "progress")["progress/trials_done"]
    assert (done[0][1], done[-1]) == (0, (12 * 3 * 8, 12))
    tables = {path.stem for path in tracked[0].glob("report/comparison/*.csv")}
    assert {path.name for path in logs.glob("report/comparison/*")} == tables - {"private"}
    ((_, tensor),) = read(logs / "report/comparison/scores")["comparison/scores"]
    header, *lines = cells(tensor)
    shown = pd.DataFrame(lines, columns=header)
    scores = pd.read_csv(tracked[0] / "report/comparison/scores.csv")
    assert list(shown["method"]) == list(scores["method"])
    np.testing.assert_allclose(shown["score"].astype(float), scores["score"], atol=1e-4)


def test_wandb_gets_one_run_that_a_resume_continues(tracked):
    if reason := why_not_wandb():
        pytest.skip(reason)
    out = tracked[0]
    paths = sorted(out.glob("wandb/offline-run-*/*.wandb"))
    script = Path(__file__).with_name("wandb_records.py")
    command = [*NO_NETWORK, sys.executable, script, *paths]
    first, second = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    def kind(records, name):
        return [record[name] for record in records if name in record]

    runs = {(it["runId"], it["project"], it["displayName"]) for it in kind(first + second, "run")}
    assert runs == {((out / "wandb/run-id.txt").read_text(), "plasticity-bench", "sweep")}
    assert [it.get("exitCode", 0) for it in kind(first + second, "exit")] == [1, 0]
    assert not kind(first + second, "stats") + kind(first + second, "outputRaw")
    latest = {
        ".".join(item.get("nestedKey") or [item["key"]]): json.loads(item["valueJson"])
        for history in kind(second, "history")
        for item in history["item"]
    }
    assert (latest["trial_steps"], latest["progress/trials_done"]) == (12 * 3 * 8, 12)

    def table(pattern):
        (name,) = (value for key, value in latest.items() if re.fullmatch(pattern, key))
        return pd.DataFrame(**json.loads((paths[1].parent / "files" / name).read_text()))

    for chart, words in ((MEAN, "mean"), (BEST, "best")):
        points = table(rf"{SETTING}/test_accuracy_{words}.*\.path")
        for method in tiny.KEYS["methods"]:
            values = points.query("method == @method")["value"]
            np.testing.assert_allclose(values, expected(method, chart))
    scores = pd.read_csv(out / "report/comparison/scores.csv")[["method", "score"]]
    tiny.close(table(r"report/comparison/scores\.path")[["method", "score"]], scores)


def test_wandb_takes_long_names_with_any_characters(tracked, tmp_path):
    if reason := why_not_wandb():
        pytest.skip(reason)
    shutil.copy(tracked[0] / "manifest.json", tmp_path)
    code = """
import sys, etils.epath, pandas
from launch.tracking.wandb import WeightsAndBiases
tracker, name = WeightsAndBiases(etils.epath.Path(sys.argv[1])), "../é.<b>" + "x" * 200
for end in "12":
    tracker.curves(name + end, pandas.DataFrame(dict(chart=name, method=name, task=[0], value=1)))
tracker.close(True)
"""
    subprocess.run([*NO_NETWORK, sys.executable, "-c", code, tmp_path], check=True)
    assert len(list(tmp_path.glob("wandb/offline-run-*/files/media/table/*/*.json"))) == 2


def test_users_text_stays_text_in_tensorboard(tmp_path):
    names = ["*a*_b_", "<b>x</b>", "[a](b)", "# c", "a|b", "`d`", "1. e", "&amp;", "NA", "007"]
    (tmp_path / "study").mkdir()
    pd.DataFrame({"method": names}).to_csv(tmp_path / "study/table.csv", index=False)
    (tmp_path / track.ownership.RECORD).write_text('{"study/table.csv": [], "old/x.csv": []}')
    ((name, table),) = track.tables(epath.Path(tmp_path), ["study"])
    tracker = TensorBoard(epath.Path(tmp_path))
    tracker.table(name, table)
    ((_, tensor),) = read(tmp_path / "tensorboard/report/study/table")["study/table"]
    assert cells(tensor) == [["method"], *([it] for it in names)]
    point = {"chart": "c", "method": "../../up", "task": [0], "value": 1.0}
    tracker.curves("..", pd.DataFrame(point))
    assert {path.name for path in tmp_path.iterdir()} == {
        *("study", "tensorboard", track.ownership.RECORD)
    }


def test_long_curves_are_averaged_and_a_config_that_is_behind_is_not_the_best():
    tasks = np.arange(250)
    rows = pd.concat(
        pd.DataFrame({"config": config, "task": tasks[:length], "test_loss": loss[:length]})
        for config, length, loss in (("a", 250, tasks), ("b", 250, tasks + 2), ("c", 3, 0 * tasks))
    ).assign(method="m", seed=0, diverged=False, score_rule="mean")
    rows = rows.assign(train_accuracy=np.nan, online_loss=np.nan).reset_index(drop=True)
    points = curves.of_setting(rows, 250, {}, None).set_index(["chart", "task"])["value"]
    assert list(points[f"test_loss, {curves.BEST}"].items())[:2] == [(2, 1), (5, 4)]
    assert list(points[f"test_loss, {curves.MEAN}"].items())[-2:] == [(248, 248), (249, 250)]
    assert len(points) == 2 * 84


def test_a_tracker_that_cannot_be_used_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    with pytest.raises(launch.InputError, match="Did you mean 'tensorboard'"):
        tiny.run(tmp_path, track="tensorbord")
    monkeypatch.setattr(following, "installed", lambda _: False)
    with pytest.raises(launch.InputError, match=r'pip install -e "\.\[.*wandb\]"'):
        tiny.run(tmp_path, track="wandb")
    assert not list(tmp_path.iterdir())
    assert following.chosen(Keys(track=("none",))) == ()


def test_an_error_of_a_client_is_told_once_and_training_goes_on(tmp_path, monkeypatch, caplog):
    (tmp_path / "tensorboard.py").write_text("print('noise')\nraise OSError('it is broken')")
    monkeypatch.syspath_prepend(tmp_path)
    tiny.identical(tiny.run(tmp_path / "out", track="tensorboard"), tiny.unbroken())
    (warning,) = caplog.messages
    assert warning.startswith("track=tensorboard has stopped: OSError: it is broken.")


def stand_in(monkeypatch, code):
    """Puts a few lines in the place of a tracker's process, and lists the processes that start."""
    started, popen = [], subprocess.Popen

    def start(*arguments, **options):
        started.append(popen(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(following, "COMMAND", (sys.executable, "-c", code))
    monkeypatch.setattr(following.subprocess, "Popen", start)
    return started


@pytest.mark.parametrize(
    ("code", "limit", "reason"),
    [
        ("import time; time.sleep(9999)", "SECONDS_TO_ANSWER", "did not answer"),
        ("import time; time.sleep(9999)", "SECONDS_TO_FINISH", "did not finish"),
        ("raise SystemExit(9)", "SHORTEST_PAUSE", "ended with status 9"),
    ],
    ids=["hangs", "hangs to the end", "dies"],
)
def test_a_client_that_hangs_or_dies_is_ended(code, limit, reason, tmp_path, monkeypatch, caplog):
    tiny.unbroken()
    started = stand_in(monkeypatch, code)
    monkeypatch.setattr(following, limit, 0.1)
    with tiny.watch(lambda *_: processes.until(lambda: started)):
        tiny.identical(tiny.run(tmp_path, track="tensorboard"), tiny.unbroken())
    (warning,) = caplog.messages
    assert reason in warning
    processes.until(lambda: not claims.read(epath.Path(tmp_path / "tensorboard")))
    assert [process.poll() is not None for process in started] == [True]


def test_one_launch_tracks_a_folder_at_a_time(tmp_path, monkeypatch, caplog):
    out, refused, take = epath.Path(tmp_path), threading.Event(), claims.take
    started = stand_in(monkeypatch, "raise SystemExit(9)")
    monkeypatch.setattr(following, "SHORTEST_PAUSE", 0.01)
    other = take(out / "wandb", [("tracker",)])
    monkeypatch.setattr(claims, "take", lambda *given: take(*given) or refused.set())
    with following.Tracking(["wandb"], out, Keys()):
        pass  # A shard without a report leaves the tracking to the other launch.
    assert (started, caplog.messages) == ([], [])
    with following.Tracking(["wandb"], out, Keys()) as tracking:
        refused.clear()
        processes.until(refused.is_set)
        assert not started
        tracking.ending = following.Ending(True, out / "report")
        threading.Timer(0.2, other.release).start()
    assert len(started) == 1
