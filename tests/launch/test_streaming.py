"""The streaming presets: what keys and studies pick from them, and a run from end to end."""

import pytest

import launch
import studies
from core import InputError
from launch.planning.request import Request
from launch.settings import components, configs
from launch.settings.parsing import check


def settings(**given):
    keys = check(given)
    request = Request.of(keys.study, "none")
    return request.settings(request.preset(keys), keys)


def drawn(setting, method):
    return configs.draw("name", setting, components.method(method), {})


def test_each_method_has_one_published_config_for_each_problem():
    problems = settings(preset="upgd", study="forgetting")
    assert [s.dataset for s in problems] == ["mnist", "emnist", "cifar10", "mini_imagenet"]
    assert {s.tasks * s.steps for s in problems} == {10**6}
    assert [len(drawn(s, method)) for s in problems for method in s.methods] == [1] * 40


def test_configs_searches_the_grid_instead():
    [setting] = settings(preset="upgd", dataset="mnist", configs=30)
    assert {config.values["lr"] for config in drawn(setting, "upgd")} == {0.1, 0.01, 1e-3, 1e-4}


def test_ones_own_shuffled_data_gets_the_settings_of_emnist():
    [setting] = settings(preset="upgd", dataset="letters.npz", streams=["shuffled"])
    assert setting.steps == 2500
    assert drawn(setting, "upgd")[0].label == "lr=0.01 sigma=0.001 beta_utility=0.9 weight_decay=0"


@pytest.mark.parametrize(
    ("given", "datasets"),
    [
        ({"study": "utility"}, ["sums"]),
        ({"study": "plasticity"}, ["sample", "sample"]),
        ({"study": ["forgetting", "utility"]}, ["sample", "sample", "sums"]),
        ({"preset": "upgd-quick", "study": "all"}, ["sample", "sample", "sums"]),
        ({"preset": "upgd-quick", "methods": ["upgd"]}, ["sample", "sample"]),
        ({"preset": "upgd-quick", "methods": ["adamw"], "dataset": "sums"}, ["sums"]),
    ],
)
def test_the_utility_problem_is_trained_only_where_it_may_be_read(given, datasets):
    assert [setting.dataset for setting in settings(**given)] == datasets


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ({"study": "forgetting"}, 0),
        ({"study": "plasticity"}, 1),
        ({"study": "all"}, 1),
        ({"study": "all", "measures": "none"}, 0),
    ],
)
def test_plasticity_is_recorded_on_request(given, recorded):
    [setting] = settings(preset="upgd", dataset="mnist", **given)
    assert len(components.measures(setting.measures)) == recorded


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"methods": ["upgd_second_order"], "model": "resnet18"}, "upgd_second_order cannot run"),
        ({"methods": ["upgd_feature_local"], "model": "cnn"}, "upgd_feature_local cannot run"),
        ({"methods": ["upgd_local_feature"]}, "upgd_feature_local"),
        ({"measures": ["plastic"]}, "Did you mean 'plasticity'"),
        ({"measures": ["none", "utility"]}, "stands alone"),
        ({"measures": ["utility"]}, "allows 5,000 parameters"),
        ({"preset": "quick", "study": "utility"}, "Run study=utility alone"),
        ({"preset": "upgd", "dataset": "mnist", "methods": ["cbp"]}, "Give configs=N"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        launch.run(**{"preset": "upgd-quick", "out": tmp_path / "out"} | given)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_streaming_sweep_answers_its_own_studies_and_those_of_selection(tmp_path):
    keys = {"methods": ["upgd"], "streams": ["shuffled"], "configs": 2, "seeds": 2, "tasks": 6}
    results = launch.run(preset="upgd-quick", steps=400, widths=[16], out=tmp_path, **keys)
    assert results["test_accuracy"].isna().all()
    assert results["online_accuracy"].mean() > 0.25
    assert results["plasticity"].between(0.02, 1).all()
    reports = studies.run(["plasticity", "forgetting", "seeds"], results, draws=10)
    assert all(len(reports[name].summary) for name in ("plasticity", "forgetting", "seeds"))


@pytest.mark.slow
def test_the_utility_problem_orders_the_estimates(tmp_path):
    results = launch.run(preset="upgd-quick", dataset="sums", seeds=3, tasks=2, out=tmp_path)
    means = studies.utility.run(results).tables["correlations"].set_index("estimate")
    assert list(means.index[:2]) == ["second_order", "first_order"]
    assert means["correlation"].iloc[1] > 0.85
    assert means["correlation"].iloc[2] < 0.3
