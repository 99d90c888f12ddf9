"""Curves for TensorBoard, made from the results table, so that they cost training nothing."""

import pandas as pd
from etils import epath

from core.errors import InputError
from core.extras import installed
from launch.store import files, rows
from launch.tracking.tensorboard import encode, file_name, scalars
from studies import schema

_NOT_CURVES = (*schema.TRIAL, "task", "steps", "parameters")


def export(table: pd.DataFrame, logs: epath.Path) -> int:
    """Writes the run `setting/method/config/seed-N` for each trial, and counts them."""
    if not installed("tensorboard"):
        raise InputError(
            'tensorboard= needs its extra. Install it: pip install -e ".[tensorboard]"'
        )
    numbers = table.select_dtypes("number").columns
    names = [n for n in numbers if n not in _NOT_CURVES and not n.startswith(schema.HP)]
    names = [name for name in names if not schema.SLOT.fullmatch(name)]
    trials = table.sort_values("task").groupby(list(schema.TRIAL))
    for _, tasks in trials:
        *labels, seed = rows.trials(tasks.head(1))[0]
        run = logs.joinpath(*(file_name(str(label)) for label in labels), f"seed-{seed}")
        _extend(run / "events.out.tfevents.0", _events(tasks, names), _events(tasks[:0], names))
    return trials.ngroups


def _events(tasks: pd.DataFrame, names: list[str]) -> bytes:
    return encode(map(scalars, tasks["steps"].cumsum(), tasks[names].to_dict("records")))


def _extend(path: epath.Path, content: bytes, header: bytes) -> None:
    """A running TensorBoard keeps the file open, and sees only what is appended to it."""
    with files.writing(path):
        old = path.read_bytes() if path.exists() else b""
    if not old.startswith(header[: len(old)]):  # Other writers put the time in the header.
        raise InputError(
            f"{path} was not written by launch.status. Give tensorboard= another folder."
        )
    if content == old:
        return
    if old and content.startswith(old) and not files.remote(path):
        with files.writing(path), open(path, "ab") as stream:
            stream.write(content[len(old) :])
    else:
        files.write(path, content, durable=False)
