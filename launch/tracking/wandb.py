"""`track=wandb`: one Weights & Biases run for a sweep's folder, which later launches continue."""

import hashlib
import os
import re
import shlex
import uuid
from collections.abc import Mapping
from typing import Any

import pandas as pd
from etils import epath

from launch.store import files
from launch.store.folder import manifest_of
from launch.tracking.tracker import Tracker

_SECONDS_TO_UPLOAD = 60
_STEPS = "trial_steps"
_LONGEST_KEY = 36
"""W&B refuses a table whose name, with two of these and the run's id, passes 128 characters."""


class WeightsAndBiases(Tracker):
    """The client's own settings, such as `WANDB_PROJECT` and `WANDB_MODE`, apply."""

    def __init__(self, folder: epath.Path) -> None:
        os.environ.pop("WANDB_SERVICE", None)  # It belongs to a run of the user's own program.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        if not files.remote(folder):
            os.environ.setdefault("WANDB_DIR", str(folder))
            os.environ.setdefault("WANDB_DATA_DIR", str(folder / "wandb"))  # Tables to upload.
        import wandb  # pyright: ignore[reportMissingImports]

        self._wandb: Any = wandb
        given, manifest = wandb.setup().settings, manifest_of(folder)
        described = ("command", "preset", "device", "precision", "version")
        self._run = self._wandb.init(
            id=_run_id(folder),
            resume="allow",
            project=given.project or "plasticity-bench",
            name=given.run_name or folder.name,
            config={name: getattr(manifest, name) for name in described},
            allow_val_change=True,
            # The client would otherwise record this process, which is not the one that trains.
            settings={
                "console": "off",
                "x_disable_machine_info": True,
                "finish_timeout": _SECONDS_TO_UPLOAD,
                "finish_timeout_raises": True,
            },
        )
        # W&B's own step must never fall, and ours does when a killed launch loses work.
        self._run.define_metric("progress/*", step_metric=_STEPS)

    def address(self) -> str:
        if not self._run.offline:
            return f"Follow this launch at {self._run.url}"
        runs = shlex.quote(os.path.dirname(self._run.settings.sync_dir))
        return f"W&B is offline. To upload: wandb sync {runs}/offline-run-*-{self._run.id}"

    def progress(self, trial_steps: int, values: Mapping[str, float]) -> None:
        tagged = {f"progress/{name}": value for name, value in values.items()}
        self._run.log({_STEPS: trial_steps, **tagged})

    def curves(self, setting: str, points: pd.DataFrame) -> None:
        # A logged number cannot be changed, and a mean changes as trials are added. A chart that
        # is drawn from a table shows the latest table of its name.
        charts = {
            f"{_key(setting)}/{_key(str(chart))}": self._wandb.plot.line(
                self._wandb.Table(dataframe=own[["method", "task", "value"]]),
                x="task",
                y="value",
                stroke="method",
                title=f"{chart}: {setting}",
            )
            for chart, own in points.groupby("chart")
        }
        self._run.log(charts)

    def table(self, name: str, table: pd.DataFrame) -> None:
        cells = table.astype(object).where(table.notna(), None)  # W&B types NaN as a number.
        self._run.log({f"report/{name}": self._wandb.Table(dataframe=cells)})

    def close(self, succeeded: bool) -> None:
        self._run.finish(exit_code=0 if succeeded else 1)


def _key(text: str) -> str:
    """Returns a name that is safe in W&B, which makes paths of keys and nests them at dots."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:_LONGEST_KEY]
    return plain if plain == text else f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _run_id(folder: epath.Path) -> str:
    path = folder / "wandb" / "run-id.txt"
    if not path.exists():
        files.write(path, uuid.uuid4().hex[:16].encode())
    return path.read_text().strip()
