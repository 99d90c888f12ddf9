import collections
import shutil

import pandas as pd
import pytest
from etils import epath

import launch
from launch import merge
from launch.planning import shards
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import parsing
from launch.store.results import Results
from tests.launch import tiny


@pytest.fixture(scope="module")
def structures():
    given = {"streams": ["permuted"], "methods": ["online", "crelu"], "configs": 12, "seeds": 20}
    return Launch.of(parsing.check(given), Request.of(None, "none")).structures


@pytest.mark.parametrize("count", [1, 2, 7, 40, 1000])
def test_shards_hold_every_trial_once_at_nearly_equal_cost(structures, count):
    dealt = shards.deal(structures, count)
    trials = collections.Counter(t for shard in dealt for spec in shard for t in spec.trials)
    assert trials == collections.Counter(t for spec in structures for t in spec.trials)
    assert len({shards.cost(spec) for spec in structures}) > 1
    costs = [sum(shards.cost(spec) * len(spec.trials) for spec in shard) for shard in dealt]
    mean, trial = sum(costs) / count, max(map(shards.cost, structures))
    assert max(abs(cost - mean) for cost in costs) <= max(mean / 8, trial)


@pytest.mark.parametrize("shard", ["2/2", "1", "-1/2", "a/b", "0/0"])
def test_an_impossible_shard_is_refused(shard):
    with pytest.raises(launch.InputError, match="i from 0 to n-1"):
        parsing.check(parsing.parse([f"shard={shard}"]))


def test_the_last_shard_in_a_folder_makes_the_report(tmp_path, capsys):
    assert len(tiny.run(tmp_path, shard="1/2", study="seeds")) == len(tiny.unbroken()) / 2
    assert "lacks 6 of 12 trials" in capsys.readouterr().out
    assert not (tmp_path / "report").exists()
    tiny.identical(tiny.run(tmp_path, shard="0/2", study="seeds"), tiny.unbroken())
    assert (tmp_path / "report/index.html").exists()


def test_merged_folders_keep_results_checkpoints_and_models_and_double_nothing(tmp_path):
    first, copy, second, out = (tmp_path / name for name in ("first", "copy", "second", "all"))
    tiny.run(first, shard="0/2", keep_models=True)
    shutil.copytree(first, copy)
    (packed,) = copy.glob("results/*")
    repacked = pd.read_parquet(packed).sort_values(["seed", "config", "task"])
    packed.unlink()
    Results(epath.Path(copy)).store(repacked)
    tiny.stop(second, 4, shard="1/2")
    before = tiny.contents(tmp_path)
    for _ in range(2):
        merge.command([str(first), str(copy), str(second), f"out={out}"])
    assert before.items() <= tiny.contents(tmp_path).items()
    with tiny.watch() as seen:
        tiny.identical(tiny.run(out, keep_models=True), tiny.unbroken())
    assert seen == [(16, tiny.PACK), (20, tiny.PACK)]
    assert tiny.stored_rows(out) == len(tiny.unbroken())


def test_folders_that_mean_different_things_are_not_merged(tmp_path):
    tiny.stop(tmp_path / "short", 1)
    tiny.stop(tmp_path / "long", 1, tasks=4)
    with pytest.raises(launch.InputError, match="tasks=4, not tasks=3"):
        merge.command([str(tmp_path / "short"), str(tmp_path / "long"), f"out={tmp_path}/all"])
    assert not (tmp_path / "all").exists()
