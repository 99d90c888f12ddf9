import contextlib
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from etils import epath

import launch
from launch import slurm
from launch.commands import submission
from launch.store import claims
from tests.launch import processes, tiny


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stands in for Slurm: the function sets the body of an `sbatch` on the PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("jax.config.update", lambda *_: None)

    def install(body):
        for name in ("sbatch", "srun"):
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)

    return install


def test_the_array_asks_for_what_the_keys_say_and_holds_none_of_the_sweeps_text(tmp_path, sbatch):
    sbatch(f'cp "$1" {shlex.quote(str(tmp_path))}/script; echo Submitted batch job 7')
    out, logs = tmp_path / "a $(b) 'c'\nd", tmp_path / "my $logs"
    asked = "array=3 partition=gpu gpus=a100:2 time=1-02:03:00 memory=8G sbatch.account=lab"
    logs.mkdir()
    (logs / "7.out").write_text("the user's")
    slurm.command([*tiny.arguments(out), *asked.split(), f"logs={logs}"])
    assert (logs / "7.out").read_text() == "the user's"
    script = (tmp_path / "script").read_text()
    wanted = "array=0-2%3 partition=gpu gres=gpu:a100:2 time=1563 mem=8G account=lab requeue"
    assert {f"#SBATCH --{flag}" for flag in wanted.split()} <= set(script.splitlines())
    assert "$(b)" not in script
    assert shlex.split(script.strip().splitlines()[-1])[-1] == str(logs)
    assert (out / "manifest.json").exists()


def test_nothing_is_submitted_to_a_folder_that_would_clash(tmp_path, sbatch):
    sbatch("exit 1")
    (tmp_path / "project/checkpoints/epoch_10").mkdir(parents=True)
    with pytest.raises(launch.InputError, match="holds files of yours"):
        slurm.command(tiny.arguments(tmp_path / "project"))


def test_a_refusal_by_slurm_is_passed_on(tmp_path, sbatch):
    sbatch("echo 'sbatch: error: invalid partition specified' >&2; exit 1")
    with pytest.raises(launch.InputError, match=r"invalid partition.*sinfo"):
        slurm.command(tiny.arguments(tmp_path / "sweep"))


def test_a_log_folder_that_slurm_would_misread_is_refused(tmp_path, sbatch):
    sbatch("exit 1")
    with pytest.raises(launch.InputError, match="Give logs="):
        slurm.command(tiny.arguments(tmp_path / "100%j\nreboot"))


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("partition=gpu\nreboot", "is not valid"),
        ("sbatch.comment=$(reboot)", "is not valid"),
        ("sbatch.a\nb=c", "sbatch.NAME=VALUE"),
        ("sbatch.array=1-5", "other than array"),
        ("array=0", "1 to 9999"),
        ("time=1", "3 minutes or more"),
        ("partiton=gpu", "Did you mean 'partition'"),
        ("shard=0/2", "launch.tpu only"),
    ],
)
def test_a_wrong_key_is_refused(argument, message):
    with pytest.raises(launch.InputError, match=message):
        submission.parse([argument])


@pytest.mark.slow
def test_shards_finish_a_sweep_through_a_requeue_and_make_its_report(tmp_path):
    out = tmp_path / "sweep"
    # Half the usual steps make blocks of the shape that the other tests have compiled.
    keys = {"steps": tiny.BLOCK, "tasks": 40}
    arguments = tiny.arguments(out, study="seeds", executor="local", array=2, gpus=0, **keys)
    with open(tmp_path / "log", "w") as log:
        submitter = subprocess.Popen(
            [sys.executable, "-m", "launch.slurm", *arguments],
            stdout=log,
            stderr=log,
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "3"},
            start_new_session=True,
        )
    try:
        assert submitter.wait() == 0, (tmp_path / "log").read_text()
        holders = []
        processes.until(lambda: holders.extend(claims.read(epath.Path(out))) or _busy(holders))
        psutil.Process(_busy(holders)[0].pid).send_signal(signal.SIGUSR2)
        processes.until(lambda: len(list(out.glob("slurm/*_result.pkl"))) == 2)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(submitter.pid, signal.SIGKILL)
    logs = "".join(path.read_text() for path in out.glob("slurm/*.out"))
    assert logs.count("Requeued job") == 1, logs
    assert logs.count("Job completed successfully") == 2, logs
    assert (out / "report/index.html").exists()
    assert tiny.stored_rows(out) == 12 * 40
    tiny.identical(tiny.run(out, **keys), tiny.run(tmp_path / "unbroken", **keys))


def _busy(holders):
    return [claim for claim in holders if len(claim.names) == tiny.PACK]
