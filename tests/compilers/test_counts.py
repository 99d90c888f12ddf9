"""The real compilers' counts for the paper's MLP. `.ci/compilers` installs them and runs this."""

import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest

PYTHON = os.environ.get("COMPILERS_PYTHON")
MLP = ["preset=paper", "model=mlp", "streams=[permuted]", "configs=20", "seeds=20", "tasks=2"]
# Twenty configs of either optimiser.
RATES = f"hp.lr={[round(0.001 * (1 + index), 3) for index in range(20)]}"
TRAIN = "program == 'train' and candidate == 'default'"

pytestmark = pytest.mark.skipif(not PYTHON, reason="COMPILERS_PYTHON names no environment")
on_tpu = pytest.mark.skipif("NO_TPU_COMPILER" in os.environ, reason="libtpu cannot be installed")


def run(target, out, *keys, data=True):
    """Runs the command without a network, so that it can contact no server."""
    isolated = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    command = [PYTHON, "-m", "launch.compile", f"target={target}", f"out={out}"]
    command += [f"data={out}"] * data
    done = subprocess.run(
        [*isolated, *command, *keys],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TPU_SKIP_MDS_QUERY": "1"},
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def compiled(target, out, *keys, **options):
    done = run(target, out, *keys, **options)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(out / "compiled" / target / "programs.csv")


@on_tpu
def test_a_tpu_permutes_pixels_without_single_lookups(tmp_path):
    table = compiled("v5e-4", tmp_path, *MLP, "methods=[online]", "hp.optimizer=adam")
    assert {"train", "score", "inspect"} <= set(table["program"])
    (train,) = table.query(TRAIN).itertuples()
    assert (train.configs, train.seeds, train.trials_per_device) == (20, 20, 100)
    assert table["single_lookups"].max() == 0
    assert 1.03e9 < train.bytes_accessed <= 3.3e9  # Reading and writing the state takes that much.


def test_an_h100_makes_no_needless_pass(tmp_path):
    keys = [*MLP, RATES, "configs=40", "methods=[online,hare_tortoise]", "measures=none"]
    table = compiled("h100", tmp_path, *keys, "hp.beta1=0.9").query(TRAIN)
    assert set(zip(table["configs"], table["seeds"], strict=True)) == {(20, 20)}
    moved = table.set_index(["method", "optimizer"])["bytes_per_trial_step"] / 1e6
    assert 10.3 < moved["online", "adam"] <= 22
    assert 3.4 < moved["online", "sgd"] <= 15
    # The tortoise's 1.7 MB are read and written once, and waiting for a reset costs nothing.
    assert (moved["hare_tortoise"] - moved["online"]).between(3.3, 3.6).all()
    module = (tmp_path / "compiled" / "h100" / table["hlo"].iloc[0]).read_text()
    assert '"operand_precision":["HIGH","HIGH"]' in module  # TF32, the default.
    assert not (tmp_path / "manifest.json").exists()


def test_an_h100_moves_less_without_a_first_moment_and_under_the_fuser(tmp_path):
    keys = [*MLP, RATES, "configs=40", "methods=[online]", "measures=none", "hp.beta1=0", "tasks=9"]
    table = compiled("h100", tmp_path, *keys).query("program == 'train'")
    moved = table.set_index(["optimizer", "candidate"])["bytes_per_trial_step"] / 1e6
    assert 6.8 < moved["adam", "fused"] <= 16.5
    assert moved["adam", "fused"] < moved["adam", "default"] <= 17
    assert 3.4 < moved["sgd", "fused"] <= 9.2
    # A sixteenth is at most 25 trials, and all 20 configs of one seed share their batch.
    assert set(table["candidate"]) == {"default", "fused", "100 per device", "20 per device"}


@pytest.mark.parametrize("target", [pytest.param("v5e-4", marks=on_tpu), "h100"])
def test_ppo_compiles_and_fits(target, tmp_path):
    pytest.importorskip("gymnax")
    command = "preset=cartpole", "methods=[online]", "tasks=2"
    (train,) = compiled(target, tmp_path, *command, data=False).query(TRAIN).itertuples()
    assert (train.fits, train.seeds) == (True, 6)


def test_a_pack_of_gpts_compiles_for_an_h100(tmp_path):
    command = "preset=nanogpt", "dataset=pydoc", "widths=[128,512]", "seeds=8"
    table = compiled("h100", tmp_path, *command)
    (train,) = table.query(TRAIN).itertuples()
    assert table["fits"].all()
    assert train.trials_per_device == 8
