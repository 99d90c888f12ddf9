"""`launch.compile` without its compilers: counting, the programs it asks for, and its refusals."""

import dataclasses
import functools

import jax
import pandas as pd
import pytest

import launch
from core.engine import device_layout
from launch import compile as command
from launch.compiling import compilers, hlo, report, stand_ins
from streams.datasets import download
from tests.launch import tiny

MODULE = """HloModule example

%take (data: u8[1000,10], rows: s32[4]) -> f32[4,10] {
  %data = u8[1000,10]{1,0} parameter(0)
  %rows = s32[4]{0} parameter(1)
  %taken = u8[4,10]{1,0} gather(%data, %rows), slice_sizes={1,10}
  ROOT %floats = f32[4,10]{1,0} convert(%taken)
}

%idle (x: f32[4,10]) -> f32[4,10] {
  ROOT %x = f32[4,10]{1,0} parameter(0)
}

%busy (y: f32[4,10]) -> f32[4,10] {
  %y = f32[4,10]{1,0} parameter(0)
  %order = s32[4,10]{1,0:T(8,128)S(1)} constant(0)
  ROOT %moved = f32[4,10]{1,0} gather(%y, %order), slice_sizes={1,1}
}

%step (carry: (s32[], u8[1000,10])) -> f32[4,4] {
  %carry = (s32[], /*index=1*/u8[1000,10]{1,0}) parameter(0)
  %all = u8[1000,10]{1,0} get-tuple-element(%carry), index=1
  %some = s32[4]{0} constant({1, 2, 3, 4})
  %batch = f32[4,10]{1,0} fusion(%all, %some), kind=kLoop, calls=%take
  %shown = f32[4,10]{1,0} conditional(%some, %batch, %batch), branch_computations={%idle, %busy}, \
metadata={op_name="body/reorder/cond"}
  %reset = f32[4,10]{1,0} while(%shown), condition=%idle, body=%busy, \
metadata={op_name="body/vmap(when)/while"}
  ROOT %product = (f32[4,4]{1,0}, s8[33554432]{0}) custom-call(%reset, %reset), \
custom_call_target="__cublas$gemm"
}

%more (state: (s32[], u8[1000,10])) -> pred[] {
  %state = (s32[], u8[1000,10]{1,0}) parameter(0)
  %count = s32[] get-tuple-element(%state), index=0
  %limit = s32[] constant(7)
  ROOT %less = pred[] compare(%count, %limit), direction=LT
}

ENTRY %main (start: (s32[], u8[1000,10])) -> f32[4,4] {
  %start = (s32[], u8[1000,10]{1,0}) parameter(0)
  ROOT %loop = (s32[], u8[1000,10]{1,0}) while(%start), condition=%more, body=%step
}
"""


def test_kernels_are_counted_with_what_they_take_and_how_often_they_run():
    module = hlo.Module(MODULE)
    batch, product = ("batch", "fusion", 40 + 16 + 160, 7), ("product", "__cublas$gemm", 384, 7)
    assert module.kernels() == [batch, product]
    assert module.kernels(["reorder"]) == [batch, ("moved", "gather", 320, 7), product]
    assert module.single_lookups() == 40
    stated = MODULE.replace("body=%step", 'body=%step, config={"known_trip_count":{"n":"9"}}')
    assert hlo.moved(hlo.Module(stated).kernels()) == 9 * (216 + 384)


@pytest.fixture
def cpu_compiler(monkeypatch):
    """Runs the command with the CPU's compiler in a GPU's place."""
    monkeypatch.setenv(download.OFFLINE, "1")
    monkeypatch.setattr(compilers, "devices", lambda _: tuple(jax.devices()))
    monkeypatch.setattr(report.tuning, "for_platform", lambda _: report.tuning.CPU)

    def run(out, **changes):
        with tiny.short_blocks():
            command.command(["target=h100", *tiny.arguments(out, precision="float32", **changes)])
        return pd.read_csv(out / "compiled" / "h100" / "programs.csv")

    return run


@pytest.mark.slow
def test_it_compiles_the_very_programs_that_a_launch_runs(tmp_path, cpu_compiler, monkeypatch):
    used, program = {True: set(), False: set()}, device_layout.DeviceLayout.program

    def spy(layout, *given, **options):
        return watched(program(layout, *given, **options))

    @functools.cache
    def watched(lifted):
        def note(call, abstract):
            def noted(*arguments):
                shapes = tuple((it.shape, it.dtype) for it in jax.tree.leaves(arguments))
                used[abstract].add((lifted, shapes))
                return call(*arguments)

            return noted

        run = note(lifted, False)
        run.lower = note(lifted.lower, True)
        return run

    monkeypatch.setattr(device_layout.DeviceLayout, "program", spy)
    table, lowered = cpu_compiler(tmp_path), set(used[True])
    assert [path.name for path in tmp_path.iterdir()] == ["compiled"]
    tiny.run(tmp_path)
    assert used[False] == lowered
    assert {"train", "score", "inspect", "evaluated"} <= set(table["program"])
    assert table["hlo"].nunique() == len(lowered)
    train = table.query("program == 'train'")
    assert train[["method", "optimizer", "configs", "seeds"]].values.tolist() == [
        [method, "adam", 3, 2] for method in tiny.KEYS["methods"]
    ]
    assert (train["bytes_per_trial_step"] > 0).all()
    assert all((tmp_path / "compiled" / "h100" / name).is_file() for name in table["hlo"])


def test_a_program_that_does_not_fit_is_named_and_only_own_files_are_replaced(
    tmp_path, cpu_compiler, monkeypatch
):
    where, keys = tmp_path / "compiled" / "h100", tiny.only("hare_tortoise")
    first = cpu_compiler(tmp_path)
    (where / "train-000000000000.hlo").write_text("mine")
    accelerator = report.backend.accelerator
    monkeypatch.setattr(report.backend, "accelerator", lambda found, _: accelerator(found, 2**33))
    monkeypatch.setitem(
        report.TARGETS, "h100", dataclasses.replace(report.TARGETS["h100"], memory=9)
    )
    with pytest.raises(launch.InputError, match=r"do not fit on h100.*hare_tortoise"):
        cpu_compiler(tmp_path, **keys)
    second = pd.read_csv(where / "programs.csv")
    assert not second["fits"].any()
    assert set(first["hlo"]) - set(second["hlo"])
    assert {path.name for path in where.glob("*.hlo")} == {*second["hlo"], "train-000000000000.hlo"}

    (where / "programs.csv").write_text("my,table\n")
    with pytest.raises(launch.InputError, match="did not write"):
        cpu_compiler(tmp_path, **keys)
    assert (where / "programs.csv").read_text() == "my,table\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "target=h100.*v6e-4"),
        (["target=h10"], "'h100'"),
        (["target=h100", "dry_run=true"], "launch.tpu only"),
        (["target=v5e-4"], r'pip install "jax\[tpu\]==0'),
        (["target=a100"], "pip install jax-cuda13-pjrt==0"),
    ],
)
def test_a_wrong_target_or_a_missing_compiler_is_explained(arguments, message, monkeypatch):
    monkeypatch.setattr(compilers, "_installed", lambda *_: False)
    with pytest.raises(launch.InputError, match=message):
        command.command(arguments)


def test_blank_images_stand_in_for_missing_published_data_only(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(download.OFFLINE, "")
    monkeypatch.setattr(download, "_fetch", lambda *_: pytest.fail("It downloads."))
    found = stand_ins.load("mnist", str(tmp_path))
    assert (found.train_inputs.shape, found.classes) == ((60_000, 28, 28, 1), 10)
    assert "stand in" in capsys.readouterr().out
    with pytest.raises(launch.InputError, match=r"mine\.npz"):
        stand_ins.load(str(tmp_path / "mine.npz"), None)
