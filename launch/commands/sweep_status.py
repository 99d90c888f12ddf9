"""Where a sweep stands, read from its folder: what `launch.status` prints."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import pandas as pd
from etils import epath
from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from launch.planning.experiment import Trial
from launch.runtime import progress
from launch.store import claims, folder, results, rows
from launch.store.store import Store
from launch.tracking import curves
from studies import schema
from studies.report import settling, terminal
from studies.resampling import sequential
from studies.resampling.sequential import Comparison
from studies.resampling.stopping import OPEN
from studies.store.corrections import UNCORRECTED
from studies.store.manifest import Manifest

STATES = ("done", "running", "paused", "pending", "diverged")


@dataclasses.dataclass(frozen=True)
class SweepStatus:
    """A sweep at one moment.

    Attributes:
        methods: For each setting and method, its trials in each state, and its best config.
            Those that have diverged are also counted as done, running or paused.
        rows: Every task that is stored, those of unfinished trials included.
        launches: The number of launches that are training.
        speed: Their trial-steps per second, in total.
        seconds_left: The time left at that speed, or None while it is unknown.
        comparisons: The comparisons of `search=settle`, as far as they have come.
    """

    path: epath.Path
    methods: pd.DataFrame
    rows: pd.DataFrame
    launches: int
    speed: float
    seconds_left: float | None
    comparisons: Sequence[Comparison] = ()

    @classmethod
    def read(cls, path: epath.Path) -> "SweepStatus":
        """Returns the status of the sweep in a folder."""
        manifest = folder.manifest_of(path)
        # In the order in which a trial passes through them, so that none slips between two.
        packs = [claim for claim in claims.read(path) if len(claim.names[0]) == len(Trial._fields)]
        store = Store(path)
        finished, partial = store.rows()
        done = set(rows.trials(finished[finished["task"] == 0]))
        running: dict[Any, int] = {name: claim.step for claim in packs for name in claim.names}
        steps = {t: step for t, step in store.checkpoints.paused().items() if t not in done}
        # No launch resumes the trials of a rule that has since been corrected.
        steps = {t: step for t, step in steps.items() if not t.method.endswith(UNCORRECTED)}
        states = dict.fromkeys(steps, "paused")
        for trial in (Trial(*name) for name in running.keys() - done):
            states[trial], steps[trial] = "running", max(running[trial], steps.get(trial, 0))
        states |= dict.fromkeys(done, "done")
        tables = [table for table in (finished, partial) if len(table)]
        so_far = pd.concat(tables, ignore_index=True) if tables else finished
        methods = _methods(manifest, states, so_far, finished)

        def cost(name: Any) -> int:
            return manifest.costs.get(name[0], {}).get(name[1], 0)

        work = -sum(cost(trial) * step for trial, step in steps.items())
        for row in methods.to_dict("records"):
            identity = manifest.settings[row["setting"]]
            length = identity.get("total_steps", identity["tasks"] * identity["steps"])
            unfinished = row["running"] + row["paused"] + row["pending"]
            work += cost((row["setting"], row["method"])) * length * unfinished
        rate = sum(cost(claim.names[0]) * claim.speed for claim in packs)
        speed = sum(claim.speed for claim in packs)
        comparisons = sequential.comparisons(finished, manifest.plans)
        left = work / rate if rate else None
        return cls(path, methods, so_far, len(packs), speed, left, comparisons)

    def __rich__(self) -> Group:
        parts: list[Any] = []
        for setting, methods in self.methods.groupby("setting", sort=False):
            table = Table(
                Column("method", no_wrap=True),
                *(Column(state, justify="right", min_width=len(state)) for state in STATES),
                box=box.SIMPLE_HEAD,
                collapse_padding=True,
                show_edge=False,
            )
            records = methods.to_dict("records")
            for row in records:
                table.add_row(Text(row["method"]), *(f"{row[state]:,}" for state in STATES))
            # As a column, a config would be cut in the middle of its numbers.
            best = (Text(f" Best {row['method']}: {row['best']}") for row in records if row["best"])
            parts += [Text(str(setting), style="bold"), table, *best, ""]
        if self.comparisons:
            verdicts = terminal.Summary(settling.summary(self.comparisons))
            parts += [Text("Against the baseline", style="bold"), verdicts, ""]
        return Group(*parts, Text(self._counts()), Text(self._outlook()))

    def _counts(self) -> str:
        done, running, paused, pending, diverged = (self.methods[state].sum() for state in STATES)
        return (
            f"{done:,} of {done + running + paused + pending:,} trials done, {running:,} running, "
            f"{paused:,} paused, {pending:,} pending; {diverged:,} diverged."
        )

    def _outlook(self) -> str:
        unfinished = any(it.unfinished for it in self.comparisons)
        if unfinished or (self.comparisons and not self.launches):
            return self._settling(unfinished)
        if not self.methods[["running", "paused", "pending"]].to_numpy().any():
            return "The sweep is finished."
        if not self.launches and results.paths(self.path, "races"):
            return "A race has finished here. The trials that it dropped stay paused or pending."
        if not self.launches:
            return "Nothing is running. The sweep's command resumes it."
        launches = "1 launch is" if self.launches == 1 else f"{self.launches:,} launches are"
        if self.seconds_left is None:
            return f"{launches} starting on a pack; speed and time left follow shortly."
        left = progress.duration(self.seconds_left)
        return f"{launches} training at {progress.speed(self.speed)}; about {left} left."

    def _settling(self, unfinished: bool) -> str:
        """The time left is not given, since the results decide how much more is trained."""
        done = sum(it.verdict != OPEN for it in self.comparisons)
        so_far = f"{done:,} of {len(self.comparisons):,} comparisons are settled."
        if not unfinished:
            return f"{so_far} search=settle has finished. What it dropped stays paused or pending."
        if not self.launches:
            return f"{so_far} Nothing is running. The command with search=settle resumes."
        return f"{so_far} Training goes on at {progress.speed(self.speed)}."


def _methods(
    manifest: Manifest, states: dict[Trial, str], so_far: pd.DataFrame, finished: pd.DataFrame
) -> pd.DataFrame:
    counts = collections.Counter((t.setting, t.method, state) for t, state in states.items())
    diverged = set(rows.trials(so_far.loc[so_far["diverged"].astype(bool), list(schema.TRIAL)]))
    counts.update((trial.setting, trial.method, "diverged") for trial in diverged)
    best = {
        key: _best(group, manifest.metrics.get(str(key[0])))
        for key, group in finished.groupby(["setting", "method"])
    }
    records = []
    for setting, methods in manifest.planned.items():
        for method, planned in methods.items():
            found = {state: counts[setting, method, state] for state in STATES}
            begun = found["done"] + found["running"] + found["paused"]
            found["pending"] = max(planned - begun, 0)
            leader = best.get((setting, method), "")
            records.append({"setting": setting, "method": method, **found, "best": leader})
    return pd.DataFrame(records)


def _best(finished: pd.DataFrame, default_metric: str | None) -> str:
    """The best of one method's configs, among those with the most finished seeds."""
    criterion = curves.judged_by(finished, {}, default_metric)
    if not criterion or not (best := curves.best_config(finished, criterion)):
        return ""
    config, score, seeds = best
    return f"{criterion.metric} {score:.4f} (seeds: {seeds}) with {config}"
