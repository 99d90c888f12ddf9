"""Ablations: variants with pinned values, edited methods, and several models in one launch."""

import json
import shutil
from pathlib import Path

import pytest

import launch
import studies
from launch.planning.request import Request
from launch.prepared import Launch
from launch.settings import arguments, components, parsing, variants
from tests.launch import tiny

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
CBP = tiny.only("cbp")


def experiments(**given):
    return Launch.of(parsing.check(given), Request.of(None, "none")).experiments


def configs(**given):
    (entry,) = experiments(streams="permuted", **given)
    return {it.method.name: [dict(config.values) for config in it.configs] for it in entry.searches}


def test_the_command_line_a_file_and_python_give_the_same_variant(tmp_path):
    file = tmp_path / "keys.yaml"
    file.write_text("methods:\n- name: old\n  method: cbp\n  hp: {maturity: 7, adam: {eps: 1e-3}}")
    python = {"name": "old", "method": "cbp", "hp": {"maturity": 7, "adam.eps": 0.001}}
    line = parsing.parse(["methods=[old=cbp:maturity=7:adam.eps=1e-3]"])
    assert configs(**line) == configs(file=file) == configs(methods=[python])
    assert {(it["maturity"], it.get("eps", 0.001)) for it in configs(**line)["old"]} == {(7, 0.001)}


@pytest.mark.parametrize("paired", [True, False])
def test_a_variant_differs_from_its_method_only_in_what_it_pins(paired):
    found = configs(methods=["cbp", "cbp:maturity=7"], paired=paired)
    assert found["cbp:maturity=7"] == [config | {"maturity": 7} for config in found["cbp"]]


def test_pins_win_over_keys_and_keys_can_name_a_variant(caplog):
    hp = {"maturity": 5, "cbp.decay": 0.5, "old.replacement_rate": 0.25}
    found = configs(methods=["old=cbp:maturity=7", "other=l2_init+cbp:strength=0.5"], hp=hp)
    assert {(it["maturity"], it["decay"], it["replacement_rate"]) for it in found["old"]} == {
        (7, 0.5, 0.25)
    }
    assert {(it["maturity"], it["strength"]) for it in found["other"]} == {(5, 0.5)}
    assert 0.25 not in {it["replacement_rate"] for it in found["other"]}
    assert not caplog.records


def test_a_variant_may_pin_the_optimiser_and_its_options():
    found = configs(methods=["heavy=hare_tortoise:optimizer=sgd:optimizer.momentum=0.9:momentum=0"])
    pinned = {(it["optimizer"], it["optimizer.momentum"], it["momentum"]) for it in found["heavy"]}
    assert pinned == {("sgd", 0.9, 0)}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("old=cbp:maturty=7", "Did you mean 'maturity'"),
        ("old=cbp:maturity=soon", "whole number"),
        ("old=cbp:decay=0.9:decay=0.5", "twice"),
        ("old=cpb", "Did you mean 'cbp'"),
        ("online=cbp", "built-in method"),
        ("l2_init+old=cbp", "the whole of"),
        ({"name": "old"}, "needs one method"),
        ({"method": "cbp", "maturity": 7}, "Choose from: name, method, hp"),
        ({"name": "my variant", "method": "cbp"}, "cannot name a variant"),
    ],
)
def test_a_wrong_variant_says_why(entry, message):
    with pytest.raises(launch.InputError, match=message):
        configs(methods=[entry])


def test_a_path_with_an_equals_sign_is_no_variant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, "lr=1")
    found = configs(methods=["lr=1/my_method.py:MyMethod", "a=lr=1/my_method.py:MyMethod:period=3"])
    assert list(found) == ["my_method", "a"]


def test_a_variant_trains_as_its_method_does_and_a_changed_pin_goes_beside_it(tmp_path, capsys):
    def run(maturity):
        methods = [f"old=cbp:maturity={maturity}"]
        return tiny.run(tmp_path, **CBP | {"methods": methods}, keep_models=True)

    first = run(3)
    expected = tiny.unbroken().query("method == 'cbp'")[list(first)]
    tiny.identical(first, expected.assign(method="old").astype(first.dtypes))
    assert set(run(100)["method"]) == {"old@2"}
    assert "stored as old@2, beside the earlier ones" in capsys.readouterr().out
    with tiny.watch() as seen:
        tiny.identical(run(3), first)
    assert not seen
    resets = studies.load(tmp_path).groupby("method")["units_reset"].max()
    assert resets["old"] > 0 == resets["old@2"]
    assert launch.load_model(tmp_path, method="old", config=first["config"][0], seed=0)
    assert len(launch.run(results=tmp_path, methods="old@2")) == len(first)


def test_a_queued_job_does_not_take_up_an_edit_that_was_never_submitted(tmp_path):
    def register(maturity, **options):
        given = tiny.KEYS | CBP | {"methods": [f"old=cbp:maturity={maturity}"], "out": tmp_path}
        sweep = Launch.of(parsing.check(given), Request.of(None, "none"), **options)
        sweep.register(sweep.store(), None)

    register(3)
    with pytest.raises(launch.InputError, match="maturity=3 of the method old"):
        register(4, new_versions=False)
    register(4)
    register(4, new_versions=False)
    assert list(json.loads((tmp_path / "manifest.json").read_text())["methods"]) == ["old", "old@2"]


def test_lists_of_data_sets_models_and_widths_give_a_setting_for_each_combination():
    line = ["streams=permuted", "methods=online", "dataset=[sample]", "widths=[[8,8],[16]]"]
    found = experiments(**parsing.parse(line), model=["mlp", f"{EXAMPLES}/my_model.py:Bottleneck"])
    assert {entry.name: entry.design.widths for entry in found} == {
        f"permuted-sample-{model}-{name}": widths
        for model in ("mlp", "bottleneck")
        for name, widths in (("8x8", (8, 8)), ("16", (16,)))
    }
    line = ["streams=stationary", "methods=online", "dataset=[sample,sums]", "widths=[8]"]
    names = [entry.name for entry in experiments(**parsing.parse(line))]
    assert names == ["stationary-sample-mlp", "stationary-sums-mlp"]


@pytest.mark.parametrize("line", ["widths=[[8],8]", "widths=[[8],[]]", "model=[]", "dataset=[[a]]"])
def test_a_wrong_list_is_refused(line):
    with pytest.raises(launch.InputError, match="not valid"):
        parsing.check(parsing.parse([line]))


def test_several_widths_share_a_folder_and_a_report(tmp_path):
    tiny.run(tmp_path, **CBP, widths=[[4]])
    table = tiny.run(tmp_path, **CBP, widths=[[4], [5]])
    sizes = table.groupby("setting")["parameters"].first().to_dict()
    assert sizes == {"permuted-sample-mlp-4": 17 * 4 + 50, "permuted-sample-mlp-5": 17 * 5 + 60}
    assert set(studies.run("seeds", table, draws=2)["seeds"].findings) == set(sizes)
    assert tiny.stored_rows(tmp_path) == len(table)


def test_the_names_that_stored_trials_bear_keep_their_spelling():
    pins = "cbp:maturity=10:lr=1e-5:l2=0.0:optimizer.restart=True:optimizer.decay=none"
    name = "cbp:l2=0:lr=1e-05:maturity=10:optimizer.decay=none:optimizer.restart=true"
    assert components.method(pins).name == name
    listed = variants.Variant.of({"method": "cbp", "hp": {"decay": [0.0, 0.9]}})
    assert components.method(listed).name == "cbp:decay=[0,0.9]"
    assert arguments.label("mine", {"a": 1.0, "b": None, "c": True}) == "mine:a=1.0:b=null:c=true"


@pytest.mark.parametrize("folder", ["plain", "c++", "lr=1"])
def test_an_own_class_is_combined_in_either_place(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(folder).mkdir()
    Path(folder, "my.py").write_text(
        "import core\nclass Mine(core.Method):\n    def penalty(self, learner): return 0.0\n"
    )
    mine = f"{folder}/my.py:Mine"
    names = {
        f"{mine}+cbp": "mine+cbp",
        f"cbp+{mine}": "cbp+mine",
        f"{mine}+cbp:maturity=7": "mine+cbp:maturity=7",
        f"both={mine}+cbp:maturity=7": "both",
    }
    assert {entry: components.method(entry).name for entry in names} == names
