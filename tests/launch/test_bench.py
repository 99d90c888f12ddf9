"""The benchmark's bookkeeping. Nothing here asserts a time."""

import json

import pytest

from core import InputError
from launch.bench import __main__ as bench
from launch.bench import contest, limits, throughput, workloads
from launch.planning import plan
from launch.runtime import backend


def test_contenders_take_turns_and_the_median_counts():
    turns, rates = [], {"a": iter([1, 9, 2]), "b": iter([5, 4, 100])}
    contenders = {
        name: lambda _, name=name: turns.append(name) or next(rates[name]) for name in "ab"
    }
    assert contest.alternate(contenders, rounds=3, seconds=0) == {"a": 2, "b": 5}
    assert "".join(turns) == "ababab"


def test_figures_are_ratios_of_the_rates_of_one_run(tmp_path, monkeypatch):
    hardware = backend.configure()
    monkeypatch.setattr(backend, "configure", lambda cache: hardware)
    monkeypatch.setattr(plan, "BLOCK_SECONDS", 0.01)
    monkeypatch.setattr(workloads, "_EXAMPLES", 100)
    monkeypatch.setattr(bench, "isolated", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(limits, "products", lambda _: lambda _: 1e11)
    monkeypatch.setattr(limits, "bandwidth", lambda _: lambda _: 1e10)
    monkeypatch.setattr(throughput, "_peers", lambda *_: {"slow": lambda _: 4, "fast": lambda _: 8})
    bench.command(["only=upgd", "configs=1", "rounds=1", f"out={tmp_path}/bench.json"])
    figures = json.loads((tmp_path / "bench.json").read_text())
    row = figures["upgd"]["workloads"]["single"]
    rate, flops = row["trial_steps_per_second"], 2 * (2 * 784 * 300 + 3 * (300 * 150 + 150 * 10))
    assert figures["data"] == "synthetic"
    assert row["times_pytorch"] == pytest.approx(rate / 8)
    assert row["share_of_products"] == pytest.approx(rate * flops / 1e11)
    assert row["share_of_bandwidth"] == pytest.approx(rate * 2 * 2 * 4 * 282_160 / 1e10, rel=1e-3)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("only=[mpl]", "'mlp'"),
        ("round=2", "'rounds'"),
        ("rounds=0", "at least 1"),
        ("out=/", "out="),
    ],
)
def test_wrong_keys_are_named(argument, message):
    with pytest.raises(InputError, match=message):
        bench.command([argument])
