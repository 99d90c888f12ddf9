"""A tracker's process, which a launch starts for `track=`. It reads the folder as the status does.

Messages come pickled on standard input, and each gets one answer on standard output.
"""

import json
import os
import pickle
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
from etils import epath

from launch.commands.sweep_status import STATES, SweepStatus
from launch.runtime import signals
from launch.store import folder
from launch.tracking import curves
from launch.tracking.following import TRACKERS, Job, TrackerError, Update
from launch.tracking.tracker import Tracker
from studies import schema
from studies.report import ownership

_MOST_ROWS = 1000


def serve(receive: Callable[[], Any], answer: Callable[[str | None], None]) -> None:
    """Opens the tracker that the first message names, and updates it until the launch ends."""
    job: Job = receive()
    out, shown = folder.locate(str(job.folder)), {}  # That also sets up a bucket's client.
    tracker = TRACKERS[job.tracker](out)
    answer(tracker.address())
    while True:
        update: Update = receive()
        _show(tracker, job, update.running, shown)
        if update.ending:
            break
        answer(None)
    if update.ending.report:
        for name, table in tables(update.ending.report, update.ending.studies):
            tracker.table(name, table)
    tracker.close(update.ending.succeeded)
    answer(None)


def tables(report: epath.Path, studies: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields the tables that a report has of these studies. Users' own files there are left out."""
    for name in json.loads((report / ownership.RECORD).read_bytes()):
        if name.endswith(".csv") and name.partition("/")[0] in studies:
            with (report / name).open("rb") as file:
                text = dict.fromkeys(("setting", "method", "config"), str)
                table = pd.read_csv(file, dtype=text, keep_default_na=False, na_values=[""])
            cut = f" (first {_MOST_ROWS} rows)" if len(table) > _MOST_ROWS else ""
            yield name.removesuffix(".csv") + cut, table.head(_MOST_ROWS)


def _show(
    tracker: Tracker, job: Job, running: pd.DataFrame | None, shown: dict[str, pd.DataFrame]
) -> None:
    """Sends the progress, and the curves of each setting that differ from those `shown` before."""
    status = SweepStatus.read(job.folder)
    manifest, rows = folder.manifest_of(status.path), status.rows
    if running is not None:
        rows = pd.concat([rows, running]) if len(rows) else running
        rows = rows.drop_duplicates([*schema.TRIAL, "task"], ignore_index=True)
    values = {f"trials_{state}": float(status.methods[state].sum()) for state in STATES}
    if status.speed:
        values["trial_steps_per_second"] = status.speed
    # The estimate is for the full grid, of which a search in rounds trains only a part.
    if status.seconds_left is not None and not job.in_rounds:
        values["hours_left"] = status.seconds_left / 3600
    tracker.progress(int(rows["steps"].sum()), values)
    for name, own in rows.groupby("setting"):
        setting = str(name)
        tasks, metric = manifest.settings[setting]["tasks"], manifest.metrics.get(setting)
        points = curves.of_setting(own, tasks, job.analysis, metric)
        if not points.equals(shown.get(setting, pd.DataFrame())):
            tracker.curves(setting, points)
            shown[setting] = points


def _main() -> None:
    for number in signals.SIGNALS:  # Slurm signals all processes of a job.
        signal.signal(number, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a client prints must not mix with the answers.

    def answer(message: str | TrackerError | None) -> None:
        pickle.dump(message, answers)
        answers.flush()

    try:
        serve(lambda: pickle.load(sys.stdin.buffer), answer)
    except Exception as error:
        answer(TrackerError(f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    _main()
