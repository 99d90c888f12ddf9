"""`track=tensorboard`: event files in the sweep's folder, a run for each setting and method."""

import hashlib
import io
import re
import shlex
import time
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from etils import epath

from launch.store import files
from launch.tracking.tracker import Tracker
from studies.report import exports

_LONGEST_NAME = 200


class TensorBoard(Tracker):
    """Writes to `tensorboard/`. Every launch begins new files, which TensorBoard reads in order."""

    def __init__(self, folder: epath.Path) -> None:
        self._logs, self._name = folder / "tensorboard", _new_name()
        self._shown: dict[tuple[str, str], pd.DataFrame] = {}

    def address(self) -> str:
        return f"Follow this launch with: tensorboard --logdir {shlex.quote(str(self._logs))}"

    def progress(self, trial_steps: int, values: Mapping[str, float]) -> None:
        tagged = {f"progress/{name}": value for name, value in values.items()}
        self._write("progress", trial_steps, [scalars(trial_steps, tagged)])

    def curves(self, setting: str, points: pd.DataFrame) -> None:
        for method, own in points.groupby("method"):
            key, own = (setting, str(method)), own.reset_index(drop=True)
            if own.equals(self._shown.get(key, pd.DataFrame())):
                continue
            self._shown[key] = own
            tasks = own.pivot(index="task", columns="chart", values="value")
            tasks = tasks.add_prefix(f"{setting}/")
            events = (scalars(task, values) for task, values in tasks.to_dict("index").items())
            self._write("/".join(map(file_name, key)), 0, events)

    def table(self, name: str, table: pd.DataFrame) -> None:
        from tensorboard.compat.proto.event_pb2 import Event  # pyright: ignore
        from tensorboard.util.tensor_util import make_tensor_proto

        lines = [list(table.columns), *exports.displayed(table)]
        cells = np.array([[_plain(cell) for cell in line] for line in lines], object)
        event = Event()
        value = event.summary.value.add(tag=name, tensor=make_tensor_proto(cells))
        value.metadata.plugin_data.plugin_name = "text"
        self._write(f"report/{name}", 0, [event])

    def close(self, succeeded: bool) -> None:
        """Does nothing, since no file stays open."""

    def _write(self, run: str, start: int, events: Iterable[Any]) -> None:
        """Adds events to a run. TensorBoard drops the run's earlier events from step `start` on."""
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # pyright: ignore

        events = [Event(step=start, session_log=SessionLog(status=SessionLog.START)), *events]
        for event in events:
            event.wall_time = time.time()
        content, path = encode(events), self._logs / run / self._name
        if files.remote(path):  # Nothing can be appended to an object in a bucket.
            files.write(path.with_name(_new_name()), content)
            return
        with files.writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "ab") as stream:
                stream.write(content)


def scalars(step: Any, values: Mapping[Any, float]) -> Any:
    """Returns an event that holds those of the values that are finite."""
    from tensorboard.compat.proto.event_pb2 import Event  # pyright: ignore

    event = Event(step=int(step))
    for tag, value in values.items():
        if np.isfinite(value):
            event.summary.value.add(tag=tag, simple_value=value)
    return event


def encode(events: Iterable[Any]) -> bytes:
    """Returns the content of an event file. It may also be appended to another."""
    from tensorboard.compat.proto.event_pb2 import Event  # pyright: ignore
    from tensorboard.summary.writer.record_writer import RecordWriter

    content = io.BytesIO()
    writer = RecordWriter(content)
    for event in (Event(file_version="brain.Event:2"), *events):
        writer.write(event.SerializeToString())
    return content.getvalue()


def file_name(label: str) -> str:
    """Returns a file name for text that may hold slashes, or be very long."""
    name = urllib.parse.quote(label, safe=" =+")
    if len(name) > _LONGEST_NAME or not name.strip("."):
        return f"{name[:_LONGEST_NAME]}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name


def _new_name() -> str:
    return f"events.out.tfevents.{time.time_ns()}"


def _plain(text: str) -> str:
    """Writes punctuation as HTML entities, since TensorBoard renders each cell as Markdown."""
    return re.sub(r"[!-/:-@\[-`{-~]", lambda found: f"&#{ord(found[0])};", text)
